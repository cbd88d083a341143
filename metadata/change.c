// SPDX-License-Identifier: GPL-2.0
/*
 * Writes, discards and merges: where their flakes may go, and their entries in
 * the pending list. This file keeps the one rule: nothing is written to a place
 * that the last durable commit, or one in flight, refers to.
 */

#include "../crypts/table.h"
#include "core.h"

#define COUNT_PATCH_BYTES (sizeof(struct sbx_disk_patch) + sizeof(__le64))

static struct sbx_meta *meta_of(const struct sbx_change *change)
{
	return change->region->meta;
}

static struct sbx_spare *spare_of(const struct sbx_change *change)
{
	return sbx_spare_of(&change->region->spares, change->nugget);
}

static unsigned int expansion_of(const struct sbx_change *change)
{
	unsigned int flake_shift = meta_of(change)->config.super->flake_shift, most = 0;
	u64 crypts = change->region->expansion ? change->crypts : 0;

	for (; crypts; crypts &= crypts - 1)
		most = max(most, sbx_crypt_expansion(__ffs64(crypts), flake_shift));
	return most;
}

/* The most that applying the change adds to the list. */
static u32 bytes_needed(const struct sbx_change *change, unsigned int old_crypts)
{
	u32 bytes = (old_crypts + 2 * hweight64(change->crypts)) * COUNT_PATCH_BYTES;
	unsigned int flake;

	if (!change->crypts)
		return bytes + sizeof(struct sbx_disk_change);
	for (flake = 0; sbx_mask_seek(change->mask, &flake);
	     flake += sbx_mask_run(change->mask, flake))
		bytes += sizeof(struct sbx_disk_change);
	return bytes + sbx_mask_weight(change->mask) *
		       (sizeof(struct sbx_disk_record) + expansion_of(change));
}

static int reserve(struct sbx_change *change, u32 bytes, struct sbx_waiter *waiter)
{
	struct sbx_meta *meta = meta_of(change);

	if (bytes > sbx_list_room(&meta->list))
		return sbx_must_wait(meta, waiter, SBX_WAIT_FOLD);
	meta->list.reserved += bytes;
	change->reserved = bytes;
	return 0;
}

static void release(struct sbx_change *change, bool applied)
{
	struct sbx_meta *meta = meta_of(change);

	if (change->in_place && !--meta->in_place && meta->closing)
		wake_up(&meta->landed);
	meta->list.reserved -= change->reserved;
	if (change->held)
		sbx_nugget_put(change->region, change->held);
	sbx_list_changed(meta, applied);
}

/* Takes the lock and the nugget. The lock is held on return, even after an error. */
static int begin(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block)
	__acquires(&meta_of(change)->lock)
{
	struct sbx_meta *meta = meta_of(change);

	change->held = NULL;
	change->reserved = 0;
	change->in_place = false;
	memset(change->replaced, 0, sizeof(change->replaced));
	spin_lock(&meta->lock);
	if (meta->failure)
		return -EIO;
	return sbx_nugget_hold(change->region, change->nugget, &change->held, waiter, may_block);
}

static int finish(struct sbx_change *change, int error)
	__releases(&meta_of(change)->lock)
{
	if (error)
		release(change, false);
	spin_unlock(&meta_of(change)->lock);
	return error;
}

/*
 * A flake goes home if that place is not guarded, and otherwise away. Where it
 * lands on its own uncommitted predecessor, the write is "in place".
 */
