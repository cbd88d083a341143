// SPDX-License-Identifier: GPL-2.0
/*
 * Writes and discards: where their flakes may go, and their entries in the
 * pending list. This file and merge.c keep the rule that place.h states.
 */

#include "../../crypts/table.h"
#include "internal.h"

static struct sbx_meta *meta_of(const struct sbx_change *change)
{
	return change->region->meta;
}

static unsigned int widest_of(const struct sbx_change *change, u64 crypts)
{
	unsigned int flake_shift = meta_of(change)->config.super->flake_shift, most = 0;

	for (crypts &= change->region->crypts; crypts; crypts &= crypts - 1)
		most = max(most, sbx_crypt_expansion(__ffs64(crypts), flake_shift));
	return most;
}

/* A revert puts the last committed record in the newest entry, which must have room for it. */
static void choose_expansion(struct sbx_change *change, u64 old_crypts)
{
	struct sbx_nugget *nugget = change->held;

	change->expansion = 0;
	if (!change->region->expansion)
		return;
	if (nugget->listed <= sbx_list_durable(meta_of(change)->list) && nugget->users == 1)
		nugget->was_wide = false;
	nugget->was_wide |= widest_of(change, old_crypts) || sbx_mask_any(change->uncounted);
	change->expansion = nugget->was_wide ? change->region->widest :
					       widest_of(change, change->crypts);
}

/* The most that applying the change adds to the list. */
static u32 bytes_needed(const struct sbx_change *change, unsigned int old_crypts)
{
	u32 bytes = (old_crypts + 2 * hweight64(change->crypts)) * SBX_WORD_PATCH_BYTES;
	unsigned int flake;

	if (!change->crypts)
		return bytes + sizeof(struct sbx_disk_change);
	for (flake = 0; sbx_mask_seek(change->mask, &flake);
	     flake += sbx_mask_run(change->mask, flake))
		bytes += sizeof(struct sbx_disk_change);
	return bytes + sbx_mask_weight(change->mask) *
		       (sizeof(struct sbx_disk_record) + change->expansion);
}

int sbx_change_reserve(struct sbx_change *change, u32 bytes, struct sbx_waiter *waiter)
{
	return sbx_log_reserve(meta_of(change), &change->user, bytes,
			       change->crypts ? SBX_ROOM_WRITE : SBX_ROOM_RELIEF, waiter);
}

void sbx_change_release(struct sbx_change *change, bool applied)
{
	if (change->held)
		sbx_nugget_put(change->region, change->held);
	sbx_log_leave(meta_of(change), &change->user, applied);
}

int sbx_change_begin(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block)
	__acquires(&meta_of(change)->lock)
{
	struct sbx_meta *meta = meta_of(change);
	int r;

	change->held = NULL;
	change->uncounted = SBX_NO_FLAKES;
	change->places.flakes[SBX_HOME] = SBX_NO_FLAKES;
	change->places.flakes[SBX_AWAY] = SBX_NO_FLAKES;
	memset(change->replaced, 0, sizeof(change->replaced));
	spin_lock(&meta->lock);
	r = sbx_log_enter(meta, &change->user, waiter);
	if (r)
		return r;
	return sbx_nugget_get(change->region, change->nugget, &change->held, waiter, may_block);
}

int sbx_change_unlock(struct sbx_change *change, int error)
	__releases(&meta_of(change)->lock)
{
	if (error)
		sbx_change_release(change, false);
	spin_unlock(&meta_of(change)->lock);
	return error;
}

/*
 * Asked before the write is issued, and again when it is applied: a commit that has
 * closed meanwhile must not name what it overwrote.
 */
bool sbx_change_breaks_rule(const struct sbx_change *change)
{
	const struct sbx_mask *flakes = change->places.flakes;
	const struct sbx_spare *spare;

	if (WARN_ON_ONCE(sbx_nugget_is_recoverable(change->region, change->held, flakes)))
		return true;
	if (!sbx_mask_any(flakes[SBX_AWAY]))
		return false;
	/* Until then, recovery would find another nugget's flakes in it. */
	spare = sbx_change_spare(change);
	return WARN_ON_ONCE(!spare || spare->freed > sbx_log_epochs(meta_of(change))->durable);
}

