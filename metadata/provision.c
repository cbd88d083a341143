// SPDX-License-Identifier: GPL-2.0
/*
 * Writes, once, to the blocks that a commit and an overwrite need. A thin drive
 * then has them allocated, so that the user can still delete and trim when it is
 * full. If this fails, the next writable open tries again.
 */

#include "core.h"

/* More would slow an open down, and waits for the first change. */
#define MOST_SPILL_AT_OPEN 128

static int zero_spill(struct sbx_meta *meta)
{
	const struct sbx_super *super = meta->config.super;
	u64 chunk = meta->ring.spilled;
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

static int zero_head(struct sbx_meta *meta)
{
	int r;

	mutex_lock(&meta->commit_lock);
	r = sbx_ring_clear(meta, meta->ring.blank) ?: zero_spill(meta);
	mutex_unlock(&meta->commit_lock);
	return r;
}

/* One that is borrowed is merged in time, and then lent last, so a later open finds it free. */
static int zero_reserve(struct sbx_region *region)
{
	const struct sbx_super *super = region->meta->config.super;
	struct sbx_waiter waiter = {};
	sector_t sector;
	u32 owner;
	int r = sbx_spare_pin(region, 0, &sector, &owner, &waiter);

	if (r)
		return r;
	r = sbx_drive_zero(region->meta->config.drive, sector,
			   1U << (super->nugget_shift + super->flake_shift - SECTOR_SHIFT));
	sbx_spare_unpin(region, 0);
	return r;
}

void sbx_provision_new_region(struct sbx_region *region, struct sbx_disk_region *disk)
{
	sbx_spares_hold_back(&region->spares);
	disk->unused_spares = cpu_to_le16(region->spares.unused);
	disk->provisioned = zero_reserve(region) ? 0 : SBX_PROVISIONED_RESERVE;
}

/* A bit for each kind of thing that some region lacks. */
static u8 still_to_do(struct sbx_meta *meta)
{
	u8 done = SBX_PROVISIONED_HEAD | SBX_PROVISIONED_RESERVE, all = done;
	unsigned int i;

	sbx_for_each_region(meta, i)
		done &= meta->state->region[i].provisioned;
	return all & ~done;
}

static void provision(struct sbx_meta *meta)
{
	unsigned int i;
	u8 head = 0;

	mutex_lock(&meta->fold_lock);
	if ((still_to_do(meta) & SBX_PROVISIONED_HEAD) && !zero_head(meta))
		head = SBX_PROVISIONED_HEAD;
	sbx_for_each_region(meta, i) {
		u8 *noted = &meta->state->region[i].provisioned, done = *noted | head;

		if (!(done & SBX_PROVISIONED_RESERVE) && !zero_reserve(meta->regions[i]))
			done |= SBX_PROVISIONED_RESERVE;
		spin_lock(&meta->lock);
		if (done != *noted && sbx_has_room(meta, SBX_COUNT_PATCH_BYTES, SBX_ROOM_NOTE)) {
			*noted = done;
			sbx_state_note_spares(meta->regions[i]);
			sbx_list_changed(meta, true);
		}
		spin_unlock(&meta->lock);
	}
	mutex_unlock(&meta->fold_lock);
}

void sbx_provision_work(struct work_struct *work)
{
	provision(container_of(work, struct sbx_meta, provision_work));
}

/* Only a flake that some commit holds is ever overwritten in a spare. */
static void hold_back_if_untouched(struct sbx_region *region)
{
	struct sbx_meta *meta = region->meta;

	if (region->spares.unused || !sbx_pointer_is_null(&region->tree) ||
	    !RB_EMPTY_ROOT(&region->active) ||
	    !sbx_has_room(meta, SBX_COUNT_PATCH_BYTES, SBX_ROOM_NOTE))
		return;
	sbx_spares_hold_back(&region->spares);
	if (!region->spares.unused)
		return;
	sbx_state_note_spares(region);
	sbx_list_changed(meta, true);
}

void sbx_provision_at_open(struct sbx_meta *meta)
{
	bool now = meta->config.super->spill_slots <= MOST_SPILL_AT_OPEN;
	unsigned int i;

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i)
		hold_back_if_untouched(meta->regions[i]);
	meta->provision_due = !now && still_to_do(meta);
	spin_unlock(&meta->lock);
	if (now)
		provision(meta);
}
