/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The log: the pending list, the state that it patches, the commits that make both
 * durable, and the seals that tie commits to the counter. It also parks whatever
 * waits for a commit, a merge or a fold. Of a nugget's entry it knows only the records.
 *
 * meta->lock protects all that a caller can see, and a call needs it and never sleeps,
 * unless it says otherwise. Those that sleep take the log's own two mutexes, so
 * the caller may hold fold_lock at most, and for one that seals, not even that.
 */
#ifndef SBX_LOG_H
#define SBX_LOG_H

#include "../core/core.h"

/* What the log needs of the parts above it. All but the first are called under meta->lock. */
struct sbx_log_hooks {
	/* Reverts what the drive has lost. No change is under way, and no commit owed. Sleeps. */
	int (*recheck)(struct sbx_meta *meta, bool flush_failed);
	/* These three are called only while it runs. */
	void (*fold_is_due)(struct sbx_meta *meta, bool awaited);
	void (*commits_work_again)(struct sbx_meta *meta);
	void (*next_change)(struct sbx_meta *meta);	/* once, after sbx_log_watch() */
};

/* log.c. The life cycle. Whatever fails to be made must be destroyed all the same. */
/* These three sleep, and need no lock. */
int sbx_log_create(struct sbx_meta *meta, const struct sbx_log_hooks *hooks);
void sbx_log_destroy(struct sbx_meta *meta);
/* Once meta->running is false: commits and seals for the last time. */
void sbx_log_stop(struct sbx_meta *meta, bool for_good);
/* Takes up what failed before the stop. */
void sbx_log_start(struct sbx_meta *meta);
/* While stopped, after the move to another table. False: it must be opened anew. */
bool sbx_log_moved(struct sbx_meta *meta);
/* While stopped, with no lock. */
const struct sbx_disk_binding *sbx_log_binding(const struct sbx_meta *meta);
void sbx_log_status(const struct sbx_meta *meta, struct sbx_meta_status *status);

/* Opening. These sleep, need no lock, and log why they refuse. */
/* survey.c. Chooses the commit and loads its list. Gives the root that the commit names. */
int sbx_log_recover(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE],
		    struct sbx_disk_pointer *root, struct sbx_refusal *refusal);
/* Once all else has loaded too: holds this device's later tables to that commit. */
void sbx_log_recovered(struct sbx_meta *meta);
/* Refuses a drive that has changed. With @strict, also one that cannot show that it has not. */
int sbx_log_confirm(struct sbx_meta *meta, bool strict);
/* seal.c. Gives the counter its keys again. */
int sbx_seal_set_keys(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE]);
/* While stopped: gets what seals need under a writable table with @config. */
int sbx_seal_allocate(struct sbx_meta *meta, const struct sbx_meta_config *config);
/* One of the two seals that come before the first change. */
int sbx_seal_to_open(struct sbx_meta *meta, bool first, struct sbx_refusal *refusal);
/* ring.c. After those: clears the commits of other bindings. */
int sbx_log_purge(struct sbx_meta *meta);
/* Under fold_lock. Writes zeros to the ring slots and spill blocks that nothing uses. */
int sbx_log_provision(struct sbx_meta *meta);
/* The same for all that the last durable commit does not need. */
int sbx_log_erase_past(struct sbx_meta *meta);

/* mark.c. Before the open's first seal. */
void sbx_log_drop_old_mark(struct sbx_meta *meta);

/* super.c. These sleep, and must not have meta->lock. */
void sbx_log_repair_super(struct sbx_meta *meta);
/*
 * Under fold_lock. Takes up @next, for the next commit to store, and switches any keys
 * in the same step. An error changes nothing, and is logged.
 */
int sbx_log_change_super(struct sbx_meta *meta, const struct sbx_disk_super *next,
			 struct sbx_keys *to_switch);

/* state.c. The first three are for recovery, and need no lock. The last two of those sleep. */
void sbx_state_load_block(struct sbx_meta *meta, unsigned int block, const void *data);
/* Applies the list's patches, and refuses a list that has a malformed entry of any kind. */
int sbx_state_replay(struct sbx_meta *meta);
int sbx_state_check(struct sbx_meta *meta);

#define SBX_WORD_PATCH_BYTES (sizeof(struct sbx_disk_patch) + sizeof(__le64))

