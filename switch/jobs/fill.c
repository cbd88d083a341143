// SPDX-License-Identifier: GPL-2.0
/* Fills a new side of a mirror from the side that is read, and then makes it live. */

#include "internal.h"

static bool fill_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);

	*done = sbx_flake_sector(jobs->table, le64_to_cpu(policy.mirror_next), 0);
	*total = sbx_volume_sectors(jobs->table);
	return sbx_mirror_state(&policy) == SBX_SIDE_FILLING;
}

/* Writes have gone to both sides since the mirror was added, so only older flakes are missing. */
static int fill_step(struct sbx_jobs *jobs)
{
	struct sbx_sweep *sweep = &jobs->sweep[SBX_SWEEP_FILL];
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);
	u64 end = sbx_volume_nuggets(jobs->table);
	u64 nugget = sbx_sweep_next(sweep, policy.mirror_next);
	int r;

	nugget = sbx_next_written(jobs->io, nugget, end);
	if (nugget == end) {
		policy.side_state[!policy.read_side] = SBX_SIDE_LIVE;
		policy.mirror_next = 0;
		return sbx_sweep_finish(jobs, sweep, &policy);
	}
	r = sbx_rewrite(jobs->io, !policy.read_side, nugget, SBX_REWRITE_MISSING, &sweep->pass);
	if (r < 0)
		return r;
	sbx_sweep_advance(jobs, SBX_SWEEP_FILL, &policy.mirror_next, nugget + 1);
	return sbx_save_progress(jobs, &policy, r);
}

const struct sbx_job sbx_fill_job = { "fill", true, fill_pending, fill_step };