static int choose_places(struct sbx_change *change, struct sbx_waiter *waiter, bool *in_place)
{
	struct sbx_mask live[SBX_PLACES], guarded[SBX_PLACES], home, away;
	struct sbx_region *region = change->region;
	struct sbx_spare *spare = spare_of(change);
	struct sbx_meta *meta = region->meta;

	sbx_nugget_places(region, change->held, live, guarded);
	home = sbx_mask_minus(change->mask, guarded[SBX_HOME]);
	away = sbx_mask_minus(change->mask, home);

	if (sbx_mask_any(sbx_mask_and(away, guarded[SBX_AWAY])))
		return sbx_must_wait(meta, waiter, SBX_WAIT_COMMIT);
	if (sbx_mask_any(away) && !spare) {
		spare = sbx_spare_borrow(&region->spares, change->nugget, meta->durable);
		if (!spare)
			return sbx_must_wait(meta, waiter, SBX_WAIT_MERGE);
		if (sbx_spares_low(&region->spares))
			meta->config.hooks->merge(meta->config.hooks);
	}

	change->places.sector[SBX_HOME] = sbx_place_sector(region, change->held->now.home);
	change->places.sector[SBX_AWAY] = spare ? sbx_place_sector(region, spare->place) : 0;
	change->places.flakes[SBX_HOME] = home;
	change->places.flakes[SBX_AWAY] = away;
	*in_place = sbx_mask_any(sbx_mask_or(sbx_mask_and(home, live[SBX_HOME]),
					     sbx_mask_and(away, live[SBX_AWAY])));
	return 0;
}

/* Gives the number of crypts that lose flakes, or an error. May drop the lock. */
static int count_replaced(struct sbx_change *change, bool may_block)
	__must_hold(&meta_of(change)->lock)
{
	const struct sbx_summary *now = &change->held->now;
	struct sbx_mask old = sbx_mask_and(change->mask, now->written);
	struct sbx_meta *meta = meta_of(change);
	unsigned int crypt, crypts = 0;
	int r;

	if (!sbx_mask_any(old))
		return change->crypts ? 0 : -ENODATA;
	if (now->crypt) {
		change->replaced[now->crypt] = sbx_mask_weight(old);
		return 1;
	}
	spin_unlock(&meta->lock);
	r = sbx_count_crypts(change->region, change->nugget, old, change->replaced, may_block);
	for (crypt = 1; crypt < SBX_MAX_CRYPTS; crypt++)
		crypts += !!change->replaced[crypt];
	spin_lock(&meta->lock);
	return r ?: crypts;
}

int sbx_change_prepare(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block)
{
	const struct sbx_spare *spare;
	bool in_place;
	int r;

	r = begin(change, waiter, may_block) ?: count_replaced(change, may_block);
	if (r < 0)
		return finish(change, r);
	spare = spare_of(change);
	if (spare && spare->draining)
		return finish(change, sbx_must_wait(meta_of(change), waiter, SBX_WAIT_MERGE));

	r = reserve(change, bytes_needed(change, r), waiter);
	/* A trial, so that a write that must wait is not encrypted first. */
	if (!r && change->crypts)
		r = choose_places(change, waiter, &in_place);
	return finish(change, r);
}

int sbx_changes_claim(struct sbx_change *changes, unsigned int count, struct sbx_waiter *waiter)
{
	struct sbx_meta *meta = meta_of(changes);
	bool in_place[SBX_SIDES];
	unsigned int i;
	int r;

	spin_lock(&meta->lock);
	r = meta->failure ? -EIO : 0;
	for (i = 0; i < count && !r; i++)
		r = choose_places(&changes[i], waiter, &in_place[i]);
	for (i = 0; i < count && !r; i++) {
		changes[i].in_place = in_place[i];
		meta->in_place += in_place[i];
	}
	spin_unlock(&meta->lock);
	return r;
}

static void append_expansion(const struct sbx_change *change, unsigned int flake,
			     unsigned int expansion)
{
	const struct sbx_buffer *buffer = change->buffer;
	struct sbx_list *list = &meta_of(change)->list;
	unsigned int used = sbx_crypt_expansion(sbx_record_crypt(&buffer->records[flake]),
						buffer->flake_shift);

	sbx_list_append(list, sbx_buffer_expansion(buffer, flake), used);
	sbx_list_append(list, NULL, expansion - used);
}

