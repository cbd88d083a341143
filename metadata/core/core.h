/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the parts of metadata/ have in common: the table's settings, the regions,
 * three locks, and a pointer to each part's own state.
 *
 * Locks, outermost first:
 *
 *   fold_lock        one fold, audit or change of regions at a time
 *   seal lock        the log's: one seal at a time. Never held with fold_lock
 *   commit lock      the log's: one commit, recheck or flush of the drive at a time
 *   substitute_lock  one write to a free substitute at a time, until it is listed or read back
 *   lock             the present. A spinlock, never taken in interrupts
 *
 * The parts share that spinlock, because a change must reach its nugget, its spare
 * and the pending list in one step, or a commit could hold half of it.
 *
 * Nothing that is declared here sleeps or takes a lock.
 */
#ifndef SBX_CORE_H
#define SBX_CORE_H

#include "../metadata.h"
#include "../nugget.h"

struct sbx_meta {
	/* These change only while it is stopped. */
	struct sbx_meta_config config;
	const struct sbx_keys *keys;

	/* Constant. */
	struct sbx_tree *tree;
	struct sbx_log *log;
	struct sbx_list *list;		/* the log's */
	struct sbx_placer *placer;
	struct sbx_fold *fold;

	struct sbx_refuges refuges;

	struct mutex fold_lock;		/* the tree, the fold, and the set of regions */
	struct mutex substitute_lock;	/* the free substitutes */
	spinlock_t lock;		/* the list, the state, nuggets and spares */

	/* Changed under fold_lock and lock. Read under either, or with sbx_meta_region(). */
	struct sbx_region *regions[SBX_MAX_REGIONS];
	unsigned int widest;		/* of the regions' */

	/* The life cycle changes these, under the spinlock. They may be read with READ_ONCE(). */
	bool running;			/* background work may be queued */
	bool opened;			/* sealed twice, so it may take changes */
	struct delayed_work open_work;
};

#define sbx_refuse(meta, error, format, ...) \
	({ DMERR("%s: " format, (meta)->config.name, ##__VA_ARGS__); -(error); })

/* For a block that recovery needs, and that has failed to read with @error. */
int sbx_refuse_block(const struct sbx_meta *meta, int error, const char *what);
int sbx_refuse_list(const struct sbx_meta *meta);

/* Under the spinlock. Keeps the outcome of a commit or a fold in @last, and reports a change. */
void sbx_note_outcome(struct sbx_meta *meta, int *last, int error, const char *what);

/* Only while it runs. */
static inline struct workqueue_struct *sbx_queue_of(const struct sbx_meta *meta)
{
	return sbx_drive_queue(meta->config.drive);
}

/* For seals that no flush waits for. Not the drive's queue, since a counter may hang. */
#define SBX_SEAL_QUEUE system_unbound_wq

/* Not while the keys are wiped. */
static inline struct sbx_blocks sbx_blocks_of(struct sbx_meta *meta)
{
	bool keyed = sbx_super_has_block_macs(meta->config.super->disk);

	return (struct sbx_blocks){ meta->config.drive, keyed ? meta->keys : NULL, &meta->refuges };
}

/* Under fold_lock. */
static inline bool sbx_meta_is_rekeying(const struct sbx_meta *meta)
{
	return sbx_super_has_old_master(meta->config.super->disk);
}

static inline struct sbx_mask sbx_all_flakes(const struct sbx_meta *meta)
{
	return sbx_mask_below(1U << meta->config.super->nugget_shift);
}

#define sbx_for_each_region(meta, i) \
	for ((i) = sbx_next_region(meta, 0); (i) < SBX_MAX_REGIONS; \
	     (i) = sbx_next_region(meta, (i) + 1))

static inline unsigned int sbx_next_region(const struct sbx_meta *meta, unsigned int index)
{
	while (index < SBX_MAX_REGIONS && !READ_ONCE(meta->regions[index]))
		index++;
	return index;
}

#endif
