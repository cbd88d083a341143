/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the files of switch/ share among themselves.
 *
 * Locks, outermost first:
 *
 *   control      messages, steps of background jobs, suspend and resume
 *   merge.lock   a batch of merges
 *   range locks  flakes; see range.h. Whoever holds one sees a steady policy
 *   (those of metadata/)
 *   lock         a spinlock for the queues of bios and all that the status prints
 *
 * The registry's lock comes between control and that spinlock, and is never held
 * with the others. No spinlock here is taken in interrupts.
 *
 * Nobody waits for a merge or a fold while holding a range lock or a buffer,
 * except to drop a mirror. A commit needs neither.
 */
#ifndef SBX_VOLUME_H
#define SBX_VOLUME_H

#include <linux/kfifo.h>
#include <linux/semaphore.h>

#include "../crypts/flake.h"
#include "../metadata/lanes.h"
#include "../metadata/nugget.h"
#include "options.h"
#include "io/pool.h"
#include "io/range.h"
#include "switch.h"

/* Each has its own rescuer, and waits only for those after it and for metadata/. */
enum sbx_queue {
	SBX_QUEUE_DISCARD,
	SBX_QUEUE_MERGE,
	SBX_QUEUE_READ,		/* starts reads that the cache can serve */
	SBX_QUEUE_WRITE,	/* encrypts and starts such writes */
	SBX_QUEUE_SLOW,		/* starts the others, and runs flushes */
	SBX_QUEUE_DONE,		/* decrypts reads and applies writes */
	SBX_QUEUES,
};

/* The width of a queue whose work sleeps on the drive or an engine, rather than computing. */
#define SBX_WIDE_QUEUE 128

/* Under the registry's lock. @present and @text change under volume->lock too. */
struct sbx_secrets {
	bool present;
	u8 master[SBX_KEY_SIZE];
	u8 chip[SBX_KEY_SIZE];
	char *text;		/* the table's <key> if it names the keyring, else NULL */
};

/* Bios that one work item serves in turn. */
struct sbx_bio_queue {
	struct bio_list bios;
	struct work_struct work;
};

#define SBX_TRIM_BATCH 512
/* Flakes that a buffer of the merger's pool may span. */
#define SBX_MERGE_FLAKES 32

/* The discard queue's alone, and the suspend's once that is idle. */
struct sbx_trims {
	struct delayed_work work;
	unsigned int count;
	u64 nuggets[SBX_TRIM_BATCH];
};

struct sbx_merger {
	struct mutex lock;	/* held for a batch */
	struct work_struct work;
	struct sbx_lanes lanes;
	struct sbx_pool pool;
};

struct sbx_pin_range {
	u64 first;	/* flakes */
	u64 end;
	u8 crypt;
};

struct sbx_pins {
	unsigned int count;
	struct sbx_pin_range pin[];	/* in order, and apart */
};

/* A job's pass over the nuggets. Its saved progress stops at the first that it could not read. */
struct sbx_sweep {
	int error;		/* that of such a nugget, or 0 */
	u64 ahead;		/* if so, where the pass has got to */
	bool second;		/* what fails its check in this pass too is left to retry.c */
	bool left;		/* the nugget in hand has such a flake */
	bool only_read;		/* nothing is written, but counted as if it were */
	unsigned int missed;	/* flakes of that nugget, for whatever cause */
};

enum sbx_sweep_kind {
	SBX_SWEEP_PIN,
	SBX_SWEEP_FILL,
	SBX_SWEEP_CONVERGE,
	SBX_SWEEPS,
};

#define SBX_RETRY_BITS 4096

/* Nuggets share a bit if their numbers are equal modulo SBX_RETRY_BITS. */
struct sbx_retry {
	DECLARE_BITMAP(left[SBX_SWEEPS], SBX_RETRY_BITS);
	DECLARE_BITMAP(failed[SBX_SWEEPS], SBX_RETRY_BITS);	/* in this pass too */
	struct delayed_work alarm;
	unsigned long rest;	/* jiffies, before this pass */
	bool due;
	bool own_converge;	/* it started the last one, so the rests go on growing */
	u64 unconverged;	/* no fewer than the flakes that converge has left */
	u64 still_bad;		/* of those, so far in this pass */
	u64 next;
};

struct sbx_jobs {
	struct delayed_work work;
	struct sbx_pool pool;

