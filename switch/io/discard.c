// SPDX-License-Identifier: GPL-2.0
/*
 * Discards: clear written bits a nugget at a time, and tell the drive once that is committed.
 *
 * One work item does both, in steps. A step gives false if it has to wait, and is
 * taken again when that is over.
 */

#include <linux/sched/signal.h>

#include "item.h"

/* Lets small discards share a commit. */
#define TRIM_DELAY HZ

/* Gives whether the drive took any. That is advice to it, so a failure loses nothing. */
static bool trim_free_places(struct sbx_io *io, struct sbx_region *region, u32 nugget)
{
	const struct sbx_piece_of_place *piece;
	struct sbx_free_places free;
	unsigned int slot, run;
	bool trimmed = false;

	if (sbx_nugget_free_places(region, nugget, true, &free))
		return false;
	for (piece = free.piece; piece < free.piece + ARRAY_SIZE(free.piece); piece++) {
		for (slot = 0; sbx_mask_seek(piece->slots, &slot); slot += run) {
			run = sbx_mask_run(piece->slots, slot);
			if (sbx_drive_discard(io->table->drive,
					      piece->sector + sbx_flake_sector(io->table, 0, slot),
					      sbx_flake_sector(io->table, 0, run)))
				return trimmed;
			trimmed = true;
		}
	}
	return trimmed;
}

static void wake_discarder(struct sbx_discarder *discarder)
{
	struct sbx_io *io = container_of(discarder, struct sbx_io, discarder);

	/* Pairs with discard_work(), which a new bio may have queued already. */
	smp_store_release(&discarder->asleep, false);
	queue_work(io->queue, &io->discards.work);
}

static void discarder_granted(struct sbx_range *range)
{
	wake_discarder(container_of(range, struct sbx_discarder, range));
}

static void discarder_woken(struct sbx_waiter *waiter)
{
	wake_discarder(container_of(waiter, struct sbx_discarder, waiter));
}

static bool lock_for_discarder(struct sbx_io *io, u64 first, u64 end)
{
	struct sbx_discarder *discarder = &io->discarder;

	if (discarder->range.held)
		return true;
	discarder->range.first = first;
	discarder->range.last = end - 1;
	WRITE_ONCE(discarder->asleep, true);
	if (!sbx_range_lock(&io->ranges, &discarder->range))
		return false;
	WRITE_ONCE(discarder->asleep, false);
	return true;
}

static void trim_soon(struct sbx_io *io)
{
	if (!READ_ONCE(io->discarder.stopping))
		queue_delayed_work(io->queue, &io->discarder.timer, TRIM_DELAY);
}

static void call_for_trims(struct sbx_io *io)
{
	WRITE_ONCE(io->discarder.trims_are_due, true);
	queue_work(io->queue, &io->discards.work);
}

static void trim_timer_work(struct work_struct *work)
{
	call_for_trims(container_of(to_delayed_work(work), struct sbx_io, discarder.timer));
}

static void end_trims(struct sbx_discarder *discarder)
{
	WRITE_ONCE(discarder->trims_are_due, false);
	wake_up(&discarder->trimmed);
}

static int begin_trims(struct sbx_io *io)
{
	struct sbx_discarder *discarder = &io->discarder;
	int r = discarder->count ? sbx_meta_commit(io->table->meta) : 0;

	if (r)
		trim_soon(io);
	else
		discarder->to_trim = discarder->count;
	if (!discarder->to_trim)
		end_trims(discarder);
	return r;
}

static void trim_sides(struct sbx_io *io, u64 nugget)
{
	unsigned int side;

	for (side = 0; side < SBX_SIDES; side++) {
		struct sbx_region *region;

		if (!sbx_side_takes_writes(io->published, side))
			continue;
		region = sbx_meta_region_at(io->table->meta, side, nugget);
		if (trim_free_places(io, region, nugget - region->first_nugget))
			sbx_note_write(io, 0, 0, true);
	}
}

