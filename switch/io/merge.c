// SPDX-License-Identifier: GPL-2.0
/*
 * Takes spares back from the coldest nuggets. A merge moves ciphertext, and lets
 * the original go only once the copy has passed its tag. A nugget whose flakes
 * cannot be moved either way keeps its spare, and another is merged instead.
 */

#include "internal.h"

static int merge_chunk(struct sbx_io *io, const struct sbx_change *change, struct sbx_mask mask,
		       sector_t from, sector_t to)
{
	struct sbx_flakes flakes = { .nugget = change->nugget };
	struct sbx_region *region = change->region;
	u64 nugget = region->first_nugget + change->nugget;
	struct sbx_places places;
	struct sbx_mask bad = {};
	unsigned int flake;
	int r;

	sbx_buffers_get(&io->merger.pool, &flakes.buffer, 1, mask, region->expansion);
	r = sbx_nugget_lookup(region, change->nugget, mask, &places, flakes.buffer, true);
	if (!r)
		r = places.error;
	if (r)
		goto out;
	/* Where the tree itself says that a record is lost, there is nothing left to keep. */
	for (flake = 0; sbx_mask_seek(mask, &flake); flake++)
		if (sbx_record_crypt(&flakes.buffer->records[flake]))
			sbx_mask_set(&flakes.mask, flake);

	r = sbx_drive_flakes(io->table->drive, REQ_OP_READ, from, flakes.buffer, flakes.mask);
	if (!r)
		sbx_flakes_verify(io->ciphers[region->index], &flakes, &bad);
	if (sbx_mask_any(bad)) {
		if (!sbx_meta_needs_recheck(io->table->meta))
			sbx_note_bad_flakes(io, nugget, bad);
		r = -EBADMSG;
	}
out:
	if (r)
		sbx_note_damage(io, nugget);
	else
		r = sbx_drive_flakes(io->table->drive, REQ_OP_WRITE | REQ_SYNC, to, flakes.buffer,
				     flakes.mask);
	sbx_buffer_put(&io->merger.pool, flakes.buffer);
	return r;
}

static int try_merge(struct sbx_io *io, const struct sbx_range *lock, struct sbx_change *change,
		     bool other_way, struct sbx_waiter *waiter)
{
	unsigned int flake;
	sector_t from, to;
	int r = 0;

	/* The spare may next go to a nugget that the eraser has passed. */
	if (io->published->converge == SBX_CONVERGE_ERASING)
		r = sbx_erase_free_places(io, lock, change->region, change->nugget);
	if (r < 0)
		return r;
	r = sbx_merge_prepare(change, other_way, &from, &to, waiter);
	if (r)
		return r;

	for (flake = 0; !r && sbx_mask_seek(change->mask, &flake); flake += SBX_MERGE_FLAKES)
		r = merge_chunk(io, change,
				sbx_mask_and(change->mask, sbx_mask_range(flake, SBX_MERGE_FLAKES)),
				from, to);
	if (r)
		sbx_changes_abort(change, 1);
	else
		sbx_merge_apply(change);
	return r;
}

static int merge_nugget(struct sbx_io *io, struct sbx_change *change, bool other_way)
{
	u64 nugget = change->region->first_nugget + change->nugget;
	struct sbx_waiter waiter = {};
	struct sbx_range range;
	int r;

	for (;;) {
		sbx_lock_nugget(io, &range, nugget, false);
		r = try_merge(io, &range, change, other_way, &waiter);
		sbx_range_unlock(&io->ranges, &range);
		if (r != -EAGAIN)
			return r;
		sbx_wait_here(io->table->meta, &waiter);
	}
}

static void merge_worker(struct sbx_workers *workers, unsigned int worker)
{
	struct sbx_io *io = container_of(workers, struct sbx_io, merger.workers);
	struct sbx_change change = {};

	while (sbx_merge_pick(io->table->meta, &change)) {
		int r = merge_nugget(io, &change, false);

		if (r && merge_nugget(io, &change, true))
			sbx_merge_give_up(&change, r);
		cond_resched();
	}
}

static void merge_work(struct work_struct *work)
{
	struct sbx_io *io = container_of(work, struct sbx_io, merger.work);
	unsigned int batch;

	mutex_lock(&io->merger.lock);
	batch = sbx_merges_plan(io->table->meta);
	if (batch)
		sbx_workers_run(&io->merger.workers, batch);
	sbx_merges_finish(io->table->meta);
	mutex_unlock(&io->merger.lock);
}

void sbx_io_wake_merger(struct sbx_io *io)
{
	queue_work(io->queue[SBX_QUEUE_MERGE], &io->merger.work);
}

int sbx_merger_init(struct sbx_io *io)
{
	struct sbx_merger *merger = &io->merger;

	mutex_init(&merger->lock);
	INIT_WORK(&merger->work, merge_work);
	sbx_workers_init(&merger->workers, io->queue[SBX_QUEUE_MERGE], merge_worker);
	return sbx_pool_init(&merger->pool, io->table->super.flake_shift, 1, SBX_MERGE_FLAKES);
}
