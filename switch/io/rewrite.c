// SPDX-License-Identifier: GPL-2.0
/* Writes a nugget's flakes anew for a job: under another crypt, or from the other side. */

#include <linux/random.h>

#include "../volume.h"

struct rewrite {
	struct sbx_volume *volume;
	u64 nugget;
	enum sbx_rewrite what;
	struct sbx_sweep *sweep;
	unsigned long rechecks;	/* before it read anything */
	struct sbx_region *target;
	struct sbx_buffer *buffer;
	struct sbx_plan plan;
	struct sbx_mask mask;	/* to write */
	struct sbx_mask lost;	/* of those, the ones that must read as errors */
};

/* False if the nugget must be skipped. With @buffer, takes the records too. */
static bool look_up(struct rewrite *rewrite, struct sbx_places *places, struct sbx_buffer *buffer)
{
	struct sbx_mask all = sbx_whole_nugget(rewrite->volume);
	int r = sbx_nugget_lookup(rewrite->target, rewrite->nugget - rewrite->target->first_nugget,
				  all, places, buffer, true);

	/* Damage excuses a flake from a new crypt, but not a side from being complete. */
	if (r)
		sbx_sweep_skip(rewrite->sweep, rewrite->what == SBX_REWRITE_MISSING ? -EIO : r,
			       all);
	return !r;
}

static int fetch_from(struct rewrite *rewrite, struct sbx_region *region, struct sbx_mask mask,
		      struct sbx_fetch *fetch)
{
	int r;

	fetch->region = region;
	fetch->flakes = (struct sbx_flakes){ .nugget = rewrite->nugget - region->first_nugget,
					     .mask = mask, .buffer = rewrite->buffer };
	r = sbx_fetch(rewrite->volume, fetch);
	if (fetch->error == -EBADMSG && rewrite->what != SBX_REWRITE_DAMAGED)
		sbx_note_bad_flakes(rewrite->volume, rewrite->nugget, fetch->bad);
	return r;
}

/* Otherwise no message could ever take a crypt away from the flakes that a hint gave it. */
static bool hint_holds(const struct rewrite *rewrite, const struct sbx_disk_record *record)
{
	return (le16_to_cpu(record->info) & SBX_RECORD_PINNED) &&
	       (sbx_hinted_crypts(&rewrite->volume->policy) & BIT_ULL(sbx_record_crypt(record)));
}

static int choose_stale(struct rewrite *rewrite)
{
	const struct sbx_plan *plan = &rewrite->plan;
	struct sbx_mask written, stale = {};
	struct sbx_fetch fetch = {};
	struct sbx_places places;
	unsigned int flake;
	int r;

	if (!look_up(rewrite, &places, rewrite->buffer))
		return 0;
	written = sbx_places_flakes(&places);
	for (flake = 0; sbx_mask_seek(written, &flake); flake++) {
		const struct sbx_disk_record *record = &rewrite->buffer->records[flake];

		if (sbx_record_crypt(record) != plan->crypt[flake] &&
		    (sbx_mask_test(plan->pinned, flake) ||
		     (rewrite->what == SBX_REWRITE_STALE && !hint_holds(rewrite, record))))
			sbx_mask_set(&stale, flake);
	}
	r = fetch_from(rewrite, rewrite->target, stale, &fetch);
	if (fetch.error) {
		sbx_note_damage(rewrite->volume, rewrite->nugget);
		sbx_sweep_skip(rewrite->sweep, fetch.error, fetch.bad);
	}
	rewrite->mask = sbx_mask_minus(stale, fetch.bad);
	return r;
}

/* A crypt that a write hint chose on one side holds on the other, if it fits. */
static void keep_hints(struct rewrite *rewrite)
{
	struct sbx_mask unpinned = sbx_mask_minus(rewrite->mask, rewrite->plan.pinned);
	unsigned int flake;

	for (flake = 0; sbx_mask_seek(unpinned, &flake); flake++) {
		const struct sbx_disk_record *record = &rewrite->buffer->records[flake];
		unsigned int crypt = sbx_record_crypt(record);

		if (!hint_holds(rewrite, record) || !(rewrite->target->crypts & BIT_ULL(crypt)))
			continue;
		rewrite->plan.crypt[flake] = crypt;
		sbx_mask_set(&rewrite->plan.hinted, flake);
	}
}

