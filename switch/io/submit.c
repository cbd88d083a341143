// SPDX-License-Identifier: GPL-2.0
/* Turns bios into items, and serves flushes. */

#include "item.h"

/* Bounds the writes that wait for places, all of which try again after each commit. */
#define WRITES_IN_FLIGHT 512

size_t sbx_per_bio_size(void)
{
	return sizeof(struct sbx_item);
}

static void queue_bio(struct sbx_io *io, struct sbx_bio_queue *bios, struct bio *bio)
{
	spin_lock(&io->lock);
	bio_list_add(&bios->bios, bio);
	/* Once the lock is dropped the bio may end, and the volume with it. */
	queue_work(bios->queue, &bios->work);
	spin_unlock(&io->lock);
}

/* If the suspend is one that does not flush, the core sends the bio again at the resume. */
static void end_held_flush(struct sbx_held_flush *flush)
{
	struct sbx_item *item = container_of(flush, struct sbx_item, flush);

	if (flush->error && READ_ONCE(item->io->table->suspending))
		item->bio->bi_status = BLK_STS_DM_REQUEUE;
	else
		item->bio->bi_status = sbx_status_of(flush->error);
	bio_endio(item->bio);
}

static void end_flush(struct sbx_item *item, int result)
{
	struct sbx_meta *meta = item->io->table->meta;

	/* A flush of another batch may have reported the loss of this very write. */
	if (result >= 0 && bio_sectors(item->bio) &&
	    item->write.lost_flakes != sbx_meta_lost_flakes(meta))
		result = -EIO;
	if (result == SBX_FLUSH_MUST_WAIT) {
		item->flush.done = end_held_flush;
		sbx_meta_hold_flush(meta, &item->flush);
		return;
	}
	item->bio->bi_status = sbx_status_of(result);
	bio_endio(item->bio);
}

/* One commit serves all that arrived while the last one ran. */
static void serve_flushes(struct work_struct *work)
{
	struct sbx_io *io = container_of(work, struct sbx_io, flushes.work);
	bool has_write = false, repeat;
	struct bio_list bios;
	struct bio *bio;
	int r;

	spin_lock(&io->lock);
	bios = io->flushes.bios;
	bio_list_init(&io->flushes.bios);
	spin_unlock(&io->lock);
	if (bio_list_empty(&bios))
		return;
	r = sbx_meta_flush(io->table->meta);

	/* As follows_loss(), for writes in flight. A flush that works much later ends that. */
	bio_list_for_each(bio, &bios)
		has_write |= bio_sectors(bio) != 0;
	repeat = (has_write || r >= 0) && sbx_meta_take_loss(io->table->meta);
	while ((bio = bio_list_pop(&bios)))
		end_flush(sbx_item_of(bio), repeat && r >= 0 && bio_sectors(bio) ? -EIO : r);
}

static void start_item(struct sbx_item *item, enum sbx_starter starter)
{
	if (item->range.shared)
		sbx_read_start(item, starter);
	else
		sbx_write_start(item, starter);
}

static void start_task(struct sbx_task *task)
{
	start_item(sbx_item_in(task), SBX_BY_WORKER);
}

void sbx_item_restart(struct sbx_item *item)
{
	sbx_item_queue(item, item->range.shared ? SBX_LANE_READ : SBX_LANE_WRITE, start_task);
}

static void item_granted(struct sbx_range *range)
{
	sbx_item_restart(container_of(range, struct sbx_item, range));
}

void sbx_item_lock(struct sbx_item *item)
{
	if (sbx_range_lock(&item->io->ranges, &item->range))
		sbx_item_restart(item);
}

void sbx_item_unlock(struct sbx_item *item)
{
	sbx_range_unlock(&item->io->ranges, &item->range);
}

static struct sbx_pool *pool_of(const struct sbx_item *item)
{
	return item->range.shared ? &item->io->read_pool : &item->io->write_pool;
}

