// SPDX-License-Identifier: GPL-2.0
/*
 * Reads: into a private buffer, verified there, and only then decrypted into the bio.
 *
 * A read keeps its shared range lock throughout, so its places stay its own. If it
 * fails while the drive may have dropped writes, it is tried again after the
 * recheck. If it still fails and there is a mirror, both sides are asked.
 */

#include <linux/blkdev.h>

#include "item.h"

static void zero_in_bio(struct sbx_item *item, struct sbx_mask mask)
{
	unsigned int shift = item->io->table->super.flake_shift;
	unsigned int first = sbx_mask_next(item->mask, 0), flake, run;

	for (flake = 0; sbx_mask_seek(mask, &flake); flake += run) {
		struct bvec_iter iter = item->bio->bi_iter;

		run = sbx_mask_run(mask, flake);
		bio_advance_iter(item->bio, &iter, (flake - first) << shift);
		iter.bi_size = run << shift;
		sbx_zero_bio_range(item->bio, iter);
	}
}

static struct sbx_flakes flakes_to_read(struct sbx_item *item, const struct sbx_region *region,
					struct sbx_buffer *buffer, struct sbx_mask mask)
{
	return (struct sbx_flakes){ item->nugget - region->first_nugget, mask, buffer, item->bio,
				    item->bio->bi_iter };
}

/* Takes each flake from whichever side can give it, and has the background heal the other. */
static void read_around_damage(struct work_struct *work)
{
	struct sbx_item *item = container_of(work, struct sbx_item, work);
	struct sbx_io *io = item->io;
	struct sbx_mask missing = item->mask;
	struct sbx_buffer *buffer;
	unsigned int i;

	sbx_buffers_get(&io->read_pool, &buffer, 1, item->mask, true);
	for (i = 0; i < SBX_SIDES && sbx_mask_any(missing); i++) {
		struct sbx_fetch fetch = { .lock = &item->range };

		fetch.region = sbx_meta_region_at(io->table->meta, io->published->read_side ^ i,
						  item->nugget);
		fetch.flakes = flakes_to_read(item, fetch.region, buffer, missing);
		if (sbx_fetch(io, &fetch))
			continue;
		zero_in_bio(item, sbx_mask_minus(missing, sbx_mask_or(fetch.written, fetch.bad)));
		if (fetch.error == -EBADMSG)
			sbx_note_bad_flakes(io, item->nugget, fetch.bad);
		missing = fetch.bad;
	}
	sbx_buffer_put(&io->read_pool, buffer);
	sbx_note_damage(io, item->nugget);
	sbx_item_end(item, sbx_mask_any(missing) ? BLK_STS_IOERR : BLK_STS_OK);
}

static void start_read(struct sbx_item *item, bool may_block);

/* If the drive has dropped the flake, the commit takes it back to its flushed content. */
static void read_after_recheck(struct work_struct *work)
{
	struct sbx_item *item = container_of(work, struct sbx_item, work);

	if (sbx_meta_needs_recheck(item->io->table->meta))
		sbx_meta_commit(item->io->table->meta);
	start_read(item, true);
}

static void read_failed(struct sbx_item *item, blk_status_t status, struct sbx_mask bad)
{
	struct sbx_io *io = item->io;

	if (!item->retried && (sbx_meta_needs_recheck(io->table->meta) ||
			       sbx_meta_rechecks(io->table->meta) != item->read.rechecks)) {
		item->retried = true;
		sbx_item_queue(item, SBX_QUEUE_SLOW, read_after_recheck);
		return;
	}
	if (sbx_has_live_mirror(io->published)) {
		sbx_item_queue(item, SBX_QUEUE_SLOW, read_around_damage);
		return;
	}
	sbx_note_bad_flakes(io, item->nugget, bad);
	sbx_item_end(item, status);
}

static void finish_read(struct sbx_item *item)
{
	struct sbx_mask written = sbx_places_flakes(&item->read.places), bad = {};
	struct sbx_flakes flakes = flakes_to_read(item, item->read.region, item->read.buffer,
						  written);
	blk_status_t status = item->transfer.status;
	struct sbx_io *io = item->io;

	if (!status && sbx_mask_any(written) &&
	    (sbx_flakes_decrypt(io->ciphers[item->read.region->index], &flakes, &bad) ||
	     sbx_mask_any(bad)))
		status = BLK_STS_IOERR;
	sbx_buffer_put(&io->read_pool, item->read.buffer);
	if (status) {
		read_failed(item, status, bad);
		return;
	}
	zero_in_bio(item, sbx_mask_minus(item->mask, written));
	if (sbx_mask_any(written) &&
	    item->read.places.crypt != io->published->crypt[item->read.region->side])
		sbx_note_access(io, item->nugget, item->mask);
	sbx_item_end(item, BLK_STS_OK);
}

static void finish_read_work(struct work_struct *work)
{
	finish_read(container_of(work, struct sbx_item, work));
}

static void read_transferred(struct sbx_transfer *transfer)
{
	sbx_item_queue(container_of(transfer, struct sbx_item, transfer), SBX_QUEUE_DONE,
		       finish_read_work);
}

static void slow_read_work(struct work_struct *work);

static void start_read(struct sbx_item *item, bool may_block)
{
	blk_opf_t opf = REQ_OP_READ | (item->bio->bi_opf & SBX_INHERITED_FLAGS);
	struct sbx_places *places = &item->read.places;
	struct sbx_io *io = item->io;
	struct sbx_region *region;
	unsigned int place;
	int r;

	WARN_ON_ONCE(!item->range.held);
	region = sbx_meta_region_at(io->table->meta, io->published->read_side, item->nugget);
	item->read.region = region;
	sbx_buffers_get(&io->read_pool, &item->read.buffer, 1, item->mask, region->expansion);
	item->read.rechecks = sbx_meta_rechecks(io->table->meta);
	r = sbx_nugget_lookup(region, item->nugget - region->first_nugget, item->mask, places,
			      item->read.buffer, may_block);
	if (!r && places->error == -EIO)
		r = -EIO;
	if (r) {
		sbx_buffer_put(&io->read_pool, item->read.buffer);
		if (r == -SBX_EMISS)
			sbx_item_queue(item, SBX_QUEUE_SLOW, slow_read_work);
		else
			read_failed(item, BLK_STS_IOERR,
				    r == -EBADMSG ? item->mask : SBX_NO_FLAKES);
		return;
	}

	sbx_transfer_start(&item->transfer, read_transferred);
	for (place = 0; place < SBX_PLACES; place++)
		sbx_transfer_flakes(io->table->drive, &item->transfer, opf, places->sector[place],
				    item->read.buffer, places->flakes[place]);
	if (sbx_transfer_finish(&item->transfer))
		finish_read(item);
}

static void slow_read_work(struct work_struct *work)
{
	start_read(container_of(work, struct sbx_item, work), true);
}

void sbx_read_work(struct work_struct *work)
{
	start_read(container_of(work, struct sbx_item, work), false);
}
