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

int sbx_merge_prepare(struct sbx_change *change, bool other_way, sector_t *from, sector_t *to,
		      struct sbx_waiter *waiter)
{
	struct sbx_mask live[SBX_PLACES], recoverable[SBX_PLACES];
	struct sbx_places *places = &change->places;
	struct sbx_region *region = change->region;
	struct sbx_spare *spare;
	enum sbx_place target;
	bool away;
	int r;

	r = sbx_change_begin(change, waiter, true);
	if (r)
		goto unlock;
	r = sbx_change_reserve(change, sizeof(struct sbx_disk_change), waiter);
	if (r)
		goto unlock;

	spare = sbx_change_spare(change);
	r = sbx_change_check_spare(change, spare);
	if (r)
		goto unlock;
	sbx_nugget_places(region, change->held, live, recoverable);
	away = spare != sbx_reserve_spare(sbx_spares_of(region)) &&
	       sbx_mask_weight(live[SBX_AWAY]) > sbx_mask_weight(live[SBX_HOME]);
	target = away != other_way ? SBX_AWAY : SBX_HOME;
	change->mask = live[!target];
	if (sbx_mask_any(sbx_mask_and(change->mask, recoverable[target]))) {
		spare->draining = true;
		r = sbx_must_wait(region->meta, waiter, SBX_WAIT_COMMIT);
		goto unlock;
	}

	places->flakes[target] = change->mask;
	places->sector[SBX_HOME] = sbx_place_sector(region, change->held->now.home);
	places->sector[SBX_AWAY] = sbx_place_sector(region, spare->place);
	change->keeps_spare = target == SBX_AWAY;
	*from = places->sector[!target];
	*to = places->sector[target];
	if (sbx_change_breaks_rule(change))
		r = -EIO;
unlock:
	return sbx_change_unlock(change, r);
}

void sbx_merge_apply(struct sbx_change *change)
{
	struct sbx_region *region = change->region;
	struct sbx_nugget *nugget = change->held;
	struct sbx_meta *meta = region->meta;
	struct sbx_spare *spare;

	spin_lock(&meta->lock);
	spare = sbx_change_spare(change);
	/* This also notes what the commits so far refer to, before that changes. */
	sbx_change_breaks_rule(change);
	if (change->keeps_spare)
		swap(nugget->now.home, spare->place);
	/* The pool keeps the emptied place until this epoch is durable. */
	sbx_spare_release(sbx_spares_of(region), spare, sbx_log_epochs(meta)->open);
	sbx_entry_append(region, nugget, spare, 0, 0, 0);
	meta->placer->merges++;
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
