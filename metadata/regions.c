// SPDX-License-Identifier: GPL-2.0
/* Regions in memory, and how they are placed on the drive, added, cut and dropped. */

#include "../crypts/table.h"
#include "internal.h"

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
	region->free_slots = disk->free_slots;
	region->expansion = le16_to_cpu(disk->expansion);
	memcpy(region->salt, disk->salt, sizeof(region->salt));
	sbx_lay_out_entry(meta->config.super->disk, disk, &region->layout);
	for (crypt = 1; crypt < SBX_MAX_CRYPTS; crypt++) {
		unsigned int expansion = sbx_crypt_expansion(crypt, flake_shift);

		if (expansion > region->expansion)
			continue;
		region->crypts |= BIT_ULL(crypt);
		region->widest = max(region->widest, expansion);
	}

	if (sbx_tree_add_region(region) || sbx_place_add_region(region)) {
		sbx_region_free(region);
		return NULL;
	}
	return region;
}

void sbx_region_free(struct sbx_region *region)
{
	if (!region)
		return;
	sbx_place_free_region(region);
	sbx_tree_free_region(region);
	kfree(region);
}

static u64 end_of_entry(const struct sbx_meta *meta, const struct sbx_disk_region *disk)
{
	struct sbx_region_layout layout;

	sbx_lay_out_entry(meta->config.super->disk, disk, &layout);
	return layout.end;
}

static bool entries_overlap(const struct sbx_meta *meta, const struct sbx_disk_region *disk,
			    const struct sbx_disk_region *other)
{
	return other->start && end_of_entry(meta, disk) > le64_to_cpu(other->start) &&
	       end_of_entry(meta, other) > le64_to_cpu(disk->start);
}

static bool is_within_drive(const struct sbx_meta *meta, const struct sbx_disk_region *disk)
{
	u64 end = end_of_entry(meta, disk);

	return end <= sbx_drive_blocks(meta->config.drive) && end <= SBX_MAX_BLOCKS;
}

/* Moves @disk past @other if they overlap. */
static bool move_past(const struct sbx_meta *meta, struct sbx_disk_region *disk,
		      const struct sbx_disk_region *other)
{
	if (!entries_overlap(meta, disk, other))
		return false;
	disk->start = cpu_to_le64(sbx_align(end_of_entry(meta, other), SBX_REGION_ALIGN));
	return true;
}

int sbx_meta_place_region(const struct sbx_meta *meta, struct sbx_disk_region *disk,
			  const struct sbx_disk_region *planned, unsigned int nr_planned)
{
	unsigned int i;
	bool moved;

	disk->start = cpu_to_le64(meta->config.super->head.end);
	do {
		moved = false;
		for (i = 0; i < SBX_MAX_REGIONS; i++)
			moved |= move_past(meta, disk, &sbx_meta_state(meta)->region[i]);
		for (i = 0; i < nr_planned; i++)
			moved |= move_past(meta, disk, &planned[i]);
	} while (moved);

	return is_within_drive(meta, disk) ? 0 : -ENOSPC;
}

bool sbx_region_can_grow(const struct sbx_region *region, u64 nuggets,
			 struct sbx_disk_region *grown)
{
	const struct sbx_disk_region *entries = sbx_meta_state(region->meta)->region;
	unsigned int i;

	*grown = entries[region->index];
	if (nuggets > le32_to_cpu(grown->capacity))
		return false;
	grown->nuggets = cpu_to_le32(nuggets);
	for (i = 0; i < SBX_MAX_REGIONS; i++)
		if (i != region->index && entries_overlap(region->meta, grown, &entries[i]))
			return false;
	return is_within_drive(region->meta, grown);
}

u64 sbx_meta_end(const struct sbx_meta *meta)
{
	return sbx_regions_end(sbx_meta_state(meta), meta->config.super->disk);
}

int sbx_region_grow(struct sbx_region *region, u32 nuggets)
{
	const __le32 word[] = { cpu_to_le32(nuggets), cpu_to_le32(region->nr_spares) };
	struct sbx_patch patch = SBX_PATCH(region[region->index].nuggets, &word);
	struct sbx_meta *meta = region->meta;
	int r;

	/* If the commit of a cut was owed, lookups still have the homes from before it. */
	mutex_lock(&meta->fold_lock);
	r = sbx_fold_finish_last(meta) ? -EIO : 0;
	mutex_unlock(&meta->fold_lock);
	if (!r)
		r = sbx_meta_patch(meta, &patch, 1);
	if (r)
		return r;
	mutex_lock(&meta->fold_lock);
	spin_lock(&meta->lock);
	WRITE_ONCE(region->nuggets, nuggets);
	spin_unlock(&meta->lock);
	mutex_unlock(&meta->fold_lock);
	return 0;
}

/*
 * Under fold_lock, so the fold that would make room is ours to run. The fold also clears what
 * an entry's last region left in the root and the list. Takes meta->lock, even if it fails.
 */
static int lock_with_room(struct sbx_meta *meta)
	__acquires(&meta->lock)
{
	for (;;) {
		/* To our callers, ENOSPC says that a region does not fit. */
		int r = sbx_fold_locked(meta) ? -EIO : 0;

		spin_lock(&meta->lock);
		if (r || sbx_log_has_room(meta, SBX_BLOCK_SIZE, SBX_ROOM_WRITE))
			return r;
		/* No later fold would make more. */
		if (sbx_log_has_carried(meta))
			return -EIO;
		spin_unlock(&meta->lock);
	}
}

