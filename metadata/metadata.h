/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What metadata/ offers to switch/ for a volume as a whole: opening it, making it
 * durable, and its state. nugget.h has the calls for single nuggets. Each section
 * names the part that implements it; core/core.h has the locks, which callers never hold.
 *
 * Call from process context. Calls may sleep unless they say otherwise, and
 * after sbx_meta_start() make progress with no free memory, except
 * sbx_meta_add_regions().
 */
#ifndef SBX_METADATA_H
#define SBX_METADATA_H

#include "../rpmb/counter.h"
#include "drive/drive.h"

struct sbx_cipher;
struct sbx_meta;
struct sbx_region;

enum sbx_override_kind {
	SBX_OVERRIDE_NONE,
	SBX_OVERRIDE_ROLLBACK,
	SBX_OVERRIDE_REBIND,
	SBX_OVERRIDE_IGNORE,
};

/* Always allocated, so that lookups go on with no free memory. */
#define SBX_CACHE_MIN_BLOCKS 4

/* What the table says about the counter and the cache. */
struct sbx_meta_options {
	unsigned int cache_kib;
	bool seal_on_flush;
	unsigned int seal_seconds;
	bool seal_is_fixed;	/* a TPM's budget does not stretch it */
	bool allow_unsealed;
	enum sbx_override_kind override;
	u8 commit[SBX_HASH_SIZE];
	u64 counter_value;
	u8 binding_id[SBX_ID_SIZE];
};

/*
 * Passes from a table to the one that replaces it, so that the drive cannot be
 * rolled back between the two. A commit is known by its MAC.
 */
struct sbx_handover {
	bool known;
	bool behind;	/* completed writes are in no commit */
	bool owes_error;	/* writes were lost, and no flush has failed since */
	u8 durable[SBX_HASH_SIZE];
	u8 attempted[SBX_HASH_SIZE];
};

/* Completions. They may be called under a spinlock. */
struct sbx_meta_hooks {
	void (*merge)(struct sbx_meta_hooks *hooks);	/* spares are low */
	void (*event)(struct sbx_meta_hooks *hooks);	/* the status has news */
	/* A block of the tree above @nugget was read, and no copy of it is authentic. */
	void (*forged)(struct sbx_meta_hooks *hooks, u64 nugget);
	void (*opened)(struct sbx_meta_hooks *hooks);	/* it has become writable, while started */
};

/* All that it points to must outlive the metadata. */
struct sbx_meta_config {
	const char *name;
	struct sbx_drive *drive;
	const struct sbx_super *super;
	const struct sbx_counter_spec *spec;
	struct sbx_counter *counter;	/* NULL for `none`, or if it is ignored */
	const struct sbx_meta_options *options;
	struct sbx_handover *handover;
	struct sbx_meta_hooks *hooks;
	struct sbx_cipher *const *ciphers;	/* by region; set before its first change */
	bool read_only;
};

/* metadata.c: the life cycle */

/* Recovers the volume in memory and writes nothing. Logs a refusal, and may set @refusal. */
struct sbx_meta *sbx_meta_load(const struct sbx_meta_config *config, const struct sbx_keys *keys,
			       const u8 chip_key[SBX_KEY_SIZE], struct sbx_refusal *refusal);
/* Writes nothing. The metadata must be stopped, or never started. NULL is allowed. */
void sbx_meta_free(struct sbx_meta *meta);

/* Whether a table with @config can take the metadata over, as it is bound. Never sleeps. */
bool sbx_meta_can_move(const struct sbx_meta *meta, const struct sbx_meta_config *config);
/*
 * Hands stopped metadata to the next table, uncommitted changes and all, with no
 * I/O. If that fails, it stays with the last.
 */
int sbx_meta_move(struct sbx_meta *meta, const struct sbx_meta_config *config,
		  const struct sbx_keys *keys, const u8 chip_key[SBX_KEY_SIZE], bool same_drive);
/* After a move: refuses a drive that has changed meanwhile, but not one that is failing. */
int sbx_meta_confirm(struct sbx_meta *meta, bool same_drive);

/*
 * Seals a writable volume twice, unless that is done. No change is taken before.
 * If it fails and the metadata is started anyway, it is tried again and again.
 * @refusal may be NULL.
 */
int sbx_meta_open(struct sbx_meta *meta, struct sbx_refusal *refusal);
/* No change may come before this. Never sleeps. */
void sbx_meta_start(struct sbx_meta *meta);
/*
 * Seals, then does no I/O until the next start. No change or flush may be under way.
 * If that start may never come, @for_good records a clean close. After that, the
 * first flush of a change waits for a seal.
 */
