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
	u8 salt[SBX_SALT_SIZE];
	struct sbx_region_layout layout;

	/* Private to metadata/, under meta->lock. */
	struct rb_root active;		/* of struct sbx_nugget */
	struct sbx_spares spares;

	/* Private to metadata/, under meta->fold_lock. */
	struct sbx_disk_node *top;

	/* Private to metadata/. Changed under both locks; read under either. */
	struct sbx_disk_pointer tree;	/* the highest node, as of the last fold */
};

#endif