int sbx_change_check_spare(const struct sbx_change *change, const struct sbx_spare *spare)
{
	if (!spare || spare->place != change->held->now.home)
		return 0;
	DMERR_LIMIT("%s: damaged: the spare of nugget %llu lies on its home",
		    meta_of(change)->config.name, change->region->first_nugget + change->nugget);
	return -EIO;
}

static int wait_for_merge(struct sbx_change *change, struct sbx_waiter *waiter)
{
	waiter->region = change->region;
	return sbx_must_wait(meta_of(change), waiter, SBX_WAIT_MERGE);
}

/* NULL if the nugget must first give up another spare, or another nugget this one. */
static struct sbx_spare *borrow_reserve(struct sbx_change *change, struct sbx_spare *held)
{
	struct sbx_spares *spares = sbx_spares_of(change->region);
	struct sbx_spare *reserve = sbx_reserve_spare(spares);

	if (held == reserve)
		return reserve;
	if (held)
		sbx_spare_recall(spares, held);
	sbx_spare_recall(spares, reserve);
	if (held)
		return NULL;
	return sbx_spare_borrow_reserve(spares, change->nugget,
					sbx_log_epochs(meta_of(change))->durable);
}

static struct sbx_spare *borrow_spare(struct sbx_change *change)
{
	struct sbx_region *region = change->region;
	struct sbx_spares *spares = sbx_spares_of(region);
	struct sbx_meta *meta = region->meta;
	const struct sbx_epochs *epochs = sbx_log_epochs(meta);
	struct sbx_spare *spare = sbx_spare_borrow(spares, change->nugget, epochs->durable);

	if (sbx_log_has_room(meta, SBX_WORD_PATCH_BYTES, SBX_ROOM_NOTE) &&
	    sbx_spares_draw_unused(spares, epochs->open))
		sbx_list_spares_note(region, 0);
	if (spare && sbx_spares_low(spares))
		meta->config.hooks->merge(meta->config.hooks);
	return spare;
}

/*
 * A flake goes home unless it is recoverable there, and otherwise away. Where it
 * lands on its own uncommitted predecessor, the write is "in place".
 */
static int choose_places(struct sbx_change *change, struct sbx_waiter *waiter, bool *in_place)
{
	struct sbx_mask live[SBX_PLACES], recoverable[SBX_PLACES], home, away;
	struct sbx_region *region = change->region;
	struct sbx_spare *spare = sbx_change_spare(change);
	struct sbx_meta *meta = region->meta;

	if (sbx_change_check_spare(change, spare))
		return -EIO;
	sbx_nugget_places(region, change->held, live, recoverable);
	home = sbx_mask_minus(change->mask, recoverable[SBX_HOME]);
	away = sbx_mask_minus(change->mask, home);

	if (sbx_mask_any(sbx_mask_and(away, recoverable[SBX_AWAY])))
		return sbx_must_wait(meta, waiter, SBX_WAIT_COMMIT);
	/* If a job's write failed in place, it would cost the user's. */
	if (change->by_job &&
	    sbx_mask_any(sbx_mask_and(change->mask, sbx_nugget_uncommitted(region, change->held))))
		return sbx_must_wait(meta, waiter, SBX_WAIT_COMMIT);
	if (sbx_mask_any(away)) {
		if (change->use_reserve)
			spare = borrow_reserve(change, spare);
		else if (!spare)
			spare = borrow_spare(change);
		if (!spare)
			return wait_for_merge(change, waiter);
		if (sbx_change_check_spare(change, spare))
			return -EIO;
	}

	change->places.sector[SBX_HOME] = sbx_place_sector(region, change->held->now.home);
	change->places.sector[SBX_AWAY] = spare ? sbx_place_sector(region, spare->place) : 0;
	change->places.flakes[SBX_HOME] = home;
	change->places.flakes[SBX_AWAY] = away;
	if (change->in_one_piece && !sbx_places_are_in_one_piece(&change->places))
		return -SBX_EMISS;
	*in_place = sbx_mask_any(sbx_mask_or(sbx_mask_and(home, live[SBX_HOME]),
					     sbx_mask_and(away, live[SBX_AWAY])));
	return 0;
}

