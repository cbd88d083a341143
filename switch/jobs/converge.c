// SPDX-License-Identifier: GPL-2.0
/*
 * Converge: sweeps every nugget into the active crypt. erase.c then removes the
 * ciphertext that the old crypts left in free places.
 *
 * Progress goes into the pending list after the work that it reports, so a
 * commit never has the one without the other.
 */

#include "../volume.h"

void sbx_converge_restart(struct sbx_disk_policy *policy)
{
	policy->converge_next = 0;
	if (policy->converge == SBX_CONVERGE_ERASING)
		policy->converge = SBX_CONVERGE_SWEEPING;
}

int sbx_converge_supersede(struct sbx_volume *volume, const struct sbx_disk_policy *policy)
{
	int r = sbx_policy_save(volume, policy);

	if (r)
		return r;
	sbx_retry_forget_converge(volume);
	return sbx_policy_publish(volume, NULL);
}

int sbx_converge(struct sbx_volume *volume, bool start)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);

	if (start && policy.converge != SBX_CONVERGE_IDLE)
		return sbx_policy_set(volume, &policy);
	/* A sweep resumes where it was, unless it has left flakes. An erase starts again. */
	if (volume->jobs.retry.unconverged || policy.converge == SBX_CONVERGE_ERASING)
		policy.converge_next = 0;
	policy.converge = start ? SBX_CONVERGE_SWEEPING : SBX_CONVERGE_IDLE;
	return sbx_converge_supersede(volume, &policy);
}

static bool sweep_pending(struct sbx_volume *volume, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);

	*done = sbx_flake_sector(volume, le64_to_cpu(policy.converge_next), 0);
	*total = sbx_volume_sectors(volume);
	return policy.converge == SBX_CONVERGE_SWEEPING;
}

static int sweep_step(struct sbx_volume *volume)
{
	struct sbx_sweep *sweep = &volume->jobs.sweep[SBX_SWEEP_CONVERGE];
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	u64 end = sbx_volume_nuggets(volume), nugget = sbx_sweep_next(sweep, policy.converge_next);
	int r;

	nugget = sbx_next_written(volume, policy.read_side, nugget, end);
	if (nugget == end) {
		/* Until the sweep is durable, the places that it freed are still guarded. */
		r = sbx_sweep_finish(volume, sweep);
		policy.converge = SBX_CONVERGE_ERASING;
		policy.converge_next = 0;
		return r <= 0 ? r : sbx_policy_set(volume, &policy);
	}
	r = sbx_rewrite_sides(volume, nugget, SBX_REWRITE_STALE, sweep);
	if (r < 0)
		return r;
	sbx_sweep_advance(volume, SBX_SWEEP_CONVERGE, &policy.converge_next, nugget + 1);
	return sbx_policy_save(volume, &policy) ?: r;
}

const struct sbx_job sbx_converge_job = { "converge", true, sweep_pending, sweep_step };
