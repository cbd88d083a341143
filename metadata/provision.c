// SPDX-License-Identifier: GPL-2.0
/*
 * Writes, once, to the blocks that a commit and an overwrite need. A thin drive
 * then has them allocated, so that the user can still delete and trim when it is
 * full. If this fails, the next writable open tries again.
 */

#include "core.h"

static int zero_spill(struct sbx_meta *meta)
{
	const struct sbx_super *super = meta->config.super;
	u64 chunk = sbx_chunk_of(meta->list.end);
	u64 end = sbx_chunk_of(meta->list.start) + super->spill_slots;
	unsigned int copy;
	int r = 0;

	while (!r && chunk < end) {
		u64 block = sbx_spill_block(super, chunk);
		u64 count = min(end - chunk, super->head.spill + super->spill_slots - block);

		for (copy = 0; !r && copy < 2; copy++)
			r = sbx_drive_zero(meta->config.drive,
					   (block + copy * super->spill_slots) * SBX_BLOCK_SECTORS,
					   count * SBX_BLOCK_SECTORS);
		chunk += count;
	}
	return r;
}

static int zero_reserve(struct sbx_region *region)
{
	const struct sbx_spare *spare = sbx_reserve_spare(&region->spares);
	struct sbx_mask free = sbx_mask_minus(sbx_all_flakes(region->meta), spare->away);
	unsigned int shift = region->meta->config.super->flake_shift - SECTOR_SHIFT, flake, run;
	int r = 0;

	for (flake = 0; !r && sbx_mask_seek(free, &flake); flake += run) {
		run = sbx_mask_run(free, flake);
		r = sbx_drive_zero(region->meta->config.drive,
				   sbx_place_sector(region, spare->place) + (flake << shift),
				   run << shift);
	}
	return r;
}

void sbx_provision_new_region(struct sbx_region *region, struct sbx_disk_region *disk)
{
	sbx_spares_hold_back(&region->spares);
	disk->unused_spares = cpu_to_le16(region->spares.unused);
	disk->provisioned = !zero_reserve(region);
}

static void provision_region(struct sbx_region *region, bool head_is_done)
{
	struct sbx_meta *meta = region->meta;
	bool done = head_is_done && !zero_reserve(region);

	spin_lock(&meta->lock);
	if (sbx_has_room(meta, SBX_COUNT_PATCH_BYTES, SBX_ROOM_NOTE)) {
		/* Only a flake that some commit holds is ever overwritten in a spare. */
		if (sbx_pointer_is_null(&region->tree) && RB_EMPTY_ROOT(&region->active))
			sbx_spares_hold_back(&region->spares);
		meta->state->region[region->index].provisioned = done;
		sbx_state_note_spares(region);
		sbx_list_changed(meta, true);
	}
	spin_unlock(&meta->lock);
}

void sbx_provision(struct sbx_meta *meta)
{
	bool needed = false, head_is_done;
	unsigned int i;

	sbx_for_each_region(meta, i)
		needed |= !meta->state->region[i].provisioned;
	if (!needed)
		return;

	mutex_lock(&meta->commit_lock);
	head_is_done = !sbx_ring_clear(meta, meta->ring.blank) && !zero_spill(meta);
	mutex_unlock(&meta->commit_lock);
	sbx_for_each_region(meta, i)
		if (!meta->state->region[i].provisioned)
			provision_region(meta->regions[i], head_is_done);
}
