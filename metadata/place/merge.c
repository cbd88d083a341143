// SPDX-License-Identifier: GPL-2.0
/* Merges, as the metadata sees them: which nugget is next, and which of its places it keeps. */

#include "internal.h"

unsigned int sbx_merges_plan(struct sbx_meta *meta)
{
	unsigned int i, total = 0;

	spin_lock(&meta->lock);
	meta->placer->merge_attempt = sbx_log_attempt(meta);
	sbx_for_each_region(meta, i)
		total += sbx_spares_plan(sbx_spares_of(meta->regions[i]));
	spin_unlock(&meta->lock);
	return total;
}

bool sbx_merge_pick(struct sbx_meta *meta, struct sbx_change *change)
{
	struct sbx_spare *spare = NULL;
	unsigned int i;

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i) {
		spare = sbx_spares_pick(sbx_spares_of(meta->regions[i]));
		if (spare) {
			change->region = meta->regions[i];
			change->nugget = spare->owner;
			break;
		}
	}
	spin_unlock(&meta->lock);
	return spare;
}

/* The flakes that cannot go to their own slots of @target, as a merge without records needs. */
static struct sbx_mask find_strays(const struct sbx_nugget *nugget,
				   const struct sbx_placement *live, enum sbx_place target)
{
	struct sbx_mask strays = nugget->shuffle.displaced;
	unsigned int flake;

	if (target == SBX_HOME)
		return sbx_mask_and(live->flakes[SBX_AWAY], live->slots.low);
	for (flake = 0; sbx_mask_seek(strays, &flake); flake++)
		if (nugget->shuffle.slot[flake] == SBX_NO_SLOT)
			sbx_mask_clear(&strays, flake);
	return strays;
}

/* Sets what the next step copies. False if a commit must first free some slots. */
static bool plan_step(struct sbx_change *change, const struct sbx_placement *live,
		      struct sbx_slots recoverable, enum sbx_place target)
{
	struct sbx_mask all = live->flakes[!target];
	struct sbx_mask strays = find_strays(change->held, live, target);
	struct sbx_slots own = sbx_slots_of(target == SBX_HOME ? sbx_mask_minus(all, strays) : all);
	struct sbx_slots loose;
	unsigned int count;

	if (sbx_slots_meet(own, recoverable))
		return false;
	change->relocates = sbx_mask_any(strays);
	change->mask = !change->relocates ? all :
		       sbx_mask_and(strays,
				    sbx_mask_range(sbx_mask_next(strays, 0), SBX_MERGE_FLAKES));
	if (target == SBX_AWAY)
		return true;
	if (!change->relocates) {
		change->slots = own;
		return true;
	}

	/* The first are likeliest to have been written before, which a full thin drive needs. */
	loose = sbx_loose_slots(change->region,
				sbx_slots_or(live->slots, sbx_slots_or(own, recoverable)),
				change->held->now.written);
	if (sbx_slots_weight(loose) < sbx_mask_weight(strays))
		return false;
	for (count = sbx_mask_weight(change->mask); count; count--)
		sbx_slots_set(&change->slots, sbx_slots_take_first(&loose));
	return true;
}

static u32 bytes_for_step(struct sbx_change *change)
{
	change->expansion = change->region->widest;
	if (!change->relocates)
		return sizeof(struct sbx_disk_change);
	return sbx_mask_weight(change->mask) *
	       (sizeof(struct sbx_disk_change) + sizeof(struct sbx_disk_record) +
		change->expansion);
}

/* The cheaper way round, unless a shrink wants one of the two places. */
static bool should_move_away(const struct sbx_change *change, const struct sbx_spare *spare,
			     const struct sbx_placement *live)
{
	const struct sbx_region *region = change->region;
	const struct sbx_spares *spares = sbx_spares_of(region);

	if (change->nugget >= sbx_region_needed(region) ||
	    sbx_place_is_surplus(region, live->place[SBX_AWAY]))
		return false;
	if (sbx_place_is_surplus(region, live->place[SBX_HOME]))
		return sbx_spare_may_move(spares, spare);
	return spare != sbx_reserve_spare(spares) &&
	       sbx_mask_weight(live->flakes[SBX_AWAY]) > sbx_mask_weight(live->flakes[SBX_HOME]);
}

