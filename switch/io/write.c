// SPDX-License-Identifier: GPL-2.0
/* Writes: encrypted into a private buffer for each side, and recorded once the drive has them. */

#include "item.h"

static void put_buffers(struct sbx_io *io)
{
	unsigned int i;

	for (i = 0; i < io->write.sides; i++)
		sbx_buffer_put(&io->volume->write_pool, io->write.change[i].buffer);
}

/*
 * An overwrite needs a new place, which a full thin drive refuses where it would
 * take the old one. So it is tried once more, through the reserve.
 */
static bool may_retry(const struct sbx_io *io)
{
	const struct sbx_change *changes = io->write.change;

	return !io->retried &&
	       sbx_mask_any(sbx_mask_or(changes[0].places.flakes[SBX_AWAY],
					changes[io->write.sides - 1].places.flakes[SBX_AWAY]));
}

static blk_status_t confirm(struct sbx_io *io)
{
	struct sbx_change *change;
	unsigned int place;
	int r = 0;

	for (change = io->write.change; change < io->write.change + io->write.sides; change++)
		for (place = 0; !r && place < SBX_PLACES; place++)
			r = sbx_drive_confirm(&io->volume->drive, change->places.sector[place],
					      change->buffer, change->places.flakes[place]);
	return sbx_status_of(r);
}

static void finish(struct sbx_io *io)
{
	struct sbx_change *changes = io->write.change;
	blk_status_t status = io->transfer.status;
	struct sbx_volume *volume = io->volume;
	bool stale = false;
	unsigned int i;

	if (!status && volume->drive.is_loop)
		status = confirm(io);
	if (status) {
		sbx_changes_abort(changes, io->write.sides);
		sbx_note_write_error(volume, io->sector, status == BLK_STS_NOSPC ? -ENOSPC : -EIO);
	} else {
		sbx_changes_apply(changes, io->write.sides);
		if (io->write.after_error && !io->retried)
			sbx_note_write(volume, io->sector, bio_sectors(io->bio),
				       changes->was_empty);
		atomic64_add(bio_sectors(io->bio), &volume->user_sectors);
		for (i = 0; i < io->write.sides; i++)
			stale |= changes[i].places.crypt !=
				 volume->policy.crypt[changes[i].region->side];
	}
	put_buffers(io);
	if (status && may_retry(io)) {
		io->retried = true;
		sbx_io_queue(io, SBX_QUEUE_WRITE, sbx_write_work);
		return;
	}
	if (stale)
		sbx_note_touch(volume, io->nugget, SBX_NO_FLAKES);
	sbx_io_end(io, status);
}

static void finish_work(struct work_struct *work)
{
	finish(container_of(work, struct sbx_io, work));
}

static void transferred(struct sbx_transfer *transfer)
{
	sbx_io_queue(container_of(transfer, struct sbx_io, transfer), SBX_QUEUE_DONE, finish_work);
}

static void issue(struct sbx_io *io)
{
	blk_opf_t opf = REQ_OP_WRITE | (io->bio->bi_opf & SBX_INHERITED_FLAGS);
	struct sbx_change *change;
	unsigned int place;

	sbx_transfer_start(&io->transfer, transferred);
	for (change = io->write.change; change < io->write.change + io->write.sides; change++)
		for (place = 0; place < SBX_PLACES; place++)
			sbx_transfer_flakes(&io->volume->drive, &io->transfer, opf,
					    change->places.sector[place], change->buffer,
					    change->places.flakes[place]);
	if (sbx_transfer_finish(&io->transfer))
		finish(io);
}

