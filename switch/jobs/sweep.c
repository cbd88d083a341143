// SPDX-License-Identifier: GPL-2.0
/*
 * What the jobs that pass over every nugget share. A nugget that cannot be read
 * does not hold up the others, but the job comes back to it: for ever after an
 * I/O error, and once more after a failed check or a medium error. What fails
 * then is left to retry.c.
 */

#include "internal.h"

u64 sbx_sweep_next(const struct sbx_sweep *sweep, __le64 saved)
{
	return sweep->pass.error ? max(sweep->ahead, le64_to_cpu(saved)) : le64_to_cpu(saved);
}

void sbx_sweep_advance(struct sbx_jobs *jobs, enum sbx_sweep_kind kind, __le64 *saved, u64 next)
{
	struct sbx_sweep *sweep = &jobs->sweep[kind];

	sbx_assert_control(jobs->table);
	if (sweep->pass.left)
		sbx_retry_later(jobs, kind, next - 1, sweep->pass.missed);
	sweep->pass.left = false;
	sweep->pass.missed = 0;
	if (sweep->pass.error)
		sweep->ahead = next;
	else
		*saved = cpu_to_le64(next);
}

void sbx_sweeps_reset(struct sbx_jobs *jobs)
{
	sbx_assert_control(jobs->table);
	memset(jobs->sweep, 0, sizeof(jobs->sweep));
	jobs->retry.next = 0;
}

bool sbx_work_was_lost(struct sbx_jobs *jobs)
{
	sbx_assert_control(jobs->table);
	if (!sbx_meta_take_reverts(jobs->table->meta))
		return false;
	sbx_sweeps_reset(jobs);
	return true;
}

int sbx_commit_work(struct sbx_jobs *jobs)
{
	int r;

	sbx_meta_recount(jobs->table->meta);
	/* Until the work is durable, a failed flush can undo it. */
	r = sbx_meta_commit(jobs->table->meta);
	if (r)
		return r;
	return !sbx_work_was_lost(jobs);
}

int sbx_sweep_finish(struct sbx_jobs *jobs, struct sbx_sweep *sweep,
		     const struct sbx_disk_policy *done)
{
	int r = sweep->pass.error;

	if (r) {
		*sweep = (struct sbx_sweep){ .pass.second = true };
		return r;
	}
	r = sbx_commit_work(jobs);
	if (r <= 0)
		return r;
	return sbx_jobs_set_policy(jobs, done, NULL);
}
