/* SPDX-License-Identifier: GPL-2.0 */
/* The sectors of a volume that a file occupies. */
#ifndef TOOLS_CORE_SWITCHING_EXTENTS_H
#define TOOLS_CORE_SWITCHING_EXTENTS_H

#include "core/mapping/mapping.h"
#include "metadata/disk/format.h"

struct extents {
	unsigned int count;
	struct extent {
		uint64_t sector, sectors;
	} extent[SBX_MAX_PINS];
};

/*
 * With @lasting, refuses a file whose data could come to lie anywhere else
 * through being rewritten, and says how to make one that will do.
 */
struct error *extents_of_file(struct extents *extents, const struct mapping *mapping,
			      const char *path, bool lasting);

#endif