static bool trim_step(struct sbx_io *io)
{
	struct sbx_discarder *discarder = &io->discarder;
	u64 nugget = discarder->nuggets[discarder->count - discarder->to_trim];
	unsigned int shift = io->table->super.nugget_shift;

	if (!lock_for_discarder(io, nugget << shift, (nugget + 1) << shift))
		return false;
	trim_sides(io, nugget);
	sbx_range_unlock(&io->ranges, &discarder->range);
	if (!--discarder->to_trim) {
		discarder->count = 0;
		end_trims(discarder);
	}
	return true;
}

static void trim_later(struct sbx_io *io, u64 nugget)
{
	struct sbx_discarder *discarder = &io->discarder;

	if (discarder->count && discarder->nuggets[discarder->count - 1] == nugget)
		return;
	discarder->nuggets[discarder->count++] = nugget;
	trim_soon(io);
}

static int try_discard(struct sbx_io *io, u64 nugget, struct sbx_mask mask,
		       struct sbx_waiter *waiter)
{
	struct sbx_change changes[SBX_SIDES] = {};
	unsigned int count = 0, side;
	int r = 0;

	for (side = 0; side < SBX_SIDES && !r; side++) {
		struct sbx_change *change = &changes[count];

		if (!sbx_side_takes_writes(io->published, side))
			continue;
		change->region = sbx_meta_region_at(io->table->meta, side, nugget);
		change->nugget = nugget - change->region->first_nugget;
		change->mask = mask;
		r = sbx_change_prepare(change, waiter, true);
		count += !r;
		if (r == -ENODATA)
			r = 0;
	}
	if (count && r)
		sbx_changes_abort(changes, count);
	else if (count)
		sbx_changes_apply(changes, count);
	return r;
}

static void move_discard_on(struct sbx_io *io, u64 flake)
{
	struct sbx_discarder *discarder = &io->discarder;

	discarder->flake = flake;
	discarder->waiter = (struct sbx_waiter){ .wake = discarder_woken };
	/* On a full drive the user waits for this space. */
	if (flake >= discarder->end && READ_ONCE(io->write_error))
		begin_trims(io);
}

/* Takes one nugget, or skips those that were never used. */
static bool discard_step(struct sbx_io *io)
{
	struct sbx_discarder *discarder = &io->discarder;
	unsigned int shift = io->table->super.nugget_shift;
	u64 first = discarder->flake, nugget = first >> shift, used;
	u64 end = min(discarder->end, (nugget + 1) << shift);
	int r = 0;

	if (discarder->count == SBX_TRIM_BATCH) {
		discarder->error = begin_trims(io);
		return true;
	}
	/* Any range lock also keeps the side that is read from being dropped. */
	if (!lock_for_discarder(io, first, end))
		return false;
	used = sbx_next_nugget(io, io->published->read_side, nugget,
			       ((discarder->end - 1) >> shift) + 1, SBX_SEEK_USED);
	if (used == nugget)
		r = try_discard(io, nugget, sbx_mask_range(first - (nugget << shift), end - first),
				&discarder->waiter);
	sbx_range_unlock(&io->ranges, &discarder->range);

	if (r == -EAGAIN) {
		WRITE_ONCE(discarder->asleep, true);
		sbx_wait(io->table->meta, &discarder->waiter);
		return false;
	}
	discarder->error = r;
	if (r)
		return true;
	/* Even if nothing changed: a crash or an error may have lost the last trim. */
	if (used == nugget)
		trim_later(io, used++);
	move_discard_on(io, used << shift);
	return true;
}

static bool take_next_discard(struct sbx_io *io)
{
	unsigned int shift = sbx_flake_sectors_shift(io->table);
	struct sbx_discarder *discarder = &io->discarder;
	struct bio *bio;
	u64 first;

	spin_lock(&io->lock);
	bio = bio_list_pop(&io->discards.bios);
	spin_unlock(&io->lock);
	if (!bio)
		return false;
	/* A flake that it covers only in part stays as it is. */
	first = (sbx_item_of(bio)->sector + BIT(shift) - 1) >> shift;
	discarder->bio = bio;
	discarder->end = (sbx_item_of(bio)->sector + bio_sectors(bio)) >> shift;
	discarder->error = sbx_meta_is_writable(io->table->meta) ? 0 : -EIO;
	move_discard_on(io, first);
	return true;
}

