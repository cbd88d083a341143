/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of io/ share. io.h gives the order of the locks. */
#ifndef SBX_IO_INTERNAL_H
#define SBX_IO_INTERNAL_H

#include <linux/semaphore.h>

#include "io.h"
#include "lane.h"
#include "pool.h"
#include "range.h"

enum sbx_lane_kind {
	SBX_LANE_READ,		/* starts reads that the cache can serve, and decrypts */
	SBX_LANE_WRITE,		/* encrypts and starts such writes */
	SBX_LANE_SLOW,		/* whatever reads the tree */
	SBX_LANES,
};

/* Bios that one work item serves in turn. */
struct sbx_bio_queue {
	struct bio_list bios;
	struct workqueue_struct *queue;
	struct work_struct work;
};

#define SBX_TRIM_BATCH 512

struct sbx_discarder {
	struct delayed_work timer;
	wait_queue_head_t trimmed;
	bool trims_are_due;	/* READ_ONCE() and WRITE_ONCE(), as for the next */
	bool stopping;
	bool asleep;		/* until it has its lock, or its waiter is woken */

	/* The rest is its work's alone, and the suspend's once that is idle. */
	struct sbx_range range;
	struct sbx_waiter waiter;
	struct bio *bio;
	u64 flake;		/* the first of that bio's which is still to do */
	u64 end;
	int error;

	unsigned int count;
	unsigned int to_trim;	/* the last of those nuggets, once their discards are committed */
	u64 nuggets[SBX_TRIM_BATCH];
};

#define SBX_MERGES 32

/* Takes one nugget of a batch after another. */
struct sbx_merge {
	struct sbx_io *io;
	struct work_struct work;
	struct sbx_range range;
	struct sbx_waiter waiter;
	struct sbx_change change;
	int error;		/* of its first try */
};

struct sbx_merger {
	/* Under the spinlock. */
	bool wanted;
	bool busy;
	bool held;

	wait_queue_head_t idle;
	struct work_struct work;
	atomic_t running;
	struct sbx_merge merges[SBX_MERGES];
	struct sbx_pool pool;	/* for zeroing too; like the job pool, for running threads */
};

/* Applies the writes of all volumes. Commits wait for it, and it waits for nothing. */
extern struct workqueue_struct *sbx_apply_queue;

struct sbx_io {
	/* Constant. The last three are policy/'s, to be read under a range lock or control. */
	const struct sbx_table *table;
	struct workqueue_struct *queue;		/* the drive's */
	struct workqueue_struct *confirm_queue;	/* only on a loop device */
	struct sbx_policy *policy;
	const struct sbx_disk_policy *published;
	struct sbx_cipher *const *ciphers;

	struct sbx_lane lane[SBX_LANES];
	struct sbx_ranges ranges;
	struct sbx_range everything;	/* a quiesce's, under control */
	struct semaphore write_slots;
	struct sbx_pool read_pool;
	struct sbx_pool write_pool;
	struct sbx_pool job_pool;	/* for threads that keep running while they have a buffer */
	struct sbx_discarder discarder;
	struct sbx_merger merger;
	unsigned long submitted;	/* READ_ONCE() and WRITE_ONCE(); it may miss some */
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

/* Not on the drive's queue. Waits for the range lock on nuggets @first to @end - 1. */
static inline void sbx_lock_nuggets(struct sbx_io *io, struct sbx_range *range, u64 first, u64 end,
				    bool shared)
{
	unsigned int shift = io->table->super.nugget_shift;

	sbx_range_wait(&io->ranges, range, first << shift, (end << shift) - 1, shared);
}

static inline void sbx_lock_nugget(struct sbx_io *io, struct sbx_range *range, u64 nugget,
				   bool shared)
{
	sbx_lock_nuggets(io, range, nugget, nugget + 1, shared);
}

/* For assertions: whether @range is held, and takes in these flakes of a region's nugget. */
static inline bool sbx_locks_flakes(const struct sbx_io *io, const struct sbx_range *range,
				    const struct sbx_region *region, u32 nugget,
				    struct sbx_mask mask)
{
	u64 base = (region->first_nugget + nugget) << io->table->super.nugget_shift;