void sbx_meta_stop(struct sbx_meta *meta, bool for_good);
/* While stopped: replaces the keys, or forgets them if @keys is NULL. */
int sbx_meta_set_keys(struct sbx_meta *meta, const struct sbx_keys *keys,
		      const u8 chip_key[SBX_KEY_SIZE]);

enum sbx_flushes {
	SBX_FLUSHES_WORK,
	SBX_FLUSHES_WAIT,
	SBX_FLUSHES_FAIL,
};

struct sbx_meta_status {
	u64 sectors;
	u64 version;
	unsigned int unsealed_seconds;
	unsigned int overdue_seconds;
	u64 seal_errors;
	bool counter_fails;
	enum sbx_flushes flushes;
	u32 window;		/* in seconds, or SBX_NO_BOUND */
	int seal_budget;	/* -1 if the counter needs none */
	enum sbx_phase last_phase;	/* as the volume was found */
	u32 undoable;		/* the window that it had, if that is SBX_PHASE_RUNNING */
	int error;		/* while commits or folds fail */
	u64 lost_flakes;
	u32 spares;
	u32 free_spares;
	u64 commits;
	u64 folds;
	u64 merges;
	u64 flakes[SBX_MAX_CRYPTS];
};

/* Never sleeps. */
void sbx_meta_status(struct sbx_meta *meta, struct sbx_meta_status *status);

/* log/: commits, seals and the state */

/*
 * Each makes every applied change durable, or fails and is tried again later. A
 * flush also seals if the policy says so, and fails once if writes were lost.
 */
int sbx_meta_commit(struct sbx_meta *meta);
int sbx_meta_flush(struct sbx_meta *meta);
/* Whether a flush has reported lost writes since the last call, or just now. Never sleeps. */
bool sbx_meta_take_loss(struct sbx_meta *meta);
/* May be called at any time; does nothing on a volume that is stopped or read-only. */
int sbx_meta_seal(struct sbx_meta *meta);
/* The same, and records a clean close unless changes keep coming. One call at a time. */
void sbx_meta_seal_for_good(struct sbx_meta *meta);

/* From sbx_meta_flush(): all is durable, but the flush must be held for an overdue seal. */
#define SBX_FLUSH_MUST_WAIT 1

struct sbx_held_flush {
	void (*done)(struct sbx_held_flush *flush);	/* called on the drive's queue */
	int error;
	/* private: */
	struct list_head list;
	u64 sequence;	/* of the commit that must be sealed */
	u64 limit;
	u64 try;	/* it fails only once this try at a seal has, or the counter is silent */
};

enum sbx_hurry {
	SBX_HURRY_SUSPEND,
	SBX_HURRY_SYSTEM,	/* it is about to sleep, or to go down */
};

/* Neither sleeps. While there is a hurry, held flushes wait for one try at a seal alone. */
void sbx_meta_hold_flush(struct sbx_meta *meta, struct sbx_held_flush *flush);
void sbx_meta_hurry(struct sbx_meta *meta, enum sbx_hurry cause, bool on);

/* Flushes the drive. Fails if it may have dropped a write since it had @faults. */
int sbx_meta_sync(struct sbx_meta *meta, struct sbx_faults faults);

/*
 * After a failed write or flush, the next commit reads back what is uncommitted,
 * and reverts the flakes that are gone. None of these four sleeps.
 */
bool sbx_meta_needs_recheck(struct sbx_meta *meta);
unsigned long sbx_meta_rechecks(const struct sbx_meta *meta);
unsigned long sbx_meta_lost_flakes(const struct sbx_meta *meta);
/* Whether the last table left writes that it could not commit. Never sleeps. */
bool sbx_meta_is_behind(const struct sbx_meta *meta);
/* Whether flakes were reverted since the last call. Until this call, jobs cannot save progress. */
bool sbx_meta_take_reverts(struct sbx_meta *meta);

/*
 * The state. Its policy, pins, size and regions change only through the calls
 * below, which the caller serializes with its own reads of them. Only the jobs'
 * progress can go back at any time, so read that from a copy of the policy.
 */
const struct sbx_disk_state *sbx_meta_state(const struct sbx_meta *meta);
struct sbx_disk_policy sbx_meta_policy(struct sbx_meta *meta);

struct sbx_patch {
	unsigned int offset;	/* in the state; like @bytes, a multiple of 8 */
	unsigned int bytes;
	const void *data;
};

#define SBX_PATCH(member, value) ((struct sbx_patch){ offsetof(struct sbx_disk_state, member), \
						      sizeof(*(value)), (value) })

/* The same commit will carry all of them. */
int sbx_meta_patch(struct sbx_meta *meta, const struct sbx_patch *patches, unsigned int count);

/* Sets an incompatible feature, in no later commit than what follows. */
int sbx_meta_require(struct sbx_meta *meta, u64 feature);

