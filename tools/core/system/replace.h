/* SPDX-License-Identifier: GPL-2.0 */
/* Changing a small file so that a power cut leaves the old one or the new. These give 0 or an errno. */
#ifndef TOOLS_CORE_SYSTEM_REPLACE_H
#define TOOLS_CORE_SYSTEM_REPLACE_H

#include <sys/stat.h>

#include "core/base/util.h"

/* Makes the creation or removal of @path durable. */
int sync_parent(const char *path);
/* The file gets the mode and owner of @like or, if that is NULL, is for this user alone. */
int replace_file(const char *path, const struct stat *like, const char *format, ...) PRINTF(3);

#endif