/* Counts each side that is prepared, even if a later one fails. */
static int prepare(struct sbx_io *io, struct sbx_plan plans[SBX_SIDES], bool may_block)
{
	struct sbx_volume *volume = io->volume;
	unsigned int hint = sbx_bio_write_hint(io->bio), side;

	io->write.sides = 0;
	for (side = 0; side < SBX_SIDES; side++) {
		struct sbx_change *change = &io->write.change[io->write.sides];
		struct sbx_plan *plan = &plans[io->write.sides];
		int r;

		if (!sbx_side_takes_writes(&volume->policy, side))
			continue;
		change->region = sbx_meta_region_at(volume->meta, side, io->nugget);
		change->nugget = io->nugget - change->region->first_nugget;
		change->mask = io->mask;
		change->by_job = false;
		change->use_reserve = io->retried;
		sbx_plan(volume, change->region, io->nugget, io->mask,
			 hint < SBX_HINTS ? volume->policy.hint[hint] : 0, plan);
		change->crypts = plan->crypts;
		r = sbx_change_prepare(change, &io->write.waiter, may_block);
		if (r)
			return r;
		io->write.sides++;
	}
	return 0;
}

/* The submitter may change its pages at any time, and both sides must hold the same. */
static void copy_plaintext(struct sbx_io *io, struct sbx_buffer **buffers)
{
	unsigned int offset = 0, bytes;
	struct bvec_iter iter = io->bio->bi_iter;

	for (; iter.bi_size; offset += bytes) {
		struct bio_vec vector = bio_iter_iovec(io->bio, iter);
		void *copy = sbx_buffer_at(buffers[0], offset);

		bytes = min_t(unsigned int, vector.bv_len, PAGE_SIZE - offset_in_page(offset));
		memcpy_from_page(copy, vector.bv_page, vector.bv_offset, bytes);
		memcpy(sbx_buffer_at(buffers[1], offset), copy, bytes);
		bio_advance_iter_single(io->bio, &iter, bytes);
	}
}

static int encrypt(struct sbx_io *io, const struct sbx_plan plans[SBX_SIDES])
{
	unsigned int sides = io->write.sides, i;
	struct sbx_change *changes = io->write.change;
	struct sbx_buffer *buffers[SBX_SIDES];
	int r = 0;

	sbx_buffers_get(&io->volume->write_pool, buffers, sides, io->mask,
			changes[0].region->expansion || changes[sides - 1].region->expansion);
	if (sides > 1)
		copy_plaintext(io, buffers);
	for (i = 0; i < sides; i++) {
		struct sbx_flakes flakes = { changes[i].nugget, io->mask, buffers[i],
					     sides > 1 ? NULL : io->bio, io->bio->bi_iter };

		changes[i].buffer = buffers[i];
		r = r ?: sbx_encrypt_planned(io->volume, changes[i].region, &plans[i], &flakes);
		/* Only success turns each copy into ciphertext. */
		buffers[i]->plaintext = r;
	}
	return r;
}

static void wake(struct sbx_waiter *waiter)
{
	sbx_io_lock(container_of(waiter, struct sbx_io, write.waiter));
}

static void slow_work(struct work_struct *work);

static void start(struct sbx_io *io, bool may_block)
{
	struct sbx_plan plans[SBX_SIDES];
	int r = prepare(io, plans, may_block);

	if (!r) {
		r = encrypt(io, plans) ? -EIO :
		    sbx_changes_claim(io->write.change, io->write.sides, &io->write.waiter);
		if (!r) {
			issue(io);
			return;
		}
		put_buffers(io);
	}
	if (io->write.sides)
		sbx_changes_abort(io->write.change, io->write.sides);

	if (r == -SBX_EMISS) {
		sbx_io_queue(io, SBX_QUEUE_SLOW, slow_work);
	} else if (r == -EAGAIN) {
		sbx_io_unlock(io);
		io->write.waiter.wake = wake;
		sbx_wait(io->volume->meta, &io->write.waiter);
	} else {
		sbx_io_end(io, sbx_status_of(r));
	}
}

static void slow_work(struct work_struct *work)
{
	start(container_of(work, struct sbx_io, work), true);
}

void sbx_write_work(struct work_struct *work)
{
	start(container_of(work, struct sbx_io, work), false);
}
