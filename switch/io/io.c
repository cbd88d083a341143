// SPDX-License-Identifier: GPL-2.0
/* Sets up the queues and pools, and holds all I/O while the policy changes. */

#include "internal.h"

/* The width of a queue whose work sleeps on the drive or an engine, rather than computing. */
#define WIDE_QUEUE 128

static const char *const queue_names[SBX_QUEUES] = {
	[SBX_QUEUE_DISCARD] = "discard",
	[SBX_QUEUE_MERGE] = "merge",
	[SBX_QUEUE_READ] = "read",
	[SBX_QUEUE_WRITE] = "write",
	[SBX_QUEUE_SLOW] = "slow",
	[SBX_QUEUE_DONE] = "done",
};

static int create_io_queues(struct sbx_io *io)
{
	const char *name = io->table->name;
	unsigned int i;

	for (i = 0; i < SBX_QUEUES; i++) {
		unsigned int width = clamp(num_online_cpus(), 2U, 256U);

		if (i == SBX_QUEUE_MERGE || i == SBX_QUEUE_SLOW)
			width = WIDE_QUEUE;
		if (i == SBX_QUEUE_DISCARD)
			io->queue[i] = alloc_ordered_workqueue("sbx-%s/%s", WQ_MEM_RECLAIM,
							       queue_names[i], name);
		else
			io->queue[i] = alloc_workqueue("sbx-%s/%s", WQ_MEM_RECLAIM | WQ_UNBOUND,
						       width, queue_names[i], name);
		if (!io->queue[i])
			return -ENOMEM;
	}
	return 0;
}

void sbx_io_widen_queues(struct sbx_io *io)
{
	workqueue_set_max_active(io->queue[SBX_QUEUE_WRITE], WIDE_QUEUE);
	workqueue_set_max_active(io->queue[SBX_QUEUE_READ], WIDE_QUEUE);
	workqueue_set_max_active(io->queue[SBX_QUEUE_DONE], WIDE_QUEUE);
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

	if (create_io_queues(io) || sbx_merger_init(io) ||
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
	unsigned int i;

	if (!io)
		return;
	for (i = 0; i < SBX_QUEUES; i++)
		if (io->queue[i])
			destroy_workqueue(io->queue[i]);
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
	cancel_work_sync(&io->merger.work);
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
	mutex_lock(&io->merger.lock);
	sbx_io_quiesce(io);
	r = sbx_meta_drop_side(io->table->meta, side, &patch);
	sbx_policy_publish(io->policy, NULL);
	sbx_io_unquiesce(io);
	mutex_unlock(&io->merger.lock);
	return r;
}
