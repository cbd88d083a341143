// SPDX-License-Identifier: GPL-2.0
/*
 * The metadata's part in a rekey. A fold writes under the current key, so a block that has
 * the old one is renewed as one with a bad copy is: by having the next fold write it.
 */

#include "internal.h"

static int change_super(struct sbx_meta *meta, const struct sbx_disk_super *next,
			struct sbx_keys *to_switch)
{
	int r;

	mutex_lock(&meta->fold_lock);
	r = sbx_fold_finish_last(meta) ? -EIO : sbx_log_change_super(meta, next, to_switch);
	mutex_unlock(&meta->fold_lock);
	return r;
}

static struct sbx_disk_super *copy_super(const struct sbx_meta *meta)
{
	return kmemdup(meta->config.super->disk, SBX_BLOCK_SIZE, GFP_NOIO);
}

int sbx_meta_switch_keys(struct sbx_meta *meta, struct sbx_keys *keys, const u8 old[SBX_KEY_SIZE],
			 const u8 new[SBX_KEY_SIZE])
{
	struct sbx_disk_super *next = copy_super(meta);
	int r;

	if (!next)
		return -ENOMEM;
	r = sbx_super_rekey(meta->config.drive, next, keys, old, new, sbx_log_binding(meta)->id);
	if (!r)
		r = change_super(meta, next, keys);
	kfree(next);
	return r;
}

int sbx_meta_drop_old_master(struct sbx_meta *meta)
{
	struct sbx_disk_super *next = copy_super(meta);
	int r;

	if (!next)
		return -ENOMEM;
	r = sbx_super_drop_old_master(meta->config.drive, next, meta->keys);
	if (!r)
		r = change_super(meta, next, NULL);
	kfree(next);
	return r;
}

int sbx_meta_renew_head(struct sbx_meta *meta)
{
	/* Changes nothing, but a commit holds a whole chunk, which must have no old record. */
	struct sbx_patch padding = { offsetof(struct sbx_disk_state, reserved2), SBX_LIST_CHUNK,
				     page_address(ZERO_PAGE(0)) };
	int r = sbx_meta_patch(meta, &padding, 1);
	unsigned int i;

	if (r)
		return r;
	mutex_lock(&meta->fold_lock);
	sbx_state_mark_dirty(meta, sbx_tree_old_head(meta));
	sbx_for_each_region(meta, i)
		sbx_spare_table_mark_dirty(meta->regions[i], sbx_tree_old_top(meta->regions[i]));
	mutex_unlock(&meta->fold_lock);
	return sbx_meta_fold(meta);
}

int sbx_region_find_old_key(struct sbx_region *region, u32 nugget, bool renew)
{
	struct sbx_meta *meta = region->meta;
	int r;

	mutex_lock(&meta->fold_lock);
	r = sbx_tree_old_path(region, nugget, sbx_rebuild_scratch(meta->fold->rebuild));
	mutex_unlock(&meta->fold_lock);
	if (r > 0 && renew)
		return sbx_nugget_relist(region, nugget) ?: r;
	return r;
}

int sbx_region_erase_past_records(struct sbx_region *region, u32 nugget, u32 end)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_faults faults;
	int r;

	mutex_lock(&meta->fold_lock);
	r = sbx_fold_finish_last(meta);
	faults = sbx_drive_faults(meta->config.drive);
	while (!r && (nugget = sbx_nugget_seek(region, nugget, end, SBX_SEEK_USED)) < end)
		r = sbx_tree_erase_past_records(region, nugget++,
						sbx_rebuild_scratch(meta->fold->rebuild));
	mutex_unlock(&meta->fold_lock);
	return r ?: sbx_meta_sync(meta, faults);
}

int sbx_meta_erase_past(struct sbx_meta *meta)
{
	struct sbx_faults faults;
	int r;

	mutex_lock(&meta->fold_lock);
	r = sbx_fold_finish_last(meta);
	faults = sbx_drive_faults(meta->config.drive);
	if (!r)
		r = sbx_log_erase_past(meta);
	mutex_unlock(&meta->fold_lock);
	sbx_log_repair_super(meta);
	return r ?: sbx_meta_sync(meta, faults);
}
