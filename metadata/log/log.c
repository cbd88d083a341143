// SPDX-License-Identifier: GPL-2.0
/* The log's life cycle, and its status. */

#include "internal.h"

static int allocate_ring(struct sbx_ring *ring, const struct sbx_drive *drive)
{
	unsigned int i;

	for (i = 0; i < SBX_SPILL_BATCH; i++) {
		ring->spill[i] = sbx_block_alloc(GFP_KERNEL | __GFP_ZERO);
		if (!ring->spill[i])
			return -ENOMEM;
	}
	ring->block = sbx_block_alloc(GFP_KERNEL);
	ring->body = sbx_running_hash_alloc(drive);
	return ring->block && ring->body ? 0 : -ENOMEM;
}

int sbx_log_create(struct sbx_meta *meta, const struct sbx_log_hooks *hooks)
{
	struct sbx_log *log = kzalloc(sizeof(*log), GFP_KERNEL);
	int r;

	if (!log)
		return -ENOMEM;
	meta->log = log;
	meta->list = &log->list;
	log->meta = meta;
	log->hooks = hooks;
	log->epochs.open = 2;
	log->epochs.durable = 1;
	log->checked = sbx_drive_faults(meta->config.drive);
	log->seal.stale = meta->config.read_only;
	log->lost_end = meta->config.handover->owes_error;
	init_waitqueue_head(&log->left);
	INIT_LIST_HEAD(&log->for_place.waiters);
	INIT_LIST_HEAD(&log->for_room.waiters);
	INIT_LIST_HEAD(&log->for_revival.waiters);
	mutex_init(&log->commit_lock);
	INIT_DELAYED_WORK(&log->commit_work, sbx_log_commit_work);
	mutex_init(&log->seal.lock);
	INIT_DELAYED_WORK(&log->seal.work, sbx_seal_work);
	INIT_WORK(&log->seal.close_work, sbx_close_work);
	init_completion(&log->seal.closed);
	INIT_LIST_HEAD(&log->held.flushes);
	INIT_DELAYED_WORK(&log->held.work, sbx_flushes_work);

	log->state = kvzalloc(sizeof(*log->state), GFP_KERNEL);
	if (!log->state)
		return -ENOMEM;
	r = sbx_list_init(&log->list, meta->config.super->spill_slots);
	if (r)
		return r;
	return allocate_ring(&log->ring, meta->config.drive);
}

void sbx_log_destroy(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;
	unsigned int i;

	if (!log)
		return;
	WARN_ON_ONCE(log->changes || log->list.reserved);
	if (log->seal.queue)
		destroy_workqueue(log->seal.queue);
	kfree(log->ring.body);
	kfree(log->ring.block);
	for (i = 0; i < SBX_SPILL_BATCH; i++)
		kfree(log->ring.spill[i]);
	sbx_list_exit(&log->list);
	kvfree(log->state);
	kfree(log);
}

void sbx_log_start(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;

	lockdep_assert_held(&meta->lock);
	if (log->dirty || log->commit_error)
		sbx_start_commit(log);
	sbx_seal_resume(log);
}

void sbx_log_stop(struct sbx_meta *meta, bool for_good)
{
	struct sbx_log *log = meta->log;

	cancel_delayed_work_sync(&log->commit_work);
	cancel_delayed_work_sync(&log->held.work);
	sbx_seal_close(log, for_good);
	meta->config.handover->behind = meta->opened && log->list.end != log->list.durable;
	meta->config.handover->owes_error = log->lost_end > log->warned_end;
}

bool sbx_log_moved(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;

	/* The running hash belongs to the last table's drive. */
	log->ring.body->bytes = 0;

	if (!meta->config.read_only || meta->config.handover->behind ||
	    sbx_commit_is_outstanding(log) || log->seal.covering != log->seal.sealed)
		return true;
	/* While it only reads, the volume may be opened elsewhere. */
	log->seal.stale = true;
	return false;
}

const struct sbx_disk_binding *sbx_log_binding(const struct sbx_meta *meta)
{
	return &meta->log->ring.block->binding;
}

void sbx_log_status(const struct sbx_meta *meta, struct sbx_meta_status *status)
{
	const struct sbx_log *log = meta->log;

	lockdep_assert_held(&meta->lock);
	status->sectors = le64_to_cpu(log->state->sectors);
	status->version = log->seal.version;
	if (log->seal.newest != log->seal.sealed)
		status->unsealed_seconds = div_u64(get_jiffies_64() - log->seal.since, HZ) + 1;
	status->overdue_seconds = sbx_seal_overdue(log);
	status->counter_fails = log->seal.advancing ||
				(meta->config.counter && log->seal.asking && sbx_seal_is_late(log));
	sbx_flushes_status(log, status);
	sbx_window_status(log, status);
	status->seal_errors = log->seal.errors;
	status->error = log->commit_error;
	status->lost_flakes = log->lost_flakes;
	status->commits = log->commits;
}
