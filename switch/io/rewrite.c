// SPDX-License-Identifier: GPL-2.0
/*
 * Writes a nugget's flakes anew for a job: under another crypt or key, or from the other side.
 *
 * Each try holds the nugget's range lock, and chooses flakes, fetches their plaintext
 * and stores it. It starts again, without the lock meanwhile, if it must wait for a
 * place (-EAGAIN), or if a recheck may have reverted what it fetched (-ESTALE).
 */

#include <linux/random.h>

#include "internal.h"

struct rewrite {
	struct sbx_io *io;
	u64 nugget;
	enum sbx_rewrite what;
	struct sbx_pass *pass;
	struct sbx_range lock;
	unsigned long rechecks;	/* before it read anything */
	struct sbx_region *target;
	struct sbx_buffer *buffer;
	struct sbx_plan plan;
	struct sbx_mask mask;	/* to write */
	struct sbx_mask lost;	/* of those, the ones that must read as errors */
};

static void note_missed(struct sbx_pass *pass, int error, struct sbx_mask flakes)
{
	if (!pass)
		return;
	pass->missed += sbx_mask_weight(flakes);
	if (error == -EIO || !pass->second)
		pass->error = error;
	else
		pass->left = true;
}

/* False if the nugget must be skipped. With @buffer, takes the records too. */
static bool look_up_target(struct rewrite *rewrite, struct sbx_places *places,
			   struct sbx_buffer *buffer)
{
	struct sbx_mask all = sbx_whole_nugget(rewrite->io->table);
	int r = sbx_nugget_lookup(rewrite->target, rewrite->nugget - rewrite->target->first_nugget,
				  all, places, buffer, true);

	/* Damage excuses a flake from a new crypt, but not a side from being complete. */
	if (r)
		note_missed(rewrite->pass, rewrite->what == SBX_REWRITE_MISSING ? -EIO : r, all);
	return !r;
}

static int fetch_from(struct rewrite *rewrite, struct sbx_region *region, struct sbx_mask mask,
		      struct sbx_fetch *fetch)
{
	int r;

	fetch->lock = &rewrite->lock;
	fetch->region = region;
	fetch->flakes = (struct sbx_flakes){ .nugget = rewrite->nugget - region->first_nugget,
					     .mask = mask, .buffer = rewrite->buffer };
	r = sbx_fetch(rewrite->io, fetch);
	if (fetch->error == -EBADMSG && rewrite->what != SBX_REWRITE_DAMAGED) {
		sbx_note_bad_flakes(rewrite->io, rewrite->nugget, fetch->bad);
		sbx_note_forged_flakes(rewrite->io, rewrite->nugget, fetch->forged);
	}
	return r;
}

/* Otherwise no message could ever take a crypt away from the flakes that a hint gave it. */
static bool hint_holds(const struct rewrite *rewrite, const struct sbx_disk_record *record)
{
	return (le16_to_cpu(record->info) & SBX_RECORD_HINTED) &&
	       (sbx_hinted_crypts(rewrite->io->published) & BIT_ULL(sbx_record_crypt(record)));
}

static bool is_stale(const struct rewrite *rewrite, unsigned int flake)
{
	const struct sbx_disk_record *record = &rewrite->buffer->records[flake];
	const struct sbx_plan *plan = &rewrite->plan;

	return sbx_record_crypt(record) != plan->crypt[flake] &&
	       (sbx_mask_test(plan->pinned, flake) ||
		(rewrite->what == SBX_REWRITE_STALE && !hint_holds(rewrite, record)));
}

/* Fetches @chosen from the side that they are to be written to. */
static int fetch_own(struct rewrite *rewrite, struct sbx_mask chosen)
{
	struct sbx_fetch fetch = {};
	int r = fetch_from(rewrite, rewrite->target, chosen, &fetch);

	if (fetch.error) {
		sbx_note_damage(rewrite->io, rewrite->nugget);
		note_missed(rewrite->pass, fetch.error, fetch.bad);
	}
	rewrite->mask = sbx_mask_minus(chosen, fetch.bad);
	return r;
}

