// SPDX-License-Identifier: GPL-2.0
/*
 * Takes spares back from the coldest nuggets. A merge moves ciphertext, and lets
 * the original go only once the copy has passed its tag. A nugget whose flakes
 * cannot be moved either way keeps its spare, and another is merged instead.
 */

#include "../volume.h"

static int copy_chunk(struct sbx_volume *volume, const struct sbx_change *change,
		      struct sbx_mask mask, sector_t from, sector_t to)
{
	struct sbx_flakes flakes = { .nugget = change->nugget };
	struct sbx_region *region = change->region;
	u64 nugget = region->first_nugget + change->nugget;
	struct sbx_places places;
	struct sbx_mask bad = {};
	unsigned int flake;
	int r;

	sbx_buffers_get(&volume->merge.pool, &flakes.buffer, 1, mask, region->expansion);
	r = sbx_nugget_lookup(region, change->nugget, mask, &places, flakes.buffer, true) ?:
	    places.error;
	if (r)
		goto out;
	/* Where the tree itself says that a record is lost, there is nothing left to keep. */
	for (flake = 0; sbx_mask_seek(mask, &flake); flake++)
		if (sbx_record_crypt(&flakes.buffer->records[flake]))
			sbx_mask_set(&flakes.mask, flake);

	r = sbx_drive_flakes(&volume->drive, REQ_OP_READ, from, flakes.buffer, flakes.mask);
	if (!r)
		sbx_flakes_verify(volume->cipher[region->index], &flakes, &bad);
	if (sbx_mask_any(bad)) {
		if (!sbx_meta_needs_recheck(volume->meta))
			sbx_note_bad_flakes(volume, nugget, bad);
		r = -EBADMSG;
	}
out:
	if (r)
		sbx_note_damage(volume, nugget);
	else
		r = sbx_drive_flakes(&volume->drive, REQ_OP_WRITE | REQ_SYNC, to, flakes.buffer,
				     flakes.mask);
	sbx_buffer_put(&volume->merge.pool, flakes.buffer);
	return r;
}

static int try_merge(struct sbx_volume *volume, struct sbx_change *change, bool other_way,
		     struct sbx_waiter *waiter)
{
	unsigned int flake;
	sector_t from, to;
	int r = 0;

	/* The spare may next go to a nugget that the eraser has passed. */
	if (volume->policy.converge == SBX_CONVERGE_ERASING)
		r = sbx_erase_free_places(volume, change->region, change->nugget);
	if (r < 0)
		return r;
	r = sbx_merge_prepare(change, other_way, &from, &to, waiter);
	if (r)
		return r;

	for (flake = 0; !r && sbx_mask_seek(change->mask, &flake); flake += SBX_MERGE_FLAKES)
		r = copy_chunk(volume, change,
			       sbx_mask_and(change->mask, sbx_mask_range(flake, SBX_MERGE_FLAKES)),
			       from, to);
	if (r)
		sbx_changes_abort(change, 1);
	else
		sbx_merge_apply(change);
	return r;
}

static int merge(struct sbx_volume *volume, struct sbx_change *change, bool other_way)
{
	u64 nugget = change->region->first_nugget + change->nugget;
	struct sbx_waiter waiter = {};
	struct sbx_range range;
	int r;

	for (;;) {
		sbx_lock_nugget(volume, &range, nugget, false);
		r = try_merge(volume, change, other_way, &waiter);
		sbx_range_unlock(&volume->ranges, &range);
		if (r != -EAGAIN)
			return r;
		sbx_wait_here(volume->meta, &waiter);
	}
}

static void merge_lane(struct sbx_lanes *lanes, unsigned int lane)
{
	struct sbx_volume *volume = container_of(lanes, struct sbx_volume, merge.lanes);
	struct sbx_change change = {};

	while (sbx_merge_pick(volume->meta, &change)) {
		int r = merge(volume, &change, false);

		if (r && merge(volume, &change, true))
			sbx_merge_give_up(&change, r);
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
	sbx_merges_finish(volume->meta);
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
	return sbx_pool_init(&merge->pool, volume->super.flake_shift, 1, SBX_MERGE_FLAKES);
}
