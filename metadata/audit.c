// SPDX-License-Identifier: GPL-2.0
/*
 * Checks the blocks that are stored twice. A bad copy is never mended where it
 * lies: the block is marked dirty, and the next fold writes its other slot.
 */

#include "core.h"

/* True if a copy is bad. Memory holds these blocks, so even the loss of both is mended. */
static bool needs_renewal(struct sbx_meta *meta, struct sbx_link link, void *scratch)
{
	struct sbx_drive *drive = meta->config.drive;
	int bad = sbx_tree_check(drive, &link, scratch);

	if (bad < 0) {
		atomic64_add(link.area->copies, &drive->bad_copies);
		DMERR_LIMIT("%s: both copies of metadata block %llu are bad", meta->config.name,
			    sbx_area_block(link.area, link.index, link.pointer.slot & 1, 0));
	}
	return bad;
}

static void audit_spare_table(struct sbx_region *region, void *scratch)
{
	struct sbx_meta *meta = region->meta;
	/* A dirty table block brings the top block with it. */
	u64 bad = needs_renewal(meta, sbx_top_link(region), scratch);
	unsigned int i;

	for (i = 0; i < region->layout.spare_blocks; i++)
		if (needs_renewal(meta, sbx_spare_table_link(region, i), scratch))
			bad |= BIT_ULL(i);
	spin_lock(&meta->lock);
	region->spares.dirty |= bad;
	spin_unlock(&meta->lock);
}

int sbx_meta_audit(struct sbx_meta *meta)
{
	void *scratch = sbx_block_alloc(GFP_NOIO);
	unsigned int i;

	if (!scratch)
		return -ENOMEM;
	mutex_lock(&meta->fold_lock);
	/* Every fold renews the root block, so this one is only counted. */
	needs_renewal(meta, sbx_root_link(meta), scratch);
	for (i = 0; i < SBX_STATE_BLOCKS; i++) {
		if (!needs_renewal(meta, sbx_state_link(meta, i), scratch))
			continue;
		spin_lock(&meta->lock);
		sbx_state_mark_dirty(meta, i * SBX_BLOCK_SIZE, SBX_BLOCK_SIZE);
		spin_unlock(&meta->lock);
	}
	sbx_for_each_region(meta, i)
		audit_spare_table(meta->regions[i], scratch);
	if (sbx_meta_is_writable(meta))
		sbx_super_repair(meta->config.super, meta->config.drive, scratch);
	mutex_unlock(&meta->fold_lock);
	kfree(scratch);
	sbx_cache_drop(meta->cache);
	return 0;
}

int sbx_region_audit(struct sbx_region *region, u32 nugget)
{
	void *scratch = sbx_block_alloc(GFP_NOIO);
	struct sbx_meta *meta = region->meta;
	unsigned int level;
	bool bad = false;

	if (!scratch)
		return -ENOMEM;
	mutex_lock(&meta->fold_lock);
	for (level = 1; level <= region->layout.depth; level++) {
		struct sbx_link link;

		/* If every copy is bad, reading the nugget's flakes will say so. */
		if (!sbx_region_descend(region, &region->tree, nugget, level, &link, true))
			bad |= sbx_tree_check(meta->config.drive, &link, scratch) > 0;
	}
	mutex_unlock(&meta->fold_lock);
	kfree(scratch);
	return bad && sbx_meta_is_writable(meta) ? sbx_change_touch(region, nugget) : 0;
}
