// SPDX-License-Identifier: GPL-2.0
/*
 * The rollback window: when a seal is due, what a TPM can afford, and what each
 * commit tells the next open about both.
 *
 * A seal's commit promises a window, and a close's promises none at all. The next
 * seal is due in time to keep that promise, even if the policy has changed since.
 */

#include <linux/ktime.h>
#include <linux/math64.h>
#include <linux/moduleparam.h>

#include "internal.h"

/* A TPM earns one seal in each period, and may save up a day's. */
#define PERIOD		600
#define DAILY_SEALS	144
#define MOST_DEBT	(DAILY_SEALS * PERIOD)

static unsigned short overdue_wait_seconds = 10;
module_param(overdue_wait_seconds, ushort, 0644);
MODULE_PARM_DESC(overdue_wait_seconds, "Flushes wait once a seal is this many seconds overdue");

static unsigned short overdue_fail_seconds = 120;
module_param(overdue_fail_seconds, ushort, 0644);
MODULE_PARM_DESC(overdue_fail_seconds, "Flushes fail once a seal is this many seconds overdue");

unsigned int sbx_window_wait_seconds(void)
{
	return max_t(unsigned int, READ_ONCE(overdue_wait_seconds), 1);
}

unsigned int sbx_window_fail_seconds(void)
{
	return max_t(unsigned int, READ_ONCE(overdue_fail_seconds), sbx_window_wait_seconds());
}

static bool has_budget(const struct sbx_meta *meta)
{
	return meta->config.counter && meta->config.spec->kind == SBX_COUNTER_TPM;
}

/* The seconds that it takes to earn back what is spent, with @seals more. */
static unsigned int debt_with(const struct sbx_log *log, unsigned int seals)
{
	time64_t debt = max_t(time64_t, log->window.repaid_at - ktime_get_boottime_seconds(), 0);

	return min_t(time64_t, debt + seals * PERIOD, MOST_DEBT);
}

static unsigned int policy_seconds(const struct sbx_log *log, unsigned int seals)
{
	const struct sbx_meta_options *options = log->meta->config.options;

	if (options->seal_is_fixed || !has_budget(log->meta))
		return options->seal_seconds;
	return max_t(int, options->seal_seconds, debt_with(log, seals) + PERIOD - MOST_DEBT);
}

static u32 window_with(const struct sbx_log *log, unsigned int seals)
{
	const struct sbx_meta_config *config = &log->meta->config;

	if (sbx_window_holds_flushes(config))
		return policy_seconds(log, seals) + sbx_window_wait_seconds();
	return config->counter && config->options->seal_on_flush ? 0 : SBX_NO_BOUND;
}

u64 sbx_window_due(const struct sbx_log *log, u64 since)
{
	const struct sbx_meta_config *config = &log->meta->config;
	s64 seconds = policy_seconds(log, 0), promised = log->window.promised;

	lockdep_assert_held(&log->meta->lock);
	if (sbx_window_holds_flushes(config))
		seconds = min_t(s64, seconds, promised - sbx_window_wait_seconds());
	else if (config->counter && config->options->allow_unsealed && promised != SBX_NO_BOUND)
		seconds = 0;
	return since + seconds * HZ;
}

u64 sbx_window_latest_due(const struct sbx_log *log, u64 since)
{
	return since + (u64)policy_seconds(log, DAILY_SEALS) * HZ;
}

static u32 period_now(void)
{
	return div_u64(ktime_get_real_seconds(), PERIOD);
}

void sbx_window_fill(struct sbx_log *log, enum sbx_commit_kind kind, u64 sequence)
{
	struct sbx_disk_commit *block = log->ring.block;
	bool seals = kind == SBX_COMMIT_SEAL;

	lockdep_assert_held(&log->commit_lock);
	spin_lock(&log->meta->lock);
	/* An open that is refused after its first seal must not look like a crash. */
	if (log->window.first_seal) {
		block->phase = sbx_commit_phase(block);
	} else if (kind == SBX_COMMIT_CLOSE) {
		block->phase = SBX_PHASE_CLOSED;
		block->window = 0;
	} else {
		block->phase = SBX_PHASE_RUNNING;
		if (seals)
			block->window = cpu_to_le32(window_with(log, 1));
	}
	block->stamp = cpu_to_le32(sequence);
	block->spent = 0;
	block->spent_at = 0;
	if (has_budget(log->meta)) {
		block->spent = DIV_ROUND_UP(debt_with(log, seals), PERIOD);
		block->spent_at = cpu_to_le32(period_now());
	}
	spin_unlock(&log->meta->lock);
}

void sbx_window_note_commit(struct sbx_log *log, enum sbx_commit_kind kind)
{
	lockdep_assert_held(&log->meta->lock);
	log->window.promised = le32_to_cpu(log->ring.block->window);
	if (kind == SBX_COMMIT_SEAL && has_budget(log->meta))
		log->window.repaid_at = ktime_get_boottime_seconds() + debt_with(log, 1);
}

/* A clock that has gone back earns nothing, so a machine without one earns while it runs. */
static void recover_budget(struct sbx_log *log)
{
	const struct sbx_disk_commit *block = log->ring.block;
	s64 earned = max_t(s64, (s64)period_now() - le32_to_cpu(block->spent_at), 0);

	log->window.repaid_at = ktime_get_boottime_seconds() + (block->spent - earned) * PERIOD;
}

void sbx_window_recover(struct sbx_log *log)
{
	const struct sbx_meta_config *config = &log->meta->config;
	const struct sbx_disk_commit *block = log->ring.block;
	struct sbx_window *window = &log->window;

	window->found = sbx_commit_phase(block);
	if (window->found != SBX_PHASE_UNKNOWN)
		recover_budget(log);
	if (window->found != SBX_PHASE_RUNNING)
		return;

	window->undoable = le32_to_cpu(block->window);
	/* No counter vouches for this commit. */
	if (!config->counter || config->options->override != SBX_OVERRIDE_NONE)
		window->undoable = SBX_NO_BOUND;
	if (window->undoable == SBX_NO_BOUND)
		DMINFO("%s: the volume was not closed cleanly", config->name);
	else
		DMINFO("%s: the volume was not closed cleanly; %u s of flushes could be undone",
		       config->name, window->undoable);
}

void sbx_window_status(const struct sbx_log *log, struct sbx_meta_status *status)
{
	lockdep_assert_held(&log->meta->lock);
	status->window = window_with(log, 0);
	status->seal_budget = -1;
	if (has_budget(log->meta))
		status->seal_budget = (MOST_DEBT - debt_with(log, 0)) / PERIOD;
	status->last_phase = log->window.found;
	status->undoable = log->window.undoable;
}
