// SPDX-License-Identifier: GPL-2.0
/* Regions in memory: where their blocks are, and how they are added and removed. */

#include "../crypts/table.h"
#include "core.h"

void sbx_region_lay_out(const struct sbx_meta *meta, const struct sbx_disk_region *disk,
			struct sbx_region_layout *layout)
{
	sbx_lay_out_entry(meta->config.super->disk, disk, layout);
}

struct sbx_region *sbx_region_create(struct sbx_meta *meta, unsigned int index,
				     const struct sbx_disk_region *disk)
{
	struct sbx_region *region = kzalloc(sizeof(*region), GFP_KERNEL);
	unsigned int flake_shift = meta->config.super->flake_shift, crypt;

	if (!region)
		return NULL;
	region->meta = meta;
	region->index = index;
	region->side = disk->side;
	region->first_nugget = le64_to_cpu(disk->first_nugget);
	region->nuggets = le32_to_cpu(disk->nuggets);
	region->nr_spares = le32_to_cpu(disk->spares);
	region->expansion = le16_to_cpu(disk->expansion);
	memcpy(region->salt, disk->salt, sizeof(region->salt));
	sbx_region_lay_out(meta, disk, &region->layout);
	for (crypt = 1; crypt < SBX_MAX_CRYPTS; crypt++) {
		unsigned int expansion = sbx_crypt_expansion(crypt, flake_shift);

		if (expansion > region->expansion)
			continue;
		region->crypts |= BIT_ULL(crypt);
		region->widest = max(region->widest, expansion);
	}

	region->active = RB_ROOT;
	region->top = sbx_block_alloc(GFP_KERNEL | __GFP_ZERO);
	region->old_top = sbx_block_alloc(GFP_KERNEL);
	if (!region->top || !region->old_top ||
	    sbx_spares_init(&region->spares, region->nr_spares, region->nuggets)) {
		sbx_region_free(region);
		return NULL;
	}
	return region;
}

void sbx_region_free(struct sbx_region *region)
{
	struct sbx_nugget *nugget, *next;

	if (!region)
		return;
	rbtree_postorder_for_each_entry_safe(nugget, next, &region->active, node)
		mempool_free(nugget, &region->meta->nugget_pool);
	sbx_spares_exit(&region->spares);
	kfree(region->old_top);
	kfree(region->top);
	kfree(region);
}

sector_t sbx_place_sector(const struct sbx_region *region, u32 place)
{
	const struct sbx_super *super = region->meta->config.super;

	return region->layout.body * SBX_BLOCK_SECTORS +
	       ((u64)place << (super->nugget_shift + super->flake_shift - SECTOR_SHIFT));
}

struct sbx_link sbx_root_link(const struct sbx_meta *meta)
{
	return (struct sbx_link){ &meta->config.super->head.state, 0, meta->root_pointer };
}

struct sbx_link sbx_state_link(const struct sbx_meta *meta, unsigned int block)
{
	return (struct sbx_link){ &meta->config.super->head.state, 1 + block,
				  meta->root->child[block] };
}

struct sbx_link sbx_top_link(const struct sbx_region *region)
{
	return (struct sbx_link){ &region->layout.nodes, 0,
				  region->meta->root->child[SBX_ROOT_REGIONS + region->index] };
}

struct sbx_link sbx_spare_table_link(const struct sbx_region *region, unsigned int block)
{
	return (struct sbx_link){ &region->layout.nodes, 1 + block,
				  region->top->child[SBX_TOP_SPARES + block] };
}

int sbx_region_descend(struct sbx_region *region, const struct sbx_disk_pointer *tree, u32 nugget,
		       unsigned int level, struct sbx_link *link, bool may_block)
{
	const struct sbx_region_layout *layout = &region->layout;
	unsigned int at = layout->depth;

	*link = (struct sbx_link){ &layout->nodes, layout->level_start[at], *tree };
	while (at > level) {
		u32 below = nugget >> (--at * SBX_FANOUT_SHIFT);
		struct sbx_disk_pointer child;
		int r;

		r = sbx_cache_read(region->meta->cache, link, below % SBX_FANOUT * sizeof(child),
				   &child, sizeof(child), may_block);
		if (r)
			return r;
		link->pointer = child;
		link->area = at ? &layout->nodes : &layout->leaves;
		link->index = at ? layout->level_start[at] + below :
				   (u64)below * layout->leaf_blocks;
	}
	return 0;
}

struct sbx_region *sbx_meta_region(const struct sbx_meta *meta, unsigned int index)
{
	/* Pairs with the release in sbx_meta_add_regions(). */
	return smp_load_acquire(&meta->regions[index]);
}

struct sbx_region *sbx_meta_region_at(const struct sbx_meta *meta, unsigned int side, u64 nugget)
{
	unsigned int i;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		struct sbx_region *region = sbx_meta_region(meta, i);

		if (region && region->side == side &&
		    nugget - region->first_nugget < region->nuggets)
			return region;
	}
	return NULL;
}

