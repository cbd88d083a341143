// SPDX-License-Identifier: GPL-2.0
/*
 * Takes spares back from the coldest nuggets. A merge moves ciphertext, so it
 * needs no key and no record; a flake that it cannot read fails its tag from
 * then on.
 */

#include "volume.h"

/* Flakes that a lane copies at a time. */
#define MERGE_CHUNK 32

static int copy_chunk(struct sbx_volume *volume, u64 nugget, struct sbx_mask mask, sector_t from,
		      sector_t to)
{
	struct sbx_buffer *buffer;
	struct sbx_mask lost = {};
	struct sbx_batch batch;
	int r;

	sbx_buffers_get(&volume->merge.pool, &buffer, 1, mask, false);
	r = sbx_read_ciphertext(volume, from, buffer, mask, &lost);
	if (!r) {
		sbx_note_bad_flakes(volume, nugget, lost);
		if (sbx_mask_any(lost))
			sbx_note_damage(volume, nugget);
		sbx_batch_start(&batch);
		sbx_transfer_flakes(&volume->drive, &batch.transfer, REQ_OP_WRITE | REQ_SYNC, to,
				    buffer, mask);
		r = sbx_batch_wait(&batch);
	}
	sbx_buffer_put(&volume->merge.pool, buffer);
	return r;
}

static int try_merge(struct sbx_volume *volume, struct sbx_change *change, u64 nugget,
		     struct sbx_waiter *waiter)
{
	unsigned int flake;
	sector_t from, to;
	int r = 0;

	/* The spare may next go to a nugget that the eraser has passed. */
	if (volume->policy.converge == SBX_CONVERGE_ERASING)
		r = sbx_clear_free_places(volume, change->region, change->nugget, sbx_drive_erase);
	if (r < 0)
		return r;
	r = sbx_merge_prepare(change, &from, &to, waiter);
	if (r)
		return r;

	for (flake = 0; !r && sbx_mask_seek(change->mask, &flake); flake += MERGE_CHUNK)
		r = copy_chunk(volume, nugget,
			       sbx_mask_and(change->mask, sbx_mask_range(flake, MERGE_CHUNK)),
			       from, to);
	if (r) {
		sbx_changes_abort(change, 1, r);
		return -EIO;
	}
	sbx_merge_apply(change);
	return 0;
}

static void merge_lane(struct sbx_lanes *lanes, unsigned int lane)
{
	struct sbx_volume *volume = container_of(lanes, struct sbx_volume, merge.lanes);
	struct sbx_change change = {};
	struct sbx_waiter waiter;
	struct sbx_range range;
	int r;

	while (sbx_merge_pick(volume->meta, &change)) {
		u64 nugget = change.region->first_nugget + change.nugget;

		for (;;) {
			sbx_lock_nugget(volume, &range, nugget, false);
			r = try_merge(volume, &change, nugget, &waiter);
			sbx_range_unlock(&volume->ranges, &range);
			if (r != -EAGAIN)
				break;
			sbx_wait_here(volume->meta, &waiter);
		}
		/* Writes that wait for this spare would otherwise wait for ever. */
		if (r)
			sbx_meta_fail(volume->meta, "merge_failed", r);
		cond_resched();
	}
}

static void merge_work(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(work, struct sbx_volume, merge.work);
	unsigned int batch;

	mutex_lock(&volume->merge.lock);
	batch = sbx_merges_plan(volume->meta);
	if (batch)
		sbx_lanes_run(&volume->merge.lanes, batch);
	sbx_merges_finish(volume->meta, batch);
	mutex_unlock(&volume->merge.lock);
}

static void spares_are_low(struct sbx_meta_hooks *hooks)
{
	struct sbx_volume *volume = container_of(hooks, struct sbx_volume, hooks);

	queue_work(volume->queue[SBX_QUEUE_MERGE], &volume->merge.work);
}

int sbx_merge_init(struct sbx_volume *volume)
{
	struct sbx_merger *merge = &volume->merge;

	mutex_init(&merge->lock);
	INIT_WORK(&merge->work, merge_work);
	sbx_lanes_init(&merge->lanes, volume->queue[SBX_QUEUE_MERGE], merge_lane);
	volume->hooks.merge = spares_are_low;
	return sbx_pool_init(&merge->pool, volume->super.flake_shift, 1, MERGE_CHUNK);
}
