// SPDX-License-Identifier: GPL-2.0
/* Each range counts the earlier ones that it conflicts with, and is held at zero. */

#include <linux/completion.h>
#include <linux/interval_tree_generic.h>

#include "range.h"

#define FIRST(range) ((range)->first)
#define LAST(range) ((range)->last)

INTERVAL_TREE_DEFINE(struct sbx_range, node, u64, subtree_last, FIRST, LAST, static, range_tree)

#define for_each_overlap(other, ranges, range) \
	for (other = range_tree_iter_first(&(ranges)->root, (range)->first, (range)->last); other; \
	     other = range_tree_iter_next(other, (range)->first, (range)->last))

static bool ranges_conflict(const struct sbx_range *a, const struct sbx_range *b)
{
	return !a->shared || !b->shared;
}

void sbx_ranges_init(struct sbx_ranges *ranges)
{
	spin_lock_init(&ranges->lock);
	ranges->root = RB_ROOT_CACHED;
	ranges->tickets = 0;
}

bool sbx_range_lock(struct sbx_ranges *ranges, struct sbx_range *range)
{
	unsigned int blockers = 0;
	struct sbx_range *other;

	spin_lock(&ranges->lock);
	for_each_overlap(other, ranges, range)
		blockers += ranges_conflict(range, other);
	range->blockers = blockers;
	range->held = !blockers;
	range->ticket = ranges->tickets++;
	range_tree_insert(range, &ranges->root);
	spin_unlock(&ranges->lock);
	return !blockers;
}

void sbx_range_unlock(struct sbx_ranges *ranges, struct sbx_range *range)
{
	struct sbx_range *other;

	if (WARN_ON_ONCE(!range->held))
		return;
	spin_lock(&ranges->lock);
	range->held = false;
	range_tree_remove(range, &ranges->root);
	for_each_overlap(other, ranges, range) {
		if (other->ticket < range->ticket || !ranges_conflict(range, other))
			continue;
		if (--other->blockers)
			continue;
		other->held = true;
		other->granted(other);
	}
	spin_unlock(&ranges->lock);
}

static void wake_range_sleeper(struct sbx_range *range)
{
	complete(range->sleeper);
}

void sbx_range_wait(struct sbx_ranges *ranges, struct sbx_range *range, u64 first, u64 last,
		    bool shared)
{
	DECLARE_COMPLETION_ONSTACK(granted);

	might_sleep();
	range->first = first;
	range->last = last;
	range->shared = shared;
	range->granted = wake_range_sleeper;
	range->sleeper = &granted;
	if (!sbx_range_lock(ranges, range))
		wait_for_completion_io(&granted);
	range->sleeper = NULL;
}
