// SPDX-License-Identifier: GPL-2.0
/* Where the flakes of a write go. This file and merge.c keep the rule that place.h states. */

#include "internal.h"

struct choice {
	struct sbx_placement live;
	struct sbx_mask stay;		/* in their slots at home, which no commit has */
	struct sbx_mask move;		/* to the last of @loose */
	struct sbx_slots loose;
	bool wants_map;			/* the leaf may show that more slots are free */
	bool in_place;			/* it lands on an uncommitted predecessor */
};

/*
 * Asked before the write is issued, and again when it is applied: a commit that has
 * closed meanwhile must not name what it overwrote.
 */
bool sbx_change_breaks_rule(const struct sbx_change *change)
{
	struct sbx_mask away = change->places.flakes[SBX_AWAY];
	struct sbx_region *region = change->region;
	const struct sbx_spare *spare;

	if (WARN_ON_ONCE(sbx_nugget_is_recoverable(region, change->held, change->slots, away)))
		return true;
	if (!sbx_mask_any(away))
		return false;
	/* Until then, recovery would find another nugget's flakes in it. */
	spare = sbx_change_spare(change);
	return WARN_ON_ONCE(!spare || spare->freed > sbx_log_epochs(region->meta)->durable);
}

int sbx_change_check_spare(const struct sbx_change *change, const struct sbx_spare *spare)
{
	if (!spare || spare->place != change->held->now.home)
		return 0;
	DMERR_LIMIT("%s: damaged: the spare of nugget %llu lies on its home",
		    change->region->meta->config.name,
		    change->region->first_nugget + change->nugget);
	return -EIO;
}

int sbx_change_await_merge(struct sbx_change *change, struct sbx_waiter *waiter)
{
	waiter->region = change->region;
	return sbx_must_wait(change->region->meta, waiter, SBX_WAIT_MERGE);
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
					sbx_log_epochs(change->region->meta)->durable);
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

/* Of these flakes at home, those whose slots are not @barred. Adds the slots to the change's. */
static struct sbx_mask keep_slots(struct sbx_change *change, struct sbx_mask flakes,
				  struct sbx_slots barred)
{
	const struct sbx_shuffle *shuffle = &change->held->shuffle;
	struct sbx_mask displaced = sbx_mask_and(flakes, shuffle->displaced), stay;
	unsigned int flake;

	stay = sbx_mask_minus(flakes,
			      sbx_mask_or(barred.low, sbx_mask_or(displaced, shuffle->unmapped)));
	change->slots.low = sbx_mask_or(change->slots.low, stay);
	for (flake = 0; sbx_mask_seek(displaced, &flake); flake++) {
		u8 slot = shuffle->slot[flake];

		if (slot == SBX_NO_SLOT || sbx_slots_test(barred, slot))
			continue;
		sbx_mask_set(&stay, flake);
		sbx_slots_set(&change->slots, slot);
		change->places.shuffled = true;
	}
	return stay;
}

/*
 * A flake goes to its own slot at home if that is free, or else stays in its slot if no commit has
 * that. The rest go away, unless they are few and the nugget has no spare yet, or a commit has
 * them there: those take loose slots. False if there are too few of those.
 */
static bool sort_flakes(struct sbx_change *change, bool has_spare, struct choice *choice)
{
	struct sbx_mask *flakes = change->places.flakes, bound, own, rest;
	const struct sbx_nugget *nugget = change->held;
	struct sbx_slots recoverable[SBX_PLACES], barred;
	struct sbx_region *region = change->region;
	unsigned int count, loose;
	bool few;

	sbx_nugget_places(region, change->held, &choice->live, recoverable);
	barred = sbx_slots_or(recoverable[SBX_HOME], nugget->claimed);
	bound = sbx_mask_and(change->mask, recoverable[SBX_AWAY].low);
	own = sbx_mask_minus(change->mask, sbx_mask_or(barred.low, choice->live.slots.low));
	/* Those that must come home may need every free slot, and those at home have the spare. */
	if (sbx_mask_any(sbx_mask_minus(bound, own)))
		own = sbx_mask_minus(own, choice->live.flakes[SBX_HOME]);
	rest = sbx_mask_minus(change->mask, own);
	change->slots = sbx_slots_of(own);
	change->places.shuffled = false;
	choice->stay = keep_slots(change, sbx_mask_and(rest, choice->live.flakes[SBX_HOME]),
				  barred);
	rest = sbx_mask_minus(rest, choice->stay);

	choice->move = SBX_NO_FLAKES;
	choice->wants_map = false;
	flakes[SBX_HOME] = change->mask;
	flakes[SBX_AWAY] = SBX_NO_FLAKES;
	if (!sbx_mask_any(rest))
		return true;

	choice->loose = sbx_slots_minus(sbx_loose_slots(region, choice->live.slots,
							nugget->now.written),
					sbx_slots_or(barred, change->slots));
	loose = sbx_slots_weight(choice->loose);
	count = sbx_mask_weight(rest);
	few = !has_spare && !change->use_reserve && count <= region->free_slots;
	choice->move = few && count <= loose ? rest : sbx_mask_and(rest, bound);
	flakes[SBX_AWAY] = sbx_mask_minus(rest, choice->move);
	flakes[SBX_HOME] = sbx_mask_minus(change->mask, flakes[SBX_AWAY]);
	change->places.shuffled |= sbx_mask_any(choice->move);

	/* At its second change, while the commits are still known exactly too. */
	choice->wants_map = nugget->shuffle.vague &&
			    ((few && (loose < region->free_slots || count >= loose)) ||
			     sbx_mask_any(sbx_mask_minus(rest, choice->live.flakes[SBX_HOME])));
	return sbx_mask_weight(choice->move) <= loose;
}

