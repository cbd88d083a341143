/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of log/ share. */
#ifndef SBX_LOG_INTERNAL_H
#define SBX_LOG_INTERNAL_H

#include "list.h"

enum sbx_commit_kind {
	SBX_COMMIT_CHANGES,	/* only if there are any */
	SBX_COMMIT_SEAL,	/* twice, with version seal.counter + 1; under seal.lock */
	SBX_COMMIT_FOLD,	/* twice, with the new root; under fold_lock */
	SBX_COMMIT_CLOSE,	/* twice, and only if all is sealed */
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
	bool owed;		/* @block may be on the drive, but is not known to be */
	enum sbx_commit_kind kind;	/* of @block */
	bool twice;		/* it is to be stored twice */
	bool overridden;	/* the table has accepted a rollback, or rebinds */
	bool in_ring;		/* an owed commit lacks only its superblock */
	bool super_is_new;	/* the next commit stores it */
	unsigned long intact_supers;	/* then, the copies that are surely whole */
	unsigned int next_slot;
	u64 current_slots;	/* those that hold the last durable commit */
	u64 blank;		/* those that may never have been written */
	u64 foreign;		/* slots that hold commits of other bindings */
	u64 sequence;		/* the highest in the ring */
	u64 spilled;		/* the first chunk that has no spill block yet */
};

struct sbx_seal {
	struct mutex lock;	/* the next three */
	u64 counter;		/* its last known value */
	bool advancing;		/* the last advance failed; changed under meta->lock too */
	bool stale;		/* a read-only table read @counter, so it may have moved */
	struct delayed_work work;
	struct workqueue_struct *queue;	/* once flushes may wait for that work */

	/* For sbx_meta_seal_for_good(), whose calls do not overlap. */
	struct work_struct close_work;
	struct completion closed;
	bool close_hangs;

	/* Under meta->lock. Times are in 64-bit jiffies. */
	u64 newest;		/* the last durable commit's sequence number */
	u64 covering;		/* that of the last seal's commit, complete or not */
	u64 sealed;		/* that of the last completed seal's */
	u64 since;		/* when the first commit after @sealed became durable */
	u64 due;		/* and when its seal is due */
	u64 since_covering;	/* the same two for the first after @covering */
	u64 due_covering;
	u64 version;
	u64 errors;

	u64 tries;		/* runs of @work that have begun */
	u64 wanted_try;		/* a flush waits for this one */
	u64 failed_try;		/* the last that failed */
	u64 asked;		/* when the last advance began */
	bool asking;		/* it has not ended */
	bool retrying;		/* a seal's commit has failed, so the next is due at once */
};

/* Under meta->lock once the volume runs. */
struct sbx_window {
	u32 promised;		/* the window that the last durable commit names */
	bool first_seal;	/* the first of an open's two seals is under way */
	time64_t repaid_at;	/* when a TPM's budget is whole again, in seconds since boot */
	enum sbx_phase found;	/* at recovery */
	u32 undoable;
};

/* Under meta->lock. */
struct sbx_held {
	struct list_head flushes;
	struct delayed_work work;
	unsigned long hurry;	/* a bit for each enum sbx_hurry */
	enum sbx_flushes announced;
};

struct sbx_log {
	struct sbx_meta *meta;
	const struct sbx_log_hooks *hooks;

	/* Under meta->lock, down to the commit lock. */
	struct sbx_list list;
	u32 carried;			/* bytes of the list that the last fold left in it */
	bool dirty;			/* there are changes that no written commit holds */
	bool watched;			/* the next change calls its hook */
	struct sbx_disk_state *state;
	unsigned long state_dirty;	/* blocks that the next fold writes */

	struct sbx_epochs epochs;
	bool rechecking;		/* no change may enter */
	unsigned int changes;		/* that have entered, and not left */
	unsigned int in_place;		/* of those, the writes in place */
	wait_queue_head_t left;

	struct sbx_wait_queue for_place;
	struct sbx_wait_queue for_room;
	struct sbx_wait_queue for_revival;
	u64 attempts;

	int commit_error;		/* of the last attempt */
	struct sbx_faults checked;	/* no uncommitted write was lost to these */
	bool reverted;			/* jobs have lost work, and do not know it yet */
	u64 lost_end;			/* no write that was lost ends later in the list */
	u64 warned_end;			/* a failed flush has put those up to here in doubt */
	u64 repeated_end;		/* and those up to here need not be reported again */
	bool must_repeat;		/* a flush has failed with a loss to report */
	u64 warned_at, repeat_until;	/* in jiffies */
	unsigned long rechecks;		/* these two may be read with READ_ONCE() */
	unsigned long lost_flakes;
	u64 commits;

	struct mutex commit_lock;	/* the ring */
	struct delayed_work commit_work;
	struct sbx_ring ring;

	struct sbx_seal seal;
	struct sbx_window window;
	struct sbx_held held;
};

