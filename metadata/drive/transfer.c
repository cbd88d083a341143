// SPDX-License-Identifier: GPL-2.0
/* Bios to the drive. */

#include <linux/blk-cgroup.h>
#include <linux/blkdev.h>
#include <linux/ioprio.h>

#include "internal.h"

void sbx_transfer_start(struct sbx_transfer *transfer, void (*done)(struct sbx_transfer *))
{
	atomic_set(&transfer->pending, 1);
	transfer->status = BLK_STS_OK;
	transfer->done = done;
}

/*
 * A write may fail because the drive was reset, which empties its cache, or is
 * full, and cut the last write short. FUA may be a flush.
 */
static void drive_count_failure(struct sbx_drive *drive, const struct bio *bio)
{
	if (bio_op(bio) != REQ_OP_WRITE || !bdev_write_cache(drive->bdev))
		return;
	WRITE_ONCE(drive->was_full, bio->bi_status == BLK_STS_NOSPC);
	if (bio->bi_opf & REQ_FUA)
		atomic_inc(&drive->failed_flushes);
	else
		atomic_inc(&drive->failed_writes);
}

static void transfer_end_io(struct bio *bio)
{
	struct sbx_transfer *transfer = bio->bi_private;

	if (bio->bi_status) {
		/* Our user takes that one for a failure of our own authentication. */
		WRITE_ONCE(transfer->status,
			   bio->bi_status == BLK_STS_PROTECTION ? BLK_STS_IOERR : bio->bi_status);
		drive_count_failure(transfer->drive, bio);
	}
	bio_put(bio);
	if (atomic_dec_and_test(&transfer->pending))
		transfer->done(transfer);
}

static struct bio *drive_new_bio(struct sbx_drive *drive, blk_opf_t opf, sector_t sector,
				 unsigned int vectors)
{
	struct bio *bio = bio_alloc_bioset(drive->bdev, vectors, opf, GFP_NOIO, &drive->bios);

	bio->bi_iter.bi_sector = drive->offset + sector;
	return bio;
}

static void drive_attach(struct sbx_drive *drive, struct sbx_transfer *transfer, struct bio *bio)
{
	if (bio_op(bio) == REQ_OP_WRITE)
		atomic64_add(bio_sectors(bio), &drive->sectors_written);
	WRITE_ONCE(transfer->drive, drive);
	bio->bi_private = transfer;
	bio->bi_end_io = transfer_end_io;
	atomic_inc(&transfer->pending);
}

/* Everybody may be waiting for this bio, so its submitter's limits must not hold it back. */
static void drive_submit(struct sbx_drive *drive, struct sbx_transfer *transfer, struct bio *bio)
{
	drive_attach(drive, transfer, bio);
	bio_associate_blkg_from_css(bio, blkcg_root_css);
	submit_bio_noacct(bio);
}

/*
 * A request's flakes move with its priority, and at its cgroup's cost. But it has locks and
 * buffers that others need, so the drive's limits must book that as a debt, and not delay it.
 */
static void drive_submit_flakes(struct sbx_drive *drive, struct sbx_transfer *transfer,
				struct bio *bio, const struct sbx_buffer *buffer)
{
	struct bio *request = buffer->request;

	if (request)
		bio->bi_ioprio = request->bi_ioprio;
	/* A scheduler may leave the idle class waiting for seconds. */
	if (buffer->awaited && IOPRIO_PRIO_CLASS(bio->bi_ioprio) == IOPRIO_CLASS_IDLE)
		bio->bi_ioprio = IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, (IOPRIO_NR_LEVELS - 1));
	/* A loop device would do its own I/O in the cgroup, and without the flag. */
	if (!SBX_PASSES_CGROUPS || !request || (buffer->awaited && drive->is_loop)) {
		drive_submit(drive, transfer, bio);
		return;
	}
	if (sbx_has_io_cgroups())
		bio->bi_opf |= drive->unthrottled;
	drive_attach(drive, transfer, bio);
	/* Only the core knows the cgroup, which for writeback is not the submitter's. */
	dm_submit_bio_remap(request, bio);
}

void sbx_transfer_block(struct sbx_drive *drive, struct sbx_transfer *transfer, blk_opf_t opf,
			u64 block, void *data)
{
	sector_t sector = sbx_drive_sector_now(drive, block * SBX_BLOCK_SECTORS);
	struct bio *bio = drive_new_bio(drive, opf | REQ_SYNC | REQ_META, sector, 1);

	__bio_add_page(bio, virt_to_page(data), SBX_BLOCK_SIZE, offset_in_page(data));
	drive_submit(drive, transfer, bio);
}

/* One bio for each run of slots that adjoin on the drive, whichever flakes they hold. */
static noinline void transfer_shuffled(struct sbx_drive *drive, struct sbx_transfer *transfer,
				       blk_opf_t opf, sector_t sector, struct sbx_buffer *buffer,
				       struct sbx_mask mask)
{
	unsigned int shift = buffer->flake_shift, flake, slot, end;
	unsigned int lowest = SBX_MAX_SLOTS, highest = 0;
	unsigned int sectors = 1U << (shift - SECTOR_SHIFT);
	u8 holds[SBX_MAX_SLOTS + 1] = {};	/* the flake + 1 */