/* For flakes that are sorted: finds the spare, if any go away. */
static int settle_places(struct sbx_change *change, struct sbx_waiter *waiter,
			 struct choice *choice)
{
	struct sbx_mask away = change->places.flakes[SBX_AWAY];
	struct sbx_spare *spare = sbx_change_spare(change);
	struct sbx_region *region = change->region;

	/* If a job's write failed in place, it would cost the user's. */
	if (change->by_job &&
	    sbx_mask_any(sbx_mask_and(change->mask, sbx_nugget_uncommitted(region, change->held))))
		return sbx_must_wait(region->meta, waiter, SBX_WAIT_COMMIT);
	if (sbx_mask_any(away)) {
		if (change->use_reserve)
			spare = borrow_reserve(change, spare);
		else if (!spare)
			spare = borrow_spare(change);
		if (!spare)
			return sbx_change_await_merge(change, waiter);
		if (sbx_change_check_spare(change, spare))
			return -EIO;
	}

	change->places.sector[SBX_HOME] = sbx_place_sector(region, change->held->now.home);
	change->places.sector[SBX_AWAY] = spare ? sbx_place_sector(region, spare->place) : 0;
	sbx_note_substitutes(region, &change->places);
	if (change->in_one_piece && !sbx_places_are_in_one_piece(&change->places))
		return -SBX_EMISS;
	choice->in_place = sbx_mask_any(choice->stay) ||
			   sbx_mask_any(sbx_mask_and(away, choice->live.flakes[SBX_AWAY]));
	return 0;
}

/* A commit frees slots, but none that only a lost leaf could name. */
static int await_slots(struct sbx_change *change, struct sbx_waiter *waiter, int map_error)
{
	const struct sbx_nugget *nugget = change->held;
	struct sbx_meta *meta = change->region->meta;

	if (!map_error || !nugget->shuffle.vague || nugget->listed > sbx_list_durable(meta->list) ||
	    sbx_slots_any(nugget->claimed))
		return sbx_must_wait(meta, waiter, SBX_WAIT_COMMIT);
	if (map_error == -EBADMSG && !change->by_job)
		return sbx_change_await_revival(change, waiter, SBX_WAIT_LEAF);
	return -EIO;
}

int sbx_change_try_places(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block)
	__must_hold(&change->region->meta->lock)
{
	struct choice choice;
	bool fits;
	int r;

	r = sbx_change_ensure_home(change, waiter);
	if (!r)
		r = sbx_change_check_spare(change, sbx_change_spare(change));
	if (r)
		return r;
	/* One flake nearly always finds a slot, and is cheap to encrypt again if it must wait. */
	if (change->region->free_slots && !change->held->shuffle.vague && !change->by_job &&
	    !change->use_reserve && sbx_mask_weight(change->mask) == 1)
		return 0;
	fits = sort_flakes(change, sbx_change_spare(change), &choice);
	if (choice.wants_map) {
		r = sbx_change_map_slots(change, may_block);
		if (r == -SBX_EMISS)
			return r;
		fits = sort_flakes(change, sbx_change_spare(change), &choice);
	}
	return fits ? settle_places(change, waiter, &choice) : await_slots(change, waiter, r);
}

/* Tells the buffer, whose records were made with each flake in its own slot. */
static void assign_slots(struct sbx_change *change, struct choice *choice)
{
	const struct sbx_shuffle *shuffle = &change->held->shuffle;
	struct sbx_mask stay = sbx_mask_and(choice->stay, shuffle->displaced);
	unsigned int flake, slot;

	change->buffer->displaced = SBX_NO_FLAKES;
	for (flake = 0; sbx_mask_seek(stay, &flake); flake++)
		sbx_buffer_set_slot(change->buffer, flake, shuffle->slot[flake]);
	/* Backwards, so that neighbours stay in order. */
	while ((flake = sbx_mask_end(choice->move))) {
		slot = sbx_slots_take_last(&choice->loose);
		sbx_mask_clear(&choice->move, --flake);
		sbx_buffer_set_slot(change->buffer, flake, slot);
		sbx_slots_set(&change->slots, slot);
	}
}

static int choose_places(struct sbx_change *change, struct sbx_waiter *waiter, bool *in_place)
{
	struct choice choice;
	int r;

	if (!sort_flakes(change, sbx_change_spare(change), &choice))
		return await_slots(change, waiter, 0);
	r = settle_places(change, waiter, &choice);
	if (r)
		return r;
	assign_slots(change, &choice);
	*in_place = choice.in_place;
	return sbx_change_breaks_rule(change) ? -EIO : 0;
}

int sbx_changes_claim(struct sbx_change *changes, unsigned int count, struct sbx_waiter *waiter)
{
	struct sbx_meta *meta = changes->region->meta;
	bool in_place[SBX_SIDES];
	unsigned int i;
	int r = 0;

	spin_lock(&meta->lock);
	for (i = 0; !r && i < count; i++)
		r = choose_places(&changes[i], waiter, &in_place[i]);
	for (i = 0; !r && i < count; i++) {
		changes[i].held->claimed = sbx_slots_or(changes[i].held->claimed, changes[i].slots);
		changes[i].has_claimed = true;
		if (in_place[i])
			sbx_log_write_in_place(meta, &changes[i].user);
	}
	spin_unlock(&meta->lock);
	return r;
}