/*
 * The mark of hibernation. Setting it commits and seals, and no change may be under way. The
 * other two never sleep. Whoever changes a marked volume's content must take the mark off first.
 * An open does so itself, in its first seal, if an override has chosen the commit.
 */
int sbx_meta_mark(struct sbx_meta *meta, const struct sbx_disk_mark *mark);
int sbx_meta_unmark(struct sbx_meta *meta);
bool sbx_meta_is_marked(const struct sbx_meta *meta);

/* core/ */

/* Never sleeps. */
bool sbx_meta_is_writable(const struct sbx_meta *meta);
/*
 * These never sleep, and give NULL if there is no such region. It lasts until
 * its side is dropped, or it is cut off.
 */
struct sbx_region *sbx_meta_region(const struct sbx_meta *meta, unsigned int index);
struct sbx_region *sbx_meta_region_at(const struct sbx_meta *meta, unsigned int side, u64 nugget);

/* regions.c */

/* Finds room on the drive for @disk, clear of the @planned before it. Sets its start. */
int sbx_meta_place_region(const struct sbx_meta *meta, struct sbx_disk_region *disk,
			  const struct sbx_disk_region *planned, unsigned int nr_planned);
/* Whether its capacity and the drive let it have @nuggets. Uses @grown as scratch. Never sleeps. */
bool sbx_region_can_grow(const struct sbx_region *region, u64 nuggets,
			 struct sbx_disk_region *grown);
int sbx_region_grow(struct sbx_region *region, u32 nuggets);
/* Adds at most SBX_SIDES placed regions, in the same commit as @patches. */
int sbx_meta_add_regions(struct sbx_meta *meta, struct sbx_disk_region *disks,
			 unsigned int nr_disks, const struct sbx_patch *patches,
			 unsigned int count);
/*
 * Forgets the regions of @side durably, in the same commit as @patch, which marks
 * the side as erasing. Their entries keep only their extents. No lookup of a
 * region and no merge may run meanwhile. After an error the state says whether
 * they are forgotten, which the next commit then makes durable.
 */
int sbx_meta_drop_side(struct sbx_meta *meta, unsigned int side, const struct sbx_patch *patch);
/*
 * Takes off what lies beyond the volume's end, which the caller has vacated: nuggets, or the
 * whole region, which is then freed. No I/O and no merge may run meanwhile. Errors are as above.
 */
int sbx_region_cut(struct sbx_region *region);
/* The block after the last that a region has. Never sleeps. */
u64 sbx_meta_end(const struct sbx_meta *meta);

/* fold/ */

/* Like sbx_meta_commit(), and moves the changes into the tree. */
int sbx_meta_fold(struct sbx_meta *meta);
/* Says that writes work again, so a fold that has failed need not wait. Never sleeps. */
void sbx_meta_drive_is_back(struct sbx_meta *meta);
/*
 * Checks every copy of the blocks outside the trees, and has the next fold renew
 * bad ones. Empties the cache, so that later lookups check the drive.
 */
int sbx_meta_audit(struct sbx_meta *meta);
/* Checks and renews the tree nodes above @nugget likewise. */
int sbx_region_audit(struct sbx_region *region, u32 nugget);

/*
 * fold/rekey.c. The caller keeps these apart from each other, and from its own looks at the
 * superblock. If one of the first two fails it has changed nothing. Otherwise the next
 * commit makes it durable.
 */

/* @keys are the metadata's own, with @old as their current master key and @new as the other. */
int sbx_meta_switch_keys(struct sbx_meta *meta, struct sbx_keys *keys, const u8 old[SBX_KEY_SIZE],
			 const u8 new[SBX_KEY_SIZE]);
int sbx_meta_drop_old_master(struct sbx_meta *meta);
/* Folds, so that the list and all blocks outside the regions' trees have the current key. */
int sbx_meta_renew_head(struct sbx_meta *meta);
/*
 * Gives 1 if @nugget's leaf or a node above it has the old key, or an error. With
 * @renew, the next fold writes those anew, if it can read them.
 */
int sbx_region_find_old_key(struct sbx_region *region, u32 nugget, bool renew);
/*
 * These two durably erase records that have been replaced: in leaves; and in commits and
 * the spill. The second also replaces any copy of the superblock that missed the switch.
 */
int sbx_region_erase_past_records(struct sbx_region *region, u32 nugget, u32 end);
int sbx_meta_erase_past(struct sbx_meta *meta);

/* place/ */

int sbx_meta_module_init(void);
void sbx_meta_module_exit(void);
/* Tries to count out the flakes that were replaced while their leaf could not be read. */
void sbx_meta_recount(struct sbx_meta *meta);

#endif
