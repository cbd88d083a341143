// SPDX-License-Identifier: GPL-2.0
/*
 * Seals: with the counter at c, make a commit of version c + 1 durable, then
 * advance the counter. Commits go on while the counter is slow or failing.
 */

#include <linux/math64.h>
#include <linux/sched/mm.h>

#include "internal.h"

#define ADVANCE_TRIES	2
#define RETRY_DELAY	(5 * HZ)
#define LONG_DELAY	(5 * HZ)
#define CLOSE_TIMEOUT	(10 * HZ)

int sbx_seal_bind(struct sbx_meta *meta, const u8 id[SBX_ID_SIZE], const u8 chip_key[SBX_KEY_SIZE])
{
	struct sbx_counter_keys keys;
	int r;

	memcpy(keys.id, id, sizeof(keys.id));
	memcpy(keys.chip, chip_key, sizeof(keys.chip));
	r = sbx_super_counter_key(meta->config.super->disk, meta->keys, id, keys.counter);
	if (!r)
		sbx_counter_set_keys(meta->config.counter, &keys);
	memzero_explicit(&keys, sizeof(keys));
	return r;
}

int sbx_seal_set_keys(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE])
{
	return sbx_seal_bind(meta, sbx_log_binding(meta)->id, chip_key);
}

int sbx_seal_read_counter(struct sbx_meta *meta, u64 *value)
{
	unsigned int flags = memalloc_noio_save();
	int r = sbx_counter_read(meta->config.counter, value);

	memalloc_noio_restore(flags);
	return r;
}

static int advance_counter_once(struct sbx_meta *meta)
{
	unsigned int flags = memalloc_noio_save();
	int r = sbx_counter_advance(meta->config.counter, meta->log->seal.counter);

	memalloc_noio_restore(flags);
	return r;
}

/* An advance that failed may have landed, so only a read says whether to repeat it. */
static int advance_counter(struct sbx_meta *meta, const char **why)
{
	struct sbx_counter *counter = meta->config.counter;
	u64 from = meta->log->seal.counter, value;
	int failed = meta->log->seal.advancing ? -EIO : 0;
	unsigned int try;

	for (try = 0; ; try++) {
		if (failed) {
			int r = sbx_seal_read_counter(meta, &value);

			if (r) {
				*why = sbx_counter_error(counter);
				return r;
			}
			if (value == from + 1)
				return 0;
			if (value != from) {
				*why = "Something else has moved the counter";
				return -SBX_ECOUNTER;
			}
		}
		if (try == ADVANCE_TRIES)
			return failed;
		failed = advance_counter_once(meta);
		if (!failed)
			return 0;
		*why = sbx_counter_error(counter);
	}
}

static const char *counter_warning(const struct sbx_meta *meta)
{
	return meta->config.counter ? sbx_counter_warning(meta->config.counter) : NULL;
}

/* A timer may fire an eighth late, which for ten minutes is more than flushes allow. */
static unsigned long timer_before(unsigned long delay)
{
	return delay > LONG_DELAY ? delay - delay / 4 : delay;
}

static struct workqueue_struct *seal_queue(const struct sbx_seal *seal)
{
	return seal->queue ? seal->queue : SBX_SEAL_QUEUE;
}

/* A seal that has failed was due already, whatever the policy says. */
static void schedule_seal(struct sbx_meta *meta, unsigned long retry_delay)
{
	struct sbx_seal *seal = &meta->log->seal;
	unsigned long delay = retry_delay;
	u64 now = get_jiffies_64();

	lockdep_assert_held(&meta->lock);
	if (seal->wanted_try > seal->tries)
		delay = 0;
	else if (!delay && seal->due > now)
		delay = timer_before(seal->due - now);
	if (meta->running)
		mod_delayed_work(seal_queue(seal), &seal->work, delay);
}

void sbx_seal_try_now(struct sbx_log *log)
{
	log->seal.wanted_try = log->seal.tries + 1;
	schedule_seal(log->meta, 0);
}

