/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Locks on ranges of the volume's flakes, granted in the order asked.
 *
 * Reads share; writes, discards and merges exclude. That keeps changes to one
 * flake serial, on every side of a mirror, and keeps the place of a read in
 * flight. Call from process context; only sbx_range_wait() sleeps.
 */
#ifndef SBX_RANGE_H
#define SBX_RANGE_H

#include <linux/rbtree.h>
#include <linux/spinlock.h>

struct sbx_ranges {
	spinlock_t lock;	/* the tree, and the ranges in it */
	struct rb_root_cached root;
	u64 tickets;
};

struct sbx_range {
	u64 first;
	u64 last;
	bool shared;
	void (*granted)(struct sbx_range *range);	/* called under a spinlock */
	bool held;	/* set with the grant, for its holder to assert */

	/* private: */
	struct rb_node node;
	u64 subtree_last;
	u64 ticket;
	unsigned int blockers;
	struct completion *sleeper;
};

void sbx_ranges_init(struct sbx_ranges *ranges);

/* For when nothing else uses @ranges: whether no lock is held or asked for. */
static inline bool sbx_ranges_are_idle(const struct sbx_ranges *ranges)
{
	return RB_EMPTY_ROOT(&ranges->root.rb_root);
}

/* True if the lock is held at once; otherwise @range->granted is called when it is. */
bool sbx_range_lock(struct sbx_ranges *ranges, struct sbx_range *range);
void sbx_range_wait(struct sbx_ranges *ranges, struct sbx_range *range, u64 first, u64 last,
		    bool shared);
void sbx_range_unlock(struct sbx_ranges *ranges, struct sbx_range *range);

#endif
