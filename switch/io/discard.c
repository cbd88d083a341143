// SPDX-License-Identifier: GPL-2.0
/* Discards: clear written bits a nugget at a time, and tell the drive once that is committed. */

#include "item.h"

/* Lets small discards share a commit. */
#define TRIM_DELAY HZ

/* Gives whether the drive took any. That is advice to it, so a failure loses nothing. */
static bool trim_free_places(struct sbx_io *io, struct sbx_region *region, u32 nugget)
{
	unsigned int place, flake, run;
	struct sbx_places places;
	bool trimmed = false;

	if (sbx_nugget_free_places(region, nugget, true, &places))
		return false;
	for (place = 0; place < SBX_PLACES; place++) {
		for (flake = 0; sbx_mask_seek(places.flakes[place], &flake); flake += run) {
			run = sbx_mask_run(places.flakes[place], flake);
			if (sbx_drive_discard(io->table->drive,
					      places.sector[place] +
					      sbx_flake_sector(io->table, 0, flake),
					      sbx_flake_sector(io->table, 0, run)))
				return trimmed;
			trimmed = true;
		}
	}
	return trimmed;
}

static void trim_nugget(struct sbx_io *io, u64 nugget)
{
	struct sbx_range range;
	unsigned int side;

	sbx_lock_nugget(io, &range, nugget, false);
	for (side = 0; side < SBX_SIDES; side++) {
		struct sbx_region *region;

		if (!sbx_side_takes_writes(io->published, side))
			continue;
		region = sbx_meta_region_at(io->table->meta, side, nugget);
		if (trim_free_places(io, region, nugget - region->first_nugget))
			sbx_note_write(io, 0, 0, true);
	}
	sbx_range_unlock(&io->ranges, &range);
}

static int trim_batch(struct sbx_io *io)
{
	struct sbx_trims *trims = &io->trims;
	unsigned int i;
	int r;

	if (!trims->count)
		return 0;
	r = sbx_meta_commit(io->table->meta);
	if (r)
		return r;
	for (i = 0; i < trims->count; i++)
		trim_nugget(io, trims->nuggets[i]);
	trims->count = 0;
	return 0;
}

static void trim_soon(struct sbx_io *io)
{
	queue_delayed_work(io->queue[SBX_QUEUE_DISCARD], &io->trims.work, TRIM_DELAY);
}

static void trim_work(struct work_struct *work)
{
	struct sbx_io *io = container_of(to_delayed_work(work), struct sbx_io, trims.work);

	if (trim_batch(io))
		trim_soon(io);
}

static int trim_later(struct sbx_io *io, u64 nugget)
{
	struct sbx_trims *trims = &io->trims;
	int r;

	if (trims->count && trims->nuggets[trims->count - 1] == nugget)
		return 0;
	if (trims->count == SBX_TRIM_BATCH) {
		r = trim_batch(io);
		if (r)
			return r;
	}
	trims->nuggets[trims->count++] = nugget;
	trim_soon(io);
	return 0;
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

static int discard_in_nugget(struct sbx_io *io, u64 nugget, u64 first, u64 end)
{
	u64 base = nugget << io->table->super.nugget_shift;
	struct sbx_waiter waiter = {};
	struct sbx_range range;
	int r;

	first = max(first, base);
	end = min(end, base + BIT_ULL(io->table->super.nugget_shift));
	for (;;) {
		sbx_range_wait(&io->ranges, &range, first, end - 1, false);
		r = try_discard(io, nugget, sbx_mask_range(first - base, end - first), &waiter);
		sbx_range_unlock(&io->ranges, &range);
		if (r != -EAGAIN)
			break;
		sbx_wait_here(io->table->meta, &waiter);
	}
	if (r)
		return r;
	/* Even if nothing changed: a crash or an error may have lost the last trim. */
	return trim_later(io, nugget);
}

/* Any range lock keeps the side that is read from being dropped. */
static u64 skip_unused_nuggets(struct sbx_io *io, u64 nugget, u64 end)
{
	struct sbx_range range;

	sbx_lock_nugget(io, &range, nugget, true);
	nugget = sbx_next_nugget(io, io->published->read_side, nugget, end, SBX_SEEK_USED);
	sbx_range_unlock(&io->ranges, &range);
	return nugget;
}

static int serve_discard(struct sbx_io *io, struct bio *bio)
{
	unsigned int shift = sbx_flake_sectors_shift(io->table);
	u64 first = sbx_item_of(bio)->sector >> shift, end = first + (bio_sectors(bio) >> shift);
	u64 nugget = first >> io->table->super.nugget_shift;
	u64 last = (end - 1) >> io->table->super.nugget_shift;
	int r = sbx_meta_is_writable(io->table->meta) ? 0 : -EIO;

	while (!r && nugget <= last) {
		nugget = skip_unused_nuggets(io, nugget, last + 1);
		if (nugget <= last)
			r = discard_in_nugget(io, nugget++, first, end);
		cond_resched();
	}
	/* On a full drive the user waits for this space. */
	if (!r && READ_ONCE(io->write_error))
		trim_batch(io);
	return r;
}

static void discard_work(struct work_struct *work)
{
	struct sbx_io *io = container_of(work, struct sbx_io, discards.work);
	struct bio_list bios = sbx_bios_take(io, &io->discards);
	struct bio *bio;

	while ((bio = bio_list_pop(&bios))) {
		bio->bi_status = sbx_status_of(serve_discard(io, bio));
		bio_endio(bio);
	}
}

void sbx_discard_init(struct sbx_io *io)
{
	INIT_WORK(&io->discards.work, discard_work);
	INIT_DELAYED_WORK(&io->trims.work, trim_work);
}

void sbx_discard_stop(struct sbx_io *io)
{
	flush_work(&io->discards.work);
	cancel_delayed_work_sync(&io->trims.work);
	if (trim_batch(io))
		io->trims.count = 0;
}
