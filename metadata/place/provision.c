// SPDX-License-Identifier: GPL-2.0
/*
 * Writes, once, to the blocks that a commit and an overwrite need. A thin drive
 * then has them allocated, so that the user can still delete and trim when it is
 * full. If this fails, the next writable open tries again.
 */

#include "internal.h"

/* More would slow an open down, and waits for the first change. */
#define MOST_SPILL_AT_OPEN 128

/* One that is held, or borrowed, is left to a later open: it is merged in time, and lent last. */
static int zero_reserve(struct sbx_region *region)
{
	const struct sbx_super *super = region->meta->config.super;
	struct sbx_waiter waiter = {};
	sector_t sector;
	u32 owner;
	int r = sbx_spare_hold(region, 0, &sector, &owner, &waiter);

	if (r)
		return r;
	r = sbx_drive_zero(region->meta->config.drive, sector,
			   1U << (super->nugget_shift + super->flake_shift - SECTOR_SHIFT));
	sbx_spare_let_go(region, 0);
	return r;
}

void sbx_provision_new_region(struct sbx_region *region, struct sbx_disk_region *disk)
{
	sbx_spares_link(sbx_spares_of(region));
	sbx_spares_hold_back(sbx_spares_of(region));
	disk->unused_spares = cpu_to_le16(sbx_spares_of(region)->unused);
	disk->provisioned = zero_reserve(region) ? 0 : SBX_PROVISIONED_RESERVE;
}

/* A bit for each kind of thing that some region lacks. */
static u8 still_to_provision(struct sbx_meta *meta)
{
	u8 done = SBX_PROVISIONED_HEAD | SBX_PROVISIONED_RESERVE, all = done;
	unsigned int i;

	sbx_for_each_region(meta, i)
		done &= sbx_meta_state(meta)->region[i].provisioned;
	return all & ~done;
}

static void provision_drive(struct sbx_meta *meta)
{
	unsigned int i;
	u8 head = 0;

	mutex_lock(&meta->fold_lock);
	if ((still_to_provision(meta) & SBX_PROVISIONED_HEAD) && !sbx_log_provision(meta))
		head = SBX_PROVISIONED_HEAD;
	sbx_for_each_region(meta, i) {
		u8 noted = sbx_meta_state(meta)->region[i].provisioned, done = noted | head;

		if (!(done & SBX_PROVISIONED_RESERVE) && !zero_reserve(meta->regions[i]))
			done |= SBX_PROVISIONED_RESERVE;
		spin_lock(&meta->lock);
		if (done != noted && sbx_log_has_room(meta, SBX_WORD_PATCH_BYTES, SBX_ROOM_NOTE))
			sbx_list_spares_note(meta->regions[i], done);
		spin_unlock(&meta->lock);
	}
	mutex_unlock(&meta->fold_lock);
}

void sbx_provision_work(struct work_struct *work)
{
	provision_drive(container_of(work, struct sbx_placer, provision_work)->meta);
}

void sbx_provision_start(struct sbx_meta *meta)
{
	queue_work(sbx_queue_of(meta), &meta->placer->provision_work);
}

void sbx_provision_wait(struct sbx_meta *meta)
{
	flush_work(&meta->placer->provision_work);
}

/* Only a flake that some commit holds is ever overwritten in a spare. */
static void hold_back_if_never_used(struct sbx_region *region)
{
	struct sbx_meta *meta = region->meta;

	if (sbx_spares_of(region)->unused || !sbx_pointer_is_null(sbx_tree_highest(region)) ||
	    !RB_EMPTY_ROOT(&region->places->active) ||
	    !sbx_log_has_room(meta, SBX_WORD_PATCH_BYTES, SBX_ROOM_NOTE))
		return;
	sbx_spares_hold_back(sbx_spares_of(region));
	if (sbx_spares_of(region)->unused)
		sbx_list_spares_note(region, 0);
}

void sbx_provision_at_open(struct sbx_meta *meta)
{
	bool now = meta->config.super->spill_slots <= MOST_SPILL_AT_OPEN;
	unsigned int i;

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i)
		hold_back_if_never_used(meta->regions[i]);
	sbx_log_watch(meta, !now && still_to_provision(meta));
	spin_unlock(&meta->lock);
	if (now)
		provision_drive(meta);
}