	for (flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		slot = sbx_buffer_slot(buffer, flake);
		/* A flake whose record is lost, or not read yet, may not be in its own slot. */
		if (WARN_ON_ONCE(slot >= SBX_MAX_SLOTS) || (slot == flake && holds[slot]))
			continue;
		holds[slot] = flake + 1;
		lowest = min(lowest, slot);
		highest = max(highest, slot);
	}
	for (slot = lowest; slot <= highest; slot = end) {
		sector_t start;
		struct bio *bio;

		end = slot + 1;
		if (!holds[slot])
			continue;
		start = sbx_drive_sector_now(drive, sector + slot * sectors);
		while (holds[end] && sbx_drive_sector_now(drive, sector + end * sectors) ==
				     start + (end - slot) * sectors)
			end++;
		bio = drive_new_bio(drive, opf, start, end - slot);
		for (; slot < end; slot++) {
			unsigned int offset = (holds[slot] - 1 - buffer->first) << shift;

			__bio_add_page(bio, buffer->pages[offset / PAGE_SIZE], 1U << shift,
				       offset_in_page(offset));
		}
		drive_submit_flakes(drive, transfer, bio, buffer);
	}
}

void sbx_transfer_flakes(struct sbx_drive *drive, struct sbx_transfer *transfer, blk_opf_t opf,
			 sector_t sector, struct sbx_buffer *buffer, struct sbx_mask mask)
{
	unsigned int shift = buffer->flake_shift, flake, run;

	if (sbx_mask_any(sbx_mask_and(mask, buffer->displaced)) ||
	    sbx_drive_has_substitute(drive, sector, shift)) {
		transfer_shuffled(drive, transfer, opf, sector, buffer, mask);
		return;
	}
	for (flake = 0; sbx_mask_seek(mask, &flake); flake += run) {
		unsigned int offset = (flake - buffer->first) << shift, end;
		struct bio *bio;

		run = sbx_mask_run(mask, flake);
		end = offset + (run << shift);
		bio = drive_new_bio(drive, opf, sector + (flake << (shift - SECTOR_SHIFT)),
				    DIV_ROUND_UP(end, PAGE_SIZE) - offset / PAGE_SIZE);
		while (offset < end) {
			unsigned int bytes = min_t(unsigned int, end - offset,
						   PAGE_SIZE - offset_in_page(offset));

			__bio_add_page(bio, buffer->pages[offset / PAGE_SIZE], bytes,
				       offset_in_page(offset));
			offset += bytes;
		}
		drive_submit_flakes(drive, transfer, bio, buffer);
	}
}

static void batch_done(struct sbx_transfer *transfer)
{
	complete(&container_of(transfer, struct sbx_batch, transfer)->done);
}

void sbx_batch_start(struct sbx_batch *batch)
{
	init_completion(&batch->done);
	sbx_transfer_start(&batch->transfer, batch_done);
}

/* Callers give other errors a meaning of their own: -EAGAIN is a call to wait. */
static int plain_error(int error)
{
	return !error || error == -ENOSPC || error == -ENODATA ? error : -EIO;
}

int sbx_batch_wait(struct sbx_batch *batch)
{
	if (!sbx_transfer_finish(&batch->transfer))
		wait_for_completion_io(&batch->done);
	return plain_error(blk_status_to_errno(batch->transfer.status));
}

int sbx_drive_block(struct sbx_drive *drive, blk_opf_t opf, u64 block, void *data)
{
	struct sbx_batch batch;

	sbx_batch_start(&batch);
	sbx_transfer_block(drive, &batch.transfer, opf, block, data);
	return sbx_batch_wait(&batch);
}

static int drive_move_flakes(struct sbx_drive *drive, blk_opf_t opf, sector_t sector,
			     struct sbx_buffer *buffer, struct sbx_mask mask)
{
	struct sbx_batch batch;

	sbx_batch_start(&batch);
	sbx_transfer_flakes(drive, &batch.transfer, opf, sector, buffer, mask);
	return sbx_batch_wait(&batch);
}

/*
 * When the filesystem under it fills up, a loop device of recent kernels reports
 * a short write as whole. What an overwrite or a merge replaces would be lost.
 */
int sbx_drive_confirm(struct sbx_drive *drive, sector_t sector, struct sbx_buffer *buffer,
		      struct sbx_mask mask)
{
	struct sbx_mask displaced = sbx_mask_and(mask, buffer->displaced);
	struct sbx_mask in_order = sbx_mask_minus(mask, displaced);
	unsigned int flake, run;
	u8 written[SBX_TAG_SIZE];

