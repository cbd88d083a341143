/* SPDX-License-Identifier: GPL-2.0 */
/* Finding a drive by UUID=, LABEL=, PARTUUID= or PARTLABEL=, all of which a copy has too. */
#ifndef TOOLS_CORE_SYSTEM_TAGS_H
#define TOOLS_CORE_SYSTEM_TAGS_H

#include "core/base/error.h"

/*
 * Reads the start of every block device. @tag is as in "LABEL=data", with no quotes.
 * Sets @path to NULL if no drive has it, and fails with CAUSE_AMBIGUOUS if two do. Free @path.
 */
struct error *tag_find(const char *tag, char **path);
/* Whether this drive has it, whichever others do. */
bool tag_is_on(const char *tag, const char *path);

#endif