/* Under meta->lock. Whether an epoch has closed whose commit is not durable. */
static inline bool sbx_commit_is_outstanding(const struct sbx_log *log)
{
	return log->epochs.durable + 1 < log->epochs.open;
}

/* commit.c. The first sleeps, and only a fold passes @folded. */
int sbx_commit(struct sbx_log *log, enum sbx_commit_kind kind, struct sbx_folded *folded);
void sbx_log_commit_work(struct work_struct *work);

/* super.c. Under commit_lock. Stores the superblock, if it has changed. */
int sbx_log_store_super(struct sbx_log *log);

/* gate.c. Under meta->lock. */
bool sbx_fold_is_due(const struct sbx_log *log);
/* After entries were appended, a reservation was given back, or someone began to wait. */
void sbx_list_changed(struct sbx_log *log, bool appended);

/* wait.c. Under meta->lock. */
/* Fails those who waited when @attempt began; with @region, only those for its merges. */
void sbx_fail_waiters(struct sbx_wait_queue *queue, u64 attempt, const struct sbx_region *region,
		      int error);
void sbx_wake(struct sbx_wait_queue *queue);
void sbx_start_commit(struct sbx_log *log);

/* The slots that lie near the first of @slots, if the head has a far half. */
static inline u64 sbx_ring_half(u64 slots)
{
	return 0x5555555555555555ULL << (__ffs64(slots) & 1);
}

/* ring.c. Under commit_lock. The second waits for the drive. */
int sbx_ring_sign(struct sbx_log *log);
int sbx_ring_write(struct sbx_log *log, unsigned int copies);
/*
 * Takes that lock, and reads the drive. False if the last commit is a close's already,
 * or is not there: another would make a drive that was rolled back look current.
 */
bool sbx_ring_may_close(struct sbx_log *log);

/* spill.c. These wait for the drive. The first is for recovery; the others need commit_lock. */
int sbx_spill_load(struct sbx_log *log);
/* Stores the whole chunks of the list from @start to @end that are not stored yet. */
int sbx_spill_write(struct sbx_log *log, u64 start, u64 end);
/* The first is for a thin drive, and the second passes over blocks that refuse writes. */
int sbx_spill_zero_unused(struct sbx_log *log);
int sbx_spill_erase_unused(struct sbx_log *log);

/* seal.c. The next three sleep. */
int sbx_seal_bind(struct sbx_meta *meta, const u8 id[SBX_ID_SIZE], const u8 chip_key[SBX_KEY_SIZE]);
int sbx_seal_read_counter(struct sbx_meta *meta, u64 *value);
void sbx_seal_close(struct sbx_log *log, bool for_good);
void sbx_seal_work(struct work_struct *work);
void sbx_close_work(struct work_struct *work);
/* Names the counter as the cause of a refusal, unless @refusal is NULL. */
void sbx_blame_counter(const struct sbx_meta *meta, struct sbx_refusal *refusal,
		       enum sbx_cause cause);
/* The rest of this file is under meta->lock, unless it says otherwise. */
void sbx_seal_resume(struct sbx_log *log);
void sbx_seal_note_commit(struct sbx_log *log, enum sbx_commit_kind kind);
/* Has try number seal.tries + 1 begin as soon as it can. */
void sbx_seal_try_now(struct sbx_log *log);
/* In seconds; and whether that is long enough for flushes to wait. */
unsigned int sbx_seal_overdue(const struct sbx_log *log);
bool sbx_seal_is_late(const struct sbx_log *log);

/* flush.c */
/* After a seal, or a try at one: ends the held flushes that may end. */
void sbx_flushes_review(struct sbx_log *log);
void sbx_flushes_status(const struct sbx_log *log, struct sbx_meta_status *status);
void sbx_flushes_work(struct work_struct *work);	/* takes the lock */

/* window.c. The first four need no lock. The fifth needs commit_lock, and takes meta->lock. */
static inline bool sbx_window_holds_flushes(const struct sbx_meta_config *config)
{
	return config->counter && !config->options->seal_on_flush &&
	       !config->options->allow_unsealed;
}

/* How overdue a seal is when flushes begin to wait, and to fail. */
unsigned int sbx_window_wait_seconds(void);
unsigned int sbx_window_fail_seconds(void);
/* Takes what the chosen commit says of the last close, and of the budget. */
void sbx_window_recover(struct sbx_log *log);
/* Sets those fields in the ring's block, which still has the last commit's number. */
void sbx_window_fill(struct sbx_log *log, enum sbx_commit_kind kind, u64 sequence);
void sbx_window_note_commit(struct sbx_log *log, enum sbx_commit_kind kind);
/* When the seal of a commit that became durable at @since is due. It may be before that. */
u64 sbx_window_due(const struct sbx_log *log, u64 since);
/* The same by the table's policy alone, with the budget spent. */
u64 sbx_window_latest_due(const struct sbx_log *log, u64 since);
void sbx_window_status(const struct sbx_log *log, struct sbx_meta_status *status);

#endif