	if (!sbx_mask_any(mask))
		return range->held;
	return range->held && range->first <= base + sbx_mask_next(mask, 0) &&
	       base + sbx_mask_end(mask) - 1 <= range->last;
}

/* submit.c, discard.c and merge.c: each one's share of the life cycle. */
void sbx_submit_init(struct sbx_io *io);
void sbx_discard_init(struct sbx_io *io);
void sbx_discard_stop(struct sbx_io *io);
int sbx_merger_init(struct sbx_io *io);
/* Waits for the batch of merges to end, and holds back the next until it is let go. */
void sbx_merger_hold(struct sbx_io *io);
void sbx_merger_let_go(struct sbx_io *io);
void sbx_merger_stop(struct sbx_io *io);
/* While the merger is held: does a merge that was picked, and waits in place. */
int sbx_merge_here(struct sbx_io *io, struct sbx_change *change);

/* fetch.c. These sleep. */
struct sbx_fetch {
	const struct sbx_range *lock;	/* the caller's, on these flakes */
	struct sbx_region *region;
	struct sbx_flakes flakes;	/* what to read, and where the plaintext goes */
	bool tags_only;			/* no plaintext is wanted */
	struct sbx_mask written;	/* results, within flakes.mask */
	struct sbx_mask bad;		/* whatever could not be read and verified just now */
	struct sbx_mask forged;		/* of those, what was read and has failed its tag */
	bool tree_is_forged;
	int error;			/* -EBADMSG, or -EIO if the drive would not even say */
};

/* Fails only if a crypt's engine does. */
int sbx_fetch(struct sbx_io *io, struct sbx_fetch *fetch);
/*
 * Decrypts each of @flakes from whichever live side can give it, and reports damage. Those in
 * @blank are unwritten. If some are not to be had: -EILSEQ if they failed authentication, or -EIO.
 */
int sbx_fetch_any_side(struct sbx_io *io, const struct sbx_range *lock, u64 nugget,
		       struct sbx_flakes flakes, struct sbx_mask *blank);
/* Under a range lock or control: the first nugget from @nugget on that may be of that kind. */
u64 sbx_next_nugget(struct sbx_io *io, unsigned int side, u64 nugget, u64 end, enum sbx_seek kind);

/* erase.c. Like sbx_erase_nuggets(), for one nugget that @lock holds exclusively. */
int sbx_erase_free_places(struct sbx_io *io, const struct sbx_range *lock,
			  struct sbx_region *region, u32 nugget);

/* health.c. None sleeps. */
/* Each says how the drive took a write of data. A fresh one went where none had gone before. */
void sbx_note_write_error(struct sbx_io *io, sector_t sector, int error);
void sbx_note_write(struct sbx_io *io, sector_t sector, sector_t sectors, bool fresh);
void sbx_note_bad_flakes(struct sbx_io *io, u64 nugget, struct sbx_mask bad);
bool sbx_may_have_dropped_writes(const struct sbx_table *table);
/* Raises the alarm, and gives true, unless there are none or a failed write may explain them. */
bool sbx_note_forged_flakes(struct sbx_io *io, u64 nugget, struct sbx_mask forged);
/* Of flakes that were read and did not verify: those that had a record to verify against. */
struct sbx_mask sbx_forged_among(const struct sbx_buffer *buffer, struct sbx_mask bad);
void sbx_note_healed(struct sbx_io *io, struct sbx_mask healed);

/* These two go up to the jobs, under a range lock. @read is empty for a write. */
static inline void sbx_note_access(struct sbx_io *io, u64 nugget, struct sbx_mask read)
{
	io->table->hooks->accessed(io->table, nugget, read);
}

static inline void sbx_note_damage(struct sbx_io *io, u64 nugget)
{
	io->table->hooks->damaged(io->table, nugget);
}

#endif
