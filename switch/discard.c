// SPDX-License-Identifier: GPL-2.0
/*
 * Discards: clear written bits a nugget at a time, and, if the table allows,
 * tell the drive once that is committed.
 */

#include "io.h"

/* Lets small discards share a commit. */
#define TRIM_DELAY HZ

static void trim_nugget(struct sbx_volume *volume, u64 nugget)
{
	struct sbx_range range;
	unsigned int side;

	sbx_lock_nugget(volume, &range, nugget, false);
	for (side = 0; side < SBX_SIDES; side++) {
		struct sbx_region *region;

		if (!sbx_side_takes_writes(&volume->policy, side))
			continue;
		region = sbx_meta_region_at(volume->meta, side, nugget);
		/* Advice to the drive, so a failure loses nothing. */
		sbx_clear_free_places(volume, region, nugget - region->first_nugget,
				      sbx_drive_discard);
	}
	sbx_range_unlock(&volume->ranges, &range);
}

static void trim(struct sbx_volume *volume)
{
	struct sbx_trims *trims = &volume->trims;
	unsigned int i;

	if (trims->count && !sbx_meta_commit(volume->meta))
		for (i = 0; i < trims->count; i++)
			trim_nugget(volume, trims->nuggets[i]);
	trims->count = 0;
}

static void trim_work(struct work_struct *work)
{
	trim(container_of(to_delayed_work(work), struct sbx_volume, trims.work));
}

static void trim_later(struct sbx_volume *volume, u64 nugget)
{
	struct sbx_trims *trims = &volume->trims;

	if (trims->count && trims->nuggets[trims->count - 1] == nugget)
		return;
	trims->nuggets[trims->count++] = nugget;
	if (trims->count == SBX_TRIM_BATCH)
		trim(volume);
	else
		queue_delayed_work(volume->queue[SBX_QUEUE_DISCARD], &trims->work, TRIM_DELAY);
}

/* Gives the number of sides that changed, or an error. */
static int try_discard(struct sbx_volume *volume, u64 nugget, struct sbx_mask mask,
		       struct sbx_waiter *waiter)
{
	struct sbx_change changes[SBX_SIDES] = {};
	unsigned int count = 0, side;
	int r = 0;

	for (side = 0; side < SBX_SIDES && !r; side++) {
		struct sbx_change *change = &changes[count];

		if (!sbx_side_takes_writes(&volume->policy, side))
			continue;
		change->region = sbx_meta_region_at(volume->meta, side, nugget);
		change->nugget = nugget - change->region->first_nugget;
		change->mask = mask;
		r = sbx_change_prepare(change, waiter, true);
		count += !r;
		if (r == -ENODATA)
			r = 0;
	}
	if (count && r)
		sbx_changes_abort(changes, count, r);
	else if (count)
		sbx_changes_apply(changes, count);
	return r ?: count;
}

static int discard_in_nugget(struct sbx_volume *volume, u64 nugget, u64 first, u64 end)
{
	u64 base = nugget << volume->super.nugget_shift;
	struct sbx_waiter waiter;
	struct sbx_range range;
	int r;

	first = max(first, base);
	end = min(end, base + BIT_ULL(volume->super.nugget_shift));
	for (;;) {
		sbx_range_wait(&volume->ranges, &range, first, end - 1, false);
		r = try_discard(volume, nugget, sbx_mask_range(first - base, end - first), &waiter);
		sbx_range_unlock(&volume->ranges, &range);
		if (r != -EAGAIN)
			break;
		sbx_wait_here(volume->meta, &waiter);
	}
	if (r > 0)
		trim_later(volume, nugget);
	return min(r, 0);
}

/* Any range lock keeps the side that is read from being dropped. */
static u64 skip_unwritten(struct sbx_volume *volume, u64 nugget, u64 end)
{
	struct sbx_range range;

	sbx_lock_nugget(volume, &range, nugget, true);
	nugget = sbx_next_written(volume, volume->policy.read_side, nugget, end);
	sbx_range_unlock(&volume->ranges, &range);
	return nugget;
}

static int discard(struct sbx_volume *volume, struct bio *bio)
{
	unsigned int shift = sbx_flake_sectors_shift(volume);
	u64 first = sbx_io_of(bio)->sector >> shift, end = first + (bio_sectors(bio) >> shift);
	u64 nugget = first >> volume->super.nugget_shift;
	u64 last = (end - 1) >> volume->super.nugget_shift;
	int r = sbx_meta_failure(volume->meta) ? -EIO : 0;

	while (!r && nugget <= last) {
		nugget = skip_unwritten(volume, nugget, last + 1);
		if (nugget <= last)
			r = discard_in_nugget(volume, nugget++, first, end);
		cond_resched();
	}
	return r;
}

static void discard_work(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(work, struct sbx_volume, discards.work);
	struct bio_list bios = sbx_bios_take(volume, &volume->discards);
	struct bio *bio;

	while ((bio = bio_list_pop(&bios))) {
		if (discard(volume, bio))
			bio->bi_status = BLK_STS_IOERR;
		bio_endio(bio);
	}
}

void sbx_discard_init(struct sbx_volume *volume)
{
	INIT_WORK(&volume->discards.work, discard_work);
	INIT_DELAYED_WORK(&volume->trims.work, trim_work);
}

void sbx_discard_stop(struct sbx_volume *volume)
{
	flush_work(&volume->discards.work);
	flush_delayed_work(&volume->trims.work);
}
