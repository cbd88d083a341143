// SPDX-License-Identifier: GPL-2.0
/* Finds the blocks that the old master key authenticates, and erases the records that it made. */

#include "internal.h"

bool sbx_pointer_has_old_key(const struct sbx_meta *meta, const struct sbx_disk_pointer *pointer)
{
	const struct sbx_disk_super *super = meta->config.super->disk;

	return super->rekeys && sbx_mac_parity(pointer->hash) != sbx_super_parity(super) &&
	       !sbx_pointer_is_null(pointer) && !sbx_pointer_is_lost(pointer);
}

static u64 old_children(const struct sbx_meta *meta, const struct sbx_disk_pointer *child,
			unsigned int count)
{
	u64 old = 0;

	lockdep_assert_held(&meta->fold_lock);
	while (count--)
		old = old << 1 | sbx_pointer_has_old_key(meta, &child[count]);
	return old;
}

/* As for a top block, renewing any child brings the parent with it. */
unsigned long sbx_tree_old_head(struct sbx_meta *meta)
{
	return old_children(meta, meta->tree->root->child, SBX_STATE_BLOCKS) |
	       old_children(meta, &meta->tree->root_pointer, 1);
}

u64 sbx_tree_old_top(struct sbx_region *region)
{
	struct sbx_link top = sbx_top_link(region);

	return old_children(region->meta, &region->tree->top->child[SBX_TOP_SPARES],
			    region->layout.spare_blocks) |
	       old_children(region->meta, &top.pointer, 1);
}

int sbx_tree_old_path(struct sbx_region *region, u32 nugget, void *scratch)
{
	const struct sbx_disk_node *index = scratch;
	struct sbx_meta *meta = region->meta;
	struct sbx_link link;
	int level, r;

	for (level = region->layout.depth; level >= 0; level--) {
		r = sbx_tree_descend(region, &region->tree->highest, nugget, level, &link, true);
		if (r)
			return r;
		if (old_children(meta, &link.pointer, 1))
			return 1;
	}
	if (!region->expansion)
		return 0;
	r = sbx_tree_read(meta, &link, 0, scratch, SBX_BLOCK_SIZE, true);
	if (r)
		return r;
	return !!old_children(meta, index->child, region->layout.leaf_blocks - 1);
}

/* A thin drive should not have to allocate what was never written. */
static int erase_unless_blank(struct sbx_drive *drive, u64 block, void *scratch)
{
	if (!sbx_drive_block(drive, REQ_OP_READ, block, scratch) &&
	    !memchr_inv(scratch, 0, SBX_BLOCK_SIZE))
		return 0;
	return sbx_drive_erase_block(drive, block);
}

int sbx_tree_erase_past_records(struct sbx_region *region, u32 nugget, void *scratch)
{
	const struct sbx_disk_node *index = scratch;
	struct sbx_meta *meta = region->meta;
	struct sbx_link link;
	unsigned int slot;
	int r;

	lockdep_assert_held(&meta->fold_lock);
	if (WARN_ON_ONCE(meta->tree->drafting))
		return -EIO;
	r = sbx_tree_descend(region, &region->tree->highest, nugget, 0, &link, true);
	if (!r && region->expansion) {
		r = sbx_tree_read(meta, &link, 0, scratch, SBX_BLOCK_SIZE, true);
		link = sbx_leaf_link(region, nugget, 1 + SBX_INDEX_RECORDS,
				     &index->child[SBX_INDEX_RECORDS]);
	}
	for (slot = 0; !r && slot < 2; slot++)
		if (slot != (link.pointer.slot & 1) || sbx_pointer_is_null(&link.pointer) ||
		    sbx_pointer_is_lost(&link.pointer))
			r = erase_unless_blank(meta->config.drive, sbx_site_block(link.site, slot),
					       scratch);
	return r;
}
