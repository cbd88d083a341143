/* SPDX-License-Identifier: GPL-2.0 */
/* A mapping's name, and the path of its node, which spells some bytes as \xNN. */
#ifndef TOOLS_CORE_MAPPING_NAME_H
#define TOOLS_CORE_MAPPING_NAME_H

#include "core/base/error.h"

#define NAME_SIZE	128
#define NAME_PATH_SIZE	(sizeof("/dev/mapper/") + 4 * NAME_SIZE)

/*
 * Checks a name. It may be spelt as its node is, with or without /dev/mapper/, or be any
 * other path to an open mapping. The result lasts at least as long as the original.
 */
struct error *mapping_name(const char **name);
/* Of a name that has passed that check. */
char *mapping_path(const char *name, char path[NAME_PATH_SIZE]);
/* The name that its node spells so, in fewer than NAME_SIZE bytes. A stray backslash stays. */
const char *mapping_unmangle(const char *spelt);

#endif
