// SPDX-License-Identifier: GPL-2.0
/* Turns bios into work items, and serves flushes. */

#include "item.h"

/* Bounds the writes that wait for places, all of which try again after each commit. */
#define WRITES_IN_FLIGHT 512

size_t sbx_per_bio_size(void)
{
	return sizeof(struct sbx_io);
}

static void bios_add(struct sbx_volume *volume, struct sbx_bio_queue *bios, enum sbx_queue queue,
		     struct bio *bio)
{
	spin_lock(&volume->lock);
	bio_list_add(&bios->bios, bio);
	/* Once the lock is dropped the bio may end, and the volume with it. */
	queue_work(volume->queue[queue], &bios->work);
	spin_unlock(&volume->lock);
}

struct bio_list sbx_bios_take(struct sbx_volume *volume, struct sbx_bio_queue *queue)
{
	struct bio_list bios;

	spin_lock(&volume->lock);
	bios = queue->bios;
	bio_list_init(&queue->bios);
	spin_unlock(&volume->lock);
	return bios;
}

/* One commit serves all that arrived while the last one ran. */
static void serve_flushes(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(work, struct sbx_volume, flushes.work);
	struct bio_list bios = sbx_bios_take(volume, &volume->flushes);
	blk_status_t status;
	struct bio *bio;

	if (bio_list_empty(&bios))
		return;
	status = sbx_status_of(sbx_meta_flush(volume->meta));
	while ((bio = bio_list_pop(&bios))) {
		bio->bi_status = status;
		/* A flush of another batch may have reported the loss of this very write. */
		if (!status && bio_sectors(bio) &&
		    sbx_io_of(bio)->write.lost_flakes != sbx_meta_lost_flakes(volume->meta))
			bio->bi_status = BLK_STS_IOERR;
		bio_endio(bio);
	}
}

void sbx_io_queue(struct sbx_io *io, enum sbx_queue queue, work_func_t function)
{
	INIT_WORK(&io->work, function);
	queue_work(io->volume->queue[queue], &io->work);
}

static void granted(struct sbx_range *range)
{
	struct sbx_io *io = container_of(range, struct sbx_io, range);

	if (range->shared)
		sbx_io_queue(io, SBX_QUEUE_READ, sbx_read_work);
	else
		sbx_io_queue(io, SBX_QUEUE_WRITE, sbx_write_work);
}

void sbx_io_lock(struct sbx_io *io)
{
	if (sbx_range_lock(&io->volume->ranges, &io->range))
		granted(&io->range);
}

void sbx_io_unlock(struct sbx_io *io)
{
	sbx_range_unlock(&io->volume->ranges, &io->range);
}

void sbx_io_end(struct sbx_io *io, blk_status_t status)
{
	struct sbx_volume *volume = io->volume;
	struct bio *bio = io->bio;

	sbx_io_unlock(io);
	if (bio_op(bio) == REQ_OP_WRITE) {
		up(&volume->write_slots);
		if (!status && (bio->bi_opf & REQ_FUA)) {
			bios_add(volume, &volume->flushes, SBX_QUEUE_SLOW, bio);
			return;
		}
	}
	bio->bi_status = status;
	bio_endio(bio);
}

static void start_item(struct sbx_volume *volume, struct sbx_io *io, struct bio *bio)
{
	unsigned int shift = sbx_flake_sectors_shift(volume), flakes = bio_sectors(bio) >> shift;
	u64 flake = io->sector >> shift;

	io->nugget = flake >> volume->super.nugget_shift;
	io->mask = sbx_mask_range(flake - (io->nugget << volume->super.nugget_shift), flakes);
	io->range.first = flake;
	io->range.last = flake + flakes - 1;
	io->range.shared = bio_op(bio) == REQ_OP_READ;
	io->range.granted = granted;
	io->retried = false;
	if (!io->range.shared) {
		io->write.waiter = (struct sbx_waiter){};
		io->write.lost_flakes = sbx_meta_lost_flakes(volume->meta);
		io->write.after_error = READ_ONCE(volume->write_error);
		down(&volume->write_slots);
	}
	sbx_io_lock(io);
}

static bool is_servable(const struct sbx_volume *volume, const struct bio *bio, sector_t sector)
{
	enum req_op op = bio_op(bio);

	if (!IS_ALIGNED(sector << SECTOR_SHIFT | bio->bi_iter.bi_size,
			sbx_volume_flake_size(volume)))
		return false;
	return op == REQ_OP_READ ||
	       ((op == REQ_OP_WRITE || op == REQ_OP_DISCARD) && !volume->read_only);
}

void sbx_volume_submit(struct sbx_volume *volume, struct bio *bio, sector_t sector)
{
	struct sbx_io *io = sbx_io_of(bio);

	io->volume = volume;
	io->bio = bio;
	io->sector = sector;
	WRITE_ONCE(volume->user_ios, READ_ONCE(volume->user_ios) + 1);

	/* The core sends a PREFLUSH as a bio of its own. */
	if (!volume->active)
		bio_io_error(bio);
	else if (bio->bi_opf & REQ_PREFLUSH)
		bios_add(volume, &volume->flushes, SBX_QUEUE_SLOW, bio);
	else if (!is_servable(volume, bio, sector))
		bio_io_error(bio);
	else if (!bio_sectors(bio))
		bio_endio(bio);
	else if (bio_op(bio) == REQ_OP_DISCARD)
		bios_add(volume, &volume->discards, SBX_QUEUE_DISCARD, bio);
	else
		start_item(volume, io, bio);
}

void sbx_io_init(struct sbx_volume *volume)
{
	sbx_ranges_init(&volume->ranges);
	sema_init(&volume->write_slots, WRITES_IN_FLIGHT);
	INIT_WORK(&volume->flushes.work, serve_flushes);
}
