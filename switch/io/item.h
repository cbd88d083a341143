/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An item: a read or write of the user's, within one nugget.
 *
 * It takes its range lock and its buffers, starts, and finishes when the drive has
 * answered. One thread at a time has it. It waits for neither of the first two in a
 * thread: whoever grants them queues it.
 *
 * A small item skips the queues where it can, since a hop costs more than its cipher.
 */
#ifndef SBX_ITEM_H
#define SBX_ITEM_H

#include "internal.h"

/* The thread that starts an item. */
enum sbx_starter {
	/* Its bios go out only once it returns, so it must not wait for a second one's memory. */
	SBX_BY_SUBMITTER,
	SBX_BY_WORKER,
	SBX_BY_SLOW_WORKER,	/* may read the tree */
};

struct sbx_item {
	struct sbx_io *io;
	struct bio *bio;
	sector_t sector;
	u64 nugget;
	struct sbx_mask mask;
	bool partial;		/* it covers only part of its first or last flake */
	bool retried;
	bool has_buffers;	/* or has ordered them */
	struct sbx_task task;
	struct sbx_range range;
	struct sbx_order order;
	struct sbx_transfer transfer;
	union {
		struct {
			struct sbx_region *region;
			struct sbx_places places;
			unsigned long rechecks;		/* as of its lookup */
			int error;			/* of the lookup of its records */
			struct sbx_mask misread;	/* guessed to be in their own slots */
		} read;
		struct {
			unsigned int sides;
			struct sbx_change change[SBX_SIDES];
			struct sbx_waiter waiter;
			unsigned long lost_flakes;	/* as of its start */
			bool careful;			/* it has failed once */
			bool after_error;		/* if it works, that error may be over */
		} write;
		struct sbx_held_flush flush;	/* or a FUA write, once it is committed */
	};
};

/* The flags of the user's bio that ours inherit. */
#define SBX_INHERITED_FLAGS (REQ_SYNC | REQ_META | REQ_PRIO | REQ_IDLE | REQ_BACKGROUND)

static inline struct sbx_item *sbx_item_of(struct bio *bio)
{
	return dm_per_bio_data(bio, sizeof(struct sbx_item));
}

static inline struct sbx_item *sbx_item_in(struct sbx_task *task)
{
	return container_of(task, struct sbx_item, task);
}

static inline bool sbx_item_is_small(const struct sbx_item *item)
{
	return item->range.last - item->range.first < SBX_QUICK_FLAKES;
}

/* Whether a bio's completion may take our spinlocks. Its caller may hold others: do not sleep. */
static inline bool sbx_may_finish_here(void)
{
	return !in_interrupt() && !irqs_disabled();
}

static inline blk_status_t sbx_status_of(int error)
{
	if (!error)
		return BLK_STS_OK;
	if (error == -EILSEQ)
		return BLK_STS_PROTECTION;
	return error == -ENOSPC ? BLK_STS_NOSPC : BLK_STS_IOERR;
}

static inline void sbx_item_queue(struct sbx_item *item, enum sbx_lane_kind lane,
				  void (*run)(struct sbx_task *))
{
	sbx_lane_queue(&item->io->lane[lane], &item->task, run);
}

/* None of these sleeps. */
/* Has a worker start an item that holds its range lock. */
void sbx_item_restart(struct sbx_item *item);
/* Takes the range lock, then does the same. */
void sbx_item_lock(struct sbx_item *item);
void sbx_item_unlock(struct sbx_item *item);
/* If false, leave the item alone: it is started again once it has them. */
bool sbx_item_get_buffers(struct sbx_item *item, unsigned int count, bool expanded);
void sbx_item_put_buffers(struct sbx_item *item);
/* Ends the bio; a FUA write first waits for a commit. */
void sbx_item_end(struct sbx_item *item, blk_status_t status);

/* partial.c. For a slow worker, once the item has its buffers. The first ends the item. */
void sbx_read_partial(struct sbx_item *item);
/* Puts the plaintext of whole flakes in the first buffer: the old, with the bio's over it. */
int sbx_fill_partial(struct sbx_item *item);
/* Copies all of the bio, which starts where it does in the buffer's first flake. Never sleeps. */
void sbx_item_copy(struct sbx_item *item, struct sbx_buffer *buffer);

void sbx_read_start(struct sbx_item *item, enum sbx_starter starter);
void sbx_write_start(struct sbx_item *item, enum sbx_starter starter);

#endif
