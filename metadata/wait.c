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
	waiter->reason = reason;
	waiter->ticket = queue_for(meta, reason)->ticket;
	return -EAGAIN;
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

/*
 * Folding at half lets writes go on meanwhile. For those who wait for room,
 * reservations fill the list in the end, or else are given back.
 */
bool sbx_fold_is_due(const struct sbx_meta *meta)
{
	const struct sbx_list *list = &meta->list;

	return list->end - list->start >= list->capacity / 2 ||
	       (!list->reserved && !list_empty(&meta->for_room.waiters));
}

void sbx_list_changed(struct sbx_meta *meta, bool appended)
{
	lockdep_assert_held(&meta->lock);
	if (appended && !meta->dirty) {
		meta->dirty = true;
		if (meta->running)
			queue_delayed_work(meta->queue, &meta->commit_work, COMMIT_INTERVAL);
	}
	if (meta->running && sbx_fold_is_due(meta))
		queue_work(meta->queue, &meta->fold_work);
}

void sbx_wait(struct sbx_meta *meta, struct sbx_waiter *waiter)
{
	struct sbx_wait_queue *queue = queue_for(meta, waiter->reason);
	enum sbx_wait_reason reason = waiter->reason;

	spin_lock(&meta->lock);
	if (meta->failure || waiter->ticket != queue->ticket) {
		waiter->wake(waiter);
	} else {
		list_add_tail(&waiter->list, &queue->waiters);
		if (reason == SBX_WAIT_COMMIT)
			sbx_start_commit(meta);
		else if (reason == SBX_WAIT_MERGE)
			meta->config.hooks->merge(meta->config.hooks);
		else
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

void sbx_wait_here(struct sbx_meta *meta, const struct sbx_waiter *waiter)
{
	struct sleeper sleeper = { .waiter = *waiter };

	sleeper.waiter.wake = wake_sleeper;
	init_completion(&sleeper.woken);
	sbx_wait(meta, &sleeper.waiter);
	wait_for_completion_io(&sleeper.woken);
}

void sbx_fail_locked(struct sbx_meta *meta, const char *reason, int error)
{
	lockdep_assert_held(&meta->lock);
	if (meta->failure)
		return;
	WRITE_ONCE(meta->failure, reason);
	WRITE_ONCE(meta->config.lineage->failed, true);
	DMERR("%s: the volume is now read-only: %s (%pe)", meta->config.name, reason,
	      ERR_PTR(error));
	sbx_wake(&meta->for_place);
	sbx_wake(&meta->for_room);
	meta->config.hooks->event(meta->config.hooks);
}

void sbx_meta_fail(struct sbx_meta *meta, const char *reason, int error)
{
	spin_lock(&meta->lock);
	sbx_fail_locked(meta, reason, error);
	spin_unlock(&meta->lock);
}

const char *sbx_meta_failure(const struct sbx_meta *meta)
{
	return READ_ONCE(meta->failure);
}
