// SPDX-License-Identifier: GPL-2.0
/*
 * After a shrink, a region has "surplus" nuggets beyond the volume's end, which hold nothing.
 * The places with their numbers are surplus too, but merges have dealt the places out anew.
 * Before the region can be cut, those nuggets must have those places:
 *
 *   a nugget that stays leaves a surplus home by merging into a spare
 *   that spare then trades the place for the home of a surplus nugget
 */

#include "internal.h"

u32 sbx_region_needed(const struct sbx_region *region)
{
	const struct sbx_super *super = region->meta->config.super;
	unsigned int shift = super->nugget_shift + super->flake_shift - SECTOR_SHIFT;
	u64 end = ((le64_to_cpu(sbx_meta_state(region->meta)->sectors) - 1) >> shift) + 1;

	return min_t(u64, end - min(end, region->first_nugget), region->nuggets);
}

/* A region that goes as a whole needs no order. */
bool sbx_place_is_surplus(const struct sbx_region *region, u32 place)
{
	u32 needed = sbx_region_needed(region);

	return needed && place >= needed && place < region->nuggets;
}

void sbx_note_new_home(struct sbx_region *region, const struct sbx_nugget *nugget)
{
	bool is_surplus = nugget->index >= sbx_region_needed(region);

	if (sbx_place_is_surplus(region, nugget->now.home) != is_surplus)
		region->places->strayed = true;
}

bool sbx_surplus_take_strays(struct sbx_region *region)
{
	bool strayed;

	spin_lock(&region->meta->lock);
	strayed = region->places->strayed;
	region->places->strayed = false;
	spin_unlock(&region->meta->lock);
	return strayed;
}

int sbx_surplus_has_home_of(struct sbx_region *region, u32 nugget)
{
	struct sbx_summary summary;
	u64 generation;

	return sbx_summary_get(region, nugget, &summary, &generation, true) ?:
	       sbx_place_is_surplus(region, summary.home);
}

static bool is_in_the_way(const struct sbx_region *region, const struct sbx_spare *spare)
{
	return sbx_place_is_surplus(region, spare->place) ||
	       (spare->owner != SBX_NO_OWNER && spare->owner >= sbx_region_needed(region));
}

static struct sbx_spare *first_in_the_way(const struct sbx_region *region, struct list_head *list)
{
	struct sbx_spare *spare;

	list_for_each_entry(spare, list, list)
		if (is_in_the_way(region, spare))
			return spare;
	return NULL;
}

static struct sbx_spare *first_that_may_move(struct sbx_spares *spares, struct list_head *list)
{
	struct sbx_spare *spare;

	list_for_each_entry(spare, list, list)
		if (sbx_spare_may_move(spares, spare))
			return spare;
	return NULL;
}

/* As a batch of merges would. */
static int pick_spare(struct sbx_change *change, struct sbx_spare *spare)
{
	if (!spare || !sbx_spare_take_out(spare))
		return -ENODATA;
	change->nugget = spare->owner;
	return 0;
}

int sbx_surplus_pick(struct sbx_change *change)
{
	struct sbx_region *region = change->region;
	int r;

	spin_lock(&region->meta->lock);
	r = pick_spare(change, first_in_the_way(region, &sbx_spares_of(region)->borrowed));
	spin_unlock(&region->meta->lock);
	return r;
}

static int pick_for(struct sbx_change *change, struct sbx_waiter *waiter)
{
	struct sbx_spares *spares = sbx_spares_of(change->region);
	struct sbx_spare *spare = sbx_change_spare(change);
	struct sbx_meta *meta = change->region->meta;

	if (spare)
		return pick_spare(change, spare);
	spare = first_that_may_move(spares, &spares->free);
	if (!spare)
		return pick_spare(change, first_that_may_move(spares, &spares->borrowed));
	if (sbx_place_is_surplus(change->region, spare->place))
		return -ENODATA;
	if (!sbx_spare_lend(spares, spare, change->nugget, sbx_log_epochs(meta)->durable))
		return sbx_must_wait(meta, waiter, SBX_WAIT_COMMIT);
	return pick_spare(change, spare);
}

