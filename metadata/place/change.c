// SPDX-License-Identifier: GPL-2.0
/* Writes and discards: preparing them, and their entries in the pending list. */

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
	if (change->has_claimed)
		change->held->claimed = sbx_slots_minus(change->held->claimed, change->slots);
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
	change->slots = (struct sbx_slots){};
	change->has_claimed = false;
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

int sbx_change_await_revival(struct sbx_change *change, struct sbx_waiter *waiter,
			     enum sbx_wait_reason reason)
{
	waiter->lost.region = change->region->index;
	waiter->lost.nugget = change->nugget;
	return sbx_must_wait(meta_of(change), waiter, reason);
}

/* A flake that has changed meanwhile is no longer unmapped, so what was read of it is not used. */
int sbx_change_map_slots(struct sbx_change *change, bool may_block)
	__must_hold(&meta_of(change)->lock)
{
	struct sbx_places places;
	u8 slots[SBX_MAX_FLAKES];
	int r;

	spin_unlock(&meta_of(change)->lock);
	r = sbx_look_up_slots(change->region, change->nugget, &places, slots, may_block);
	spin_lock(&meta_of(change)->lock);
	if (r)
		return r;
	sbx_nugget_learn(change->region, change->held,
			 sbx_mask_minus(sbx_places_flakes(&places), places.unknown), slots);
	return places.error;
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
	int r;

	waiter->by_user = !change->by_job;
	r = sbx_change_begin(change, waiter, may_block);
	if (r == -EBADMSG && waiter->by_user)
		r = sbx_change_await_revival(change, waiter, SBX_WAIT_NODE);
	if (r)
		goto unlock;
	r = count_replaced(change, &old_crypts, may_block);
	if (r)
		goto unlock;
	spare = sbx_change_spare(change);
	if (spare && spare->draining) {
		r = sbx_change_await_merge(change, waiter);
		goto unlock;
	}

	choose_expansion(change, old_crypts);
	r = sbx_change_reserve(change, bytes_needed(change, hweight64(old_crypts)), waiter);
	if (!r && change->crypts)
		r = sbx_change_try_places(change, waiter, may_block);
unlock:
	return sbx_change_unlock(change, r);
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

void sbx_change_list_records(const struct sbx_change *change, struct sbx_spare *spare)
{
	unsigned int flake, run;

	for (flake = 0; sbx_mask_seek(change->mask, &flake); flake += run) {
		run = sbx_mask_run(change->mask, flake);
		append_run(change, spare, flake, run);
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
	struct sbx_mask was_home = sbx_flakes_at_home(nugget, spare), kept;
	unsigned int crypt;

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
		sbx_shuffle_move(&nugget->shuffle, change->mask, was_home,
				 sbx_flakes_at_home(nugget, spare), NULL);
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
	sbx_shuffle_move(&nugget->shuffle, change->mask, was_home,
			 sbx_flakes_at_home(nugget, spare), change->buffer);
	sbx_change_list_records(change, spare);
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
