// SPDX-License-Identifier: GPL-2.0
/* Finishes a converge: erases every free place that may hold ciphertext. */

#include "../volume.h"

/* While erasing, converge_next holds a region above this bit, and a step within it below. */
#define REGION_SHIFT 40

/* Takes its places from @place on. */
static int wipe_nugget(struct sbx_wipe *wipe, struct sbx_region *region, u32 nugget,
		       unsigned int place)
{
	struct sbx_places places;
	int r = sbx_nugget_free_places(region, nugget, false, &places);

	for (; !r && place < SBX_PLACES; place++)
		r = sbx_wipe_place(wipe, places.sector[place], places.flakes[place]);
	return r;
}

int sbx_erase_free_places(struct sbx_volume *volume, struct sbx_region *region, u32 nugget)
{
	struct sbx_wipe wipe;

	sbx_wipe_start(&wipe, volume);
	return wipe_nugget(&wipe, region, nugget, SBX_HOME) ?: sbx_wipe_finish(&wipe);
}

static u64 steps_in(const struct sbx_region *region)
{
	return region ? (u64)region->nr_spares + region->nuggets : 0;
}

static bool erase_pending(struct sbx_volume *volume, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	u64 next = le64_to_cpu(policy.converge_next), all = 0;
	u64 behind = next & (BIT_ULL(REGION_SHIFT) - 1);
	unsigned int i;

	if (policy.converge != SBX_CONVERGE_ERASING)
		return false;
	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		u64 steps = steps_in(sbx_meta_region(volume->meta, i));

		all += steps;
		behind += i < next >> REGION_SHIFT ? steps : 0;
	}
	*done = sbx_flake_sector(volume, behind, 0);
	*total = sbx_flake_sector(volume, all, 0);
	return true;
}

static u32 places_in_a_step(const struct sbx_volume *volume)
{
	u64 places = div_u64(sbx_wipe_step_sectors(volume), sbx_volume_nugget_sectors(volume));

	return clamp_t(u64, places, 1, SBX_WIPE_PLACES);
}

/* This and the next give the flakes that they looked at, or an error. */
static int erase_nuggets(struct sbx_volume *volume, struct sbx_region *region, u32 nugget, u32 end,
			 enum sbx_place from)
{
	unsigned int shift = volume->super.nugget_shift;
	struct sbx_range range;
	struct sbx_wipe wipe;
	int r = 0;

	sbx_range_wait(&volume->ranges, &range, (region->first_nugget + nugget) << shift,
		       ((region->first_nugget + end) << shift) - 1, false);
	sbx_wipe_start(&wipe, volume);
	while (!r && (nugget = sbx_nugget_seek(region, nugget, end, SBX_SEEK_TOUCHED)) < end)
		r = wipe_nugget(&wipe, region, nugget++, from);
	r = r ?: sbx_wipe_finish(&wipe);
	sbx_range_unlock(&volume->ranges, &range);
	return r;
}

static int erase_spares(struct sbx_volume *volume, struct sbx_region *region, u32 first, u32 end)
{
	struct sbx_waiter waiter = {};
	int r = 0, flakes = 0;
	struct sbx_wipe wipe;
	u32 index, owner;
	sector_t sector;
	u64 pinned = 0;

	sbx_wipe_start(&wipe, volume);
	for (index = first; r >= 0 && index < end; index++) {
		while ((r = sbx_spare_pin(region, index, &sector, &owner, &waiter)) == -EAGAIN)
			sbx_wait_here(volume->meta, &waiter);
		if (!r) {
			pinned |= BIT_ULL(index - first);
			r = sbx_wipe_place(&wipe, sector, sbx_whole_nugget(volume));
		} else if (r == -EBUSY) {
			/* The home can wait for its turn, but a power cut may undo the loan. */
			r = erase_nuggets(volume, region, owner, owner + 1, SBX_AWAY);
			flakes += max(r, 0);
		}
	}
	if (r >= 0)
		r = sbx_wipe_finish(&wipe);
	for (; pinned; pinned &= pinned - 1)
		sbx_spare_unpin(region, first + __ffs64(pinned));
	return r < 0 ? r : r + flakes;
}

/* Moves @step past what has never held ciphertext. */
static u64 skip_unused(struct sbx_region *region, u64 step)
{
	if (step >= steps_in(region) || step < sbx_spares_used(region))
		return step;
	step = max_t(u64, step, region->nr_spares) - region->nr_spares;
	return (u64)region->nr_spares +
	       sbx_nugget_seek(region, step, region->nuggets, SBX_SEEK_TOUCHED);
}

/* Spares come first: any nugget may borrow one, whether it has been erased or not. */
static int erase_step(struct sbx_volume *volume)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	u64 next = le64_to_cpu(policy.converge_next), index = next >> REGION_SHIFT;
	u64 step = next & (BIT_ULL(REGION_SHIFT) - 1), end;
	struct sbx_region *region;
	int r;

	if (index >= SBX_MAX_REGIONS) {
		policy.converge = SBX_CONVERGE_IDLE;
		policy.converge_next = 0;
		return sbx_policy_set(volume, &policy);
	}
	region = sbx_meta_region(volume->meta, index);
	step = skip_unused(region, step);
	if (step >= steps_in(region)) {
		policy.converge_next = cpu_to_le64((index + 1) << REGION_SHIFT);
		return sbx_policy_save(volume, &policy);
	}

	end = step + places_in_a_step(volume);
	if (step < region->nr_spares) {
		end = min_t(u64, end, sbx_spares_used(region));
		r = erase_spares(volume, region, step, end);
	} else {
		end = min(end, steps_in(region));
		r = erase_nuggets(volume, region, step - region->nr_spares,
				  end - region->nr_spares, SBX_HOME);
	}
	policy.converge_next = cpu_to_le64(index << REGION_SHIFT | end);
	return r < 0 ? r : sbx_policy_save(volume, &policy) ?: r;
}

const struct sbx_job sbx_erase_job = { "erase", true, erase_pending, erase_step };