/* Sets a bit in @crypts for each that loses flakes. May drop the lock. */
static int count_replaced(struct sbx_change *change, u64 *crypts, bool may_block)
	__must_hold(&meta_of(change)->lock)
{
	const struct sbx_summary *now = &change->held->now;
	struct sbx_mask old = sbx_mask_and(change->mask, now->written);
	struct sbx_meta *meta = meta_of(change);
	unsigned int crypt;
	int r;

	if (!sbx_mask_any(old))
		return change->crypts ? 0 : -ENODATA;
	if (now->crypt) {
		change->replaced[now->crypt] = sbx_mask_weight(old);
		*crypts = BIT_ULL(now->crypt);
		return 0;
	}
	spin_unlock(&meta->lock);
	r = sbx_count_crypts(change->region, change->nugget, old, change->replaced,
			     &change->uncounted, may_block);
	for (crypt = 1; crypt < SBX_MAX_CRYPTS; crypt++)
		*crypts |= change->replaced[crypt] ? BIT_ULL(crypt) : 0;
	spin_lock(&meta->lock);
	return r;
}

int sbx_change_prepare(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block)
{
	const struct sbx_spare *spare;
	u64 old_crypts = 0;
	bool in_place;
	int r;

	r = sbx_change_begin(change, waiter, may_block);
	if (r)
		goto unlock;
	r = count_replaced(change, &old_crypts, may_block);
	if (r)
		goto unlock;
	spare = sbx_change_spare(change);
	if (spare && spare->draining) {
		r = wait_for_merge(change, waiter);
		goto unlock;
	}

	choose_expansion(change, old_crypts);
	r = sbx_change_reserve(change, bytes_needed(change, hweight64(old_crypts)), waiter);
	/* A trial, so that a write that must wait is not encrypted first. */
	if (!r && change->crypts)
		r = choose_places(change, waiter, &in_place);
unlock:
	return sbx_change_unlock(change, r);
}

int sbx_changes_claim(struct sbx_change *changes, unsigned int count, struct sbx_waiter *waiter)
{
	struct sbx_meta *meta = meta_of(changes);
	bool in_place[SBX_SIDES];
	unsigned int i;
	int r = 0;

	spin_lock(&meta->lock);
	for (i = 0; i < count; i++) {
		r = choose_places(&changes[i], waiter, &in_place[i]);
		if (!r && sbx_change_breaks_rule(&changes[i]))
			r = -EIO;
		if (r)
			goto unlock;
	}
	for (i = 0; i < count; i++)
		if (in_place[i])
			sbx_log_write_in_place(meta, &changes[i].user);
unlock:
	spin_unlock(&meta->lock);
	return r;
}

static void append_run(const struct sbx_change *change, struct sbx_spare *spare,
		       unsigned int first, unsigned int count)
{
	const struct sbx_buffer *buffer = change->buffer;
	struct sbx_list *list = meta_of(change)->list;
	unsigned int flake;

	sbx_entry_append(change->region, change->held, spare, first, count, change->expansion);
	sbx_list_append(list, &buffer->records[first], count * sizeof(struct sbx_disk_record));
	for (flake = first; change->expansion && flake < first + count; flake++) {
		unsigned int used = sbx_crypt_expansion(sbx_record_crypt(&buffer->records[flake]),
							buffer->flake_shift);

		sbx_list_append(list, sbx_buffer_expansion(buffer, flake), used);
		sbx_list_append(list, NULL, change->expansion - used);
	}
}

