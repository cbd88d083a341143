// SPDX-License-Identifier: GPL-2.0
/* Finishes a converge: erases every free place that may hold ciphertext. */

#include "internal.h"

/* While erasing, converge_next holds a region above this bit, and a step within it below. */
#define REGION_SHIFT 40

static u64 erase_steps_in(const struct sbx_region *region)
{
	return region ? (u64)region->nr_spares + region->nuggets : 0;
}

static bool erase_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);
	u64 next = le64_to_cpu(policy.converge_next), all = 0;
	u64 behind = next & (BIT_ULL(REGION_SHIFT) - 1);
	unsigned int i;

	if (policy.converge != SBX_CONVERGE_ERASING)
		return false;
	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		u64 steps = erase_steps_in(sbx_meta_region(jobs->table->meta, i));

		all += steps;
		behind += i < next >> REGION_SHIFT ? steps : 0;
	}
	*done = sbx_flake_sector(jobs->table, behind, 0);
	*total = sbx_flake_sector(jobs->table, all, 0);
	return true;
}

/* Moves @step past what has never held ciphertext. */
static u64 skip_unused_places(struct sbx_region *region, u64 step)
{
	if (step >= erase_steps_in(region) || step < sbx_spares_used(region))
		return step;
	step = max_t(u64, step, region->nr_spares) - region->nr_spares;
	return (u64)region->nr_spares +
	       sbx_nugget_seek(region, step, region->nuggets, SBX_SEEK_USED);
}

/* Spares come first: any nugget may borrow one, whether it has been erased or not. */
static int erase_step(struct sbx_jobs *jobs)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);
	u64 next = le64_to_cpu(policy.converge_next), index = next >> REGION_SHIFT;
	u64 step = next & (BIT_ULL(REGION_SHIFT) - 1), end;
	struct sbx_region *region;
	int r;

	if (index >= SBX_MAX_REGIONS) {
		r = sbx_erase_replaced(jobs->io, 0, U64_MAX);
		if (r)
			return r;
		policy.converge = SBX_CONVERGE_IDLE;
		policy.converge_next = 0;
		return sbx_jobs_set_policy(jobs, &policy, NULL);
	}
	region = sbx_meta_region(jobs->table->meta, index);
	step = skip_unused_places(region, step);
	if (step >= erase_steps_in(region)) {
		policy.converge_next = cpu_to_le64((index + 1) << REGION_SHIFT);
		return sbx_save_progress(jobs, &policy, 0);
	}

	end = step + sbx_erase_step_places(jobs->io);
	if (step < region->nr_spares) {
		end = min_t(u64, end, sbx_spares_used(region));
		r = sbx_erase_spares(jobs->io, region, step, end);
	} else {
		end = min(end, erase_steps_in(region));
		r = sbx_erase_nuggets(jobs->io, region, step - region->nr_spares,
				      end - region->nr_spares);
	}
	if (r < 0)
		return r;
	policy.converge_next = cpu_to_le64(index << REGION_SHIFT | end);
	return sbx_save_progress(jobs, &policy, r);
}

const struct sbx_job sbx_erase_job = { "erase", true, erase_pending, erase_step };