static int fetch_from_other_side(struct rewrite *rewrite, struct sbx_mask mask,
				 struct sbx_fetch *fetch)
{
	struct sbx_region *source = sbx_meta_region_at(rewrite->volume->meta,
						       !rewrite->target->side, rewrite->nugget);
	int r = fetch_from(rewrite, source, mask, fetch);

	rewrite->mask = sbx_mask_minus(fetch->written, fetch->bad);
	keep_hints(rewrite);
	return r;
}

static int choose_missing(struct rewrite *rewrite)
{
	struct sbx_fetch fetch = {};
	struct sbx_places places;
	int r;

	if (!look_up(rewrite, &places, NULL))
		return 0;
	r = fetch_from_other_side(rewrite, sbx_mask_minus(sbx_whole_nugget(rewrite->volume),
							  sbx_places_flakes(&places)), &fetch);
	if (r || !fetch.error)
		return r;
	if (fetch.error == -EIO || !sbx_mask_any(fetch.written)) {
		sbx_sweep_skip(rewrite->sweep, -EIO, fetch.bad);
		return 0;
	}
	sbx_sweep_skip(rewrite->sweep, fetch.error, fetch.bad);
	if (rewrite->sweep->second) {
		/* Unwritten, they would read as zeros. The original may yet heal them. */
		rewrite->lost = fetch.bad;
		rewrite->mask = sbx_mask_or(rewrite->mask, fetch.bad);
	}
	return 0;
}

static int choose_damaged(struct rewrite *rewrite)
{
	struct sbx_fetch own = { .tags_only = true }, other = {};
	struct sbx_mask bad;
	int r = 0;

	fetch_from(rewrite, rewrite->target, sbx_whole_nugget(rewrite->volume), &own);
	bad = sbx_mask_and(own.bad, own.written);
	if (sbx_mask_any(bad))
		r = fetch_from_other_side(rewrite, bad, &other);
	bad = sbx_mask_minus(own.bad, rewrite->mask);
	if (sbx_mask_any(bad))
		sbx_sweep_skip(rewrite->sweep, own.error, bad);
	return r;
}

static int encrypt(struct rewrite *rewrite, struct sbx_change *change)
{
	struct sbx_flakes flakes = { .nugget = change->nugget, .mask = change->mask,
				     .buffer = change->buffer };
	unsigned int flake;
	int r;

	for (flake = 0; sbx_mask_seek(rewrite->lost, &flake); flake++)
		memset(sbx_buffer_flake(change->buffer, flake), 0,
		       sbx_volume_flake_size(rewrite->volume));
	r = sbx_encrypt_planned(rewrite->volume, change->region, &rewrite->plan, &flakes);
	for (flake = 0; sbx_mask_seek(rewrite->lost, &flake); flake++)
		get_random_bytes(change->buffer->records[flake].tag, SBX_TAG_SIZE);
	return r ? -EIO : 0;
}

static int write_flakes(struct rewrite *rewrite, const struct sbx_change *change)
{
	struct sbx_volume *volume = rewrite->volume;
	sector_t sector = sbx_flake_sector(volume, rewrite->nugget, sbx_mask_next(change->mask, 0));
	unsigned int place;
	int r = 0;

	for (place = 0; !r && place < SBX_PLACES; place++)
		r = sbx_drive_flakes(&volume->drive, REQ_OP_WRITE | REQ_BACKGROUND,
				     change->places.sector[place], change->buffer,
				     change->places.flakes[place]);
	/* The status must say why a job is stuck, as it does for a user's write. */
	if (r)
		sbx_note_write_error(volume, sector, r == -ENOSPC ? r : -EIO);
	else
		sbx_note_write(volume, sector, 1, change->was_empty);
	return r;
}

