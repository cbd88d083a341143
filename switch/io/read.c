// SPDX-License-Identifier: GPL-2.0
/* Reads: into a private buffer, verified there, and only then decrypted into the bio. */

#include <linux/blkdev.h>

#include "item.h"

static void zero_flakes(struct sbx_io *io, struct sbx_mask mask)
{
	unsigned int shift = io->volume->super.flake_shift, first = sbx_mask_next(io->mask, 0);
	unsigned int flake, run;

	for (flake = 0; sbx_mask_seek(mask, &flake); flake += run) {
		struct bvec_iter iter = io->bio->bi_iter;

		run = sbx_mask_run(mask, flake);
		bio_advance_iter(io->bio, &iter, (flake - first) << shift);
		iter.bi_size = run << shift;
		sbx_zero_bio_range(io->bio, iter);
	}
}

static struct sbx_flakes flakes_of(struct sbx_io *io, const struct sbx_region *region,
				   struct sbx_buffer *buffer, struct sbx_mask mask)
{
	return (struct sbx_flakes){ io->nugget - region->first_nugget, mask, buffer, io->bio,
				    io->bio->bi_iter };
}

/* Takes each flake from whichever side can give it, and has the background heal the other. */
static void read_around_damage(struct work_struct *work)
{
	struct sbx_io *io = container_of(work, struct sbx_io, work);
	struct sbx_volume *volume = io->volume;
	struct sbx_mask missing = io->mask;
	struct sbx_buffer *buffer;
	unsigned int i;

	sbx_buffers_get(&volume->read_pool, &buffer, 1, io->mask, true);
	for (i = 0; i < SBX_SIDES && sbx_mask_any(missing); i++) {
		struct sbx_fetch fetch = {};

		fetch.region = sbx_meta_region_at(volume->meta, volume->policy.read_side ^ i,
						  io->nugget);
		fetch.flakes = flakes_of(io, fetch.region, buffer, missing);
		if (sbx_fetch(volume, &fetch))
			continue;
		zero_flakes(io, sbx_mask_minus(missing, sbx_mask_or(fetch.written, fetch.bad)));
		if (fetch.error == -EBADMSG)
			sbx_note_bad_flakes(volume, io->nugget, fetch.bad);
		missing = fetch.bad;
	}
	sbx_buffer_put(&volume->read_pool, buffer);
	sbx_note_damage(volume, io->nugget);
	sbx_io_end(io, sbx_mask_any(missing) ? BLK_STS_IOERR : BLK_STS_OK);
}

static void start(struct sbx_io *io, bool may_block);

/* If the drive has dropped the flake, the commit takes it back to its flushed content. */
static void read_after_recheck(struct work_struct *work)
{
	struct sbx_io *io = container_of(work, struct sbx_io, work);

	if (sbx_meta_needs_recheck(io->volume->meta))
		sbx_meta_commit(io->volume->meta);
	start(io, true);
}

static void fail(struct sbx_io *io, blk_status_t status, struct sbx_mask bad)
{
	struct sbx_volume *volume = io->volume;

	if (!io->retried && (sbx_meta_needs_recheck(volume->meta) ||
			     sbx_meta_rechecks(volume->meta) != io->read.rechecks)) {
		io->retried = true;
		sbx_io_queue(io, SBX_QUEUE_SLOW, read_after_recheck);
		return;
	}
	if (sbx_has_live_mirror(&volume->policy)) {
		sbx_io_queue(io, SBX_QUEUE_SLOW, read_around_damage);
		return;
	}
	sbx_note_bad_flakes(volume, io->nugget, bad);
	sbx_io_end(io, status);
}

static void finish(struct sbx_io *io)
{
	struct sbx_mask written = sbx_places_flakes(&io->read.places), bad = {};
	struct sbx_flakes flakes = flakes_of(io, io->read.region, io->read.buffer, written);
	blk_status_t status = io->transfer.status;
	struct sbx_volume *volume = io->volume;

	if (!status && sbx_mask_any(written) &&
	    (sbx_flakes_decrypt(volume->cipher[io->read.region->index], &flakes, &bad) ||
	     sbx_mask_any(bad)))
		status = BLK_STS_IOERR;
	sbx_buffer_put(&volume->read_pool, io->read.buffer);
	if (status) {
		fail(io, status, bad);
		return;
	}
	zero_flakes(io, sbx_mask_minus(io->mask, written));
	if (sbx_mask_any(written) &&
	    io->read.places.crypt != volume->policy.crypt[io->read.region->side])
		sbx_note_touch(volume, io->nugget, io->mask);
	sbx_io_end(io, BLK_STS_OK);
}

static void finish_work(struct work_struct *work)
{
	finish(container_of(work, struct sbx_io, work));
}

static void transferred(struct sbx_transfer *transfer)
{
	sbx_io_queue(container_of(transfer, struct sbx_io, transfer), SBX_QUEUE_DONE, finish_work);
}

static void slow_work(struct work_struct *work);

static void start(struct sbx_io *io, bool may_block)
{
	blk_opf_t opf = REQ_OP_READ | (io->bio->bi_opf & SBX_INHERITED_FLAGS);
	struct sbx_places *places = &io->read.places;
	struct sbx_volume *volume = io->volume;
	struct sbx_region *region;
	unsigned int place;
	int r;

	region = sbx_meta_region_at(volume->meta, volume->policy.read_side, io->nugget);
	io->read.region = region;
	sbx_buffers_get(&volume->read_pool, &io->read.buffer, 1, io->mask, region->expansion);
	io->read.rechecks = sbx_meta_rechecks(volume->meta);
	r = sbx_nugget_lookup(region, io->nugget - region->first_nugget, io->mask, places,
			      io->read.buffer, may_block);
	if (!r && places->error == -EIO)
		r = -EIO;
	if (r) {
		sbx_buffer_put(&volume->read_pool, io->read.buffer);
		if (r == -SBX_EMISS)
			sbx_io_queue(io, SBX_QUEUE_SLOW, slow_work);
		else
			fail(io, BLK_STS_IOERR, r == -EBADMSG ? io->mask : SBX_NO_FLAKES);
		return;
	}

	sbx_transfer_start(&io->transfer, transferred);
	for (place = 0; place < SBX_PLACES; place++)
		sbx_transfer_flakes(&volume->drive, &io->transfer, opf, places->sector[place],
				    io->read.buffer, places->flakes[place]);
	if (sbx_transfer_finish(&io->transfer))
		finish(io);
}

static void slow_work(struct work_struct *work)
{
	start(container_of(work, struct sbx_io, work), true);
}

void sbx_read_work(struct work_struct *work)
{
	start(container_of(work, struct sbx_io, work), false);
}
