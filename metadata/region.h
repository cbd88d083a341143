/* SPDX-License-Identifier: GPL-2.0 */
/* A region: one tree, one body and one pool of spares. */
#ifndef SBX_REGION_H
#define SBX_REGION_H

#include <linux/rbtree.h>

#include "spares.h"
#include "tree.h"

struct sbx_meta;

struct sbx_region {
	/* Constant. */
	struct sbx_meta *meta;
	unsigned int index;
	unsigned int side;
	u64 first_nugget;
	u32 nuggets;
	u32 nr_spares;
	unsigned int expansion;
	u64 crypts;			/* a bit for each id whose expansion fits */
	unsigned int widest;		/* the most expansion that one of those has */
	u8 salt[SBX_SALT_SIZE];
	struct sbx_region_layout layout;

	/* Crypts whose count has changed, which a revert may undo. Read it while stopped. */
	u64 counted;

	/* Private to metadata/, under meta->lock. */
	struct rb_root active;		/* of struct sbx_nugget */
	struct sbx_spares spares;
	u64 recounted;			/* crypts whose count of flakes the list lacks */

	/* Private to metadata/, under meta->fold_lock. */
	struct sbx_disk_node *top;
	struct sbx_disk_node *old_top;	/* these two undo a fold that fails */
	u64 folded_spare_blocks;

	/* Private to metadata/. Changed under both locks; read under either. */
	struct sbx_disk_pointer tree;	/* the highest node, as of the last fold */
};

#endif
