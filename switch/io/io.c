// SPDX-License-Identifier: GPL-2.0
/* Sets up the queues and pools, and holds all I/O while the policy changes. */

#include "internal.h"

/* The width of a lane whose work sleeps on the drive or an engine, rather than computing. */
#define WIDE_LANE 128U

struct workqueue_struct *sbx_apply_queue;

int sbx_io_module_init(void)
{
	int r = sbx_pool_module_init();

	if (r)
		return r;
	sbx_apply_queue = alloc_workqueue("sbx-apply", WQ_MEM_RECLAIM | WQ_UNBOUND, 0);
	if (sbx_apply_queue)
		return 0;
	sbx_pool_module_exit();
	return -ENOMEM;
}

void sbx_io_module_exit(void)
{
	destroy_workqueue(sbx_apply_queue);
	sbx_pool_module_exit();
}

static int set_up_queues(struct sbx_io *io)
{
	unsigned int cpus = clamp(num_online_cpus(), 2U, WIDE_LANE), i;

	io->queue = sbx_drive_queue(io->table->drive);
	for (i = 0; i < SBX_LANES; i++)
		sbx_lane_init(&io->lane[i], io->queue, i == SBX_LANE_SLOW ? WIDE_LANE : cpus);
	io->discards.queue = io->queue;
	/* Other I/O must not wait behind the counter. */
	if (io->table->options.meta.seal_on_flush)
		io->flushes.queue = alloc_ordered_workqueue("sbx-flush/%s", WQ_MEM_RECLAIM,
							    io->table->name);
	else
		io->flushes.queue = io->queue;
	if (!io->flushes.queue)
		return -ENOMEM;
	if (!sbx_drive_is_loop(io->table->drive))
		return 0;
	/* A rescuer would be of no use, since the loop device's own queue has none. */
	io->confirm_queue = alloc_workqueue("sbx-confirm/%s", WQ_UNBOUND, 0, io->table->name);
	return io->confirm_queue ? 0 : -ENOMEM;
}

void sbx_io_widen_lanes(struct sbx_io *io)
{
	sbx_lane_widen(&io->lane[SBX_LANE_READ], WIDE_LANE);
	sbx_lane_widen(&io->lane[SBX_LANE_WRITE], WIDE_LANE);
}

struct sbx_io *sbx_io_create(const struct sbx_table *table, struct sbx_policy *policy)
{
	unsigned int shift = table->super.flake_shift, flakes = 1U << table->super.nugget_shift;
	struct sbx_io *io = kvzalloc(sizeof(*io), GFP_KERNEL);

	if (!io)
		return NULL;
	io->table = table;
	io->policy = policy;
	io->published = sbx_policy_published(policy);
	io->ciphers = sbx_policy_ciphers(policy);
	spin_lock_init(&io->lock);
	sbx_ranges_init(&io->ranges);
	sbx_submit_init(io);
	sbx_discard_init(io);

	if (set_up_queues(io) || sbx_merger_init(io) ||
	    sbx_pool_init(&io->read_pool, shift, 1, flakes) ||
	    sbx_pool_init(&io->write_pool, shift, SBX_SIDES, flakes) ||
	    sbx_pool_init(&io->job_pool, shift, 1, flakes)) {
		sbx_io_destroy(io);
		return NULL;
	}
	return io;
}

void sbx_io_destroy(struct sbx_io *io)
{
	if (!io)
		return;
	if (io->confirm_queue)
		destroy_workqueue(io->confirm_queue);
	if (io->flushes.queue && io->flushes.queue != io->queue)
		destroy_workqueue(io->flushes.queue);
	drain_workqueue(io->queue);
	WARN_ON_ONCE(!sbx_ranges_are_idle(&io->ranges));
	sbx_pool_exit(&io->job_pool);
	sbx_pool_exit(&io->write_pool);
	sbx_pool_exit(&io->read_pool);
	sbx_pool_exit(&io->merger.pool);
	kvfree(io);
}

void sbx_io_stop(struct sbx_io *io)
{
	sbx_assert_control(io->table);
	WARN_ON_ONCE(io->table->active);
	/* A discard may still need a merge. */
	sbx_discard_stop(io);
	sbx_merger_stop(io);
}

void sbx_io_quiesce(struct sbx_io *io)
{
	sbx_assert_control(io->table);
	sbx_range_wait(&io->ranges, &io->everything, 0, U64_MAX, false);
}

void sbx_io_unquiesce(struct sbx_io *io)
{
	sbx_assert_control(io->table);
	sbx_range_unlock(&io->ranges, &io->everything);
}

int sbx_io_drop_side(struct sbx_io *io, unsigned int side, const struct sbx_disk_policy *next)
{
	struct sbx_patch patch = SBX_PATCH(policy, next);
	int r;

	/* A merge has its region in hand before it takes a range lock. */
	sbx_merger_hold(io);
	sbx_io_quiesce(io);
	r = sbx_meta_drop_side(io->table->meta, side, &patch);
	sbx_policy_publish(io->policy, NULL);
	sbx_io_unquiesce(io);
	sbx_merger_let_go(io);
	return r;
}