static bool discarder_step(struct sbx_io *io)
{
	struct sbx_discarder *discarder = &io->discarder;

	if (discarder->to_trim)
		return trim_step(io);
	if (discarder->bio && !discarder->error && discarder->flake < discarder->end)
		return discard_step(io);
	if (discarder->bio) {
		discarder->bio->bi_status = sbx_status_of(discarder->error);
		bio_endio(discarder->bio);
		discarder->bio = NULL;
		return true;
	}
	if (!READ_ONCE(discarder->trims_are_due))
		return take_next_discard(io);
	begin_trims(io);
	return true;
}

static void discard_work(struct work_struct *work)
{
	struct sbx_io *io = container_of(work, struct sbx_io, discards.work);

	/* Pairs with wake_discarder(). */
	if (smp_load_acquire(&io->discarder.asleep))
		return;
	while (discarder_step(io))
		cond_resched();
}

/* A side that has given a node up counts nuggets as written that the other never used. */
static u64 next_used(struct sbx_io *io, u64 nugget, u64 end)
{
	unsigned int side;

	for (side = 0; side < SBX_SIDES; side++)
		if (sbx_side_takes_writes(io->published, side))
			end = sbx_next_nugget(io, side, nugget, end, SBX_SEEK_USED);
	return end;
}

/* Discards the flakes from @flake on or, once that is committed, @trims their places. */
static int pass_over_tail(struct sbx_io *io, u64 flake, bool trims)
{
	unsigned int shift = io->table->super.nugget_shift;
	u64 nugget = flake >> shift, end = sbx_volume_nuggets(io->table);
	struct sbx_waiter waiter = {};
	struct sbx_range range;
	int r = 0;

	while (!r && (nugget = next_used(io, nugget, end)) < end) {
		struct sbx_mask kept = sbx_mask_below(flake - min(flake, nugget << shift));
		struct sbx_mask tail = sbx_mask_minus(sbx_whole_nugget(io->table), kept);

		if (fatal_signal_pending(current))
			return -EINTR;
		/* The suspend waits for this message, and holds all I/O meanwhile. */
		if (READ_ONCE(io->table->suspending))
			return sbx_deny(io->table, EAGAIN, "the device is being suspended");
		sbx_lock_nugget(io, &range, nugget, false);
		if (trims)
			trim_sides(io, nugget);
		else
			r = try_discard(io, nugget, tail, &waiter);
		sbx_range_unlock(&io->ranges, &range);
		if (r == -EAGAIN) {
			sbx_wait_here(io->table->meta, &waiter);
			r = 0;
		} else {
			waiter = (struct sbx_waiter){};
			nugget++;
		}
		cond_resched();
	}
	return r ? -EIO : 0;
}

int sbx_discard_tail(struct sbx_io *io, u64 flake)
{
	int r = pass_over_tail(io, flake, false);

	if (r)
		return r;
	if (sbx_meta_commit(io->table->meta))
		return -EIO;
	return io->table->options.allow_discards ? pass_over_tail(io, flake, true) : 0;
}

void sbx_discard_init(struct sbx_io *io)
{
	INIT_WORK(&io->discards.work, discard_work);
	INIT_DELAYED_WORK(&io->discarder.timer, trim_timer_work);
	init_waitqueue_head(&io->discarder.trimmed);
	io->discarder.range.granted = discarder_granted;
}

void sbx_discard_stop(struct sbx_io *io)
{
	struct sbx_discarder *discarder = &io->discarder;

	WRITE_ONCE(discarder->stopping, true);
	flush_work(&io->discards.work);
	cancel_delayed_work_sync(&discarder->timer);

	call_for_trims(io);
	wait_event(discarder->trimmed, !READ_ONCE(discarder->trims_are_due));
	flush_work(&io->discards.work);
	/* If the commit has failed, those trims are given up. */
	discarder->count = 0;
	WRITE_ONCE(discarder->stopping, false);
}
