// SPDX-License-Identifier: GPL-2.0
/* What a fold does to the list, and to those who wait for room in it. */

#include "internal.h"

static struct sbx_log *log_in_fold(const struct sbx_meta *meta)
{
	lockdep_assert_held(&meta->fold_lock);
	lockdep_assert_held(&meta->lock);
	return meta->log;
}

bool sbx_log_wants_fold(struct sbx_meta *meta)
{
	struct sbx_log *log = log_in_fold(meta);

	/* Each change during a fold asks for another. */
	if (!sbx_fold_is_due(log))
		return false;
	if (log->list.start != log->list.end)
		return true;
	sbx_wake(&log->for_room);
	return false;
}

void sbx_log_begin_fold(struct sbx_meta *meta, struct sbx_folded *folded, bool empty)
{
	struct sbx_log *log = log_in_fold(meta);

	*folded = (struct sbx_folded){
		.end = empty ? log->list.start : log->list.end,
		.carried = empty ? log->carried : 0,
		.faults = log->checked,
	};
}

void sbx_log_carry(struct sbx_meta *meta, struct sbx_folded *folded, u32 bytes)
{
	struct sbx_log *log = log_in_fold(meta);

	folded->carried += bytes;
	if (bytes)
		log->dirty = true;
}

void sbx_log_cut(struct sbx_meta *meta, const struct sbx_folded *folded)
{
	struct sbx_log *log = log_in_fold(meta);

	WARN_ON_ONCE(folded->end > log->list.durable);
	log->list.start = folded->end;
	log->carried = folded->carried;
}

/* Waiting is in vain unless it has freed more than it carried. */
static bool fold_was_in_vain(const struct sbx_log *log, u64 start, int error)
{
	return (error || log->carried) && log->list.start - start <= log->carried;
}

bool sbx_log_starves_user(struct sbx_meta *meta, u64 start, int error)
{
	struct sbx_log *log = log_in_fold(meta);
	const struct sbx_waiter *waiter;

	list_for_each_entry(waiter, &log->for_room.waiters, list)
		if (waiter->by_user)
			return fold_was_in_vain(log, start, error);
	return false;
}

void sbx_log_end_fold(struct sbx_meta *meta, u64 attempt, u64 start, int error)
{
	struct sbx_log *log = log_in_fold(meta);

	if (fold_was_in_vain(log, start, error))
		sbx_fail_waiters(&log->for_room, attempt, NULL, error);
	sbx_wake(&log->for_room);
	/* What it carried is in no commit if it failed. */
	if (error && log->dirty)
		sbx_start_commit(log);
}

bool sbx_log_has_carried(const struct sbx_meta *meta)
{
	return log_in_fold(meta)->carried;
}
