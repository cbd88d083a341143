// SPDX-License-Identifier: GPL-2.0
/* Parks work that needs a commit, a merge or a fold, and starts those. */

#include "core.h"

/* How long a change may stay uncommitted when nobody flushes. */
#define COMMIT_INTERVAL (5 * HZ)

static struct sbx_wait_queue *queue_for(struct sbx_meta *meta, enum sbx_wait_reason reason)
{
	return reason == SBX_WAIT_FOLD ? &meta->for_room : &meta->for_place;
}

int sbx_must_wait(struct sbx_meta *meta, struct sbx_waiter *waiter, enum sbx_wait_reason reason)
{
	lockdep_assert_held(&meta->lock);
	if (waiter->error)
		return waiter->error;
	/* An attempt that began earlier may have met a fault that is over by now. */
	waiter->since = waiter->since ?: meta->attempts + 1;
	waiter->reason = reason;
	waiter->ticket = queue_for(meta, reason)->ticket;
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

void sbx_start_commit(struct sbx_meta *meta)
{
	if (meta->running)
		mod_delayed_work(meta->queue, &meta->commit_work, 0);
}

/* For those who wait for room, reservations fill the list in the end, or else are given back. */
static bool fold_is_awaited(const struct sbx_meta *meta)
{
	return !meta->list.reserved && !list_empty(&meta->for_room.waiters);
}

/* Folding at half lets writes go on meanwhile. What the last fold left, the next may leave too. */
bool sbx_fold_is_due(const struct sbx_meta *meta)
{
	const struct sbx_list *list = &meta->list;

	return list->end - list->start >= (list->capacity + meta->carried) / 2 ||
	       fold_is_awaited(meta);
}

void sbx_list_changed(struct sbx_meta *meta, bool appended)
{
	lockdep_assert_held(&meta->lock);
	if (appended && !meta->dirty) {
		meta->dirty = true;
		if (meta->running)
			queue_delayed_work(meta->queue, &meta->commit_work, COMMIT_INTERVAL);
	}
	if (appended && meta->provision_due && meta->running) {
		meta->provision_due = false;
		queue_work(meta->queue, &meta->provision_work);
	}
	/* A full list alone does not cut short the rest that follows a failed fold. */
	if (meta->running && fold_is_awaited(meta))
		mod_delayed_work(meta->queue, &meta->fold_work, 0);
	else if (meta->running && sbx_fold_is_due(meta))
		queue_delayed_work(meta->queue, &meta->fold_work, 0);
}

void sbx_wait(struct sbx_meta *meta, struct sbx_waiter *waiter)
{
	struct sbx_wait_queue *queue = queue_for(meta, waiter->reason);
	enum sbx_wait_reason reason = waiter->reason;

	spin_lock(&meta->lock);
	if (waiter->ticket != queue->ticket) {
		waiter->wake(waiter);
	} else {
		list_add_tail(&waiter->list, &queue->waiters);
		if (reason == SBX_WAIT_COMMIT)
			sbx_start_commit(meta);
		else if (reason == SBX_WAIT_MERGE)
			meta->config.hooks->merge(meta->config.hooks);
		else if (reason == SBX_WAIT_FOLD)
			sbx_list_changed(meta, false);
	}
	spin_unlock(&meta->lock);
}

struct sleeper {
	struct sbx_waiter waiter;
	struct completion woken;
};

static void wake_sleeper(struct sbx_waiter *waiter)
{
	complete(&container_of(waiter, struct sleeper, waiter)->woken);
}

void sbx_wait_here(struct sbx_meta *meta, struct sbx_waiter *waiter)
{
	struct sleeper sleeper = { .waiter = *waiter };

	sleeper.waiter.wake = wake_sleeper;
	init_completion(&sleeper.woken);
	sbx_wait(meta, &sleeper.waiter);
	wait_for_completion_io(&sleeper.woken);
	waiter->error = sleeper.waiter.error;
}

void sbx_note_outcome(struct sbx_meta *meta, int *last, int error, const char *what)
{
	lockdep_assert_held(&meta->lock);
	if (error == *last)
		return;
	*last = error;
	if (error)
		DMERR_LIMIT("%s: a %s failed%s (%pe); it will be tried again", meta->config.name,
			    what, error == -ENOSPC ? ": the drive is out of space" : "",
			    ERR_PTR(error));
	else
		DMINFO_LIMIT("%s: a %s has worked again", meta->config.name, what);
	meta->config.hooks->event(meta->config.hooks);
}
