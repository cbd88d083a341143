// SPDX-License-Identifier: GPL-2.0
/*
 * Flushes. Each commits first, so the counter never keeps data from the drive. While
 * a seal is overdue it is then held, in no thread, until a seal covers it or its time is up.
 *
 * Before it fails, a flush gives the counter one more try, so the first flush after
 * the counter's return works. The work that ends flushes never waits for the counter.
 */

#include "internal.h"

/* In that try, the counter has this part of the time after which flushes fail. */
#define LAST_TRY_SHARE 4
/* The write whose PREFLUSH failed comes at once, but other flushes and writes may come first. */
#define REPEAT_SECONDS 1

static u64 after_seconds(u64 time, unsigned int seconds)
{
	return time + (u64)seconds * HZ;
}

static bool is_overdue_by(const struct sbx_seal *seal, unsigned int seconds)
{
	return time_is_before_eq_jiffies64(after_seconds(seal->due, seconds));
}

static bool must_hold(const struct sbx_log *log, u64 sequence)
{
	const struct sbx_seal *seal = &log->seal;

	return sequence > seal->sealed && sbx_window_holds_flushes(&log->meta->config) &&
	       is_overdue_by(seal, sbx_window_wait_seconds());
}

int sbx_meta_flush(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;
	u64 end;
	int r;

	/* It may have taken over writes that the last table could not commit. */
	if (meta->config.read_only)
		return meta->config.handover->behind ? -EIO : 0;
	spin_lock(&meta->lock);
	end = log->list.end;
	spin_unlock(&meta->lock);

	r = meta->config.options->seal_on_flush ? sbx_meta_seal(meta) : sbx_meta_commit(meta);

	/* Whoever saw a flush fail knows that the writes before it may be lost. */
	spin_lock(&meta->lock);
	if (!r && log->lost_end > log->warned_end)
		r = -EIO;
	if (r) {
		log->must_repeat |= log->lost_end > log->warned_end;
		log->warned_end = max(log->warned_end, end);
		log->warned_at = get_jiffies_64();
	} else if (must_hold(log, log->seal.newest)) {
		r = SBX_FLUSH_MUST_WAIT;
	}
	spin_unlock(&meta->lock);
	return r;
}

bool sbx_meta_take_loss(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;
	bool lost;

	spin_lock(&meta->lock);
	/* A recheck may find a loss only after the flush that it spoilt has failed. */
	lost = log->must_repeat ||
	       (log->lost_end > log->repeated_end && log->lost_end <= log->warned_end);
	if (lost) {
		log->must_repeat = false;
		log->repeated_end = log->lost_end;
		log->repeat_until = after_seconds(log->warned_at, REPEAT_SECONDS);
	}
	lost |= time_is_after_jiffies64(log->repeat_until);
	spin_unlock(&meta->lock);
	return lost;
}

static void ask_for_last_try(struct sbx_log *log, struct sbx_held_flush *flush)
{
	flush->try = log->seal.tries + 1;
	sbx_seal_try_now(log);
}

void sbx_meta_hold_flush(struct sbx_meta *meta, struct sbx_held_flush *flush)
{
	struct sbx_log *log = meta->log;

	spin_lock(&meta->lock);
	flush->sequence = log->seal.newest;
	flush->limit = after_seconds(log->seal.due, sbx_window_fail_seconds());
	if (must_hold(log, flush->sequence))
		ask_for_last_try(log, flush);
	else
		flush->sequence = 0;
	list_add_tail(&flush->list, &log->held.flushes);
	sbx_flushes_review(log);
	spin_unlock(&meta->lock);
}

static u64 fails_at(const struct sbx_log *log, const struct sbx_held_flush *flush)
{
	u64 limit = log->held.hurry ? 0 : flush->limit;
	const struct sbx_seal *seal = &log->seal;

	if (seal->failed_try >= flush->try)
		return limit;
	/* The seal waits for the drive, which may take as long as it does for any flush. */
	if (!seal->asking)
		return U64_MAX;
	return max(limit, seal->asked + (u64)sbx_window_fail_seconds() * HZ / LAST_TRY_SHARE);
}

static enum sbx_flushes flushes_now(const struct sbx_log *log)
{
	if (!sbx_window_holds_flushes(&log->meta->config) || !sbx_seal_is_late(log))
		return SBX_FLUSHES_WORK;
	if (!is_overdue_by(&log->seal, sbx_window_fail_seconds()))
		return SBX_FLUSHES_WAIT;
	return SBX_FLUSHES_FAIL;
}

static void announce_flushes(struct sbx_log *log)
{
	const struct sbx_meta_config *config = &log->meta->config;
	enum sbx_flushes now = flushes_now(log);

	if (now == log->held.announced)
		return;
	log->held.announced = now;
	if (now == SBX_FLUSHES_WORK)
		DMINFO_LIMIT("%s: flushes work again", config->name);
	else
		DMERR_LIMIT("%s: a seal is %u s overdue, so flushes %s until the counter is back",
			    config->name, sbx_seal_overdue(log),
			    now == SBX_FLUSHES_WAIT ? "wait" : "fail");
	config->hooks->event(config->hooks);
}

void sbx_flushes_review(struct sbx_log *log)
{
	lockdep_assert_held(&log->meta->lock);
	announce_flushes(log);
	if (!list_empty(&log->held.flushes))
		mod_delayed_work(sbx_queue_of(log->meta), &log->held.work, 0);
}

void sbx_flushes_work(struct work_struct *work)
{
	struct sbx_log *log = container_of(to_delayed_work(work), struct sbx_log, held.work);
	struct sbx_held_flush *flush, *next;
	u64 now, soonest = U64_MAX;
	LIST_HEAD(over);

	spin_lock(&log->meta->lock);
	now = get_jiffies_64();
	announce_flushes(log);
	list_for_each_entry_safe(flush, next, &log->held.flushes, list) {
		flush->error = must_hold(log, flush->sequence) ? -EIO : 0;
		if (flush->error && now < fails_at(log, flush))
			soonest = min(soonest, fails_at(log, flush));
		else
			list_move_tail(&flush->list, &over);
	}
	/* A long timer is coarse, so look again before the time is up. */
	if (!list_empty(&log->held.flushes))
		queue_delayed_work(sbx_queue_of(log->meta), &log->held.work,
				   min_t(u64, soonest - now, HZ));
	spin_unlock(&log->meta->lock);

	list_for_each_entry_safe(flush, next, &over, list)
		flush->done(flush);
}

void sbx_meta_hurry(struct sbx_meta *meta, enum sbx_hurry cause, bool on)
{
	struct sbx_log *log = meta->log;
	struct sbx_held_flush *flush;

	spin_lock(&meta->lock);
	__assign_bit(cause, &log->held.hurry, on);
	if (on && !list_empty(&log->held.flushes)) {
		list_for_each_entry(flush, &log->held.flushes, list)
			ask_for_last_try(log, flush);
		sbx_flushes_review(log);
	}
	spin_unlock(&meta->lock);
}

void sbx_flushes_status(const struct sbx_log *log, struct sbx_meta_status *status)
{
	status->flushes = flushes_now(log);
}
