/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the files of metadata/ share among themselves.
 *
 * Locks, outermost first:
 *
 *   fold_lock    one fold, audit or change of regions at a time
 *   seal.lock    one seal at a time; the counter. Never held with fold_lock
 *   commit_lock  one commit at a time
 *   lock         the current state. A spinlock, never taken in interrupts
 */
#ifndef SBX_CORE_H
#define SBX_CORE_H

#include <linux/mempool.h>

#include "cache.h"
#include "list.h"
#include "metadata.h"
#include "nugget.h"

/* What a level-1 pointer or a change says of a nugget. */
struct sbx_summary {
	u32 home;
	u8 crypt;
	struct sbx_mask written;
};

/*
 * A nugget that the pending list mentions, or that is being changed. It
 * overrides the tree. Under meta->lock.
 */
struct sbx_nugget {
	struct rb_node node;
	u32 index;
	u32 users;
	struct sbx_summary now;
	u64 listed;		/* the end of its newest change */
	struct sbx_chain chain;

	/* What the commits of the two epochs before @epoch refer to, newest first. */
	u64 epoch;
	struct sbx_mask committed[2][SBX_PLACES];

	/* The running fold's alone. */
	struct sbx_nugget *fold_next;
	struct sbx_disk_pointer folded;
};

struct sbx_wait_queue {
	struct list_head waiters;
	unsigned long ticket;	/* counts wake-ups, so that none is missed */
};

#define SBX_SPILL_BATCH 16

/*
 * The commit ring, and the last durable commit. Under commit_lock once the
 * volume runs; until then the opener has it alone, and @spill as scratch.
 */
struct sbx_ring {
	struct sbx_disk_commit *block;
	struct sbx_running_hash *body;	/* of the block's body */
	struct sbx_disk_spill *spill[SBX_SPILL_BATCH];
	unsigned int next_slot;
	u64 foreign;		/* slots that hold commits of other bindings */
	u64 sequence;		/* the highest in the ring */
	u64 spilled;		/* the first chunk that has no spill block yet */
};

struct sbx_seal {
	struct mutex lock;	/* the next two */
	u64 counter;		/* its last known value */
	bool advancing;		/* the last seal's advance failed, and is owed */
	struct delayed_work work;

	/* Under meta->lock. */
	u64 newest;		/* the last durable commit's sequence number */
	u64 covering;		/* that of the last seal's commit */
	u64 sealed;		/* that of the last completed seal's */
	unsigned long since;	/* when the first commit after @sealed became durable */
	unsigned long since_covering;	/* and the first after @covering */
	u64 version;
	u64 errors;
};

struct sbx_meta {
	struct sbx_meta_config config;
	const struct sbx_keys *keys;	/* changes only while stopped */
	struct sbx_cache *cache;
	struct workqueue_struct *queue;
	mempool_t nugget_pool;

	spinlock_t lock;		/* all down to the next gap */
	bool running;
	const char *failure;
	struct sbx_disk_state *state;
	unsigned long state_dirty;	/* blocks that the next fold writes */
	struct sbx_region *regions[SBX_MAX_REGIONS];
	struct sbx_list list;
	u64 generation;			/* counts folds */
	u64 epoch;			/* changes applied now go into this epoch's commit */
	u64 durable;			/* epoch - 1, or epoch - 2 during a commit */
	bool dirty;			/* this epoch has changes */
	bool closing;			/* a commit waits for writes in place */
	unsigned int in_place;		/* such writes, issued and not applied */
	wait_queue_head_t landed;
	struct sbx_wait_queue for_place;
	struct sbx_wait_queue for_room;
	u64 commits;
	u64 merges;

	struct mutex commit_lock;	/* the ring */
	struct delayed_work commit_work;
	struct sbx_ring ring;

	struct mutex fold_lock;		/* the root, and the fold */
	struct work_struct fold_work;
	struct sbx_disk_node *root;
	struct sbx_disk_pointer root_pointer;
	struct sbx_fold *fold;

	struct sbx_seal seal;
};

