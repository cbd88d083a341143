// SPDX-License-Identifier: GPL-2.0
/* Finishes a converge, and serves a rekey: erases every free place that may hold ciphertext. */

#include "internal.h"

#define ERASE_TRIES 3

void sbx_erase_progress(struct sbx_jobs *jobs, __le64 next, u64 *done, u64 *total)
{
	u64 behind = sbx_position_step(next), all = 0;
	unsigned int i;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		u64 steps = sbx_cells_in(sbx_meta_region(jobs->table->meta, i));

		all += steps;
		behind += i < sbx_position_region(next) ? steps : 0;
	}
	*done = sbx_flake_sector(jobs->table, behind, 0);
	*total = sbx_flake_sector(jobs->table, all, 0);
}

u64 sbx_next_used_cell(struct sbx_region *region, u64 step)
{
	if (step >= sbx_cells_in(region) || step < sbx_spares_used(region))
		return step;
	step = max_t(u64, step, region->nr_spares) - region->nr_spares;
	return (u64)region->nr_spares +
	       sbx_nugget_seek(region, step, region->nuggets, SBX_SEEK_USED);
}

static int erase_homes(struct sbx_jobs *jobs, struct sbx_region *region, u32 first, u32 end,
		       bool records)
{
	int r = sbx_erase_nuggets(jobs->io, region, first, end);

	return (records ? sbx_region_erase_past_records(region, first, end) : 0) ?: r;
}

/* Spares come first: any nugget may borrow one, whether it has been erased or not. */
int sbx_erase_some(struct sbx_jobs *jobs, __le64 *next, bool records)
{
	u64 index = sbx_position_region(*next), step, end;
	struct sbx_region *region = sbx_meta_region(jobs->table->meta, index);
	int r;

	step = sbx_next_used_cell(region, sbx_position_step(*next));
	if (step >= sbx_cells_in(region)) {
		*next = sbx_position(index + 1, 0);
		return 0;
	}

	end = step + sbx_erase_step_places(jobs->io);
	if (step < region->nr_spares) {
		end = min_t(u64, end, sbx_spares_used(region));
		r = sbx_erase_spares(jobs->io, region, step, end);
	} else {
		end = min(end, sbx_cells_in(region));
		r = erase_homes(jobs, region, step - region->nr_spares, end - region->nr_spares,
				records);
	}
	*next = sbx_position(index, end);
	return r;
}

int sbx_excuse_erasure(struct sbx_jobs *jobs, const char *job, unsigned int *failures, int result)
{
	if (result >= 0) {
		*failures = 0;
		return result;
	}
	if (result == -ENOSPC || !sbx_drive_answers(jobs->table->drive) ||
	    sbx_meta_fold(jobs->table->meta) || ++*failures < ERASE_TRIES)
		return result;
	DMERR_LIMIT("%s: the %s leaves blocks that it cannot erase (%pe)", jobs->table->name, job,
		    ERR_PTR(result));
	sbx_jobs_note_skip(jobs);
	return 0;
}

static bool erase_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);

	if (policy.converge != SBX_CONVERGE_ERASING)
		return false;
	sbx_erase_progress(jobs, policy.converge_next, done, total);
	return true;
}

static int erase_step(struct sbx_jobs *jobs)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);
	int r;

	if (sbx_position_is_end(policy.converge_next)) {
		r = sbx_erase_replaced(jobs->io, 0, U64_MAX);
		if (r)
			return r;
		policy.converge = SBX_CONVERGE_IDLE;
		policy.converge_next = 0;
		return sbx_jobs_set_policy(jobs, &policy, NULL);
	}
	r = sbx_erase_some(jobs, &policy.converge_next, false);
	return r < 0 ? r : sbx_save_progress(jobs, &policy, r);
}

const struct sbx_job sbx_erase_job = { "erase", true, erase_pending, erase_step };