static int prepare_step(struct sbx_change *change, bool other_way, struct sbx_waiter *waiter)
{
	struct sbx_spare *spare = sbx_change_spare(change);
	struct sbx_slots recoverable[SBX_PLACES];
	struct sbx_places *places = &change->places;
	struct sbx_region *region = change->region;
	struct sbx_placement live;
	enum sbx_place target;

	sbx_nugget_places(region, change->held, &live, recoverable);
	/* A step changes those weights, but must not turn the merge round. */
	if (!change->relocates)
		change->keeps_spare = should_move_away(change, spare, &live) != other_way;
	target = change->keeps_spare ? SBX_AWAY : SBX_HOME;
	if (!plan_step(change, &live, recoverable[target], target)) {
		spare->draining = true;
		return sbx_must_wait(region->meta, waiter, SBX_WAIT_COMMIT);
	}

	places->flakes[target] = change->mask;
	places->sector[SBX_HOME] = sbx_place_sector(region, change->held->now.home);
	places->sector[SBX_AWAY] = sbx_place_sector(region, spare->place);
	if (sbx_change_breaks_rule(change))
		return -EIO;
	return sbx_change_reserve(change, bytes_for_step(change), waiter);
}

int sbx_merge_prepare(struct sbx_change *change, bool other_way, sector_t *from, sector_t *to,
		      struct sbx_waiter *waiter)
{
	int r = sbx_change_begin(change, waiter, true);

	if (!r)
		r = sbx_change_ensure_home(change, waiter);
	if (!r && change->held->shuffle.vague)
		r = sbx_change_map_slots(change, true);
	if (!r)
		r = sbx_change_check_spare(change, sbx_change_spare(change));
	if (!r)
		r = prepare_step(change, other_way, waiter);
	*from = change->places.sector[change->keeps_spare ? SBX_HOME : SBX_AWAY];
	*to = change->places.sector[change->keeps_spare ? SBX_AWAY : SBX_HOME];
	return sbx_change_unlock(change, r);
}

void sbx_merge_relocate(struct sbx_change *change, struct sbx_buffer *buffer)
{
	struct sbx_slots slots = change->slots;
	unsigned int flake;

	change->buffer = buffer;
	for (flake = 0; sbx_mask_seek(change->mask, &flake); flake++)
		sbx_buffer_set_slot(buffer, flake,
				    change->keeps_spare ? flake : sbx_slots_take_first(&slots));
}

static void apply_relocation(struct sbx_change *change, struct sbx_spare *spare)
{
	struct sbx_nugget *nugget = change->held;
	struct sbx_mask was_home = sbx_flakes_at_home(nugget, spare);

	spare->away = sbx_mask_or(sbx_mask_minus(spare->away, change->mask),
				  change->places.flakes[SBX_AWAY]);
	sbx_shuffle_move(&nugget->shuffle, change->mask, was_home,
			 sbx_flakes_at_home(nugget, spare), change->buffer);
	sbx_change_list_records(change, spare);
	/* If the user's write is lost after all, it is this entry that is reverted. */
	if (nugget->user_wrote > sbx_list_durable(change->region->meta->list))
		nugget->user_wrote = nugget->listed;
}

static void apply_last_step(struct sbx_change *change, struct sbx_spare *spare)
{
	struct sbx_region *region = change->region;
	struct sbx_nugget *nugget = change->held;

	if (change->keeps_spare) {
		swap(nugget->now.home, spare->place);
		memset(&nugget->shuffle, 0, sizeof(nugget->shuffle));
		sbx_note_new_home(region, nugget);
	} else {
		sbx_shuffle_move(&nugget->shuffle, change->mask, sbx_flakes_at_home(nugget, spare),
				 nugget->now.written, NULL);
	}
	/* The pool keeps the emptied place until this epoch is durable. */
	sbx_spare_release(sbx_spares_of(region), spare, sbx_log_epochs(region->meta)->open);
	sbx_entry_append(region, nugget, spare, 0, 0, 0);
	region->meta->placer->merges++;
}

void sbx_merge_apply(struct sbx_change *change)
{
	struct sbx_meta *meta = change->region->meta;

	spin_lock(&meta->lock);
	/* This also notes what the commits so far refer to, before that changes. */
	sbx_change_breaks_rule(change);
	if (change->relocates)
		apply_relocation(change, sbx_change_spare(change));
	else
		apply_last_step(change, sbx_change_spare(change));
	sbx_change_release(change, true);
	spin_unlock(&meta->lock);
}

void sbx_merge_give_up(struct sbx_change *change, int error)
{
	struct sbx_meta *meta = change->region->meta;

	spin_lock(&meta->lock);
	sbx_spare_keep(sbx_spares_of(change->region), sbx_change_spare(change), error);
	spin_unlock(&meta->lock);
}

void sbx_merges_finish(struct sbx_meta *meta)
{
	bool merged = false;
	unsigned int i;

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i) {
		const struct sbx_region *region = meta->regions[i];
		int error = sbx_spares_verdict(sbx_spares_of(region));

		merged |= sbx_spares_of(region)->merged;
		if (error)
			sbx_log_merges_failed(meta, meta->placer->merge_attempt, region, error);
	}
	sbx_log_merges_ended(meta, merged);
	spin_unlock(&meta->lock);
}