int sbx_surplus_pick_for(struct sbx_change *change, struct sbx_waiter *waiter)
{
	int r;

	spin_lock(&change->region->meta->lock);
	r = pick_for(change, waiter);
	spin_unlock(&change->region->meta->lock);
	return r;
}

bool sbx_surplus_wants_trade(struct sbx_region *region)
{
	bool wants;

	spin_lock(&region->meta->lock);
	wants = first_in_the_way(region, &sbx_spares_of(region)->free);
	spin_unlock(&region->meta->lock);
	return wants;
}

static int trade_home(struct sbx_change *change, struct sbx_waiter *waiter)
{
	struct sbx_region *region = change->region;
	const struct sbx_epochs *epochs = sbx_log_epochs(region->meta);
	struct sbx_spares *spares = sbx_spares_of(region);
	struct sbx_spare *spare = first_in_the_way(region, &spares->free);
	struct sbx_nugget *nugget = change->held;
	struct sbx_placement live;
	int r;

	if (!spare || sbx_place_is_surplus(region, nugget->now.home))
		return -ENODATA;
	/* This also notes what the commits so far refer to, before that changes. */
	sbx_nugget_placements(region, nugget, &live);
	if (sbx_mask_any(nugget->now.written))
		return sbx_refuse(region->meta, EIO, "damaged: surplus nugget %llu is written",
				  region->first_nugget + nugget->index);
	/* Its new home must be free in every state, as if it had always been. */
	if (spare->freed > epochs->durable)
		return sbx_must_wait(region->meta, waiter, SBX_WAIT_COMMIT);
	r = sbx_change_reserve(change, sizeof(struct sbx_disk_change), waiter);
	if (r)
		return r;

	swap(nugget->now.home, spare->place);
	memset(&nugget->shuffle, 0, sizeof(nugget->shuffle));
	spare->freed = epochs->open;
	list_move_tail(&spare->list, &spares->free);
	sbx_entry_append(region, nugget, spare, 0, 0, 0);
	return 0;
}

int sbx_surplus_trade(struct sbx_region *region, u32 nugget, struct sbx_waiter *waiter)
{
	struct sbx_change change = { .region = region, .nugget = nugget };
	int r = sbx_change_begin(&change, waiter, true);

	if (!r)
		r = sbx_change_ensure_home(&change, waiter);
	if (!r)
		r = trade_home(&change, waiter);
	if (!r)
		sbx_change_release(&change, true);
	return sbx_change_unlock(&change, r);
}

bool sbx_surplus_is_vacant(const struct sbx_region *region)
{
	const struct sbx_spares *spares = sbx_spares_of(region);
	u32 i;

	lockdep_assert_held(&region->meta->lock);
	for (i = 0; i < spares->count; i++)
		if (is_in_the_way(region, &spares->table[i]))
			return false;
	return !region->places->strayed;
}

bool sbx_surplus_hold(struct sbx_region *region)
{
	bool vacant;

	spin_lock(&region->meta->lock);
	vacant = sbx_surplus_is_vacant(region);
	region->places->surplus_is_held = vacant;
	spin_unlock(&region->meta->lock);
	return vacant;
}

void sbx_surplus_let_go(struct sbx_region *region)
{
	spin_lock(&region->meta->lock);
	region->places->surplus_is_held = false;
	sbx_log_place_is_free(region->meta);
	spin_unlock(&region->meta->lock);
}

bool sbx_surplus_is_listed(const struct sbx_region *region)
{
	lockdep_assert_held(&region->meta->lock);
	return sbx_nugget_from(region, sbx_region_needed(region));
}

void sbx_surplus_forget(struct sbx_region *region)
{
	lockdep_assert_held(&region->meta->lock);
	region->places->nr_orphans = 0;
}