/* Moves @disk past @other if they overlap. */
static bool move_past(const struct sbx_meta *meta, struct sbx_disk_region *disk,
		      const struct sbx_disk_region *other)
{
	struct sbx_region_layout ours, theirs;

	if (!other->start)
		return false;
	sbx_region_lay_out(meta, disk, &ours);
	sbx_region_lay_out(meta, other, &theirs);
	if (ours.end <= theirs.nodes.start || theirs.end <= ours.nodes.start)
		return false;
	disk->start = cpu_to_le64(sbx_align(theirs.end, SBX_REGION_ALIGN));
	return true;
}

int sbx_meta_place_region(const struct sbx_meta *meta, struct sbx_disk_region *disk,
			  const struct sbx_disk_region *planned, unsigned int nr_planned)
{
	struct sbx_region_layout layout;
	unsigned int i;
	bool moved;

	disk->start = cpu_to_le64(meta->config.super->head.end);
	do {
		moved = false;
		for (i = 0; i < SBX_MAX_REGIONS; i++)
			moved |= move_past(meta, disk, &meta->state->region[i]);
		for (i = 0; i < nr_planned; i++)
			moved |= move_past(meta, disk, &planned[i]);
	} while (moved);

	sbx_region_lay_out(meta, disk, &layout);
	if (layout.end > min(sbx_drive_blocks(meta->config.drive), SBX_MAX_BLOCKS))
		return -ENOSPC;
	return 0;
}

/* Under fold_lock, so the fold that would make room is ours to run. */
static int lock_with_room(struct sbx_meta *meta, u32 bytes)
	__acquires(&meta->lock)
{
	int r;

	do {
		/* To our callers, ENOSPC says that a region does not fit. */
		r = sbx_fold_locked(meta) ? -EIO : 0;
		spin_lock(&meta->lock);
		if (r || sbx_has_room(meta, bytes, SBX_ROOM_WRITE))
			return r;
		/* No later fold would make more. */
		if (meta->carried)
			return -EIO;
		spin_unlock(&meta->lock);
	} while (true);
}

int sbx_meta_add_regions(struct sbx_meta *meta, struct sbx_disk_region *disks,
			 unsigned int nr_disks, const struct sbx_patch *patches, unsigned int count)
{
	struct sbx_region *regions[SBX_SIDES] = {};
	unsigned int index = 0, i;
	int r = 0;

	for (i = 0; i < nr_disks && !r; i++, index++) {
		while (index < SBX_MAX_REGIONS && meta->state->region[index].start)
			index++;
		if (index < SBX_MAX_REGIONS)
			regions[i] = sbx_region_create(meta, index, &disks[i]);
		if (regions[i])
			sbx_spares_link(&regions[i]->spares);
		else
			r = index < SBX_MAX_REGIONS ? -ENOMEM : -EMLINK;
	}
	if (r)
		goto out;
	for (i = 0; i < nr_disks; i++)
		sbx_provision_new_region(regions[i], &disks[i]);

	/* The fold also clears what an entry's last region left in the root and the list. */
	mutex_lock(&meta->fold_lock);
	r = lock_with_room(meta, SBX_BLOCK_SIZE);
	for (i = 0; i < nr_disks && !r; i++) {
		struct sbx_patch patch = SBX_PATCH(region[regions[i]->index], &disks[i]);

		sbx_state_put(meta, &patch);
		meta->widest = max(meta->widest, regions[i]->widest);
		/* Lookups take no lock. */
		smp_store_release(&meta->regions[regions[i]->index], regions[i]);
		regions[i] = NULL;
	}
	for (i = 0; i < count && !r; i++)
		sbx_state_put(meta, &patches[i]);
	sbx_state_rewind_jobs(meta);
	sbx_list_changed(meta, !r);
	spin_unlock(&meta->lock);
	mutex_unlock(&meta->fold_lock);
out:
	for (i = 0; i < nr_disks; i++)
		sbx_region_free(regions[i]);
	return r;
}

int sbx_meta_drop_side(struct sbx_meta *meta, unsigned int side, const struct sbx_patch *patch)
{
	struct sbx_region *removed[SBX_MAX_REGIONS] = {};
	unsigned int i;
	int r;

	mutex_lock(&meta->fold_lock);
	r = lock_with_room(meta, SBX_BLOCK_SIZE);
	sbx_for_each_region(meta, i) {
		static const u8 no_salt[SBX_SALT_SIZE];
		struct sbx_patch forget = SBX_PATCH(region[i].salt, &no_salt);

		if (r || meta->regions[i]->side != side)
			continue;
		sbx_state_put(meta, &forget);
		removed[i] = meta->regions[i];
		WRITE_ONCE(meta->regions[i], NULL);
	}
	if (!r)
		sbx_state_put(meta, patch);
	sbx_state_rewind_jobs(meta);
	sbx_list_changed(meta, !r);
	spin_unlock(&meta->lock);

	/* A recheck that began before this may still have them. */
	mutex_lock(&meta->commit_lock);
	mutex_unlock(&meta->commit_lock);

	r = r ?: sbx_fold_locked(meta);
	mutex_unlock(&meta->fold_lock);
	for (i = 0; i < SBX_MAX_REGIONS; i++)
		sbx_region_free(removed[i]);
	return r;
}
