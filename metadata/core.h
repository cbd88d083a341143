/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the files of metadata/ share among themselves.
 *
 * Locks, outermost first:
 *
 *   fold_lock    one fold, audit or change of regions at a time
 *   seal.lock    one seal at a time; the counter. Never held with fold_lock
 *   commit_lock  one commit, recheck or flush of the drive at a time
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

#define SBX_NO_PLACE U32_MAX

/* Where a nugget's written flakes are, or were. */
struct sbx_placement {
	u32 place[SBX_PLACES];
	struct sbx_mask flakes[SBX_PLACES];
};

static inline struct sbx_mask sbx_flakes_at(const struct sbx_placement *placement, u32 place)
{
	if (placement->place[SBX_HOME] == place)
		return placement->flakes[SBX_HOME];
	return placement->place[SBX_AWAY] == place ? placement->flakes[SBX_AWAY] : SBX_NO_FLAKES;
}

/*
 * A nugget that the pending list mentions, or that is being changed. It
 * overrides the tree. Under meta->lock.
 */
struct sbx_nugget {
	struct rb_node node;
	u32 index;
	u32 users;
	struct sbx_summary now;
	u64 last;		/* the start of its newest change, if no commit holds that */
	u64 listed;		/* and its end */
	struct sbx_chain chain;

	/* As of @epoch: what that began with, and what the last durable commit refers to. */
	u64 epoch;
	struct sbx_placement closed;
	struct sbx_placement durable;

	u64 user_wrote;			/* the end of the user's newest write in the list */
	struct sbx_mask missing;	/* they must go back to the last durable commit */
	struct sbx_mask uncounted;	/* the crypts that the tree gives them still count them */
	u8 recounts;			/* tries that have failed to mend that */
	bool was_wide;			/* uncommitted changes have replaced expansion bytes */

	/* The running fold's alone. */
	bool stays;		/* its leaf, or a node above it, could not be read */
	bool has_folded;	/* @folded is set */
	struct sbx_nugget *fold_next;
	struct sbx_disk_pointer folded;
};

enum sbx_commit_kind {
	SBX_COMMIT_CHANGES,	/* only if there are any */
	SBX_COMMIT_SEAL,	/* twice, with version seal.counter + 1; under seal.lock */
	SBX_COMMIT_FOLD,	/* twice, with the new root; under fold_lock */
};

struct sbx_rebuild;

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
	bool owed;		/* @block may be on the drive, but is not known to be */
	enum sbx_commit_kind kind;	/* of @block */
	unsigned int next_slot;
	u64 current_slots;	/* those that hold the last durable commit */
	u64 blank;		/* those that may never have been written */
	u64 foreign;		/* slots that hold commits of other bindings */
	u64 sequence;		/* the highest in the ring */
	u64 spilled;		/* the first chunk that has no spill block yet */
};

struct sbx_seal {
	struct mutex lock;	/* the next two */
	u64 counter;		/* its last known value */
	bool advancing;		/* the last advance failed */
	bool stale;		/* a read-only table read @counter, so it may have moved */
	struct delayed_work work;

	/* Under meta->lock. */
	u64 newest;		/* the last durable commit's sequence number */
	u64 covering;		/* that of the last seal's commit, complete or not */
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
	bool opened;			/* sealed twice, so it may take changes */
	bool provision_due;		/* at the next change */
	struct sbx_disk_state *state;
	unsigned long state_dirty;	/* blocks that the next fold writes */
	struct sbx_region *regions[SBX_MAX_REGIONS];
	unsigned int widest;		/* of the regions' */
	struct sbx_list list;
	u32 carried;			/* bytes of the list that the last fold left in it */
	u64 generation;			/* counts folds */
	u64 epoch;			/* changes applied now go into this epoch's commit */
	u64 durable;			/* epoch - 1, unless a commit is under way or has failed */
	bool abandoned;			/* the commit of epoch - 1 will never be written */
	bool dirty;			/* there are changes that no written commit holds */
	bool closing;			/* a commit waits for writes in place */
	bool rechecking;		/* no change may begin */
	unsigned int in_place;		/* such writes, issued and not applied */
	unsigned int changes;		/* begun, and neither applied nor aborted */
	wait_queue_head_t landed;
	struct sbx_wait_queue for_place;
	struct sbx_wait_queue for_room;
	u64 attempts;			/* numbers commits, folds and batches of merges */
	u64 merge_attempt;
	int commit_error;		/* of the last attempt, like the next */
	int fold_error;
	struct sbx_faults checked;	/* no uncommitted write was lost to these */
	unsigned long rechecks;
	bool reverted;			/* jobs have lost work, and do not know it yet */
	bool uncounted;			/* some nugget may have such flakes */
	u64 lost_end;			/* no write that was lost ends later in the list */
	u64 warned_end;			/* a failed flush has put those up to here in doubt */
	unsigned long lost_flakes;	/* may be read with READ_ONCE(), like @rechecks */
	u64 commits;
	u64 merges;

