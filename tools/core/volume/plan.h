/* SPDX-License-Identifier: GPL-2.0 */
/* The shape of a new volume: from format's options and the drive's size. */
#ifndef TOOLS_CORE_VOLUME_PLAN_H
#define TOOLS_CORE_VOLUME_PLAN_H

#include "core/volume/drive.h"
#include "metadata/disk/layout.h"

struct plan {
	unsigned int crypt;
	uint32_t spill_slots;
	struct sbx_region_shape region;
	uint64_t blocks;	/* where that region ends */
	uint64_t sectors;	/* the volume's size */
};

/* @offset is where the volume will start, in bytes. */
int plan_volume(struct plan *plan, const struct drive *drive, uint64_t offset);

#endif
