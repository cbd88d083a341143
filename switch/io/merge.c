// SPDX-License-Identifier: GPL-2.0
/*
 * Takes spares back from the coldest nuggets. A merge moves ciphertext, and lets
 * the original go only once the copy has passed its tag. A nugget whose flakes
 * cannot be moved either way keeps its spare, and another is merged instead.
 */

#include "internal.h"

static int merge_chunk(struct sbx_io *io, struct sbx_change *change, struct sbx_buffer *buffer,
		       struct sbx_mask mask, sector_t from, sector_t to)
{
	struct sbx_flakes flakes = { .nugget = change->nugget, .buffer = buffer };
	struct sbx_region *region = change->region;
	u64 nugget = region->first_nugget + change->nugget;
	struct sbx_places places;
	struct sbx_mask bad = {};
	unsigned int flake;
	int r;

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
		sbx_note_forged_flakes(io, nugget, bad);
		r = -EBADMSG;
	}
out:
	if (r) {
		sbx_note_damage(io, nugget);
		return r;
	}
	if (change->relocates)
		sbx_merge_relocate(change, buffer);
	return sbx_store_flakes(io->table->meta, REQ_OP_WRITE | REQ_SYNC, to, buffer, flakes.mask);
}

/* Copies what was prepared, and applies or aborts it. The last buffer has a step's new records. */
static int merge_step(struct sbx_io *io, struct sbx_change *change, sector_t from, sector_t to)
{
	struct sbx_buffer *buffer = NULL;
	unsigned int flake;
	int r = 0;

	for (flake = 0; !r && sbx_mask_seek(change->mask, &flake); flake += SBX_MERGE_FLAKES) {
		struct sbx_mask mask = sbx_mask_and(change->mask,
						    sbx_mask_range(flake, SBX_MERGE_FLAKES));

		if (buffer)
			sbx_buffer_put(&io->merger.pool, buffer);
		buffer = sbx_buffer_get(&io->merger.pool, mask, change->region->expansion);
		r = merge_chunk(io, change, buffer, mask, from, to);
	}
	if (r)
		sbx_changes_abort(change, 1);
	else
		sbx_merge_apply(change);
	if (buffer)
		sbx_buffer_put(&io->merger.pool, buffer);
	return r;
}

static int try_merge(struct sbx_io *io, const struct sbx_range *lock, struct sbx_change *change,
		     bool other_way, struct sbx_waiter *waiter)
{
	sector_t from, to;
	int r = 0;

	/* The spare may next go to a nugget that the eraser has passed. */
	if (sbx_is_erasing(io->published))
		r = sbx_erase_free_places(io, lock, change->region, change->nugget);
	if (r < 0)
		return r;
	change->relocates = false;
	do {
		r = sbx_merge_prepare(change, other_way, &from, &to, waiter);
		if (!r)
			r = merge_step(io, change, from, to);
	} while (!r && change->relocates);
	return r;
}

int sbx_merge_here(struct sbx_io *io, struct sbx_change *change)
{
	struct sbx_waiter waiter = {};
	struct sbx_range range;
	int r;

	for (;;) {
		sbx_lock_nugget(io, &range, change->region->first_nugget + change->nugget, false);
		r = try_merge(io, &range, change, false, &waiter);
		sbx_range_unlock(&io->ranges, &range);
		if (r != -EAGAIN)
			break;
		sbx_wait_here(io->table->meta, &waiter);
	}
	if (r)
		sbx_merge_give_up(change, r);
	return r;
}

/* Under the spinlock. */
static void start_batch_if_wanted(struct sbx_io *io)
{
	struct sbx_merger *merger = &io->merger;

	if (!merger->wanted || merger->busy || merger->held)
		return;
	merger->busy = true;
	queue_work(io->queue, &merger->work);
}

static void leave_batch(struct sbx_io *io)
{
	if (!atomic_dec_and_test(&io->merger.running))
		return;
	sbx_merges_finish(io->table->meta);
	spin_lock(&io->lock);
	io->merger.busy = false;
	start_batch_if_wanted(io);
	wake_up(&io->merger.idle);
	spin_unlock(&io->lock);
}