/* Gives each a free entry of the state, which nothing has taken yet. */
static int create_regions(struct sbx_meta *meta, const struct sbx_disk_region *disks,
			  unsigned int count, struct sbx_region **regions)
{
	unsigned int index = 0, i;

	for (i = 0; i < count; i++, index++) {
		while (index < SBX_MAX_REGIONS && sbx_meta_state(meta)->region[index].start)
			index++;
		if (index == SBX_MAX_REGIONS)
			return -EMLINK;
		regions[i] = sbx_region_create(meta, index, &disks[i]);
		if (!regions[i])
			return -ENOMEM;
	}
	return 0;
}

int sbx_meta_add_regions(struct sbx_meta *meta, struct sbx_disk_region *disks,
			 unsigned int nr_disks, const struct sbx_patch *patches, unsigned int count)
{
	struct sbx_region *regions[SBX_SIDES] = {};
	unsigned int i;
	int r;

	/* Until it is durable, recovery could return to a region that a shrink has cut off. */
	r = sbx_meta_commit(meta) ? -EIO : create_regions(meta, disks, nr_disks, regions);
	if (r)
		goto free;
	for (i = 0; i < nr_disks; i++)
		sbx_provision_new_region(regions[i], &disks[i]);

	mutex_lock(&meta->fold_lock);
	r = lock_with_room(meta);
	if (r)
		goto unlock;
	for (i = 0; i < nr_disks; i++) {
		struct sbx_patch patch = SBX_PATCH(region[regions[i]->index], &disks[i]);

		sbx_state_put(meta, &patch);
		meta->widest = max(meta->widest, regions[i]->widest);
		/* Lookups take no lock. */
		smp_store_release(&meta->regions[regions[i]->index], regions[i]);
		regions[i] = NULL;
	}
	for (i = 0; i < count; i++)
		sbx_state_put(meta, &patches[i]);
unlock:
	sbx_state_end_patches(meta, !r);
	spin_unlock(&meta->lock);
	mutex_unlock(&meta->fold_lock);
free:
	for (i = 0; i < nr_disks; i++)
		sbx_region_free(regions[i]);
	return r;
}

/* @doomed has a bit for each. */
static int drop_regions(struct sbx_meta *meta, unsigned long doomed, const struct sbx_patch *patch)
{
	struct sbx_region *removed[SBX_MAX_REGIONS] = {};
	unsigned int i;
	int r;

	mutex_lock(&meta->fold_lock);
	r = lock_with_room(meta);
	if (r)
		goto unlock;
	for_each_set_bit(i, &doomed, SBX_MAX_REGIONS) {
		static const u8 no_salt[SBX_SALT_SIZE];
		struct sbx_patch forget = SBX_PATCH(region[i].salt, &no_salt);

		sbx_state_put(meta, &forget);
		removed[i] = meta->regions[i];
		WRITE_ONCE(meta->regions[i], NULL);
	}
	sbx_state_put(meta, patch);
unlock:
	sbx_state_end_patches(meta, !r);
	spin_unlock(&meta->lock);

	/* A recheck that began before this may still have them. */
	sbx_log_await_recheck(meta);
	if (!r)
		r = sbx_fold_locked(meta);
	mutex_unlock(&meta->fold_lock);
	for (i = 0; i < SBX_MAX_REGIONS; i++)
		sbx_region_free(removed[i]);
	return r;
}

int sbx_meta_drop_side(struct sbx_meta *meta, unsigned int side, const struct sbx_patch *patch)
{
	unsigned long doomed = 0;
	unsigned int i;

	sbx_for_each_region(meta, i)
		if (meta->regions[i]->side == side)
			doomed |= BIT(i);
	return drop_regions(meta, doomed, patch);
}

/*
 * The surplus nuggets have the surplus places among themselves. So the tree may give each its own
 * again, all at once, and that is a sound state whether or not the region's new size follows.
 */
static int shorten_region(struct sbx_region *region, u32 nuggets)
{
	const __le32 word[] = { cpu_to_le32(nuggets), cpu_to_le32(region->nr_spares) };
	struct sbx_patch patch = SBX_PATCH(region[region->index].nuggets, &word);
	struct sbx_meta *meta = region->meta;
	bool pruned = false;
	int r;

	mutex_lock(&meta->fold_lock);
	r = lock_with_room(meta);
	/* Recovery would refuse an entry that names a nugget or a place which is gone. */
	if (!r && (!sbx_surplus_is_vacant(region) || sbx_surplus_is_listed(region)))
		r = -EBUSY;
	spin_unlock(&meta->lock);
	if (!r)
		r = sbx_fold_prune(region, nuggets, &pruned);
	if (pruned) {
		spin_lock(&meta->lock);
		sbx_state_put(meta, &patch);
		WRITE_ONCE(region->nuggets, nuggets);
		sbx_surplus_forget(region);
		sbx_state_end_patches(meta, true);
		spin_unlock(&meta->lock);
	}
	mutex_unlock(&meta->fold_lock);
	return r;
}

int sbx_region_cut(struct sbx_region *region)
{
	static const struct sbx_disk_region unused;
	struct sbx_patch patch = SBX_PATCH(region[region->index], &unused);
	u32 needed = sbx_region_needed(region);

	if (needed)
		return shorten_region(region, needed);
	return drop_regions(region->meta, BIT(region->index), &patch);
}
