// SPDX-License-Identifier: GPL-2.0
/* Turns bios into items, and serves flushes. */

#include "item.h"

/* Bounds the writes that wait for places, all of which try again after each commit. */
#define WRITES_IN_FLIGHT 512

size_t sbx_per_bio_size(void)
{
	return sizeof(struct sbx_item);
}

static void queue_bio(struct sbx_io *io, struct sbx_bio_queue *bios, enum sbx_queue queue,
		      struct bio *bio)
{
	spin_lock(&io->lock);
	bio_list_add(&bios->bios, bio);
	/* Once the lock is dropped the bio may end, and the volume with it. */
	queue_work(io->queue[queue], &bios->work);
	spin_unlock(&io->lock);
}

struct bio_list sbx_bios_take(struct sbx_io *io, struct sbx_bio_queue *queue)
{
	struct bio_list bios;

	spin_lock(&io->lock);
	bios = queue->bios;
	bio_list_init(&queue->bios);
	spin_unlock(&io->lock);
	return bios;
}

/* One commit serves all that arrived while the last one ran. */
static void serve_flushes(struct work_struct *work)
{
	struct sbx_io *io = container_of(work, struct sbx_io, flushes.work);
	struct bio_list bios = sbx_bios_take(io, &io->flushes);
	blk_status_t status;
	struct bio *bio;

	if (bio_list_empty(&bios))
		return;
	status = sbx_status_of(sbx_meta_flush(io->table->meta));
	while ((bio = bio_list_pop(&bios))) {
		bio->bi_status = status;
		/* A flush of another batch may have reported the loss of this very write. */
		if (!status && bio_sectors(bio) &&
		    sbx_item_of(bio)->write.lost_flakes != sbx_meta_lost_flakes(io->table->meta))
			bio->bi_status = BLK_STS_IOERR;
		bio_endio(bio);
	}
}

void sbx_item_queue(struct sbx_item *item, enum sbx_queue queue, work_func_t function)
{
	INIT_WORK(&item->work, function);
	queue_work(item->io->queue[queue], &item->work);
}

static void item_granted(struct sbx_range *range)
{
	struct sbx_item *item = container_of(range, struct sbx_item, range);

	if (range->shared)
		sbx_item_queue(item, SBX_QUEUE_READ, sbx_read_work);
	else
		sbx_item_queue(item, SBX_QUEUE_WRITE, sbx_write_work);
}

void sbx_item_lock(struct sbx_item *item)
{
	if (sbx_range_lock(&item->io->ranges, &item->range))
		item_granted(&item->range);
}

void sbx_item_unlock(struct sbx_item *item)
{
	sbx_range_unlock(&item->io->ranges, &item->range);
}

void sbx_item_end(struct sbx_item *item, blk_status_t status)
{
	struct sbx_io *io = item->io;
	struct bio *bio = item->bio;

	sbx_item_unlock(item);
	if (bio_op(bio) == REQ_OP_WRITE) {
		up(&io->write_slots);
		if (!status && (bio->bi_opf & REQ_FUA)) {
			queue_bio(io, &io->flushes, SBX_QUEUE_SLOW, bio);
			return;
		}
	}
	bio->bi_status = status;
	bio_endio(bio);
}

static void start_item(struct sbx_io *io, struct sbx_item *item, struct bio *bio)
{
	unsigned int shift = sbx_flake_sectors_shift(io->table), flakes = bio_sectors(bio) >> shift;
	u64 flake = item->sector >> shift;

	item->nugget = flake >> io->table->super.nugget_shift;
	item->mask = sbx_mask_range(flake - (item->nugget << io->table->super.nugget_shift),
				    flakes);
	item->range.first = flake;
	item->range.last = flake + flakes - 1;
	item->range.shared = bio_op(bio) == REQ_OP_READ;
	item->range.granted = item_granted;
	item->retried = false;
	if (!item->range.shared) {
		item->write.waiter = (struct sbx_waiter){};
		item->write.lost_flakes = sbx_meta_lost_flakes(io->table->meta);
		item->write.after_error = READ_ONCE(io->write_error);
		down(&io->write_slots);
	}
	sbx_item_lock(item);
}

static bool bio_is_servable(const struct sbx_io *io, const struct bio *bio, sector_t sector)
{
	enum req_op op = bio_op(bio);

	if (!IS_ALIGNED(sector << SECTOR_SHIFT | bio->bi_iter.bi_size, sbx_flake_size(io->table)))
		return false;
	return op == REQ_OP_READ ||
	       ((op == REQ_OP_WRITE || op == REQ_OP_DISCARD) && !io->table->read_only);
}

void sbx_io_submit(struct sbx_io *io, struct bio *bio, sector_t sector)
{
	struct sbx_item *item = sbx_item_of(bio);

	item->io = io;
	item->bio = bio;
	item->sector = sector;
	WRITE_ONCE(io->submitted, READ_ONCE(io->submitted) + 1);

	/* The core sends a PREFLUSH as a bio of its own. */
	if (!io->table->active)
		bio_io_error(bio);
	else if (bio->bi_opf & REQ_PREFLUSH)
		queue_bio(io, &io->flushes, SBX_QUEUE_SLOW, bio);
	else if (!bio_is_servable(io, bio, sector))
		bio_io_error(bio);
	else if (!bio_sectors(bio))
		bio_endio(bio);
	else if (bio_op(bio) == REQ_OP_DISCARD)
		queue_bio(io, &io->discards, SBX_QUEUE_DISCARD, bio);
	else
		start_item(io, item, bio);
}

unsigned long sbx_io_submitted(const struct sbx_io *io)
{
	return READ_ONCE(io->submitted);
}

void sbx_submit_init(struct sbx_io *io)
{
	sema_init(&io->write_slots, WRITES_IN_FLIGHT);
	INIT_WORK(&io->flushes.work, serve_flushes);
}