#define sbx_refuse(meta, error, format, ...) \
	({ DMERR("%s: " format, (meta)->config.name, ##__VA_ARGS__); -(error); })

static inline struct sbx_mask sbx_all_flakes(const struct sbx_meta *meta)
{
	return sbx_mask_below(1U << meta->config.super->nugget_shift);
}

/* change.c. Lists the nugget unchanged, so that the next fold rewrites the nodes above it. */
int sbx_change_touch(struct sbx_region *region, u32 nugget);

/* commit.c */
enum sbx_commit_kind {
	SBX_COMMIT_CHANGES,	/* only if there are any */
	SBX_COMMIT_SEAL,	/* twice, with version seal.counter + 1; under seal.lock */
	SBX_COMMIT_FOLD,	/* twice, with the new root; under fold_lock */
};

int sbx_commit_init(struct sbx_meta *meta);
void sbx_commit_exit(struct sbx_meta *meta);
/* A fold passes the position up to which its tree holds the list. */
int sbx_commit(struct sbx_meta *meta, enum sbx_commit_kind kind, u64 folded);

/* fold.c */
int sbx_fold_init(struct sbx_meta *meta);
void sbx_fold_exit(struct sbx_meta *meta);
int sbx_fold_locked(struct sbx_meta *meta);

/* seal.c */
void sbx_seal_init(struct sbx_meta *meta);
int sbx_seal_bind(struct sbx_meta *meta, const u8 id[SBX_ID_SIZE], const u8 chip_key[SBX_KEY_SIZE]);
int sbx_seal_read_counter(struct sbx_meta *meta, u64 *value);
int sbx_seal_open(struct sbx_meta *meta);
void sbx_seal_close(struct sbx_meta *meta);
/* Under meta->lock. */
void sbx_seal_resume(struct sbx_meta *meta);
void sbx_seal_note_commit(struct sbx_meta *meta, enum sbx_commit_kind kind);

/* ring.c. All wait for the drive. Only writing is for a running volume, under commit_lock. */
int sbx_ring_recover(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE]);
int sbx_ring_write(struct sbx_meta *meta, unsigned int copies);
int sbx_ring_purge(struct sbx_meta *meta);

/* replay.c. Waits for the drive, before anyone else has @meta. */
int sbx_replay(struct sbx_meta *meta);

/* state.c. The first two are under meta->lock, with room in the list. */
void sbx_state_put(struct sbx_meta *meta, const struct sbx_patch *patch);
void sbx_state_count(struct sbx_region *region, unsigned int crypt, int flakes);
void sbx_state_mark_dirty(struct sbx_meta *meta, unsigned int offset, unsigned int bytes);
int sbx_state_check(struct sbx_meta *meta);

/* region.c. None takes meta->lock. Creating and freeing sleep, and descending may. */
struct sbx_region *sbx_region_create(struct sbx_meta *meta, unsigned int index,
				     const struct sbx_disk_region *disk);
void sbx_region_free(struct sbx_region *region);
sector_t sbx_place_sector(const struct sbx_region *region, u32 place);
struct sbx_link sbx_root_link(const struct sbx_meta *meta);
struct sbx_link sbx_state_link(const struct sbx_meta *meta, unsigned int block);
struct sbx_link sbx_top_link(const struct sbx_region *region);
struct sbx_link sbx_spare_table_link(const struct sbx_region *region, unsigned int block);
/* Finds the node of @level above @nugget, or for level 0, its first leaf block. */
int sbx_region_descend(struct sbx_region *region, const struct sbx_disk_pointer *tree, u32 nugget,
		       unsigned int level, struct sbx_link *link, bool may_block);

#define sbx_for_each_region(meta, i) \
	for ((i) = sbx_next_region(meta, 0); (i) < SBX_MAX_REGIONS; \
	     (i) = sbx_next_region(meta, (i) + 1))

static inline unsigned int sbx_next_region(const struct sbx_meta *meta, unsigned int index)
{
	while (index < SBX_MAX_REGIONS && !READ_ONCE(meta->regions[index]))
		index++;
	return index;
}

/* lookup.c. The last two take meta->lock, and wait for the drive only if @may_block. */
bool sbx_summary_decode(const struct sbx_region *region, u32 nugget, __le32 home, u8 crypt,
			const __le64 written[2], struct sbx_summary *summary);
/* Also gives the generation that the summary belongs to. */
int sbx_summary_get(struct sbx_region *region, u32 nugget, struct sbx_summary *summary,
		    u64 *generation, bool may_block);
/* Adds to @counts the crypts of these written flakes. */
int sbx_count_crypts(struct sbx_region *region, u32 nugget, struct sbx_mask mask,
		     u8 counts[SBX_MAX_CRYPTS], bool may_block);

/* nugget.c. All but the first two are under meta->lock. */
int sbx_nugget_pool_init(struct sbx_meta *meta);
/* For recovery: leaves the reserve alone. */
struct sbx_nugget *sbx_nugget_new(void);
/* Drops the lock to look in the tree. */
int sbx_nugget_hold(struct sbx_region *region, u32 index, struct sbx_nugget **held,
		    struct sbx_waiter *waiter, bool may_block);
void sbx_nugget_put(struct sbx_region *region, struct sbx_nugget *nugget);
/* The first at or after @index. */
struct sbx_nugget *sbx_nugget_from(const struct sbx_region *region, u32 index);
struct sbx_nugget *sbx_nugget_find(const struct sbx_region *region, u32 index);
void sbx_nugget_insert(struct sbx_region *region, struct sbx_nugget *nugget, u32 index);
/* Frees it, unless it is in use or the list still mentions it. */
void sbx_nugget_retire(struct sbx_region *region, struct sbx_nugget *nugget);
/* Gives the live flakes of each place, and those that recovery could return to. */
void sbx_nugget_places(struct sbx_region *region, struct sbx_nugget *nugget,
		       struct sbx_mask live[SBX_PLACES], struct sbx_mask guarded[SBX_PLACES]);

static inline __le32 sbx_nugget_disk_home(const struct sbx_nugget *nugget)
{
	return cpu_to_le32(nugget->now.home == nugget->index ? 0 : nugget->now.home + 1);
}

/* wait.c. All under meta->lock. */
/* Returns -EAGAIN. */
int sbx_must_wait(struct sbx_meta *meta, struct sbx_waiter *waiter, enum sbx_wait_reason reason);
void sbx_wake(struct sbx_wait_queue *queue);
void sbx_start_commit(struct sbx_meta *meta);
bool sbx_fold_is_due(const struct sbx_meta *meta);
/* After entries were appended, or a reservation was given back. */
void sbx_list_changed(struct sbx_meta *meta, bool appended);
void sbx_fail_locked(struct sbx_meta *meta, const char *reason, int error);

#endif
