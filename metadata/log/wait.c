// SPDX-License-Identifier: GPL-2.0
/* Parks work that needs a commit, a merge, a fold or a revival, and starts those. */

#include "internal.h"

/* A block may read well for the revival, and wrong for the request, again and again. */
#define MOST_REVIVALS 16

static struct sbx_wait_queue *wait_queue_for(struct sbx_log *log, enum sbx_wait_reason reason)
{
	if (reason >= SBX_WAIT_NODE)
		return &log->for_revival;
	return reason == SBX_WAIT_FOLD ? &log->for_room : &log->for_place;
}

u64 sbx_log_attempt(struct sbx_meta *meta)
{
	lockdep_assert_held(&meta->lock);
	return ++meta->log->attempts;
}

int sbx_must_wait(struct sbx_meta *meta, struct sbx_waiter *waiter, enum sbx_wait_reason reason)
{
	lockdep_assert_held(&meta->lock);
	if (waiter->error)
		return waiter->error;
	/* An attempt that began earlier may have met a fault that is over by now. */
	if (!waiter->since)
		waiter->since = meta->log->attempts + 1;
	waiter->reason = reason;
	waiter->ticket = wait_queue_for(meta->log, reason)->ticket;
	return -EAGAIN;
}

void sbx_fail_waiters(struct sbx_wait_queue *queue, u64 attempt, const struct sbx_region *region,
		      int error)
{
	struct sbx_waiter *waiter;

	list_for_each_entry(waiter, &queue->waiters, list) {
		if (attempt < waiter->since || waiter->reason == SBX_WAIT_RECHECK)
			continue;
		if (!region || (waiter->reason == SBX_WAIT_MERGE && waiter->region == region))
			waiter->error = error == -ENOSPC ? error : -EIO;
	}
}

void sbx_wake(struct sbx_wait_queue *queue)
{
	struct sbx_waiter *waiter, *next;

	queue->ticket++;
	list_for_each_entry_safe(waiter, next, &queue->waiters, list) {
		list_del(&waiter->list);
		waiter->wake(waiter);
	}
}

void sbx_start_commit(struct sbx_log *log)
{
	lockdep_assert_held(&log->meta->lock);
	if (log->meta->running)
		mod_delayed_work(sbx_queue_of(log->meta), &log->commit_work, 0);
}

void sbx_log_merges_failed(struct sbx_meta *meta, u64 attempt, const struct sbx_region *region,
			   int error)
{
	lockdep_assert_held(&meta->lock);
	sbx_fail_waiters(&meta->log->for_place, attempt, region, error);
}

void sbx_log_merges_ended(struct sbx_meta *meta, bool merged)
{
	if (merged || !list_empty(&meta->log->for_place.waiters))
		sbx_start_commit(meta->log);
}

void sbx_log_place_is_free(struct sbx_meta *meta)
{
	lockdep_assert_held(&meta->lock);
	sbx_wake(&meta->log->for_place);
}

struct sbx_waiter *sbx_log_next_to_revive(struct sbx_meta *meta)
{
	struct sbx_waiter *waiter;

	spin_lock(&meta->lock);
	waiter = list_first_entry_or_null(&meta->log->for_revival.waiters, struct sbx_waiter, list);
	if (waiter)
		list_del(&waiter->list);
	spin_unlock(&meta->lock);
	return waiter;
}

void sbx_log_revived(struct sbx_meta *meta, struct sbx_waiter *waiter, int error)
{
	spin_lock(&meta->lock);
	if (error || ++waiter->lost.tries == MOST_REVIVALS)
		waiter->error = error == -ENOSPC ? error : -EIO;
	waiter->wake(waiter);
	spin_unlock(&meta->lock);
}

void sbx_wait(struct sbx_meta *meta, struct sbx_waiter *waiter)
{
	struct sbx_wait_queue *queue = wait_queue_for(meta->log, waiter->reason);
	enum sbx_wait_reason reason = waiter->reason;

	spin_lock(&meta->lock);
	if (waiter->ticket != queue->ticket) {
		waiter->wake(waiter);
	} else {
		list_add_tail(&waiter->list, &queue->waiters);
		if (reason == SBX_WAIT_COMMIT)
			sbx_start_commit(meta->log);
		else if (reason == SBX_WAIT_MERGE)
			meta->config.hooks->merge(meta->config.hooks);
		else if (reason == SBX_WAIT_FOLD)
			sbx_list_changed(meta->log, false);
		else if (reason >= SBX_WAIT_NODE)
			meta->log->hooks->fold_is_due(meta, true);
	}
	spin_unlock(&meta->lock);
}

struct sleeper {
	struct sbx_waiter waiter;
	struct completion woken;
};

static void wake_sleeping_waiter(struct sbx_waiter *waiter)
{
	complete(&container_of(waiter, struct sleeper, waiter)->woken);
}

void sbx_wait_here(struct sbx_meta *meta, struct sbx_waiter *waiter)
{
	struct sleeper sleeper = { .waiter = *waiter };

	sleeper.waiter.wake = wake_sleeping_waiter;
	init_completion(&sleeper.woken);
	sbx_wait(meta, &sleeper.waiter);
	wait_for_completion_io(&sleeper.woken);
	waiter->error = sleeper.waiter.error;
	waiter->lost.tries = sleeper.waiter.lost.tries;
}