	/* Under control. */
	unsigned long user_ios;		/* as of the last step */
	u64 rest_until_ns;
	unsigned long stalled;		/* a bit for each job that has met an error */
	u64 retry_ns;			/* when those may run again */
	struct sbx_sweep sweep[SBX_SWEEPS];
	struct sbx_retry retry;

	/* Under volume->lock. */
	const char *name;
	const char *woken;		/* a job that I/O asked for while the next was chosen */
	u64 done;
	u64 total;
	u64 errors;
	u64 skips;
	DECLARE_KFIFO(damaged, u64, 1024);	/* nuggets to heal */
	u64 last_damaged;
};

struct sbx_volume {
	/* Constant. */
	struct dm_target *ti;
	const char *name;
	bool read_only;
	struct sbx_options options;
	struct dm_dev *dev;
	struct sbx_drive drive;
	struct sbx_super super;
	struct sbx_counter *counter;
	struct workqueue_struct *queue[SBX_QUEUES];
	struct sbx_meta_hooks hooks;
	struct work_struct event_work;

	/* The registry's. */
	struct list_head registered;
	unsigned int sealers;		/* it stays registered while there are any */
	struct sbx_shared *shared;
	struct sbx_secrets secrets;

	struct mutex control;		/* all down to the next gap */
	unsigned int noio_flags;
	bool active;			/* steady while bios arrive */
	struct sbx_meta *meta;		/* from its first resume, until the next table's */
	bool unconfirmed;		/* it has the last table's, and must yet check the drive */
	bool same_drive;		/* as that table */
	struct sbx_refusal refusal;	/* of the last resume */
	struct sbx_keys *keys;
	struct sbx_cipher *cipher[SBX_MAX_REGIONS];	/* I/O reads them under a range lock */
	struct sbx_scrub *scrub;

	/* Changed under control, the range lock on every flake, and lock; read under any. */
	struct sbx_disk_policy policy;	/* its jobs' progress is out of date */
	struct sbx_pins *pins;

	struct sbx_ranges ranges;
	struct semaphore write_slots;
	struct sbx_pool read_pool;
	struct sbx_pool write_pool;
	struct sbx_trims trims;
	struct sbx_merger merge;
	struct sbx_jobs jobs;
	struct sbx_touches *touches;
	unsigned long user_ios;		/* only ever compared for change */
	bool suspending;		/* READ_ONCE() and WRITE_ONCE() */
	atomic64_t user_sectors;

	spinlock_t lock;		/* all below */
	struct sbx_bio_queue flushes;
	struct sbx_bio_queue discards;
	int write_error;		/* of a write of data; may be read with READ_ONCE() */
	sector_t refused_sector;	/* that write's */
	u64 integrity_errors;
	u64 healed;
	sector_t last_bad_sector;
};

