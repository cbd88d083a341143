// SPDX-License-Identifier: GPL-2.0
/*
 * Finds homes for nuggets that lost theirs with a node. Each place is some nugget's home or some
 * spare's, so the places that nothing is known to have are theirs.
 */

#include <linux/bitmap.h>
#include <linux/sched/mm.h>

#include "internal.h"

/* Places that one walk of the tree looks at, and the most that it keeps. */
#define WINDOW		(1U << 25)
#define MOST_ORPHANS	1024

struct census {
	struct sbx_region *region;
	unsigned long *owned;
	u64 first;
	u32 count;
};

static void mark_owned(struct census *census, u64 place, u64 count)
{
	u64 first = max(place, census->first);
	u64 end = min(place + count, census->first + census->count);

	if (first < end)
		bitmap_set(census->owned, first - census->first, end - first);
}

static void mark_node(struct census *census, u32 first, const struct sbx_disk_node *node)
{
	unsigned int i;

	for (i = 0; i < SBX_FANOUT && first + i < census->region->nuggets; i++) {
		u32 home = le32_to_cpu(node->child[i].home);

		if (home != SBX_NO_HOME)
			mark_owned(census, home ? home - 1 : first + i, 1);
	}
}

/* A home that the list has moved since is still somebody's. */
static int mark_tree(struct census *census, struct sbx_disk_node *node, u32 *nugget)
{
	struct sbx_region *region = census->region;

	for (*nugget = 0; *nugget < region->nuggets; *nugget += SBX_FANOUT) {
		struct sbx_link link;
		int r = sbx_tree_descend(region, sbx_tree_highest(region), *nugget, 1, &link, true);

		if (!r)
			r = sbx_tree_read(region->meta, &link, 0, node, SBX_BLOCK_SIZE, true);
		if (r)
			return r;
		mark_node(census, *nugget, node);
		cond_resched();
	}
	return 0;
}

/* In one hold of the lock, since a merge exchanges a home for a spare's place. */
static void mark_present(struct census *census)
{
	struct sbx_region *region = census->region;
	struct sbx_nugget *nugget, *next;
	u32 i;

	spin_lock(&region->meta->lock);
	rbtree_postorder_for_each_entry_safe(nugget, next, &region->places->active, node)
		mark_owned(census, nugget->now.home, 1);
	for (i = 0; i < region->nr_spares; i++)
		mark_owned(census, sbx_spares_of(region)->table[i].place, 1);
	spin_unlock(&region->meta->lock);
}

/* They are given out from the end, so the lowest goes there. */
static int keep_orphans(struct census *census)
{
	struct sbx_region *region = census->region;
	u32 *orphans = region->places->orphans;
	unsigned int count = 0, i;
	unsigned long bit;

	for_each_clear_bit(bit, census->owned, census->count) {
		orphans[count++] = census->first + bit;
		if (count == MOST_ORPHANS)
			break;
	}
	for (i = 0; i < count / 2; i++)
		swap(orphans[i], orphans[count - 1 - i]);
	spin_lock(&region->meta->lock);
	region->places->nr_orphans = count;
	spin_unlock(&region->meta->lock);
	return count ? 0 : -ENOENT;
}

static int take_census(struct census *census, u64 places, struct sbx_disk_node *scratch, u32 *lost)
{
	struct sbx_region *region = census->region;
	int r = -ENOENT;

	for (; r == -ENOENT && census->first < places; census->first += census->count) {
		census->count = min_t(u64, places - census->first, WINDOW);
		bitmap_zero(census->owned, census->count);
		mark_owned(census, region->nuggets, region->layout.capacity - region->nuggets);
		r = mark_tree(census, scratch, lost);
		if (r)
			return r;
		mark_present(census);
		r = keep_orphans(census);
	}
	/* Whoever asked may have got a home since. */
	return 0;
}

int sbx_orphans_find(struct sbx_region *region, struct sbx_disk_node *scratch, u32 *lost)
{
	u64 count = (u64)region->layout.capacity + region->nr_spares;
	struct sbx_region_places *places = region->places;
	struct census census = { region };
	unsigned int flags;
	int r = -ENOMEM;

	lockdep_assert_held(&region->meta->fold_lock);
	if (READ_ONCE(places->nr_orphans))
		return 0;
	flags = memalloc_noio_save();
	if (!places->orphans)
		places->orphans = kmalloc_array(MOST_ORPHANS, sizeof(*places->orphans), GFP_KERNEL);
	census.owned = kvcalloc(BITS_TO_LONGS(min_t(u32, count, WINDOW)), sizeof(long), GFP_KERNEL);
	memalloc_noio_restore(flags);
	if (places->orphans && census.owned)
		r = take_census(&census, count, scratch, lost);
	kvfree(census.owned);
	return r;
}

int sbx_change_ensure_home(struct sbx_change *change, struct sbx_waiter *waiter)
{
	struct sbx_region_places *places = change->region->places;
	struct sbx_meta *meta = change->region->meta;
	struct sbx_nugget *nugget = change->held;
	struct sbx_placement live;

	if (nugget->now.home != SBX_NO_PLACE)
		return 0;
	if (!places->nr_orphans)
		return sbx_change_await_revival(change, waiter, SBX_WAIT_HOME);
	if (places->surplus_is_held)
		return sbx_must_wait(meta, waiter, SBX_WAIT_HOLDER);
	if (!sbx_log_has_room(meta, sizeof(struct sbx_disk_change), SBX_ROOM_RELIEF))
		return sbx_must_wait(meta, waiter, SBX_WAIT_FOLD);
	/* Its flakes there are all lost, so the commits may as well have had this home too. */
	sbx_nugget_placements(change->region, nugget, &live);
	nugget->now.home = places->orphans[--places->nr_orphans];
	nugget->closed.place[SBX_HOME] = nugget->now.home;
	nugget->durable.place[SBX_HOME] = nugget->now.home;
	sbx_note_new_home(change->region, nugget);
	/* So that it keeps the home even if this change must wait. */
	sbx_entry_append(change->region, nugget, sbx_change_spare(change), 0, 0, 0);
	sbx_log_appended(meta);
	return 0;
}