unsigned int sbx_seal_overdue(const struct sbx_log *log)
{
	const struct sbx_seal *seal = &log->seal;
	u64 due = max(seal->due, seal->since), now = get_jiffies_64();

	return seal->newest != seal->sealed && now > due ? div_u64(now - due, HZ) : 0;
}

bool sbx_seal_is_late(const struct sbx_log *log)
{
	return sbx_seal_overdue(log) >= sbx_window_wait_seconds();
}

void sbx_seal_note_commit(struct sbx_log *log, enum sbx_commit_kind kind)
{
	struct sbx_seal *seal = &log->seal;

	if (kind == SBX_COMMIT_CLOSE) {
		/* It holds nothing that the last seal did not. */
		seal->sealed = log->ring.sequence;
	} else if (seal->newest == seal->covering) {
		seal->since_covering = get_jiffies_64();
		seal->due_covering = sbx_window_due(log, seal->since_covering);
	}
	if (seal->newest == seal->sealed) {
		seal->since = seal->since_covering;
		seal->due = seal->due_covering;
		if (kind != SBX_COMMIT_SEAL)
			schedule_seal(log->meta, 0);
	}
	seal->newest = log->ring.sequence;
	seal->version = le64_to_cpu(log->ring.block->version);
	if (kind == SBX_COMMIT_SEAL || kind == SBX_COMMIT_CLOSE) {
		seal->covering = seal->newest;
		seal->retrying = false;
	}
	sbx_window_note_commit(log, kind);
}

/* Finishes the seal whose commit is durable. */
static int complete_seal(struct sbx_meta *meta)
{
	struct sbx_seal *seal = &meta->log->seal;
	const char *why = NULL, *warning = counter_warning(meta);
	bool news;
	int r;

	spin_lock(&meta->lock);
	seal->asked = get_jiffies_64();
	seal->asking = true;
	spin_unlock(&meta->lock);

	r = meta->config.counter ? advance_counter(meta, &why) : 0;
	if (r)
		DMERR_LIMIT("%s: cannot seal: %s (%pe)", meta->config.name, why, ERR_PTR(r));
	else
		seal->counter++;

	spin_lock(&meta->lock);
	if (r) {
		seal->errors++;
		schedule_seal(meta, RETRY_DELAY);
	} else {
		/* Later commits carry this version too, but the seal covers only the first. */
		seal->sealed = seal->covering;
		seal->since = seal->since_covering;
		seal->due = seal->due_covering;
		if (seal->newest != seal->sealed)
			schedule_seal(meta, 0);
	}
	news = seal->advancing != !!r || warning != counter_warning(meta);
	seal->advancing = r;
	seal->asking = false;
	sbx_flushes_review(meta->log);
	spin_unlock(&meta->lock);

	if (news)
		meta->config.hooks->event(meta->config.hooks);
	return r;
}

static bool owes_advance(struct sbx_meta *meta)
{
	bool owes;

	spin_lock(&meta->lock);
	owes = meta->log->seal.covering != meta->log->seal.sealed;
	spin_unlock(&meta->lock);
	return owes;
}

static int retry_seal_later(struct sbx_meta *meta, int error)
{
	spin_lock(&meta->lock);
	meta->log->seal.retrying = true;
	schedule_seal(meta, RETRY_DELAY);
	spin_unlock(&meta->lock);
	return error;
}

/* Two seals must not share a version, so one that was broken off is finished first. */
static int finish_last_seal(struct sbx_meta *meta)
{
	int r = sbx_log_settle(meta);

	if (r)
		return retry_seal_later(meta, r);
	return owes_advance(meta) ? complete_seal(meta) : 0;
}

static int new_seal(struct sbx_meta *meta)
{
	int r;

	lockdep_assert_held(&meta->log->seal.lock);
	r = sbx_commit(meta->log, SBX_COMMIT_SEAL, NULL);
	if (r)
		return retry_seal_later(meta, r);
	return complete_seal(meta);
}