#define sbx_deny(volume, error, format, ...) \
	({ DMERR("%s: " format, (volume)->name, ##__VA_ARGS__); -(error); })

/* For callers that may run before or during the first resume. */
static inline struct sbx_meta *sbx_volume_meta(struct sbx_volume *volume)
{
	/* Pairs with the release in that resume. */
	return smp_load_acquire(&volume->meta);
}

static inline bool sbx_volume_is_writable(const struct sbx_volume *volume)
{
	return sbx_meta_is_writable(volume->meta);
}

static inline unsigned int sbx_flake_sectors_shift(const struct sbx_volume *volume)
{
	return volume->super.flake_shift - SECTOR_SHIFT;
}

static inline sector_t sbx_flake_sector(const struct sbx_volume *volume, u64 nugget,
					unsigned int flake)
{
	return ((nugget << volume->super.nugget_shift) + flake) << sbx_flake_sectors_shift(volume);
}

static inline struct sbx_mask sbx_whole_nugget(const struct sbx_volume *volume)
{
	return sbx_mask_below(1U << volume->super.nugget_shift);
}

/* This and the next are of the whole volume, which a table may map only part of. Under control. */
static inline u64 sbx_volume_sectors(const struct sbx_volume *volume)
{
	return le64_to_cpu(sbx_meta_state(volume->meta)->sectors);
}

static inline u64 sbx_volume_nuggets(const struct sbx_volume *volume)
{
	unsigned int shift = volume->super.nugget_shift + sbx_flake_sectors_shift(volume);

	return (sbx_volume_sectors(volume) + BIT_ULL(shift) - 1) >> shift;
}

static inline void sbx_lock_nugget(struct sbx_volume *volume, struct sbx_range *range, u64 nugget,
				   bool shared)
{
	unsigned int shift = volume->super.nugget_shift;

	sbx_range_wait(&volume->ranges, range, nugget << shift, ((nugget + 1) << shift) - 1,
		       shared);
}

static inline bool sbx_side_takes_writes(const struct sbx_disk_policy *policy, unsigned int side)
{
	return policy->side_state[side] == SBX_SIDE_LIVE ||
	       policy->side_state[side] == SBX_SIDE_FILLING;
}

static inline bool sbx_has_live_mirror(const struct sbx_disk_policy *policy)
{
	return policy->side_state[!policy->read_side] == SBX_SIDE_LIVE;
}

/* A bit for each crypt that a write hint names. */
static inline u64 sbx_hinted_crypts(const struct sbx_disk_policy *policy)
{
	unsigned int i;
	u64 crypts = 0;

	for (i = 0; i < SBX_HINTS; i++)
		crypts |= BIT_ULL(policy->hint[i]);
	return crypts & ~BIT_ULL(0);
}

/* control.c. Between these two, no allocation of the caller's starts I/O. */
void sbx_control_lock(struct sbx_volume *volume);
void sbx_control_unlock(struct sbx_volume *volume);

/* ciphers.c. Under control; they allocate, and log a crypt that is refused. */
/* A cipher for the region with @salt, with each of @crypts ready. */
struct sbx_cipher *sbx_cipher_make(struct sbx_volume *volume, const u8 salt[SBX_SALT_SIZE],
				   u64 crypts);
/* Readies @crypt on the regions of @side, or says why they cannot hold it. */
int sbx_allow_crypt(struct sbx_volume *volume, unsigned int side, unsigned int crypt);
/* With no I/O in flight: makes the ciphers that the state needs, or drops them all. */
int sbx_ciphers_load(struct sbx_volume *volume, struct sbx_meta *meta);
void sbx_ciphers_drop(struct sbx_volume *volume);

/* secrets.c. Wipes @text if it is a key. Sets @error on failure. Sleeps. */
int sbx_secrets_load(struct sbx_volume *volume, char *text, struct sbx_secrets *secrets,
		     char **error);
void sbx_secrets_free(struct sbx_secrets *secrets);

/* registry.c. All but sbx_lineage_of() sleep. */
int sbx_registry_init(void);
void sbx_registry_exit(void);
int sbx_register(struct sbx_volume *volume);
void sbx_unregister(struct sbx_volume *volume);
struct sbx_lineage *sbx_lineage_of(struct sbx_volume *volume);
/*
 * Calls @visit on the other table of this device that has the volume's metadata,
 * and gives its result, or 0 if there is none. Nothing else takes the metadata
 * meanwhile, so @visit must do no I/O. With @idle, nothing seals it either.
 */
int sbx_visit_predecessor(struct sbx_volume *volume, bool idle,
			  int (*visit)(struct sbx_volume *volume, struct sbx_volume *last));
bool sbx_same_place(const struct sbx_volume *a, const struct sbx_volume *b);
/* Refuses while the system hibernates. Otherwise it cannot, until the volume is unregistered. */
int sbx_register_writer(struct sbx_volume *volume);
/* Copies a key that another table of this device loaded under the same name. */
bool sbx_inherit_master(struct sbx_volume *volume, const char *text, u8 key[SBX_KEY_SIZE]);
bool sbx_inherit_chip_key(struct sbx_volume *volume, u8 key[SBX_KEY_SIZE]);
void sbx_swap_secrets(struct sbx_volume *volume, struct sbx_secrets *secrets);

/* open.c. Both sleep, and log why they refuse. */
/* For a table that is being loaded: refuses now what would leave the device suspended later. */
int sbx_check_reload(struct sbx_volume *volume);
/* Under control: takes the metadata over from the last table, or else recovers it. */
int sbx_volume_open(struct sbx_volume *volume);

/* policy.c. The crypt of each flake that is about to be written to one side. */
struct sbx_plan {
	u64 crypts;
	struct sbx_mask pinned;		/* by a pin */
	struct sbx_mask hinted;		/* by a write hint */
	u8 crypt[SBX_MAX_FLAKES];
};

/* These two need a range lock. Only the second sleeps. */
void sbx_plan(const struct sbx_volume *volume, const struct sbx_region *region, u64 nugget,
	      struct sbx_mask mask, unsigned int hinted_crypt, struct sbx_plan *plan);
int sbx_encrypt_planned(struct sbx_volume *volume, const struct sbx_region *region,
			const struct sbx_plan *plan, struct sbx_flakes *flakes);
/* A copy of the saved policy, to edit. Under control, like the rest, which sleep. */
struct sbx_disk_policy sbx_policy_copy(const struct sbx_volume *volume);
int sbx_policy_save(struct sbx_volume *volume, const struct sbx_disk_policy *policy);
/* Hands the saved policy, and @pins unless NULL, to the data path. Then seals. */
int sbx_policy_publish(struct sbx_volume *volume, struct sbx_pins *pins);
/* Saves and publishes. */
int sbx_policy_set(struct sbx_volume *volume, const struct sbx_disk_policy *policy);

/* converge.c. For a policy whose flakes must all be looked at again. */
void sbx_converge_restart(struct sbx_disk_policy *policy);
/* sbx_policy_set(), for a change that calls off what an earlier converge has left. */
int sbx_converge_supersede(struct sbx_volume *volume, const struct sbx_disk_policy *policy);

/* selective.c. Only the first sleeps; it gives NULL if there is no memory. */
struct sbx_pins *sbx_pins_load(const struct sbx_volume *volume, const struct sbx_meta *meta);
/* The first pin that ends after @flake, or NULL. */
const struct sbx_pin_range *sbx_pin_from(const struct sbx_pins *pins, u64 flake);

/* fetch.c. These sleep. The first needs a range lock on its flakes. */
struct sbx_fetch {
	struct sbx_region *region;
	struct sbx_flakes flakes;	/* what to read, and where the plaintext goes */
	bool tags_only;			/* no plaintext is wanted */
	struct sbx_mask written;	/* results, within flakes.mask */
	struct sbx_mask bad;		/* whatever could not be read and verified just now */
	int error;			/* -EBADMSG, or -EIO if the drive would not even say */
};

/* Fails only if a crypt's engine does. */
int sbx_fetch(struct sbx_volume *volume, struct sbx_fetch *fetch);
/*
 * Under control; takes the nugget's range lock. Checks the tags of one side, and
 * gives the flakes read, or -EIO if the drive as a whole is failing.
 */
int sbx_check_side(struct sbx_volume *volume, unsigned int side, u64 nugget, struct sbx_mask *bad);
/* The first nugget from @nugget on that may be of that kind on @side, or @end. */
u64 sbx_next_nugget(struct sbx_volume *volume, unsigned int side, u64 nugget, u64 end,
		    enum sbx_seek kind);

static inline u64 sbx_next_written(struct sbx_volume *volume, unsigned int side, u64 nugget,
				   u64 end)
{
	return sbx_next_nugget(volume, side, nugget, end, SBX_SEEK_WRITTEN);
}

/* rewrite.c. These sleep, and may wait for a commit, a merge or a fold. */
enum sbx_rewrite {
	SBX_REWRITE_PINNED,	/* flakes that lack their pin's crypt */
	SBX_REWRITE_STALE,	/* those, and others that lack the side's */
	SBX_REWRITE_MISSING,	/* flakes that only the other side has */
	SBX_REWRITE_DAMAGED,	/* flakes that only the other side can read */
};

/*
 * Under control; takes the nugget's range lock. Gives the flakes written, or an
 * error. Those that cannot be read stay as they are, and @sweep, if any, is told.
 */
int sbx_rewrite(struct sbx_volume *volume, unsigned int side, u64 nugget, enum sbx_rewrite what,
		struct sbx_sweep *sweep);
/* The same for every side that takes writes. */
int sbx_rewrite_sides(struct sbx_volume *volume, u64 nugget, enum sbx_rewrite what,
		      struct sbx_sweep *sweep);

/* sweep.c. Under control. Only the last sleeps. */
/* The nugget to go on from, given the saved progress. */
u64 sbx_sweep_next(const struct sbx_sweep *sweep, __le64 saved);
void sbx_sweep_skip(struct sbx_sweep *sweep, int error, struct sbx_mask flakes);
/* Goes on to @next, and updates @saved unless a nugget was skipped. */
void sbx_sweep_advance(struct sbx_volume *volume, enum sbx_sweep_kind kind, __le64 *saved,
		       u64 next);
void sbx_sweeps_reset(struct sbx_volume *volume);
/* Whether reverts have undone work since the last call. The sweeps then start again. */
bool sbx_work_was_lost(struct sbx_volume *volume);
/* At the last nugget. Gives 1 if all is done and durable; else the job must go on, or rest. */
int sbx_sweep_finish(struct sbx_volume *volume, struct sbx_sweep *sweep);

/* retry.c. These two are under control, and never sleep. */
void sbx_retry_later(struct sbx_volume *volume, enum sbx_sweep_kind kind, u64 nugget,
		     unsigned int flakes);
void sbx_retry_forget_converge(struct sbx_volume *volume);
void sbx_retry_init(struct sbx_volume *volume);
/* Once the volume is inactive, and not under control. Sleeps. What is left is due at the resume. */
void sbx_retry_stop(struct sbx_volume *volume);

/*
 * wipe.c. Zeroes whatever is not zero yet. These sleep, and need a buffer of the
 * merger's pool. What they write is durable only after sbx_wipe_finish().
 */
#define SBX_WIPE_PLACES 64

struct sbx_wipe {
	struct sbx_volume *volume;
	struct sbx_faults faults;
	bool wrote;
	u64 flakes;		/* looked at */
	unsigned int count;
	sector_t place[SBX_WIPE_PLACES];
};

/* How much one step of a job should cover. Never sleeps. */
sector_t sbx_wipe_step_sectors(const struct sbx_volume *volume);
void sbx_wipe_start(struct sbx_wipe *wipe, struct sbx_volume *volume);
int sbx_wipe_extent(struct sbx_wipe *wipe, sector_t sector, sector_t sectors);
/* Whole places wait for the finish, which erases neighbours together. They must stay free. */
int sbx_wipe_place(struct sbx_wipe *wipe, sector_t sector, struct sbx_mask mask);
/* Gives the flakes looked at, or an error. */
int sbx_wipe_finish(struct sbx_wipe *wipe);

/* erase.c. Erases a nugget's free places, under its range lock. Sleeps. Like the last. */
int sbx_erase_free_places(struct sbx_volume *volume, struct sbx_region *region, u32 nugget);

/* io.c, discard.c and merge.c. For the life cycle alone; they may sleep. */
void sbx_io_init(struct sbx_volume *volume);
void sbx_discard_init(struct sbx_volume *volume);
void sbx_discard_stop(struct sbx_volume *volume);
int sbx_merge_init(struct sbx_volume *volume);

/* status.c. None sleeps. */
/* Each says how the drive took a write of data. A fresh one went where none had gone before. */
void sbx_note_write_error(struct sbx_volume *volume, sector_t sector, int error);
void sbx_note_write(struct sbx_volume *volume, sector_t sector, sector_t sectors, bool fresh);
void sbx_note_bad_flakes(struct sbx_volume *volume, u64 nugget, struct sbx_mask bad);
void sbx_raise_event(struct sbx_volume *volume);

/*
 * jobs.c. A job's functions run under control. A step does a bounded amount of
 * work, and gives the flakes that it moved, or an error.
 */
struct sbx_job {
	const char *name;
	bool writes;
	/* False if there is nothing to do; otherwise gives its progress in sectors. */
	bool (*pending)(struct sbx_volume *volume, u64 *done, u64 *total);
	int (*step)(struct sbx_volume *volume);
};

extern const struct sbx_job sbx_repin_job, sbx_fill_job, sbx_drop_job, sbx_forward_job;
extern const struct sbx_job sbx_converge_job, sbx_erase_job, sbx_heal_job, sbx_scrub_job;
extern const struct sbx_job sbx_retry_job;

void sbx_jobs_init(struct sbx_volume *volume);
/* Under control: shows the next job in the status, and starts it, even if it has just failed. */
void sbx_jobs_update(struct sbx_volume *volume);
/* For I/O that has just given @job something to do. Never sleeps. */
void sbx_jobs_wake(struct sbx_volume *volume, const struct sbx_job *job);

/* forward.c. Only the first sleeps. A touch is noted under a range lock. */
struct sbx_touches *sbx_touches_create(void);
void sbx_touches_reset(struct sbx_touches *touches);
void sbx_note_touch(struct sbx_volume *volume, u64 nugget, struct sbx_mask read);

/* heal.c. Under a range lock; never sleeps. */
void sbx_note_damage(struct sbx_volume *volume, u64 nugget);

#endif
