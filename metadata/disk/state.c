// SPDX-License-Identifier: GPL-2.0
/* What a valid state looks like: its regions, its policy and its pins. */

#include "rules.h"

#define SECTOR_BITS 9

unsigned int sbx_count_substitutes(const struct sbx_disk_state *state,
				   const struct sbx_head_layout *head)
{
	unsigned int count = 0;

	while (le64_to_cpu(state->incompat) & SBX_INCOMPAT_REPAIRED &&
	       count < head->substitutes && state->substituted[count])
		count++;
	return count;
}

__u64 sbx_sector_now(const struct sbx_head_layout *head, const __le64 *substituted,
		     unsigned int count, __u64 sector)
{
	while (count--)
		if (le64_to_cpu(substituted[count]) == sector)
			return (head->first_substitute + count) * SBX_BLOCK_SECTORS;
	return sector;
}

bool sbx_regions_may_spread(const struct sbx_disk_state *state, const struct sbx_disk_super *super)
{
	return le32_to_cpu(super->version) >= 2 ||
	       le64_to_cpu(state->incompat) & SBX_INCOMPAT_SPREAD;
}

static bool spread_is_valid(const struct sbx_disk_state *state, const struct sbx_disk_super *super,
			    const struct sbx_disk_region *region)
{
	__u32 capacity = le32_to_cpu(region->capacity);

	if (!capacity)
		return !region->free_slots;
	return sbx_regions_may_spread(state, super) &&
	       capacity >= le32_to_cpu(region->nuggets) && capacity <= SBX_MAX_NUGGETS &&
	       region->free_slots <= SBX_MAX_FREE_SLOTS;
}

static bool region_is_valid(const struct sbx_disk_state *state, const struct sbx_disk_super *super,
			    const struct sbx_disk_region *region)
{
	__u32 nuggets = le32_to_cpu(region->nuggets), spares = le32_to_cpu(region->spares);
	__u32 expansion = le16_to_cpu(region->expansion);
	__u64 start = le64_to_cpu(region->start);
	struct sbx_head_layout head;

	sbx_lay_out_head(&head, super);
	return start >= head.end && start < SBX_MAX_BLOCKS && !(start & (SBX_REGION_ALIGN - 1)) &&
	       le64_to_cpu(region->first_nugget) < (__u64)SBX_MAX_NUGGETS * SBX_MAX_REGIONS &&
	       nuggets && nuggets <= SBX_MAX_NUGGETS && spares && spares <= SBX_MAX_SPARES &&
	       expansion <= SBX_MAX_EXPANSION && !(expansion & 7) &&
	       spread_is_valid(state, super, region) && region->side < SBX_SIDES &&
	       state->policy.side_state[region->side] != SBX_SIDE_ABSENT;
}

enum sbx_regions_verdict sbx_judge_regions(const struct sbx_disk_state *state,
					   const struct sbx_disk_super *super, __u64 drive_blocks,
					   unsigned int culprits[2])
{
	struct sbx_region_layout layout;
	unsigned int i, j;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		if (!state->region[i].start)
			continue;
		culprits[0] = i;
		if (!region_is_valid(state, super, &state->region[i]))
			return SBX_REGIONS_INVALID;
		sbx_lay_out_entry(super, &state->region[i], &layout);
		if (layout.end > drive_blocks)
			return SBX_REGIONS_TRUNCATED;
		for (j = 0; j < SBX_MAX_REGIONS; j++) {
			__u64 start = le64_to_cpu(state->region[j].start);

			culprits[1] = j;
			if (j != i && start >= layout.start && start < layout.end)
				return SBX_REGIONS_OVERLAP;
		}
	}
	return SBX_REGIONS_SOUND;
}

__u64 sbx_regions_end(const struct sbx_disk_state *state, const struct sbx_disk_super *super)
{
	struct sbx_region_layout layout;
	unsigned int i;
	__u64 end = 0;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		if (!state->region[i].start)
			continue;
		sbx_lay_out_entry(super, &state->region[i], &layout);
		if (layout.end > end)
			end = layout.end;
	}
	return end;
}

/* Whether the side's regions follow one another from nugget 0 past the volume's end. */
static bool side_is_covered(const struct sbx_disk_state *state, const struct sbx_disk_super *super,
			    unsigned int side)
{
	const struct sbx_disk_region *regions = state->region;
	unsigned int left = 0, i;
	__u64 next = 0;

	for (i = 0; i < SBX_MAX_REGIONS; i++)
		left += regions[i].start && regions[i].side == side;
	for (; left; left--) {
		for (i = 0; i < SBX_MAX_REGIONS; i++)
			if (regions[i].start && regions[i].side == side &&
			    le64_to_cpu(regions[i].first_nugget) == next)
				break;
		if (i == SBX_MAX_REGIONS)
			return false;
		next += le32_to_cpu(regions[i].nuggets);
	}
	return le64_to_cpu(state->sectors) <=
	       next << (super->nugget_shift + super->flake_shift - SECTOR_BITS);
}

static bool crypt_id_is_valid(unsigned int crypt)
{
	return crypt && crypt < SBX_MAX_CRYPTS;
}

static bool is_whole_flakes(__u64 sectors, const struct sbx_disk_super *super)
{
	return !(sectors & ((1U << (super->flake_shift - SECTOR_BITS)) - 1));
}

bool sbx_rekey_is_erasing(const struct sbx_disk_policy *policy)
{
	return policy->rekey == SBX_REKEY_ERASING || policy->rekey == SBX_REKEY_ERASING_EARLY;
}

bool sbx_policy_is_valid(const struct sbx_disk_state *state, const struct sbx_disk_super *super)
{
	const struct sbx_disk_policy *policy = &state->policy;
	unsigned int i;

	if (!state->sectors || !is_whole_flakes(le64_to_cpu(state->sectors), super))
		return false;
	for (i = 0; i < SBX_SIDES; i++) {
		unsigned int side = policy->side_state[i];

		if (side > SBX_SIDE_ERASING)
			return false;
		if ((side == SBX_SIDE_LIVE || side == SBX_SIDE_FILLING) &&
		    (!crypt_id_is_valid(policy->crypt[i]) || !side_is_covered(state, super, i)))
			return false;
	}
	for (i = 0; i < SBX_HINTS; i++)
		if (policy->hint[i] >= SBX_MAX_CRYPTS)
			return false;
	/* One rekey at most is under way. */
	if (le32_to_cpu(super->rekeys) - le32_to_cpu(policy->rekeys) > !!super->rekeys ||
	    policy->rekey > SBX_REKEY_WAITING)
		return false;
	return policy->read_side < SBX_SIDES &&
	       policy->side_state[policy->read_side] == SBX_SIDE_LIVE &&
	       policy->forward <= SBX_FORWARD_REREAD && policy->converge <= SBX_CONVERGE_ERASING;
}

bool sbx_pins_are_valid(const struct sbx_disk_state *state, const struct sbx_disk_super *super)
{
	__u64 sectors = le64_to_cpu(state->sectors), end = 0;
	unsigned int i;

	for (i = 0; i < SBX_MAX_PINS && state->pin[i].sectors; i++) {
		const struct sbx_disk_pin *pin = &state->pin[i];
		__u64 start = le64_to_cpu(pin->sector), length = le64_to_cpu(pin->sectors);

		if (start < end || start >= sectors || length > sectors - start ||
		    !is_whole_flakes(start | length, super) || !crypt_id_is_valid(pin->crypt))
			return false;
		end = start + length;
	}
	return true;
}
