// SPDX-License-Identifier: GPL-2.0
/* Merges, as the metadata sees them: which nugget is next, and which of its places it keeps. */

#include "core.h"

static struct sbx_spare *spare_of(const struct sbx_change *change)
{
	return sbx_spare_of(&change->region->spares, change->nugget);
}

unsigned int sbx_merges_plan(struct sbx_meta *meta)
{
	unsigned int i, total = 0;

	spin_lock(&meta->lock);
	meta->merge_attempt = ++meta->attempts;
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
		spare = sbx_spares_pick(&meta->regions[i]->spares);
		if (spare) {
			change->region = meta->regions[i];
			change->nugget = spare->owner;
			break;
		}
	}
	spin_unlock(&meta->lock);
	return spare;
}

int sbx_merge_prepare(struct sbx_change *change, bool other_way, sector_t *from, sector_t *to,
		      struct sbx_waiter *waiter)
{
	struct sbx_mask live[SBX_PLACES], guarded[SBX_PLACES];
	struct sbx_places *places = &change->places;
	struct sbx_region *region = change->region;
	struct sbx_spare *spare;
	enum sbx_place target;
	bool away;
	int r;

	r = sbx_change_begin(change, waiter, true) ?:
	    sbx_change_reserve(change, sizeof(struct sbx_disk_change), waiter);
	if (r)
		return sbx_change_unlock(change, r);

	spare = spare_of(change);
	sbx_nugget_places(region, change->held, live, guarded);
	away = spare != sbx_reserve_spare(&region->spares) &&
	       sbx_mask_weight(live[SBX_AWAY]) > sbx_mask_weight(live[SBX_HOME]);
	target = away != other_way ? SBX_AWAY : SBX_HOME;
	change->mask = live[!target];
	if (sbx_mask_any(sbx_mask_and(change->mask, guarded[target]))) {
		spare->draining = true;
		r = sbx_must_wait(region->meta, waiter, SBX_WAIT_COMMIT);
		return sbx_change_unlock(change, r);
	}

	places->sector[SBX_HOME] = sbx_place_sector(region, change->held->now.home);
	places->sector[SBX_AWAY] = sbx_place_sector(region, spare->place);
	change->keeps_spare = target == SBX_AWAY;
	*from = places->sector[!target];
	*to = places->sector[target];
	return sbx_change_unlock(change, 0);
}

void sbx_merge_apply(struct sbx_change *change)
{
	struct sbx_region *region = change->region;
	struct sbx_nugget *nugget = change->held;
	struct sbx_meta *meta = region->meta;
	struct sbx_placement live;
	struct sbx_spare *spare;

	spin_lock(&meta->lock);
	spare = spare_of(change);
	/* Notes what the commits so far refer to, before that changes. */
	sbx_nugget_placements(region, nugget, &live);
	if (change->keeps_spare)
		swap(nugget->now.home, spare->place);
	/* The pool keeps the emptied place until this epoch is durable. */
	sbx_spare_release(&region->spares, spare, meta->epoch);
	sbx_entry_append(region, nugget, spare, 0, 0, 0);
	meta->merges++;
	sbx_change_release(change, true);
	spin_unlock(&meta->lock);
}

void sbx_merge_give_up(struct sbx_change *change, int error)
{
	struct sbx_meta *meta = change->region->meta;

	spin_lock(&meta->lock);
	sbx_spare_keep(&change->region->spares, spare_of(change), error);
	spin_unlock(&meta->lock);
}

void sbx_merges_finish(struct sbx_meta *meta)
{
	bool merged = false;
	unsigned int i;

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i) {
		const struct sbx_region *region = meta->regions[i];
		int error = sbx_spares_verdict(&region->spares);

		merged |= region->spares.merged;
		if (error)
			sbx_fail_waiters(&meta->for_place, meta->merge_attempt, region, error);
	}
	if (merged || !list_empty(&meta->for_place.waiters))
		sbx_start_commit(meta);
	spin_unlock(&meta->lock);
}
