/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An item: a read or write of the user's, within one nugget.
 *
 * It takes its range lock, starts on a workqueue, and finishes on another when
 * the drive has answered. One thread at a time has it.
 */
#ifndef SBX_ITEM_H
#define SBX_ITEM_H

#include "internal.h"

struct sbx_item {
	struct sbx_io *io;
	struct bio *bio;
	sector_t sector;
	u64 nugget;
	struct sbx_mask mask;
	bool retried;
	struct work_struct work;
	struct sbx_range range;
	struct sbx_transfer transfer;
	union {
		struct {
			struct sbx_region *region;
			struct sbx_buffer *buffer;
			struct sbx_places places;
			unsigned long rechecks;		/* as of its lookup */
		} read;
		struct {
			unsigned int sides;
			struct sbx_change change[SBX_SIDES];
			struct sbx_waiter waiter;
			unsigned long lost_flakes;	/* as of its start */
			bool after_error;		/* if it works, that error may be over */
		} write;
	};
};

/* The flags of the user's bio that ours inherit. */
#define SBX_INHERITED_FLAGS (REQ_SYNC | REQ_META | REQ_PRIO | REQ_IDLE | REQ_BACKGROUND)

static inline struct sbx_item *sbx_item_of(struct bio *bio)
{
	return dm_per_bio_data(bio, sizeof(struct sbx_item));
}

static inline blk_status_t sbx_status_of(int error)
{
	if (!error)
		return BLK_STS_OK;
	return error == -ENOSPC ? BLK_STS_NOSPC : BLK_STS_IOERR;
}

/* None of these sleeps. */
void sbx_item_queue(struct sbx_item *item, enum sbx_queue queue, work_func_t function);
/* Takes the range lock, then starts the item. */
void sbx_item_lock(struct sbx_item *item);
void sbx_item_unlock(struct sbx_item *item);
/* Ends the bio; a FUA write first waits for a commit. */
void sbx_item_end(struct sbx_item *item, blk_status_t status);
struct bio_list sbx_bios_take(struct sbx_io *io, struct sbx_bio_queue *queue);

void sbx_read_work(struct work_struct *work);
void sbx_write_work(struct work_struct *work);

#endif
