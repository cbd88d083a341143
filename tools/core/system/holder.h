/* SPDX-License-Identifier: GPL-2.0 */
/* Who keeps a block device or an image file in use. */
#ifndef TOOLS_CORE_SYSTEM_HOLDER_H
#define TOOLS_CORE_SYSTEM_HOLDER_H

#include <sys/stat.h>

#include "core/base/error.h"

/* "<name> is in use: <who holds it>.", with STATUS_BUSY. */
struct error *holder_blame(const char *name, const struct stat *file) NEW_ERROR;
struct error *holder_blame_device(const char *name, dev_t number) NEW_ERROR;

#endif