static void update_counts(const struct sbx_change *change)
{
	u8 added[SBX_MAX_CRYPTS] = {};
	unsigned int flake, crypt;

	/* Most overwrites change no count. */
	if (hweight64(change->crypts) == 1 &&
	    change->replaced[__ffs64(change->crypts)] == sbx_mask_weight(change->mask))
		return;
	for (flake = 0; change->crypts && sbx_mask_seek(change->mask, &flake); flake++)
		added[sbx_record_crypt(&change->buffer->records[flake])]++;
	for (crypt = 1; crypt < SBX_MAX_CRYPTS; crypt++)
		if (added[crypt] != change->replaced[crypt])
			sbx_count_flakes(change->region, crypt,
					 added[crypt] - change->replaced[crypt]);
}

static void apply_change(struct sbx_change *change)
{
	struct sbx_nugget *nugget = change->held;
	struct sbx_spare *spare = sbx_change_spare(change);
	struct sbx_summary *now = &nugget->now;
	unsigned int flake, run, crypt;
	struct sbx_mask kept;

	/* This also notes what the commits so far refer to, before that changes. */
	sbx_change_breaks_rule(change);
	change->was_empty = !sbx_mask_any(now->written);
	nugget->missing = sbx_mask_minus(nugget->missing, change->mask);
	nugget->uncounted = sbx_mask_or(nugget->uncounted, change->uncounted);
	meta_of(change)->placer->uncounted |= sbx_mask_any(change->uncounted);
	kept = sbx_mask_minus(now->written, change->mask);
	if (spare)
		spare->away = sbx_mask_minus(spare->away, change->mask);
	update_counts(change);

	if (!change->crypts) {
		now->written = kept;
		sbx_entry_append(change->region, nugget, spare, 0, 0, 0);
		return;
	}
	crypt = hweight64(change->crypts) == 1 ? __ffs64(change->crypts) : 0;
	now->crypt = !sbx_mask_any(kept) || now->crypt == crypt ? crypt : 0;
	now->written = sbx_mask_or(kept, change->mask);
	change->places.crypt = now->crypt;
	if (spare) {
		spare->away = sbx_mask_or(spare->away, change->places.flakes[SBX_AWAY]);
		sbx_spare_note_use(sbx_spares_of(change->region), spare);
	}
	for (flake = 0; sbx_mask_seek(change->mask, &flake); flake += run) {
		run = sbx_mask_run(change->mask, flake);
		append_run(change, spare, flake, run);
	}
	if (!change->by_job)
		nugget->user_wrote = nugget->listed;
}

void sbx_changes_apply(struct sbx_change *changes, unsigned int count)
{
	struct sbx_meta *meta = meta_of(changes);
	unsigned int i;

	spin_lock(&meta->lock);
	for (i = 0; i < count; i++) {
		apply_change(&changes[i]);
		sbx_change_release(&changes[i], true);
	}
	spin_unlock(&meta->lock);
}

void sbx_changes_abort(struct sbx_change *changes, unsigned int count)
{
	struct sbx_meta *meta = meta_of(changes);
	unsigned int i;

	spin_lock(&meta->lock);
	for (i = 0; i < count; i++) {
		/* The list names ciphertext that may be gone, so the next commit must check it. */
		if (changes[i].user.in_place)
			sbx_drive_doubt_writes(meta->config.drive);
		sbx_change_release(&changes[i], false);
	}
	spin_unlock(&meta->lock);
}

int sbx_nugget_relist(struct sbx_region *region, u32 nugget)
{
	struct sbx_change change = { .region = region, .nugget = nugget };
	struct sbx_waiter waiter = {};
	int r;

	for (;;) {
		r = sbx_change_begin(&change, &waiter, true);
		if (!r)
			r = sbx_change_reserve(&change, sizeof(struct sbx_disk_change), &waiter);
		if (!r)
			sbx_entry_append(region, change.held, sbx_change_spare(&change), 0, 0, 0);
		sbx_change_release(&change, !r);
		sbx_change_unlock(&change, 0);
		if (r != -EAGAIN)
			return r;
		sbx_wait_here(region->meta, &waiter);
	}
}
