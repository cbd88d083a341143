// SPDX-License-Identifier: GPL-2.0
/*
 * Converge: sweeps every nugget into the active crypt. erase.c then removes the
 * ciphertext that the old crypts left in free places.
 *
 * Progress goes into the pending list after the work that it reports, so a
 * commit never has the one without the other.
 */

#include "internal.h"

void sbx_converge_restart(struct sbx_disk_policy *policy)
{
	policy->converge_next = 0;
	if (policy->converge == SBX_CONVERGE_ERASING)
		policy->converge = SBX_CONVERGE_SWEEPING;
}

int sbx_converge(struct sbx_jobs *jobs, bool start)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);

	if (start && policy.converge != SBX_CONVERGE_IDLE)
		return sbx_jobs_set_policy(jobs, &policy, NULL);
	/* A sweep resumes where it was, unless it has left flakes. An erase starts again. */
	if (jobs->retry.unconverged || policy.converge == SBX_CONVERGE_ERASING)
		policy.converge_next = 0;
	policy.converge = start ? SBX_CONVERGE_SWEEPING : SBX_CONVERGE_IDLE;
	return sbx_jobs_supersede(jobs, &policy, NULL);
}

static bool converge_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);

	*done = sbx_flake_sector(jobs->table, le64_to_cpu(policy.converge_next), 0);
	*total = sbx_volume_sectors(jobs->table);
	return policy.converge == SBX_CONVERGE_SWEEPING;
}

static int converge_step(struct sbx_jobs *jobs)
{
	struct sbx_sweep *sweep = &jobs->sweep[SBX_SWEEP_CONVERGE];
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);
	u64 end = sbx_volume_nuggets(jobs->table);
	u64 nugget = sbx_sweep_next(sweep, policy.converge_next);
	int r;

	nugget = sbx_next_written(jobs->io, nugget, end);
	if (nugget == end) {
		/* Until the sweep is durable, the places that it freed are recoverable. */
		policy.converge = SBX_CONVERGE_ERASING;
		policy.converge_next = 0;
		return sbx_sweep_finish(jobs, sweep, &policy);
	}
	r = sbx_rewrite_sides(jobs->io, nugget, SBX_REWRITE_STALE, &sweep->pass);
	if (r < 0)
		return r;
	sbx_sweep_advance(jobs, SBX_SWEEP_CONVERGE, &policy.converge_next, nugget + 1);
	return sbx_save_progress(jobs, &policy, r);
}

const struct sbx_job sbx_converge_job = { "converge", true, converge_pending, converge_step };
