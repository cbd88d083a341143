// SPDX-License-Identifier: GPL-2.0
/*
 * Checks the blocks that are stored twice. A bad copy is never mended where it
 * lies: the block is marked dirty, and the next fold writes its other slot.
 */

#include "internal.h"

int sbx_meta_audit(struct sbx_meta *meta)
{
	void *scratch = sbx_block_alloc(GFP_NOIO);
	unsigned int i;

	if (!scratch)
		return -ENOMEM;
	mutex_lock(&meta->fold_lock);
	sbx_state_mark_dirty(meta, sbx_tree_check_head(meta, scratch));
	sbx_for_each_region(meta, i) {
		struct sbx_region *region = meta->regions[i];

		sbx_spare_table_mark_dirty(region, sbx_tree_check_top(region, scratch));
	}
	if (sbx_meta_is_writable(meta))
		sbx_log_repair_super(meta);
	mutex_unlock(&meta->fold_lock);
	kfree(scratch);
	sbx_tree_drop_cache(meta);
	return 0;
}

int sbx_region_audit(struct sbx_region *region, u32 nugget)
{
	void *scratch = sbx_block_alloc(GFP_NOIO);
	struct sbx_meta *meta = region->meta;
	bool bad;

	if (!scratch)
		return -ENOMEM;
	mutex_lock(&meta->fold_lock);
	bad = sbx_tree_check_path(region, nugget, scratch);
	mutex_unlock(&meta->fold_lock);
	kfree(scratch);
	if (!bad || !sbx_meta_is_writable(meta))
		return 0;
	return sbx_nugget_relist(region, nugget);
}
