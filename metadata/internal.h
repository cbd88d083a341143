/* SPDX-License-Identifier: GPL-2.0 */
/* What the files at the top of metadata/ share. They sleep, and take no lock. */
#ifndef SBX_METADATA_INTERNAL_H
#define SBX_METADATA_INTERNAL_H

#include "fold/fold.h"
#include "place/place.h"
#include "tree/tree.h"

/* load.c. Recovers the volume in memory, before anyone else has @meta. */
int sbx_meta_recover(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE],
		     struct sbx_refusal *refusal);

/* regions.c. NULL if there is no memory. */
struct sbx_region *sbx_region_create(struct sbx_meta *meta, unsigned int index,
				     const struct sbx_disk_region *disk);
/* NULL is allowed. */
void sbx_region_free(struct sbx_region *region);

#endif
