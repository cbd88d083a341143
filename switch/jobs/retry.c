// SPDX-License-Identifier: GPL-2.0
/*
 * Comes back to the nuggets that a sweep has ended without. Damage must not keep
 * a sweep from ending, but an outage can look like damage for as long as it lasts.
 */

#include "internal.h"

/* The rest doubles, so damage that stays costs few passes. */
#define FIRST_REST	(5UL * HZ)
#define LONGEST_REST	(24UL * 60 * 60 * HZ)

static const enum sbx_rewrite work_of[SBX_SWEEPS] = {
	[SBX_SWEEP_PIN] = SBX_REWRITE_PINNED,
	[SBX_SWEEP_FILL] = SBX_REWRITE_DAMAGED,
	[SBX_SWEEP_CONVERGE] = SBX_REWRITE_STALE,
};

static bool is_any_left(const struct sbx_retry *retry)
{
	return memchr_inv(retry->left, 0, sizeof(retry->left));
}

static void rest_retry_for(struct sbx_retry *retry, unsigned long rest)
{
	retry->due = false;
	retry->next = 0;
	retry->rest = min(rest, LONGEST_REST);
	if (is_any_left(retry))
		mod_delayed_work(system_unbound_wq, &retry->alarm, retry->rest);
}

void sbx_retry_later(struct sbx_jobs *jobs, enum sbx_sweep_kind kind, u64 nugget,
		     unsigned int flakes)
{
	struct sbx_retry *retry = &jobs->retry;
	bool known = __test_and_set_bit(nugget % SBX_RETRY_BITS, retry->left[kind]);
	bool converge = kind == SBX_SWEEP_CONVERGE;

	sbx_assert_control(jobs->table);
	/* A sweep that is stuck at an earlier nugget leaves the same ones again and again. */
	if (!known || !jobs->sweep[kind].pass.error)
		rest_retry_for(retry, converge && retry->own_converge ? retry->rest : FIRST_REST);
	if (converge)
		retry->unconverged += flakes;
	else
		__set_bit(nugget % SBX_RETRY_BITS, retry->failed[kind]);
	sbx_jobs_note_skip(jobs);
}

void sbx_retry_forget_converge(struct sbx_jobs *jobs)
{
	sbx_assert_control(jobs->table);
	bitmap_zero(jobs->retry.left[SBX_SWEEP_CONVERGE], SBX_RETRY_BITS);
	jobs->retry.unconverged = 0;
	jobs->retry.own_converge = false;
}

/* The first nugget from @nugget on whose bit any sweep has set. It may lie beyond the volume. */
static u64 next_left(const struct sbx_retry *retry, u64 nugget)
{
	unsigned long from = nugget % SBX_RETRY_BITS, bit = SBX_RETRY_BITS;
	unsigned int kind;

	for (kind = 0; kind < SBX_SWEEPS; kind++)
		bit = min(bit, find_next_bit(retry->left[kind], SBX_RETRY_BITS, from));
	return nugget - from + bit;
}

static int retry_nugget(struct sbx_jobs *jobs, enum sbx_sweep_kind kind, u64 nugget)
{
	const struct sbx_disk_policy *policy = jobs->published;
	struct sbx_retry *retry = &jobs->retry;
	struct sbx_pass pass = {};
	bool failed;
	int r = 0;

	/* Old ciphertext must be erased, and only a converge remembers that across a power cut. */
	pass.only_read = kind == SBX_SWEEP_CONVERGE && policy->converge != SBX_CONVERGE_SWEEPING;
	if (kind == SBX_SWEEP_FILL && !sbx_has_live_mirror(policy)) {
		failed = sbx_mirror_state(policy) == SBX_SIDE_FILLING;
	} else {
		r = sbx_rewrite_sides(jobs->io, nugget, work_of[kind], &pass);
		failed = pass.error;
	}
	if (r < 0)
		return r;
	if (kind == SBX_SWEEP_CONVERGE)
		retry->still_bad += pass.missed;
	else if (failed)
		__set_bit(nugget % SBX_RETRY_BITS, retry->failed[kind]);
	return 0;
}

/* Starts a converge if a flake that the last one left reads again, or has been replaced. */
static int converge_again(struct sbx_jobs *jobs)
{
	struct sbx_retry *retry = &jobs->retry;
	int r;

	if (jobs->published->converge != SBX_CONVERGE_IDLE ||
	    retry->still_bad >= retry->unconverged)
		return 0;
	r = sbx_converge(jobs, true);
	retry->own_converge = true;
	return r;
}

static int finish_retry_pass(struct sbx_jobs *jobs)
{
	struct sbx_retry *retry = &jobs->retry;
	int r = sbx_commit_work(jobs);

	if (r <= 0)
		return r;
	bitmap_copy(retry->left[SBX_SWEEP_PIN], retry->failed[SBX_SWEEP_PIN], SBX_RETRY_BITS);
	bitmap_copy(retry->left[SBX_SWEEP_FILL], retry->failed[SBX_SWEEP_FILL], SBX_RETRY_BITS);
	rest_retry_for(retry, 2 * retry->rest);
	return converge_again(jobs);
}

static bool retry_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	const struct sbx_retry *retry = &jobs->retry;

	*done = sbx_flake_sector(jobs->table, retry->next, 0);
	*total = sbx_volume_sectors(jobs->table);
	return retry->due && is_any_left(retry);
}

static int retry_step(struct sbx_jobs *jobs)
{
	struct sbx_retry *retry = &jobs->retry;
	u64 end = sbx_volume_nuggets(jobs->table), nugget;
	unsigned int kind;
	int flakes = 0, r;

	if (!retry->next) {
		memset(retry->failed, 0, sizeof(retry->failed));
		retry->still_bad = 0;
	}
	nugget = sbx_next_written(jobs->io, min(next_left(retry, retry->next), end), end);
	if (nugget == end)
		return finish_retry_pass(jobs);
	for (kind = 0; kind < SBX_SWEEPS; kind++) {
		if (!test_bit(nugget % SBX_RETRY_BITS, retry->left[kind]))
			continue;
		r = retry_nugget(jobs, kind, nugget);
		if (r)
			return r;
		flakes += 1 << jobs->table->super.nugget_shift;
	}
	retry->next = nugget + 1;
	return flakes;
}

const struct sbx_job sbx_retry_job = { "retry", true, retry_pending, retry_step };

static void retry_alarm(struct work_struct *work)
{
	struct sbx_jobs *jobs = container_of(to_delayed_work(work), struct sbx_jobs, retry.alarm);

	sbx_control_lock(jobs->table);
	jobs->retry.due = true;
	if (jobs->table->active)
		sbx_jobs_update(jobs);
	sbx_control_unlock(jobs->table);
}

void sbx_retry_init(struct sbx_jobs *jobs)
{
	INIT_DELAYED_WORK(&jobs->retry.alarm, retry_alarm);
}

void sbx_retry_stop(struct sbx_jobs *jobs)
{
	cancel_delayed_work_sync(&jobs->retry.alarm);
	sbx_control_lock(jobs->table);
	jobs->retry.due = true;
	sbx_control_unlock(jobs->table);
}
