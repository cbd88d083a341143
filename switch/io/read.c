// SPDX-License-Identifier: GPL-2.0
/*
 * Reads: into a private buffer, verified there, and only then decrypted into the bio.
 *
 * The nodes say which place the flakes are in, so a leaf that is not cached is read alongside
 * them. In a shuffled nugget that is a guess, which only a small read makes. A large one
 * fetches the leaf that its successors will need instead.
 *
 * A read keeps its shared range lock throughout, so its places stay its own. If it
 * fails while the drive may have dropped writes, it is tried again after the
 * recheck. If it still fails and there is a mirror, both sides are asked.
 */

#include <linux/blkdev.h>

#include "item.h"

#define NUGGETS_AHEAD 4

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
static void read_around_damage(struct sbx_task *task)
{
	struct sbx_item *item = sbx_item_in(task);
	struct sbx_io *io = item->io;
	struct sbx_buffer *buffer = sbx_buffer_get(&io->job_pool, item->mask, true);
	struct sbx_flakes flakes = flakes_to_read(item, item->read.region, buffer, item->mask);
	struct sbx_mask blank;
	int r;

	buffer->request = item->bio;
	r = sbx_fetch_any_side(io, &item->range, item->nugget, flakes, &blank);
	zero_in_bio(item, blank);
	sbx_buffer_put(&io->job_pool, buffer);
	sbx_item_end(item, sbx_status_of(r));
}

/* If the drive has dropped the flake, the commit takes it back to its flushed content. */
static void read_after_recheck(struct sbx_task *task)
{
	struct sbx_item *item = sbx_item_in(task);

	if (sbx_meta_needs_recheck(item->io->table->meta))
		sbx_meta_commit(item->io->table->meta);
	sbx_read_start(item, SBX_BY_SLOW_WORKER);
}

static void read_failed(struct sbx_item *item, blk_status_t status, struct sbx_mask bad,
			struct sbx_mask forged)
{
	struct sbx_io *io = item->io;

	if (!item->retried && (sbx_meta_needs_recheck(io->table->meta) ||
			       sbx_meta_rechecks(io->table->meta) != item->read.rechecks)) {
		item->retried = true;
		sbx_item_queue(item, SBX_LANE_SLOW, read_after_recheck);
		return;
	}
	if (sbx_has_live_mirror(io->published)) {
		sbx_item_queue(item, SBX_LANE_SLOW, read_around_damage);
		return;
	}
	sbx_note_bad_flakes(io, item->nugget, bad);
	if (sbx_note_forged_flakes(io, item->nugget, forged) || item->read.places.forged)
		status = BLK_STS_PROTECTION;
	sbx_item_end(item, status);
}

static void finish_read(struct sbx_item *item)
{
	struct sbx_mask written = sbx_places_flakes(&item->read.places), bad = {}, forged = {};
	struct sbx_flakes flakes = flakes_to_read(item, item->read.region, item->order.buffer[0],
						  written);
	blk_status_t status = item->read.error ? BLK_STS_IOERR : item->transfer.status;
	struct sbx_io *io = item->io;

	if (!status && sbx_mask_any(written) &&
	    (sbx_flakes_decrypt(io->ciphers[item->read.region->index], &flakes, &bad) ||
	     sbx_mask_any(bad))) {
		status = BLK_STS_IOERR;
		forged = sbx_forged_among(flakes.buffer, bad);
	}
	sbx_item_put_buffers(item);
	if (status) {
		read_failed(item, status, bad, forged);
		return;
	}
	zero_in_bio(item, sbx_mask_minus(item->mask, written));
	if (sbx_mask_any(written) &&
	    item->read.places.crypt != io->published->crypt[item->read.region->side])
		sbx_note_access(io, item->nugget, item->mask);
	sbx_item_end(item, BLK_STS_OK);
}

static void read_transferred(struct sbx_transfer *transfer);

static void start_transfer(struct sbx_item *item, struct sbx_mask mask)
{
	blk_opf_t opf = REQ_OP_READ | (item->bio->bi_opf & SBX_INHERITED_FLAGS);
	const struct sbx_places *places = &item->read.places;
	unsigned int place;

	item->read.misread = SBX_NO_FLAKES;
	sbx_transfer_start(&item->transfer, read_transferred);
	for (place = 0; place < SBX_PLACES; place++)
		sbx_transfer_flakes(item->io->table->drive, &item->transfer, opf,
				    places->sector[place], item->order.buffer[0],
				    sbx_mask_and(places->flakes[place], mask));
}

static void finish_read_task(struct sbx_task *task)
{
	struct sbx_item *item = sbx_item_in(task);

	/* An error may have come from a slot that was read by mistake. */
	if (sbx_mask_any(item->read.misread) && !item->read.error) {
		start_transfer(item, item->transfer.status ? item->mask : item->read.misread);
		if (!sbx_transfer_finish(&item->transfer))
			return;
	}
	finish_read(item);
}