/* Appends the nugget as it now is, with the records of @count flakes. */
static void append_entry(const struct sbx_change *change, struct sbx_spare *spare,
			 unsigned int first, unsigned int count)
{
	unsigned int expansion = count ? expansion_of(change) : 0, flake;
	struct sbx_region *region = change->region;
	struct sbx_list *list = &region->meta->list;
	struct sbx_nugget *nugget = change->held;
	struct sbx_disk_change entry = {
		.type = SBX_ENTRY_NUGGET,
		.region = region->index,
		.first = first,
		.count = count,
		.nugget = cpu_to_le32(nugget->index),
		.home = sbx_nugget_disk_home(nugget),
		.crypt = nugget->now.crypt,
		.expansion = expansion / 8,
	};
	u64 position = list->end;

	sbx_mask_to_disk(entry.written, nugget->now.written);
	if (spare) {
		u32 index = spare - region->spares.table;

		entry.spare_index = cpu_to_le16(index + 1);
		sbx_spare_encode(&region->spares, index, &entry.spare);
		sbx_spare_mark_dirty(&region->spares, index);
	}
	sbx_list_append(list, &entry, sizeof(entry));
	if (count) {
		sbx_list_append(list, &change->buffer->records[first],
				count * sizeof(struct sbx_disk_record));
		for (flake = first; expansion && flake < first + count; flake++)
			append_expansion(change, flake, expansion);
		sbx_chain_add(list, &nugget->chain, position, sbx_mask_range(first, count));
	}
	nugget->listed = list->end;
}

static void update_counts(const struct sbx_change *change)
{
	u8 added[SBX_MAX_CRYPTS] = {};
	unsigned int flake, crypt;

	for (flake = 0; change->crypts && sbx_mask_seek(change->mask, &flake); flake++)
		added[sbx_record_crypt(&change->buffer->records[flake])]++;
	if (!memcmp(added, change->replaced, sizeof(added)))
		return;
	for (crypt = 1; crypt < SBX_MAX_CRYPTS; crypt++)
		if (added[crypt] != change->replaced[crypt])
			sbx_state_count(change->region, crypt,
					added[crypt] - change->replaced[crypt]);
}

static void apply(struct sbx_change *change)
{
	struct sbx_mask live[SBX_PLACES], guarded[SBX_PLACES], kept;
	struct sbx_summary *now = &change->held->now;
	struct sbx_spare *spare = spare_of(change);
	unsigned int flake, run, crypt;

	/* Notes what the commits so far refer to, before that changes. */
	sbx_nugget_places(change->region, change->held, live, guarded);
	kept = sbx_mask_minus(now->written, change->mask);
	if (spare)
		spare->away = sbx_mask_minus(spare->away, change->mask);
	update_counts(change);

	if (!change->crypts) {
		now->written = kept;
		append_entry(change, spare, 0, 0);
		return;
	}
	crypt = hweight64(change->crypts) == 1 ? __ffs64(change->crypts) : 0;
	now->crypt = !sbx_mask_any(kept) || now->crypt == crypt ? crypt : 0;
	now->written = sbx_mask_or(kept, change->mask);
	change->places.crypt = now->crypt;
	if (spare) {
		spare->away = sbx_mask_or(spare->away, change->places.flakes[SBX_AWAY]);
		sbx_spare_touch(&change->region->spares, spare);
	}
	for (flake = 0; sbx_mask_seek(change->mask, &flake); flake += run) {
		run = sbx_mask_run(change->mask, flake);
		append_entry(change, spare, flake, run);
	}
}

void sbx_changes_apply(struct sbx_change *changes, unsigned int count)
{
	struct sbx_meta *meta = meta_of(changes);
	unsigned int i;

	spin_lock(&meta->lock);
	for (i = 0; i < count; i++) {
		apply(&changes[i]);
		release(&changes[i], true);
	}
	spin_unlock(&meta->lock);
}

void sbx_changes_abort(struct sbx_change *changes, unsigned int count, int error)
{
	struct sbx_meta *meta = meta_of(changes);
	unsigned int i;

	spin_lock(&meta->lock);
	for (i = 0; i < count; i++) {
		/* The list names ciphertext that may be gone, so it must never be committed. */
		if (changes[i].in_place)
			sbx_fail_locked(meta, "overwrite_failed", error);
		release(&changes[i], false);
	}
	spin_unlock(&meta->lock);
}