/* Seals every change applied before the call. */
static int seal_all_changes(struct sbx_meta *meta)
{
	struct sbx_seal *seal = &meta->log->seal;
	bool needed;
	int r;

	lockdep_assert_held(&seal->lock);
	if (!sbx_meta_is_writable(meta))
		return 0;
	r = finish_last_seal(meta);
	if (r) {
		/* The changes can be made durable even if they cannot be sealed. */
		int commit_error = sbx_meta_commit(meta);

		return commit_error ? commit_error : r;
	}

	spin_lock(&meta->lock);
	needed = meta->log->dirty || sbx_commit_is_outstanding(meta->log) ||
		 seal->newest != seal->sealed;
	spin_unlock(&meta->lock);
	return needed ? new_seal(meta) : 0;
}

int sbx_meta_seal(struct sbx_meta *meta)
{
	int r = 0;

	mutex_lock(&meta->log->seal.lock);
	if (READ_ONCE(meta->running))
		r = seal_all_changes(meta);
	mutex_unlock(&meta->log->seal.lock);
	return r;
}

/* Without this commit the next open reports a crash, which is all that its failure costs. */
static void mark_closed(struct sbx_log *log)
{
	if (sbx_meta_is_writable(log->meta) && sbx_ring_may_close(log))
		sbx_commit(log, SBX_COMMIT_CLOSE, NULL);
}

void sbx_close_work(struct work_struct *work)
{
	struct sbx_log *log = container_of(work, struct sbx_log, seal.close_work);

	mark_closed(log);
	complete(&log->seal.closed);
}

/* A drive that hangs must not stop a reboot for the sake of that commit alone. */
void sbx_meta_seal_for_good(struct sbx_meta *meta)
{
	struct sbx_seal *seal = &meta->log->seal;
	bool queued;

	if (seal->close_hangs && !try_wait_for_completion(&seal->closed))
		return;
	seal->close_hangs = false;
	if (sbx_meta_seal(meta))
		return;
	spin_lock(&meta->lock);
	queued = meta->running && queue_work(sbx_queue_of(meta), &seal->close_work);
	spin_unlock(&meta->lock);
	if (queued)
		seal->close_hangs = !wait_for_completion_timeout(&seal->closed, CLOSE_TIMEOUT);
}

static int seal_if_due(struct sbx_meta *meta)
{
	struct sbx_seal *seal = &meta->log->seal;
	int r = sbx_log_settle(meta);
	bool due;

	if (r)
		return retry_seal_later(meta, r);
	if (owes_advance(meta))
		return complete_seal(meta);

	spin_lock(&meta->lock);
	due = seal->newest != seal->sealed;
	if (due && !seal->retrying && time_is_after_jiffies64(seal->due)) {
		schedule_seal(meta, 0);
		due = false;
	}
	spin_unlock(&meta->lock);
	return due ? new_seal(meta) : 0;
}

void sbx_seal_work(struct work_struct *work)
{
	struct sbx_log *log = container_of(to_delayed_work(work), struct sbx_log, seal.work);
	struct sbx_seal *seal = &log->seal;
	struct sbx_meta *meta = log->meta;
	int r = -EROFS;

	spin_lock(&meta->lock);
	seal->tries++;
	spin_unlock(&meta->lock);

	mutex_lock(&seal->lock);
	if (READ_ONCE(meta->running) && sbx_meta_is_writable(meta))
		r = seal_if_due(meta);
	mutex_unlock(&seal->lock);

	spin_lock(&meta->lock);
	if (r)
		seal->failed_try = seal->tries;
	sbx_flushes_review(log);
	spin_unlock(&meta->lock);
}

void sbx_blame_counter(const struct sbx_meta *meta, struct sbx_refusal *refusal,
		       enum sbx_cause cause)
{
	const char *detail = sbx_counter_error(meta->config.counter);