/* Changes the state in memory, for the next fold. The patch need not be aligned. */
void sbx_state_set(struct sbx_meta *meta, const struct sbx_patch *patch);
/* Lists some of the state as it is. This and the next need room in the list. */
void sbx_state_list(struct sbx_meta *meta, unsigned int offset, unsigned int bytes);
/* Sets and lists. */
void sbx_state_put(struct sbx_meta *meta, const struct sbx_patch *patch);
/* Sets an incompatible feature. Needs room for a word. */
void sbx_state_require(struct sbx_meta *meta, u64 feature);
/* Sends the jobs back to their start, if flakes were reverted that they may have passed. */
void sbx_state_rewind_jobs(struct sbx_meta *meta);
/* Follows patches that switch/ has asked for. */
void sbx_state_end_patches(struct sbx_meta *meta, bool appended);
/* These two take meta->lock. The first copies a block that the next fold must write. */
bool sbx_state_take_dirty(struct sbx_meta *meta, unsigned int block, void *data);
void sbx_state_mark_dirty(struct sbx_meta *meta, unsigned long blocks);

/*
 * gate.c. An epoch is the time in which the changes of one commit are applied. The
 * commit closes it, and the next opens. They are numbered from 2, so 0 is long past.
 */
struct sbx_epochs {
	u64 open;
	u64 durable;		/* open - 1, unless a commit is under way or has failed */
	bool abandoned;		/* the commit of open - 1 will never be written */
	bool closing;		/* a commit waits for writes in place */
};

const struct sbx_epochs *sbx_log_epochs(const struct sbx_meta *meta);

enum sbx_room {
	SBX_ROOM_REWIND,	/* may take the last of it */
	SBX_ROOM_NOTE,		/* counts, and other patches that cannot wait */
	SBX_ROOM_CARRY,
	SBX_ROOM_RELIEF,	/* discards and merges, which a full drive needs */
	SBX_ROOM_WRITE,
};

/* Each kind leaves room in the list for those before it. */
bool sbx_log_has_room(const struct sbx_meta *meta, u32 bytes, enum sbx_room kind);

/* A change enters, reserves and leaves. It must leave even if one of those fails. */
int sbx_log_enter(struct sbx_meta *meta, struct sbx_log_user *user, struct sbx_waiter *waiter);
int sbx_log_reserve(struct sbx_meta *meta, struct sbx_log_user *user, u32 bytes,
		    enum sbx_room kind, struct sbx_waiter *waiter);
/* It destroys what the list names, so no epoch may close until it has left. */
void sbx_log_write_in_place(struct sbx_meta *meta, struct sbx_log_user *user);
void sbx_log_leave(struct sbx_meta *meta, struct sbx_log_user *user, bool appended);
/* For whoever appends outside a change. Starts the commit's timer, and a fold if one is due. */
void sbx_log_appended(struct sbx_meta *meta);
/* Says whether the next change calls the next_change hook. */
void sbx_log_watch(struct sbx_meta *meta, bool watched);

/* For the recheck: flakes were reverted; a flake that the user wrote at @position is lost. */
void sbx_log_note_revert(struct sbx_meta *meta);
void sbx_log_note_loss(struct sbx_meta *meta, u64 position);

/* wait.c. Returns -EAGAIN, or the error of what the waiter last waited for. */
int sbx_must_wait(struct sbx_meta *meta, struct sbx_waiter *waiter, enum sbx_wait_reason reason);
/* Numbers a commit, a fold or a batch of merges. Its failure counts for those who wait now. */
u64 sbx_log_attempt(struct sbx_meta *meta);
void sbx_log_merges_failed(struct sbx_meta *meta, u64 attempt, const struct sbx_region *region,
			   int error);
/* Starts the commit that makes merged spares reusable, and that wakes those who wait. */
void sbx_log_merges_ended(struct sbx_meta *meta, bool merged);
void sbx_log_place_is_free(struct sbx_meta *meta);
/* These two take the lock. Whoever waits because a block is lost is taken out, then woken. */
struct sbx_waiter *sbx_log_next_to_revive(struct sbx_meta *meta);
void sbx_log_revived(struct sbx_meta *meta, struct sbx_waiter *waiter, int error);

/* fold.c. The log's side of a fold. These need fold_lock too. */
struct sbx_folded {
	u64 end;			/* the new tree holds the list up to here */
	u32 carried;			/* bytes that it has listed again */
	struct sbx_disk_pointer root;
	struct sbx_faults faults;	/* as of its first write */
	bool written;			/* its commit is on the drive, or may be */
};