int sbx_change_touch(struct sbx_region *region, u32 nugget)
{
	struct sbx_change change = { .region = region, .nugget = nugget };
	struct sbx_waiter waiter;
	int r;

	for (;;) {
		r = begin(&change, &waiter, true) ?:
		    reserve(&change, sizeof(struct sbx_disk_change), &waiter);
		if (!r)
			append_entry(&change, NULL, 0, 0);
		release(&change, !r);
		finish(&change, 0);
		if (r != -EAGAIN)
			return r;
		sbx_wait_here(region->meta, &waiter);
	}
}

unsigned int sbx_merges_plan(struct sbx_meta *meta)
{
	unsigned int i, total = 0;

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i)
		total += sbx_spares_plan(&meta->regions[i]->spares);
	spin_unlock(&meta->lock);
	return total;
}

bool sbx_merge_pick(struct sbx_meta *meta, struct sbx_change *change)
{
	struct sbx_spare *spare = NULL;
	unsigned int i;

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i) {
		spare = meta->failure ? NULL : sbx_spares_pick(&meta->regions[i]->spares);
		if (spare) {
			change->region = meta->regions[i];
			change->nugget = spare->owner;
			break;
		}
	}
	spin_unlock(&meta->lock);
	return spare;
}

int sbx_merge_prepare(struct sbx_change *change, sector_t *from, sector_t *to,
		      struct sbx_waiter *waiter)
{
	struct sbx_mask live[SBX_PLACES], guarded[SBX_PLACES];
	struct sbx_places *places = &change->places;
	struct sbx_region *region = change->region;
	struct sbx_spare *spare;
	enum sbx_place target;
	int r;

	r = begin(change, waiter, true) ?: reserve(change, sizeof(struct sbx_disk_change), waiter);
	if (r)
		return finish(change, r);

	spare = spare_of(change);
	sbx_nugget_places(region, change->held, live, guarded);
	target = sbx_mask_weight(live[SBX_AWAY]) > sbx_mask_weight(live[SBX_HOME]) ?
		 SBX_AWAY : SBX_HOME;
	change->mask = live[!target];
	if (sbx_mask_any(sbx_mask_and(change->mask, guarded[target]))) {
		spare->draining = true;
		return finish(change, sbx_must_wait(region->meta, waiter, SBX_WAIT_COMMIT));
	}

	places->sector[SBX_HOME] = sbx_place_sector(region, change->held->now.home);
	places->sector[SBX_AWAY] = sbx_place_sector(region, spare->place);
	change->keeps_spare = target == SBX_AWAY;
	*from = places->sector[!target];
	*to = places->sector[target];
	return finish(change, 0);
}

void sbx_merge_apply(struct sbx_change *change)
{
	struct sbx_mask live[SBX_PLACES], guarded[SBX_PLACES];
	struct sbx_nugget *nugget = change->held;
	struct sbx_meta *meta = meta_of(change);
	struct sbx_spare *spare;
	unsigned int age;

	spin_lock(&meta->lock);
	spare = spare_of(change);
	sbx_nugget_places(change->region, nugget, live, guarded);
	if (change->keeps_spare)
		swap(nugget->now.home, spare->place);
	/* The emptied place needs no guard here: the pool keeps it until this epoch is durable. */
	for (age = 0; age < ARRAY_SIZE(nugget->committed); age++) {
		if (change->keeps_spare)
			nugget->committed[age][SBX_HOME] = nugget->committed[age][SBX_AWAY];
		nugget->committed[age][SBX_AWAY] = SBX_NO_FLAKES;
	}
	sbx_spare_release(&change->region->spares, spare, meta->epoch);
	append_entry(change, spare, 0, 0);
	meta->merges++;
	release(change, true);
	spin_unlock(&meta->lock);
}

void sbx_merges_finish(struct sbx_meta *meta, bool merged)
{
	spin_lock(&meta->lock);
	if (merged || !list_empty(&meta->for_place.waiters))
		sbx_start_commit(meta);
	spin_unlock(&meta->lock);
}