	for (flake = 0; drive->is_loop && sbx_mask_seek(mask, &flake); flake += run) {
		u8 *end;

		/* A displaced flake may end a bio, or make a lone one the end of its own. */
		run = max(sbx_mask_run(in_order, flake), 1U);
		if (run == 1 && !sbx_mask_any(displaced))
			continue;
		end = sbx_buffer_flake(buffer, flake + run - 1) + (1U << buffer->flake_shift) -
		      sizeof(written);
		memcpy(written, end, sizeof(written));
		if (!drive_move_flakes(drive, REQ_OP_READ, sector, buffer,
				       sbx_mask_range(flake + run - 1, 1)) &&
		    memcmp(written, end, sizeof(written)))
			return -ENOSPC;
	}
	return 0;
}

int sbx_drive_flakes(struct sbx_drive *drive, blk_opf_t opf, sector_t sector,
		     struct sbx_buffer *buffer, struct sbx_mask mask)
{
	int r = drive_move_flakes(drive, opf, sector, buffer, mask);

	if (r || !op_is_write(opf))
		return r;
	return sbx_drive_confirm(drive, sector, buffer, mask);
}

int sbx_drive_salvage(struct sbx_drive *drive, sector_t sector, struct sbx_buffer *buffer,
		      struct sbx_mask mask, struct sbx_mask *unreadable)
{
	unsigned int flake;
	int error = 0;

	if (!sbx_drive_flakes(drive, REQ_OP_READ, sector, buffer, mask))
		return 0;
	for (flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		int r = sbx_drive_flakes(drive, REQ_OP_READ, sector, buffer,
					 sbx_mask_range(flake, 1));

		if (!r)
			continue;
		sbx_mask_set(unreadable, flake);
		if (error != -EIO)
			error = r == -ENODATA ? r : -EIO;
	}
	return error;
}

bool sbx_drive_answers(struct sbx_drive *drive)
{
	return !sbx_drive_block(drive, REQ_OP_READ, SBX_SUPER_FIRST, drive->probe) ||
	       !sbx_drive_block(drive, REQ_OP_READ, SBX_SUPER_SECOND, drive->probe) ||
	       (drive->head.far &&
		!sbx_drive_block(drive, REQ_OP_READ, drive->head.far, drive->probe));
}

int sbx_drive_flush(struct sbx_drive *drive)
{
	int r = blkdev_issue_flush(drive->bdev);

	if (r) {
		WRITE_ONCE(drive->was_full, r == -ENOSPC);
		atomic_inc(&drive->failed_flushes);
	}
	return plain_error(r);
}

static struct bio *clearing_bio(struct sbx_drive *drive, enum req_op op, sector_t sector,
				unsigned int bytes)
{
	unsigned int pages = op == REQ_OP_WRITE ? DIV_ROUND_UP(bytes, PAGE_SIZE) : 0;
	struct bio *bio = drive_new_bio(drive, op, sector, pages);

	while (pages--)
		__bio_add_page(bio, ZERO_PAGE(0),
			       min_t(unsigned int, bytes - bio->bi_iter.bi_size, PAGE_SIZE), 0);
	bio->bi_iter.bi_size = bytes;
	return bio;
}

/* Not blkdev_issue_*(): the bios that wait for us may hold all of the reserve that those use. */
static int drive_clear(struct sbx_drive *drive, enum req_op op, unsigned int limit,
		       sector_t sector, sector_t sectors)
{
	struct sbx_batch batch;

	limit = round_down(min_t(unsigned int, limit, UINT_MAX >> SECTOR_SHIFT), SBX_BLOCK_SECTORS);
	if (!limit)
		return -EOPNOTSUPP;
	sbx_batch_start(&batch);
	while (sectors) {
		unsigned int part = min_t(sector_t, sectors, limit);

		drive_submit(drive, &batch.transfer,
			     clearing_bio(drive, op, sector, part << SECTOR_SHIFT));
		sector += part;
		sectors -= part;
	}
	return sbx_batch_wait(&batch);
}

bool sbx_drive_is_blank(struct sbx_drive *drive, sector_t sector, unsigned int bytes, void *scratch)
{
	struct bio *bio = drive_new_bio(drive, REQ_OP_READ, sector, 1);
	struct sbx_batch batch;

	__bio_add_page(bio, virt_to_page(scratch), bytes, offset_in_page(scratch));
	sbx_batch_start(&batch);
	drive_submit(drive, &batch.transfer, bio);
	return !sbx_batch_wait(&batch) && !memchr_inv(scratch, 0, bytes);
}

int sbx_drive_discard(struct sbx_drive *drive, sector_t sector, sector_t sectors)
{
	return drive_clear(drive, REQ_OP_DISCARD, bdev_max_discard_sectors(drive->bdev), sector,
			   sectors);
}

int sbx_drive_secure_erase(struct sbx_drive *drive, sector_t sector, sector_t sectors)
{
	return drive_clear(drive, REQ_OP_SECURE_ERASE, bdev_max_secure_erase_sectors(drive->bdev),
			   sector, sectors);
}

int sbx_drive_zero(struct sbx_drive *drive, sector_t sector, sector_t sectors)
{
	return drive_clear(drive, REQ_OP_WRITE, BIO_MAX_VECS * PAGE_SECTORS, sector, sectors);
}