/* If the list is empty, wakes those who wait for a fold instead. */
bool sbx_log_wants_fold(struct sbx_meta *meta);
/* An @empty one leaves the list as it is. */
void sbx_log_begin_fold(struct sbx_meta *meta, struct sbx_folded *folded, bool empty);
void sbx_log_carry(struct sbx_meta *meta, struct sbx_folded *folded, u32 bytes);
/* Drops what the new tree holds, once its commit is durable. */
void sbx_log_cut(struct sbx_meta *meta, const struct sbx_folded *folded);
/* Wakes or fails those who wait for room. The list started at @start before the fold. */
void sbx_log_end_fold(struct sbx_meta *meta, u64 attempt, u64 start, int error);
/* Whether that would fail a write or a discard of the user's. */
bool sbx_log_starves_user(struct sbx_meta *meta, u64 start, int error);
/* Whether the last fold left entries in the list, as the next may too. */
bool sbx_log_has_carried(const struct sbx_meta *meta);

/* commit.c. These sleep, and must not have meta->lock. */
int sbx_log_commit_fold(struct sbx_meta *meta, struct sbx_folded *folded);
/* Finishes a commit whose own write failed, if there is one. */
int sbx_log_settle(struct sbx_meta *meta);
/* Returns once no recheck that began before the call is running. */
void sbx_log_await_recheck(struct sbx_meta *meta);

/* list.c. meta->list, in which a position counts bytes since the volume was made. */
/* Only a fold moves the start, so fold_lock will do for it. */
u64 sbx_list_start(const struct sbx_list *list);
/* The end, as the last durable commit has it. It is steady during a recheck. */
u64 sbx_list_durable(const struct sbx_list *list);
u64 sbx_list_end(const struct sbx_list *list);

/* Needs room. NULL @data appends zeros. */
void sbx_list_append(struct sbx_list *list, const void *data, u32 bytes);
/* Rewrites bytes that no commit holds. */
void sbx_list_amend(struct sbx_list *list, u64 position, const void *data, u32 bytes);
/* Gives the size of the entry at @position, or 0 if it is malformed. */
u32 sbx_list_entry(const struct sbx_list *list, u64 position, union sbx_entry *entry);

/* One nugget's changes that carry records, newest first. Zero is empty. */
struct sbx_chain {
	u64 newest;
	struct sbx_mask flakes;	/* no other flake has a record on the chain */
	u16 length;
	u16 kept;		/* its length after the last pruning */
};

/* Puts the change at @position, which has records for @flakes, on the chain. */
void sbx_chain_add(struct sbx_list *list, struct sbx_chain *chain, u64 position,
		   struct sbx_mask flakes);

/* Finds the newest record of each wanted flake, a change at a time. */
struct sbx_search {
	struct sbx_mask wanted;		/* not found yet */
	struct sbx_mask found;		/* in the current change */
	unsigned int expansion;		/* bytes for each of its flakes */
	u64 position;			/* where it is in the list */
	u64 before;			/* may be lowered to the list's @durable, or to 0 */
	/* private: */
	u64 next;
	unsigned int header;
	unsigned int first;
	unsigned int count;
};

void sbx_search_start(struct sbx_search *search, const struct sbx_chain *chain,
		      struct sbx_mask wanted);
bool sbx_search_next(const struct sbx_list *list, struct sbx_search *search);
/* Copies the found records to their flakes' places in @records. */
void sbx_search_records(const struct sbx_list *list, const struct sbx_search *search,
			struct sbx_disk_record *records);
struct sbx_disk_record sbx_search_record(const struct sbx_list *list,
					 const struct sbx_search *search, unsigned int flake);
void sbx_search_expansion(const struct sbx_list *list, const struct sbx_search *search,
			  unsigned int flake, void *out);
/* Replaces a found record, in a change that no commit holds. */
void sbx_search_replace(struct sbx_list *list, const struct sbx_search *search, unsigned int flake,
			const struct sbx_disk_record *record, const void *expansion);
/* Appends the records and expansion bytes of some found flakes, as a change has them. */
void sbx_search_repeat(struct sbx_list *list, const struct sbx_search *search, unsigned int first,
		       unsigned int count);

#endif
