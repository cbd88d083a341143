// SPDX-License-Identifier: GPL-2.0
/* Rewrites the flakes that lack the crypt of their pin. */

#include "internal.h"

static bool repin_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);

	*done = sbx_flake_sector(jobs->table, le64_to_cpu(policy.repin_next), 0);
	*total = sbx_volume_sectors(jobs->table);
	return policy.repinning;
}

static int repin_step(struct sbx_jobs *jobs)
{
	struct sbx_sweep *sweep = &jobs->sweep[SBX_SWEEP_PIN];
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);
	u64 end = sbx_volume_nuggets(jobs->table);
	u64 nugget = min(sbx_sweep_next(sweep, policy.repin_next), end);
	int r = 0;

	if (!sbx_next_pinned(jobs->policy, &nugget, &end)) {
		policy.repinning = 0;
		policy.repin_next = 0;
		return sbx_sweep_finish(jobs, sweep, &policy);
	}
	nugget = sbx_next_written(jobs->io, nugget, end);
	if (nugget < end)
		r = sbx_rewrite_sides(jobs->io, nugget++, SBX_REWRITE_PINNED, &sweep->pass);
	if (r < 0)
		return r;
	sbx_sweep_advance(jobs, SBX_SWEEP_PIN, &policy.repin_next, nugget);
	return sbx_save_progress(jobs, &policy, r);
}

const struct sbx_job sbx_repin_job = { "pin", true, repin_pending, repin_step };
