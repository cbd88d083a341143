// SPDX-License-Identifier: GPL-2.0
/* Lets changes into the list: who may have its last bytes, and whom a commit must wait for. */

#include "internal.h"

/* How long a change may stay uncommitted when nobody flushes. */
#define COMMIT_INTERVAL	(5 * HZ)
#define REWIND_BYTES	(sizeof(struct sbx_disk_patch) + sizeof(struct sbx_disk_policy))
#define NOTE_BYTES	2048

const struct sbx_epochs *sbx_log_epochs(const struct sbx_meta *meta)
{
	lockdep_assert_held(&meta->lock);
	return &meta->log->epochs;
}

/*
 * Only a fold makes room. It may first need a commit, which may have flakes to
 * revert, and it may have an entry to carry forward. A full drive may have no
 * space for a fold until the user has discarded something.
 */
bool sbx_log_has_room(const struct sbx_meta *meta, u32 bytes, enum sbx_room kind)
{
	lockdep_assert_held(&meta->lock);
	if (kind > SBX_ROOM_REWIND)
		bytes += 2 * REWIND_BYTES;
	if (kind > SBX_ROOM_NOTE)
		bytes += NOTE_BYTES;
	if (kind > SBX_ROOM_CARRY)
		bytes += SBX_MAX_FLAKES * (sizeof(struct sbx_disk_change) / 2 +
					   sizeof(struct sbx_disk_record) + meta->widest);
	if (kind > SBX_ROOM_RELIEF)
		bytes += meta->list->capacity / 16;
	return bytes <= sbx_list_room(meta->list);
}

/* For those who wait for room, reservations fill the list in the end, or else are given back. */
static bool fold_is_awaited(const struct sbx_log *log)
{
	return !log->list.reserved && !list_empty(&log->for_room.waiters);
}

/* Folding at half lets writes go on meanwhile. What the last fold left, the next may leave too. */
bool sbx_fold_is_due(const struct sbx_log *log)
{
	const struct sbx_list *list = &log->list;

	return list->end - list->start >= (list->capacity + log->carried) / 2 ||
	       fold_is_awaited(log);
}

void sbx_list_changed(struct sbx_log *log, bool appended)
{
	struct sbx_meta *meta = log->meta;

	lockdep_assert_held(&meta->lock);
	if (appended && !log->dirty) {
		log->dirty = true;
		if (meta->running)
			queue_delayed_work(sbx_queue_of(meta), &log->commit_work, COMMIT_INTERVAL);
	}
	if (!meta->running)
		return;
	if (appended && log->watched) {
		log->watched = false;
		log->hooks->next_change(meta);
	}
	if (sbx_fold_is_due(log))
		log->hooks->fold_is_due(meta, fold_is_awaited(log));
}

void sbx_log_appended(struct sbx_meta *meta)
{
	sbx_list_changed(meta->log, true);
}

void sbx_log_watch(struct sbx_meta *meta, bool watched)
{
	lockdep_assert_held(&meta->lock);
	meta->log->watched = watched;
}

int sbx_log_enter(struct sbx_meta *meta, struct sbx_log_user *user, struct sbx_waiter *waiter)
{
	lockdep_assert_held(&meta->lock);
	*user = (struct sbx_log_user){};
	if (!meta->opened)
		return -EIO;
	if (meta->log->rechecking)
		return sbx_must_wait(meta, waiter, SBX_WAIT_RECHECK);
	user->entered = true;
	meta->log->changes++;
	return 0;
}

int sbx_log_reserve(struct sbx_meta *meta, struct sbx_log_user *user, u32 bytes,
		    enum sbx_room kind, struct sbx_waiter *waiter)
{
	if (!sbx_log_has_room(meta, bytes, kind))
		return sbx_must_wait(meta, waiter, SBX_WAIT_FOLD);
	meta->list->reserved += bytes;
	user->reserved = bytes;
	return 0;
}

void sbx_log_write_in_place(struct sbx_meta *meta, struct sbx_log_user *user)
{
	lockdep_assert_held(&meta->lock);
	/* Or such writes could keep the commit waiting for ever. */
	WARN_ON_ONCE(meta->log->epochs.closing);
	user->in_place = true;
	meta->log->in_place++;
}

void sbx_log_leave(struct sbx_meta *meta, struct sbx_log_user *user, bool appended)
{
	struct sbx_log *log = meta->log;

	if (user->in_place && !--log->in_place && log->epochs.closing)
		wake_up(&log->left);
	if (user->entered && !--log->changes && log->rechecking)
		wake_up(&log->left);
	log->list.reserved -= user->reserved;
	sbx_list_changed(log, appended);
}

void sbx_log_note_revert(struct sbx_meta *meta)
{
	lockdep_assert_held(&meta->lock);
	meta->log->reverted = true;
}

void sbx_log_note_loss(struct sbx_meta *meta, u64 position)
{
	struct sbx_log *log = meta->log;

	lockdep_assert_held(&meta->lock);
	WRITE_ONCE(log->lost_flakes, log->lost_flakes + 1);
	log->lost_end = max(log->lost_end, position + 1);
}

unsigned long sbx_meta_lost_flakes(const struct sbx_meta *meta)
{
	return READ_ONCE(meta->log->lost_flakes);
}