static int choose_stale(struct rewrite *rewrite)
{
	struct sbx_mask written, stale = {};
	struct sbx_places places;
	unsigned int flake;

	if (!look_up_target(rewrite, &places, rewrite->buffer))
		return 0;
	written = sbx_places_flakes(&places);
	for (flake = 0; sbx_mask_seek(written, &flake); flake++)
		if (is_stale(rewrite, flake))
			sbx_mask_set(&stale, flake);
	return fetch_own(rewrite, stale);
}

/* A flake whose record is unknown may have either key. One whose record is lost has none. */
static int choose_old_key(struct rewrite *rewrite)
{
	unsigned int parity = sbx_super_parity(rewrite->io->table->super.disk), flake;
	struct sbx_plan *plan = &rewrite->plan;
	struct sbx_mask written, old = {};
	struct sbx_places places;

	if (!look_up_target(rewrite, &places, rewrite->buffer))
		return 0;
	if (places.error)
		note_missed(rewrite->pass, places.error, places.unknown);
	written = sbx_places_flakes(&places);
	for (flake = 0; sbx_mask_seek(written, &flake); flake++) {
		const struct sbx_disk_record *record = &rewrite->buffer->records[flake];

		if (!sbx_record_crypt(record) || sbx_record_parity(record) == parity)
			continue;
		sbx_mask_set(&old, flake);
		if (sbx_mask_test(plan->pinned, flake))
			continue;
		plan->crypt[flake] = sbx_record_crypt(record);
		if (le16_to_cpu(record->info) & SBX_RECORD_HINTED)
			sbx_mask_set(&plan->hinted, flake);
	}
	return sbx_mask_any(old) ? fetch_own(rewrite, old) : 0;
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
	struct sbx_region *source = sbx_meta_region_at(rewrite->io->table->meta,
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
	struct sbx_mask missing;
	int r;

	if (!look_up_target(rewrite, &places, NULL))
		return 0;
	missing = sbx_mask_minus(sbx_whole_nugget(rewrite->io->table), sbx_places_flakes(&places));
	r = fetch_from_other_side(rewrite, missing, &fetch);
	if (r || !fetch.error)
		return r;
	if (fetch.error == -EIO || !sbx_mask_any(fetch.written)) {
		note_missed(rewrite->pass, -EIO, fetch.bad);
		return 0;
	}
	note_missed(rewrite->pass, fetch.error, fetch.bad);
	if (rewrite->pass->second) {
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

	fetch_from(rewrite, rewrite->target, sbx_whole_nugget(rewrite->io->table), &own);
	bad = sbx_mask_and(own.bad, own.written);
	if (sbx_mask_any(bad))
		r = fetch_from_other_side(rewrite, bad, &other);
	bad = sbx_mask_minus(own.bad, rewrite->mask);
	if (sbx_mask_any(bad))
		note_missed(rewrite->pass, own.error, bad);
	return r;
}

static int encrypt_rewrite(struct rewrite *rewrite, struct sbx_change *change)
{
	struct sbx_flakes flakes = { .nugget = change->nugget, .mask = change->mask,
				     .buffer = change->buffer };
	unsigned int flake;
	int r;

	for (flake = 0; sbx_mask_seek(rewrite->lost, &flake); flake++)
		memset(sbx_buffer_flake(change->buffer, flake), 0,
		       sbx_flake_size(rewrite->io->table));
	r = sbx_encrypt_planned(rewrite->io->policy, change->region, &rewrite->plan, &flakes);
	for (flake = 0; sbx_mask_seek(rewrite->lost, &flake); flake++)
		get_random_bytes(change->buffer->records[flake].tag, SBX_TAG_SIZE);
	return r ? -EIO : 0;
}

static int issue_rewrite(struct rewrite *rewrite, const struct sbx_change *change)
{
	struct sbx_io *io = rewrite->io;
	sector_t sector = sbx_flake_sector(io->table, rewrite->nugget,
					   sbx_mask_next(change->mask, 0));
	unsigned int place;
	int r = 0;

	for (place = 0; !r && place < SBX_PLACES; place++)
		r = sbx_store_flakes(io->table->meta, REQ_OP_WRITE | REQ_BACKGROUND,
				     change->places.sector[place], change->buffer,
				     change->places.flakes[place]);
	/* The status must say why a job is stuck, as it does for a user's write. */
	if (r)
		sbx_note_write_error(io, sector, r == -ENOSPC ? r : -EIO);
	else
		sbx_note_write(io, sector, 1, change->was_empty);
	return r;
}

static int store_rewrite(struct rewrite *rewrite, struct sbx_waiter *waiter)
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
	if (sbx_meta_rechecks(rewrite->io->table->meta) != rewrite->rechecks) {
		r = -ESTALE;
		goto err;
	}
	r = encrypt_rewrite(rewrite, &change);
	if (r)
		goto err;
	r = sbx_changes_claim(&change, 1, waiter);
	if (r)
		goto err;
	r = issue_rewrite(rewrite, &change);
	if (r)
		goto err;
	sbx_changes_apply(&change, 1);
	return 0;

err:
	sbx_changes_abort(&change, 1);
	return r;
}

static int try_rewrite(struct rewrite *rewrite, struct sbx_waiter *waiter)
{
	struct sbx_io *io = rewrite->io;
	struct sbx_mask all = sbx_whole_nugget(io->table);
	struct sbx_places places;
	int r;

	rewrite->rechecks = sbx_meta_rechecks(io->table->meta);
	rewrite->mask = SBX_NO_FLAKES;
	rewrite->lost = SBX_NO_FLAKES;
	sbx_plan(io->policy, rewrite->target, rewrite->nugget, all, SBX_NO_HINT, &rewrite->plan);
	/* Most nuggets of a sweep need neither a buffer nor their leaf. */
	if (rewrite->what <= SBX_REWRITE_STALE &&
	    (!look_up_target(rewrite, &places, NULL) ||
	     rewrite->plan.crypts == BIT_ULL(places.crypt)))
		return 0;

	rewrite->buffer = sbx_buffer_get(&io->job_pool, all, true);
	if (rewrite->what == SBX_REWRITE_MISSING)
		r = choose_missing(rewrite);
	else if (rewrite->what == SBX_REWRITE_DAMAGED)
		r = choose_damaged(rewrite);
	else if (rewrite->what == SBX_REWRITE_OLD_KEY)
		r = choose_old_key(rewrite);
	else
		r = choose_stale(rewrite);
	if (!r && sbx_mask_any(rewrite->mask) && !(rewrite->pass && rewrite->pass->only_read))
		r = store_rewrite(rewrite, waiter);
	sbx_buffer_put(&io->job_pool, rewrite->buffer);
	return r;
}

int sbx_rewrite(struct sbx_io *io, unsigned int side, u64 nugget, enum sbx_rewrite what,
		struct sbx_pass *pass)
{
	struct rewrite rewrite = {
		.io = io, .nugget = nugget, .what = what, .pass = pass,
		.target = sbx_meta_region_at(io->table->meta, side, nugget),
	};
	struct sbx_waiter waiter = {};
	int r;

	sbx_assert_control(io->table);
	for (;;) {
		sbx_lock_nugget(io, &rewrite.lock, nugget, false);
		r = try_rewrite(&rewrite, &waiter);
		sbx_range_unlock(&io->ranges, &rewrite.lock);
		if (r == -EAGAIN)
			sbx_wait_here(io->table->meta, &waiter);
		else if (r != -ESTALE)
			break;
	}
	if (r)
		return r;
	if (what == SBX_REWRITE_DAMAGED)
		sbx_note_healed(io, rewrite.mask);
	return sbx_mask_weight(rewrite.mask);
}

int sbx_rewrite_sides(struct sbx_io *io, u64 nugget, enum sbx_rewrite what, struct sbx_pass *pass)
{
	unsigned int side;
	int total = 0, r;

	for (side = 0; side < SBX_SIDES; side++) {
		if (!sbx_side_takes_writes(io->published, side))
			continue;
		r = sbx_rewrite(io, side, nugget, what, pass);
		if (r < 0)
			return r;
		total += r;
	}
	return total;
}