static int store(struct rewrite *rewrite, struct sbx_waiter *waiter)
{
	struct sbx_change change = {
		.region = rewrite->target,
		.nugget = rewrite->nugget - rewrite->target->first_nugget,
		.mask = rewrite->mask,
		.buffer = rewrite->buffer,
		.by_job = true,
	};
	unsigned int flake;
	int r;

	for (flake = 0; sbx_mask_seek(change.mask, &flake); flake++)
		change.crypts |= BIT_ULL(rewrite->plan.crypt[flake]);
	rewrite->plan.crypts = change.crypts;
	r = sbx_change_prepare(&change, waiter, true);
	if (r)
		return r;

	/* What it has read may have been reverted since. From here on, a recheck waits for it. */
	if (sbx_meta_rechecks(rewrite->volume->meta) != rewrite->rechecks)
		r = -ESTALE;
	r = r ?: encrypt(rewrite, &change) ?: sbx_changes_claim(&change, 1, waiter) ?:
	    write_flakes(rewrite, &change);
	if (r)
		sbx_changes_abort(&change, 1);
	else
		sbx_changes_apply(&change, 1);
	return r;
}

static int try_rewrite(struct rewrite *rewrite, struct sbx_waiter *waiter)
{
	struct sbx_volume *volume = rewrite->volume;
	struct sbx_mask all = sbx_whole_nugget(volume);
	struct sbx_places places;
	int r;

	rewrite->rechecks = sbx_meta_rechecks(volume->meta);
	rewrite->mask = SBX_NO_FLAKES;
	rewrite->lost = SBX_NO_FLAKES;
	sbx_plan(volume, rewrite->target, rewrite->nugget, all, 0, &rewrite->plan);
	/* Most nuggets of a sweep need neither a buffer nor their leaf. */
	if (rewrite->what <= SBX_REWRITE_STALE &&
	    (!look_up(rewrite, &places, NULL) || rewrite->plan.crypts == BIT_ULL(places.crypt)))
		return 0;

	sbx_buffers_get(&volume->jobs.pool, &rewrite->buffer, 1, all, true);
	if (rewrite->what == SBX_REWRITE_MISSING)
		r = choose_missing(rewrite);
	else if (rewrite->what == SBX_REWRITE_DAMAGED)
		r = choose_damaged(rewrite);
	else
		r = choose_stale(rewrite);
	if (!r && sbx_mask_any(rewrite->mask) && !(rewrite->sweep && rewrite->sweep->only_read))
		r = store(rewrite, waiter);
	sbx_buffer_put(&volume->jobs.pool, rewrite->buffer);
	return r;
}

int sbx_rewrite(struct sbx_volume *volume, unsigned int side, u64 nugget, enum sbx_rewrite what,
		struct sbx_sweep *sweep)
{
	struct rewrite rewrite = {
		.volume = volume, .nugget = nugget, .what = what, .sweep = sweep,
		.target = sbx_meta_region_at(volume->meta, side, nugget),
	};
	struct sbx_waiter waiter = {};
	struct sbx_range range;
	int r;

	lockdep_assert_held(&volume->control);
	for (;;) {
		sbx_lock_nugget(volume, &range, nugget, false);
		r = try_rewrite(&rewrite, &waiter);
		sbx_range_unlock(&volume->ranges, &range);
		if (r == -EAGAIN)
			sbx_wait_here(volume->meta, &waiter);
		else if (r != -ESTALE)
			break;
	}
	if (!r && what == SBX_REWRITE_DAMAGED) {
		spin_lock(&volume->lock);
		volume->healed += sbx_mask_weight(rewrite.mask);
		spin_unlock(&volume->lock);
	}
	return r ?: sbx_mask_weight(rewrite.mask);
}

int sbx_rewrite_sides(struct sbx_volume *volume, u64 nugget, enum sbx_rewrite what,
		      struct sbx_sweep *sweep)
{
	unsigned int side;
	int total = 0, r;

	for (side = 0; side < SBX_SIDES; side++) {
		if (!sbx_side_takes_writes(&volume->policy, side))
			continue;
		r = sbx_rewrite(volume, side, nugget, what, sweep);
		if (r < 0)
			return r;
		total += r;
	}
	return total;
}
