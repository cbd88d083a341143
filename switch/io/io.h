/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that reads, writes or locks flakes: the user's bios, merges, and the
 * rewriting, checking and erasing that jobs ask for.
 *
 * Its locks are its own, and but for a quiesce, none outlasts a call:
 *
 *   the merger          runs one batch at a time, and can be held between them
 *   range locks         on flakes: shared by whatever only looks, such as reads and
 *                       checks, and otherwise exclusive. Their holder also sees a
 *                       steady policy
 *   write slots         a semaphore that bounds the user's writes in flight
 *   its spinlock        the queued flushes and discards, the merger's turn, and what
 *                       the status shows
 *
 * Nobody waits for a merge or a fold while holding a range lock or a buffer,
 * except to drop a side or cut a region. A commit needs neither.
 *
 * Its work runs on the drive's queue, so it sleeps for none of those, nor for a buffer
 * that queued work may hold. It leaves word, and is queued again. Only jobs wait in place.
 *
 * Call from process context. Calls may sleep unless they say otherwise.
 */
#ifndef SBX_IO_H
#define SBX_IO_H

#include "../policy/policy.h"

struct sbx_io;

int sbx_io_module_init(void);
void sbx_io_module_exit(void);

/* NULL if there is no memory. */
struct sbx_io *sbx_io_create(const struct sbx_table *table, struct sbx_policy *policy);
/* NULL is allowed. */
void sbx_io_destroy(struct sbx_io *io);
/* Under control, once the table is inactive and no bio is in flight: ends trims and merges. */
void sbx_io_stop(struct sbx_io *io);
/* Lets more bios be encrypted at once than there are CPUs. */
void sbx_io_widen_lanes(struct sbx_io *io);
/* Starts a batch of merges. May be called under a spinlock. */
void sbx_io_wake_merger(struct sbx_io *io);

size_t sbx_per_bio_size(void);
/* Takes over a bio that, unless it is a discard, lies within one nugget. */
void sbx_io_submit(struct sbx_io *io, struct bio *bio, sector_t sector);
/* A count of those calls, good only to compare for change. Never sleeps. */
unsigned long sbx_io_submitted(const struct sbx_io *io);

struct sbx_io_status {
	int write_error;	/* while the drive refuses writes of data */
	u64 integrity_errors;
	sector_t last_bad_sector;
	u64 healed;
	u64 user_sectors;
};

/* Never sleeps. */
void sbx_io_status(struct sbx_io *io, struct sbx_io_status *status);

/* All that follows is under control. */

/* Holds the range lock on every flake from the one call to the other. */
void sbx_io_quiesce(struct sbx_io *io);
void sbx_io_unquiesce(struct sbx_io *io);
/* With merges and I/O held: sbx_meta_drop_side(), and publishes whatever policy that leaves. */
int sbx_io_drop_side(struct sbx_io *io, unsigned int side, const struct sbx_disk_policy *next);
/* With merges and I/O held: sbx_region_cut(). */
int sbx_io_cut_region(struct sbx_io *io, struct sbx_region *region);

/* Durably discards the volume from @flake on. It gives up for a fatal signal or a suspend. */
int sbx_discard_tail(struct sbx_io *io, u64 flake);

/* How far a region is vacated. */
struct sbx_vacated {
	u32 nugget;	/* those before it have no surplus home */
	u32 donor;	/* the surplus nuggets before it have one */
};

/* Takes a step at that, and gives the flakes that it may have moved, or an error. */
int sbx_vacate(struct sbx_io *io, struct sbx_region *region, struct sbx_vacated *done);

/* The first nugget from @nugget on that may have a written flake on the read side, or @end. */
u64 sbx_next_written(struct sbx_io *io, u64 nugget, u64 end);
u64 sbx_next_written_on(struct sbx_io *io, unsigned int side, u64 nugget, u64 end);
/*
 * Checks the tags of a nugget on one side. Gives the flakes read, or -EIO if the
 * drive as a whole is failing.
 */
int sbx_check_side(struct sbx_io *io, unsigned int side, u64 nugget, struct sbx_mask *bad);

enum sbx_rewrite {
	SBX_REWRITE_PINNED,	/* flakes that lack their pin's crypt */
	SBX_REWRITE_STALE,	/* those, and others that lack the side's */
	SBX_REWRITE_OLD_KEY,	/* flakes that have the old master key; they keep their crypts */
	SBX_REWRITE_MISSING,	/* flakes that only the other side has */
	SBX_REWRITE_DAMAGED,	/* flakes that only the other side can read */
};

/* A series of rewrites, and what they could not read. It starts zeroed but for the first two. */
struct sbx_pass {
	bool only_read;		/* nothing is written, but counted as if it were */
	bool second;		/* a failed check sets @left, not @error */

	int error;		/* of a flake that is worth another try, or 0 */
	bool left;		/* a flake has been given up for now */
	unsigned int missed;	/* flakes, for whatever cause */
};

/*
 * Writes flakes of a nugget anew, and gives how many, or an error. Those that cannot
 * be read stay as they are, and @pass is told; only SBX_REWRITE_MISSING needs one.
 * May wait for a commit, a merge or a fold.
 */
int sbx_rewrite(struct sbx_io *io, unsigned int side, u64 nugget, enum sbx_rewrite what,
		struct sbx_pass *pass);
/* The same for every side that takes writes. */
int sbx_rewrite_sides(struct sbx_io *io, u64 nugget, enum sbx_rewrite what, struct sbx_pass *pass);

/* How much one step of a job should erase. Neither sleeps. */
sector_t sbx_erase_step_sectors(const struct sbx_io *io);
u32 sbx_erase_step_places(const struct sbx_io *io);
/*
 * Each erases durably what no state refers to, and gives the flakes that it looked
 * at, or an error. Nuggets and spares are numbered within @region, and one call takes
 * at most a step's worth of spares. For an extent, the caller vouches that it is free.
 */
int sbx_erase_nuggets(struct sbx_io *io, struct sbx_region *region, u32 first, u32 end);
int sbx_erase_spares(struct sbx_io *io, struct sbx_region *region, u32 first, u32 end);
int sbx_erase_extent(struct sbx_io *io, sector_t sector, sector_t sectors);
/* Those follow substitutes. This erases what they replace, and gives 0 or an error. */
int sbx_erase_replaced(struct sbx_io *io, sector_t sector, sector_t sectors);

#endif