static bool is_quick_to_finish(const struct sbx_item *item)
{
	struct sbx_mask written = sbx_places_flakes(&item->read.places);
	unsigned int flake;
	u64 crypts = 0;

	if (!sbx_item_is_small(item) || item->read.error || sbx_mask_any(item->read.misread))
		return false;
	for (flake = 0; sbx_mask_seek(written, &flake); flake++)
		crypts |= BIT_ULL(sbx_record_crypt(&item->order.buffer[0]->records[flake]));
	return !(crypts & ~sbx_cipher_quick_crypts(item->io->ciphers[item->read.region->index]));
}

static void read_transferred(struct sbx_transfer *transfer)
{
	struct sbx_item *item = container_of(transfer, struct sbx_item, transfer);

	if (sbx_may_finish_here() && is_quick_to_finish(item))
		finish_read(item);
	else
		sbx_item_queue(item, SBX_LANE_READ, finish_read_task);
}

static int look_up_read(struct sbx_item *item, struct sbx_places *places, struct sbx_buffer *buffer,
			bool may_block)
{
	struct sbx_region *region = item->read.region;

	return sbx_nugget_lookup(region, item->nugget - region->first_nugget, item->mask, places,
				 buffer, may_block);
}

/* True if that needs a slow worker. */
static bool warm_ahead(struct sbx_item *item, bool may_block)
{
	struct sbx_region *region = item->read.region;

	if (sbx_item_is_small(item) || !sbx_mask_test(item->mask, 0))
		return false;
	return sbx_nugget_warm(region, item->nugget - region->first_nugget + NUGGETS_AHEAD,
			       may_block) == -SBX_EMISS;
}

/* Holds the submitter's reference to the transfer, and drops it. */
static void fetch_records(struct sbx_task *task)
{
	struct sbx_item *item = sbx_item_in(task);
	struct sbx_buffer *buffer = item->order.buffer[0];
	struct sbx_mask known = buffer->displaced;
	struct sbx_places now;

	/* Only a revert moves flakes under a range lock. The buffer may then lack their records. */
	if (look_up_read(item, &now, buffer, true) || now.error == -EIO ||
	    memcmp(now.flakes, item->read.places.flakes, sizeof(now.flakes)))
		item->read.error = -EIO;
	item->read.places.forged = now.forged;
	item->read.misread = sbx_mask_minus(buffer->displaced, known);
	warm_ahead(item, true);
	if (!sbx_transfer_finish(&item->transfer))
		return;
	/* This lane is too wide for much computing. */
	if (sbx_item_is_small(item))
		finish_read_task(task);
	else
		sbx_item_queue(item, SBX_LANE_READ, finish_read_task);
}

static void issue_read(struct sbx_item *item, enum sbx_starter starter)
{
	item->read.error = 0;
	start_transfer(item, item->mask);
	if (starter == SBX_BY_SLOW_WORKER)
		fetch_records(&item->task);
	else if (item->read.places.error || warm_ahead(item, false))
		sbx_item_queue(item, SBX_LANE_SLOW, fetch_records);
	else if (sbx_transfer_finish(&item->transfer))
		finish_read(item);
}

static void slow_read_task(struct sbx_task *task)
{
	sbx_read_start(sbx_item_in(task), SBX_BY_SLOW_WORKER);
}

/* Only a slow worker waits for the leaf first, and only where a guess would be wrong. */
static int locate_read(struct sbx_item *item, bool slow)
{
	struct sbx_places *places = &item->read.places;
	struct sbx_buffer *buffer = item->order.buffer[0];
	int r;

	buffer->displaced = SBX_NO_FLAKES;
	r = look_up_read(item, places, slow ? NULL : buffer, slow);
	if (r || !places->shuffled || sbx_item_is_small(item))
		return r;
	return slow ? look_up_read(item, places, buffer, true) : places->error;
}

void sbx_read_start(struct sbx_item *item, enum sbx_starter starter)
{
	bool slow = starter == SBX_BY_SLOW_WORKER;
	struct sbx_places *places = &item->read.places;
	struct sbx_io *io = item->io;
	int r;

	WARN_ON_ONCE(!item->range.held);
	item->read.region = sbx_meta_region_at(io->table->meta, io->published->read_side,
					       item->nugget);
	if (!sbx_item_get_buffers(item, 1, item->partial || item->read.region->expansion))
		return;
	if (item->partial && slow) {
		sbx_read_partial(item);
		return;
	}
	item->read.rechecks = sbx_meta_rechecks(io->table->meta);
	r = item->partial ? -SBX_EMISS : locate_read(item, slow);
	if (r == -SBX_EMISS) {
		sbx_item_queue(item, SBX_LANE_SLOW, slow_read_task);
	} else if (r) {
		sbx_item_put_buffers(item);
		read_failed(item, BLK_STS_IOERR, r == -EBADMSG ? item->mask : SBX_NO_FLAKES,
			    SBX_NO_FLAKES);
	} else if (starter == SBX_BY_SUBMITTER && !sbx_places_are_in_one_piece(places)) {
		sbx_item_restart(item);
	} else {
		issue_read(item, starter);
	}
}
