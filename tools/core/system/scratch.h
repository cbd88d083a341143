/* SPDX-License-Identifier: GPL-2.0 */
/* A file in memory with a path, for libraries that take nothing else. It needs no /proc. */
#ifndef TOOLS_CORE_SYSTEM_SCRATCH_H
#define TOOLS_CORE_SYSTEM_SCRATCH_H

#include "core/base/error.h"

enum scratch_content {
	SCRATCH_SECRET,
	SCRATCH_ENCRYPTED,	/* may lie on a drive, where nothing in memory can have a path */
};

struct scratch {
	int fd;
	bool is_linked;
	char path[48];		/* empty while there is no file */
};

struct error *scratch_create(struct scratch *scratch, enum scratch_content content);
/* Overwrites and removes it. Also takes a zeroed one. */
void scratch_destroy(struct scratch *scratch);

#endif