static void merge_granted(struct sbx_range *range)
{
	struct sbx_merge *merge = container_of(range, struct sbx_merge, range);

	queue_work(merge->io->queue, &merge->work);
}

/* If false, its work is queued once it has the lock. */
static bool lock_for_merge(struct sbx_merge *merge)
{
	u64 nugget = merge->change.region->first_nugget + merge->change.nugget;
	unsigned int shift = merge->io->table->super.nugget_shift;

	merge->range.first = nugget << shift;
	merge->range.last = ((nugget + 1) << shift) - 1;
	return sbx_range_lock(&merge->io->ranges, &merge->range);
}

static void wake_merge(struct sbx_waiter *waiter)
{
	struct sbx_merge *merge = container_of(waiter, struct sbx_merge, waiter);

	if (lock_for_merge(merge))
		merge_granted(&merge->range);
}

static void begin_merge_try(struct sbx_merge *merge, int earlier_error)
{
	merge->error = earlier_error;
	merge->waiter = (struct sbx_waiter){ .wake = wake_merge };
}

static bool pick_merge(struct sbx_merge *merge)
{
	begin_merge_try(merge, 0);
	return sbx_merge_pick(merge->io->table->meta, &merge->change);
}

/* Starts with the range lock, and goes on until it must wait or the batch has no more. */
static void merge_work(struct work_struct *work)
{
	struct sbx_merge *merge = container_of(work, struct sbx_merge, work);
	struct sbx_io *io = merge->io;

	do {
		int r = try_merge(io, &merge->range, &merge->change, merge->error, &merge->waiter);

		sbx_range_unlock(&io->ranges, &merge->range);
		if (r == -EAGAIN) {
			sbx_wait(io->table->meta, &merge->waiter);
			return;
		}
		if (r && !merge->error) {
			begin_merge_try(merge, r);
			continue;
		}
		if (r)
			sbx_merge_give_up(&merge->change, merge->error);
		if (!pick_merge(merge)) {
			leave_batch(io);
			return;
		}
		cond_resched();
	} while (lock_for_merge(merge));
}

static void batch_work(struct work_struct *work)
{
	struct sbx_io *io = container_of(work, struct sbx_io, merger.work);
	struct sbx_merge *merge = io->merger.merges;
	unsigned int count;

	spin_lock(&io->lock);
	io->merger.wanted = false;
	spin_unlock(&io->lock);

	atomic_set(&io->merger.running, 1);
	count = min_t(unsigned int, sbx_merges_plan(io->table->meta), SBX_MERGES);
	for (; count-- && pick_merge(merge); merge++) {
		atomic_inc(&io->merger.running);
		wake_merge(&merge->waiter);
	}
	leave_batch(io);
}

void sbx_io_wake_merger(struct sbx_io *io)
{
	spin_lock(&io->lock);
	io->merger.wanted = true;
	start_batch_if_wanted(io);
	spin_unlock(&io->lock);
}

void sbx_merger_hold(struct sbx_io *io)
{
	sbx_assert_control(io->table);
	spin_lock(&io->lock);
	io->merger.held = true;
	wait_event_cmd(io->merger.idle, !io->merger.busy, spin_unlock(&io->lock),
		       spin_lock(&io->lock));
	spin_unlock(&io->lock);
}

void sbx_merger_let_go(struct sbx_io *io)
{
	spin_lock(&io->lock);
	io->merger.held = false;
	start_batch_if_wanted(io);
	spin_unlock(&io->lock);
}

void sbx_merger_stop(struct sbx_io *io)
{
	sbx_merger_hold(io);
	spin_lock(&io->lock);
	io->merger.wanted = false;
	io->merger.held = false;
	spin_unlock(&io->lock);
}

int sbx_merger_init(struct sbx_io *io)
{
	struct sbx_merger *merger = &io->merger;
	struct sbx_merge *merge;

	init_waitqueue_head(&merger->idle);
	INIT_WORK(&merger->work, batch_work);
	for (merge = merger->merges; merge < merger->merges + SBX_MERGES; merge++) {
		merge->io = io;
		merge->range.granted = merge_granted;
		INIT_WORK(&merge->work, merge_work);
	}
	return sbx_pool_init(&merger->pool, io->table->super.flake_shift, 1, SBX_MERGE_FLAKES);
}