	if (refusal)
		*refusal = (struct sbx_refusal){ .cause = cause, .detail = detail };
}

/* Someone else may have opened the volume while this device only read it. */
static int check_counter_is_unmoved(struct sbx_meta *meta)
{
	u64 value;
	int r = sbx_seal_read_counter(meta, &value);

	if (r)
		return sbx_refuse(meta, SBX_ECOUNTER, "cannot read the counter: %s (%pe)",
				  sbx_counter_error(meta->config.counter), ERR_PTR(r));
	if (value != meta->log->seal.counter)
		return sbx_refuse(meta, SBX_EROLLBACK,
				  "rolled back: the counter has moved since the volume was opened");
	meta->log->seal.stale = false;
	return 0;
}

static int seal_to_open(struct sbx_meta *meta, struct sbx_refusal *refusal)
{
	int r = meta->config.counter && meta->log->seal.stale ? check_counter_is_unmoved(meta) : 0;

	if (r)
		return r;
	if (meta->config.counter && sbx_counter_is_worn_out(meta->config.counter)) {
		sbx_blame_counter(meta, refusal, SBX_CAUSE_COUNTER_WORN_OUT);
		return sbx_refuse(meta, SBX_ECOUNTER,
				  "the counter is worn out, so the volume opens read-only alone; see `strongbox recover --rebind`");
	}
	r = finish_last_seal(meta);
	if (!r)
		r = new_seal(meta);
	if (!r || !meta->log->seal.advancing)
		return r;
	if (sbx_counter_is_worn_out(meta->config.counter))
		sbx_blame_counter(meta, refusal, SBX_CAUSE_COUNTER_WORN_OUT);
	else
		sbx_blame_counter(meta, refusal, SBX_CAUSE_COUNTER_UNWRITABLE);
	return sbx_refuse(meta, SBX_ECOUNTER,
			  "the counter does not advance, so for now the volume opens read-only alone; try again");
}

static void set_first_seal(struct sbx_meta *meta, bool first)
{
	spin_lock(&meta->lock);
	meta->log->window.first_seal = first;
	spin_unlock(&meta->lock);
}

int sbx_seal_to_open(struct sbx_meta *meta, bool first, struct sbx_refusal *refusal)
{
	int r;

	mutex_lock(&meta->log->seal.lock);
	set_first_seal(meta, first);
	r = seal_to_open(meta, refusal);
	set_first_seal(meta, false);
	mutex_unlock(&meta->log->seal.lock);
	/* To the table's user, ENOSPC says that the drive is truncated. */
	return r == -ENOSPC ? -EIO : r;
}

void sbx_seal_resume(struct sbx_log *log)
{
	struct sbx_seal *seal = &log->seal;

	/* This table may seal sooner than the last. */
	seal->due = min(seal->due, sbx_window_latest_due(log, seal->since));
	if (seal->newest != seal->sealed || sbx_commit_is_outstanding(log))
		schedule_seal(log->meta, seal->advancing ? RETRY_DELAY : 0);
}

int sbx_seal_allocate(struct sbx_meta *meta, const struct sbx_meta_config *config)
{
	struct sbx_seal *seal = &meta->log->seal;

	if (seal->queue || !sbx_window_holds_flushes(config))
		return 0;
	/* Volumes cannot share the rescuer: a counter may hang, or lie on another volume. */
	seal->queue = alloc_ordered_workqueue("sbx-seal/%s", WQ_MEM_RECLAIM, config->name);
	return seal->queue ? 0 : -ENOMEM;
}

void sbx_seal_close(struct sbx_log *log, bool for_good)
{
	flush_work(&log->seal.close_work);
	cancel_delayed_work_sync(&log->seal.work);
	mutex_lock(&log->seal.lock);
	if (!seal_all_changes(log->meta) && for_good)
		mark_closed(log);
	mutex_unlock(&log->seal.lock);
}
