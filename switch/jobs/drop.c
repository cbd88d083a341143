// SPDX-License-Identifier: GPL-2.0
/* Erases the regions of a side that was dropped, and then frees their entries. */

#include "internal.h"

/* The first region of the dropped side from @index on, or SBX_MAX_REGIONS. */
static unsigned int next_dropped(const struct sbx_jobs *jobs, unsigned int index,
				 struct sbx_region_layout *layout)
{
	const struct sbx_disk_state *state = sbx_meta_state(jobs->table->meta);

	for (; index < SBX_MAX_REGIONS; index++) {
		if (state->region[index].start &&
		    state->region[index].side != state->policy.read_side) {
			sbx_lay_out_entry(jobs->table->super.disk, &state->region[index], layout);
			break;
		}
	}
	return index;
}

static bool drop_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);
	struct sbx_region_layout layout;
	unsigned int i;

	if (sbx_mirror_state(&policy) != SBX_SIDE_ERASING)
		return false;
	*done = le64_to_cpu(policy.mirror_next) * SBX_BLOCK_SECTORS;
	*total = 0;
	for (i = 0; (i = next_dropped(jobs, i, &layout)) < SBX_MAX_REGIONS; i++)
		*total += (layout.end - layout.start) * SBX_BLOCK_SECTORS;
	return true;
}

/* mirror_next counts the blocks that are erased in the first region that is left. */
static int drop_step(struct sbx_jobs *jobs)
{
	static const struct sbx_disk_region unused;
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);
	u64 erased = le64_to_cpu(policy.mirror_next), blocks;
	struct sbx_region_layout layout;
	unsigned int index = next_dropped(jobs, 0, &layout);
	int r;

	if (index == SBX_MAX_REGIONS) {
		policy.side_state[!policy.read_side] = SBX_SIDE_ABSENT;
		policy.crypt[!policy.read_side] = 0;
		return sbx_jobs_set_policy(jobs, &policy, NULL);
	}
	if (erased >= layout.end - layout.start) {
		struct sbx_patch patches[] = { SBX_PATCH(policy, &policy),
					       SBX_PATCH(region[index], &unused) };

		r = sbx_erase_replaced(jobs->io, layout.start * SBX_BLOCK_SECTORS,
				       (layout.end - layout.start) * SBX_BLOCK_SECTORS);
		if (r)
			return r;
		policy.mirror_next = 0;
		return sbx_meta_patch(jobs->table->meta, patches, ARRAY_SIZE(patches));
	}
	/* If the drop's own commit failed, recovery could still return to this side. */
	if (!erased) {
		r = sbx_meta_commit(jobs->table->meta);
		if (r)
			return r;
	}

	blocks = min_t(u64, layout.end - layout.start - erased,
		       DIV_ROUND_UP_ULL(sbx_erase_step_sectors(jobs->io), SBX_BLOCK_SECTORS));
	r = sbx_erase_extent(jobs->io, (layout.start + erased) * SBX_BLOCK_SECTORS,
			     blocks * SBX_BLOCK_SECTORS);
	if (r < 0)
		return r;
	policy.mirror_next = cpu_to_le64(erased + blocks);
	return sbx_save_progress(jobs, &policy, r);
}

const struct sbx_job sbx_drop_job = { "drop", true, drop_pending, drop_step };