	struct mutex commit_lock;	/* the ring, and the recheck */
	struct delayed_work commit_work;
	struct sbx_ring ring;
	struct sbx_buffer *recheck_buffer;

	struct mutex fold_lock;		/* the root, and the fold */
	struct delayed_work fold_work;
	struct sbx_disk_node *root;
	struct sbx_disk_pointer root_pointer;
	struct sbx_fold *fold;

	struct sbx_seal seal;
	struct delayed_work open_work;
	struct work_struct provision_work;
};

#define sbx_refuse(meta, error, format, ...) \
	({ DMERR("%s: " format, (meta)->config.name, ##__VA_ARGS__); -(error); })

static inline struct sbx_mask sbx_all_flakes(const struct sbx_meta *meta)
{
	return sbx_mask_below(1U << meta->config.super->nugget_shift);
}

/* change.c. Lists the nugget unchanged, so that the next fold rewrites the nodes above it. */
int sbx_change_touch(struct sbx_region *region, u32 nugget);
/* Takes the lock and the nugget. The lock is held on return, even after an error. */
int sbx_change_begin(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block);
/* Drops the lock, and after an error the change too. Gives @error back. */
int sbx_change_unlock(struct sbx_change *change, int error);
/* The next two are under meta->lock. */
int sbx_change_reserve(struct sbx_change *change, u32 bytes, struct sbx_waiter *waiter);
void sbx_change_release(struct sbx_change *change, bool applied);

/* entry.c. All under meta->lock, and appending needs room in the list. */
enum sbx_room {
	SBX_ROOM_REWIND,	/* may take the last of it */
	SBX_ROOM_NOTE,		/* counts, and other patches that cannot wait */
	SBX_ROOM_CARRY,
	SBX_ROOM_RELIEF,	/* discards and merges, which a full drive needs */
	SBX_ROOM_WRITE,
};

/* Each kind leaves room for those before it. */
bool sbx_has_room(const struct sbx_meta *meta, u32 bytes, enum sbx_room kind);
/* Appends the nugget as it now is. The caller appends @count records, and their expansion. */
void sbx_entry_append(struct sbx_region *region, struct sbx_nugget *nugget, struct sbx_spare *spare,
		      unsigned int first, unsigned int count, unsigned int expansion);
/* Makes the nugget's newest change, which no commit holds, say what the nugget now is. */
void sbx_entry_amend(struct sbx_region *region, struct sbx_nugget *nugget);

/* commit.c */
int sbx_commit_init(struct sbx_meta *meta);
void sbx_commit_exit(struct sbx_meta *meta);

struct sbx_folded {
	u64 end;			/* the new tree holds the list up to here */
	struct sbx_faults faults;	/* as of its first write */
	bool written;			/* set if its commit is on the drive, or may be */
};

/* Only a fold passes @folded. */
int sbx_commit(struct sbx_meta *meta, enum sbx_commit_kind kind, struct sbx_folded *folded);
/* Finishes a commit whose own write failed, if there is one. */
int sbx_commit_settle(struct sbx_meta *meta);

/* recheck.c. Initializing twice is harmless. */
int sbx_recheck_init(struct sbx_meta *meta);
void sbx_recheck_exit(struct sbx_meta *meta);
/* Under commit_lock, with no commit owed and no change under way. */
int sbx_recheck(struct sbx_meta *meta);

/* revert.c. For the recheck: takes the nugget's missing flakes back to the last durable commit. */
int sbx_revert(struct sbx_region *region, struct sbx_nugget *nugget);

/* The flakes that a recheck handles at a time: the first of @mask, and its neighbours. */
#define SBX_RECHECK_FLAKES 32

static inline struct sbx_mask sbx_recheck_take(struct sbx_meta *meta, struct sbx_mask *mask)
{
	unsigned int first = sbx_mask_next(*mask, 0);
	struct sbx_mask part = sbx_mask_and(*mask, sbx_mask_range(first, SBX_RECHECK_FLAKES));

	meta->recheck_buffer->first = first;
	*mask = sbx_mask_minus(*mask, part);
	return part;
}

/* fold.c. Initializing twice is harmless. */
int sbx_fold_init(struct sbx_meta *meta);
void sbx_fold_exit(struct sbx_meta *meta);
void sbx_fold_work(struct work_struct *work);
/* On success, no entry from before the call is left in the list, but copies may be. */
int sbx_fold_locked(struct sbx_meta *meta);
/* Under the lock. The drive is back, so a fold that has failed is tried again within a second. */
void sbx_fold_end_rest(struct sbx_meta *meta);

/* rebuild.c. For a fold: writes the new tree, and gives 1 if some nuggets stay out of it. */
struct sbx_rebuild *sbx_rebuild_create(struct sbx_meta *meta);
void sbx_rebuild_destroy(struct sbx_rebuild *rebuild);
int sbx_rebuild_tree(struct sbx_meta *meta, struct sbx_rebuild *rebuild);
/* Puts the blocks in memory back as they were, and leaves the new ones to the next fold. */
void sbx_rebuild_undo(struct sbx_meta *meta, struct sbx_rebuild *rebuild);

/*
 * carry.c. For a fold: lists again what the nuggets that stay have before @end.
 * Gives how far there was room for that, and adds the bytes to @carried.
 */
u64 sbx_carry_forward(struct sbx_meta *meta, u64 end, u32 *carried);

/* provision.c. All wait for the drive. The first comes before any change. */
void sbx_provision_at_open(struct sbx_meta *meta);
void sbx_provision_work(struct work_struct *work);
/* Notes the outcome in @disk, which the state does not have yet. */
void sbx_provision_new_region(struct sbx_region *region, struct sbx_disk_region *disk);

/* seal.c */
void sbx_seal_init(struct sbx_meta *meta);
/* These two name the cause of a refusal, for the `refusal` message. */
void sbx_blame_counter(struct sbx_meta *meta, enum sbx_cause cause);
void sbx_blame_version(struct sbx_meta *meta, enum sbx_cause cause, u64 version, u64 counter);
int sbx_seal_bind(struct sbx_meta *meta, const u8 id[SBX_ID_SIZE], const u8 chip_key[SBX_KEY_SIZE]);
int sbx_seal_read_counter(struct sbx_meta *meta, u64 *value);
/* One of the two seals that come before the first change. Logs why it fails. */
int sbx_seal_to_open(struct sbx_meta *meta);
void sbx_seal_close(struct sbx_meta *meta);
/* Under meta->lock. */
void sbx_seal_resume(struct sbx_meta *meta);
void sbx_seal_note_commit(struct sbx_meta *meta, enum sbx_commit_kind kind);

/* survey.c. These wait for the drive, while the metadata is stopped. */
int sbx_ring_recover(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE]);
/* Refuses a drive that has changed. With @strict, also one that cannot show that it has not. */
int sbx_ring_confirm(struct sbx_meta *meta, bool strict);

/* ring.c. Under commit_lock. All but the first wait for the drive. */
int sbx_ring_sign(struct sbx_meta *meta);
int sbx_ring_write(struct sbx_meta *meta, unsigned int copies);
int sbx_ring_clear(struct sbx_meta *meta, u64 slots);

/* replay.c. Waits for the drive, before anyone else has @meta. */
int sbx_replay(struct sbx_meta *meta);

/* state.c. All but the last are under meta->lock, and the first two need room in the list. */
void sbx_state_put(struct sbx_meta *meta, const struct sbx_patch *patch);
void sbx_state_note_spares(struct sbx_region *region);
/* Sends the jobs back to their start, if flakes were reverted that they may have passed. */
void sbx_state_rewind_jobs(struct sbx_meta *meta);
void sbx_state_mark_dirty(struct sbx_meta *meta, unsigned int offset, unsigned int bytes);
int sbx_state_check(struct sbx_meta *meta);

#define SBX_COUNT_PATCH_BYTES (sizeof(struct sbx_disk_patch) + sizeof(__le64))

/* counts.c. The first three are under meta->lock. This one needs room in the list. */
void sbx_count_flakes(struct sbx_region *region, unsigned int crypt, int flakes);
/* Changes a count in memory alone, until the next call lists all such counts. */
void sbx_recount_flakes(struct sbx_region *region, unsigned int crypt, int flakes);
void sbx_list_recounts(struct sbx_meta *meta);
/* Under fold_lock. Reads the leaves that could not be read when their flakes were replaced. */
void sbx_recount_locked(struct sbx_meta *meta);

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

/* lookup.c. All but the first take meta->lock. They wait for the drive unless told not to. */
bool sbx_summary_decode(const struct sbx_region *region, u32 nugget, __le32 home, u8 crypt,
			const __le64 written[2], struct sbx_summary *summary);
/* Also gives the generation that the summary belongs to. */
int sbx_summary_get(struct sbx_region *region, u32 nugget, struct sbx_summary *summary,
		    u64 *generation, bool may_block);
/* Counts the crypts of these written flakes, but for those that it gives as @unknown. */
int sbx_count_crypts(struct sbx_region *region, u32 nugget, struct sbx_mask mask,
		     u8 counts[SBX_MAX_CRYPTS], struct sbx_mask *unknown, bool may_block);
/*
 * Gives the records that an active nugget's flakes had when the list ended at
 * @before, in @buffer or as @counts. With 0, those that the tree has.
 */
int sbx_past_records(struct sbx_region *region, u32 nugget, struct sbx_mask mask, u64 before,
		     struct sbx_buffer *buffer, u8 counts[SBX_MAX_CRYPTS]);

/* nugget.c. All but the first two and the scan are under meta->lock. */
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
/* Gives where its flakes are, and returns where the last durable commit has them. */
const struct sbx_placement *sbx_nugget_placements(struct sbx_region *region,
						  struct sbx_nugget *nugget,
						  struct sbx_placement *live);
/* The flakes that were written or moved since that commit. */
struct sbx_mask sbx_nugget_uncommitted(struct sbx_region *region, struct sbx_nugget *nugget);
/* The first at or after *@index for which @test holds. Takes and drops meta->lock, and sleeps. */
struct sbx_nugget *sbx_nugget_scan(struct sbx_region *region, u32 *index,
				   bool (*test)(struct sbx_region *, struct sbx_nugget *, void *),
				   void *context);

static inline __le32 sbx_nugget_disk_home(const struct sbx_nugget *nugget)
{
	return cpu_to_le32(nugget->now.home == nugget->index ? 0 : nugget->now.home + 1);
}

/* wait.c. All under meta->lock. */
/* Returns -EAGAIN, or the error of what the waiter last waited for. */
int sbx_must_wait(struct sbx_meta *meta, struct sbx_waiter *waiter, enum sbx_wait_reason reason);
/* Fails those who waited when @attempt began; with @region, only those for its merges. */
void sbx_fail_waiters(struct sbx_wait_queue *queue, u64 attempt, const struct sbx_region *region,
		      int error);
void sbx_wake(struct sbx_wait_queue *queue);
void sbx_start_commit(struct sbx_meta *meta);
bool sbx_fold_is_due(const struct sbx_meta *meta);
/* After entries were appended, or a reservation was given back. */
void sbx_list_changed(struct sbx_meta *meta, bool appended);
/* Keeps the outcome of a commit or a fold in @last, and tells the user of a change. */
void sbx_note_outcome(struct sbx_meta *meta, int *last, int error, const char *what);

#endif
