/* SPDX-License-Identifier: GPL-2.0 */
/* A region: one tree, one body of places and one pool of spares. Only its nuggets change. */
#ifndef SBX_REGION_H
#define SBX_REGION_H

#include "../dm-strongbox.h"

struct sbx_region {
	struct sbx_meta *meta;
	unsigned int index;
	unsigned int side;
	u64 first_nugget;
	u32 nuggets;			/* changed under both locks, where no table maps */
	u32 nr_spares;
	unsigned int free_slots;
	unsigned int expansion;
	u64 crypts;			/* a bit for each id whose expansion fits */
	unsigned int widest;		/* the most expansion that one of those has */
	u8 salt[SBX_SALT_SIZE];
	struct sbx_region_layout layout;	/* its end is as of the region's loading */

	/* What tree/ and place/ keep for it. */
	struct sbx_region_tree *tree;
	struct sbx_region_places *places;
};

#endif