static void item_has_buffers(struct sbx_order *order)
{
	sbx_item_restart(container_of(order, struct sbx_item, order));
}

bool sbx_item_get_buffers(struct sbx_item *item, unsigned int count, bool expanded)
{
	if (item->has_buffers)
		return true;
	item->has_buffers = true;
	item->order.mask = item->mask;
	item->order.count = count;
	item->order.expanded = expanded;
	item->order.request = item->bio;
	item->order.filled = item_has_buffers;
	return sbx_buffers_order(pool_of(item), &item->order);
}

void sbx_item_put_buffers(struct sbx_item *item)
{
	unsigned int i;

	for (i = 0; i < item->order.count; i++)
		sbx_buffer_put(pool_of(item), item->order.buffer[i]);
	item->has_buffers = false;
}

void sbx_item_end(struct sbx_item *item, blk_status_t status)
{
	struct sbx_io *io = item->io;
	struct bio *bio = item->bio;

	sbx_item_unlock(item);
	if (bio_op(bio) == REQ_OP_WRITE) {
		up(&io->write_slots);
		if (!status && (bio->bi_opf & REQ_FUA)) {
			queue_bio(io, &io->flushes, bio);
			return;
		}
	}
	bio->bi_status = status;
	bio_endio(bio);
}

/* Others are left to the workers, which spread them over the CPUs. */
static bool suits_submitter(const struct sbx_item *item)
{
	return sbx_item_is_small(item) && op_is_sync(item->bio->bi_opf);
}

static void submit_item(struct sbx_io *io, struct sbx_item *item, struct bio *bio)
{
	unsigned int shift = sbx_flake_sectors_shift(io->table);
	sector_t end = item->sector + bio_sectors(bio);
	u64 flake = item->sector >> shift;
	unsigned int flakes = ((end - 1) >> shift) - flake + 1;

	item->partial = !IS_ALIGNED(item->sector | end, BIT(shift));
	item->nugget = flake >> io->table->super.nugget_shift;
	item->mask = sbx_mask_range(flake - (item->nugget << io->table->super.nugget_shift),
				    flakes);
	item->range.first = flake;
	item->range.last = flake + flakes - 1;
	item->range.shared = bio_op(bio) == REQ_OP_READ;
	item->range.granted = item_granted;
	item->retried = false;
	item->has_buffers = false;
	if (!item->range.shared) {
		item->write.waiter = (struct sbx_waiter){};
		item->write.lost_flakes = sbx_meta_lost_flakes(io->table->meta);
		item->write.careful = false;
		item->write.after_error = READ_ONCE(io->write_error);
		down(&io->write_slots);
	}
	if (!suits_submitter(item))
		sbx_item_lock(item);
	else if (sbx_range_lock(&io->ranges, &item->range))
		start_item(item, SBX_BY_SUBMITTER);
}

static bool bio_is_servable(const struct sbx_io *io, const struct bio *bio, sector_t sector)
{
	enum req_op op = bio_op(bio);

	if (!IS_ALIGNED(sector << SECTOR_SHIFT | bio->bi_iter.bi_size, sbx_sector_size(io->table)))
		return false;
	return op == REQ_OP_READ ||
	       ((op == REQ_OP_WRITE || op == REQ_OP_DISCARD) && !io->table->read_only);
}

/*
 * Most dm cores drop the error of a write's PREFLUSH, and send the write all the same.
 * It may be a journal's commit record, which must not vouch for what was lost.
 */
static bool follows_loss(struct sbx_io *io, const struct bio *bio)
{
	return bio->bi_opf & REQ_FUA && sbx_meta_take_loss(io->table->meta);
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
		queue_bio(io, &io->flushes, bio);
	else if (!bio_is_servable(io, bio, sector) || follows_loss(io, bio))
		bio_io_error(bio);
	else if (!bio_sectors(bio))
		bio_endio(bio);
	else if (bio_op(bio) == REQ_OP_DISCARD)
		queue_bio(io, &io->discards, bio);
	else
		submit_item(io, item, bio);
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
