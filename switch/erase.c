// SPDX-License-Identifier: GPL-2.0
/* Clears places that no state refers to, and erases all of them to finish a converge. */

#include "volume.h"

/* While erasing, converge_next holds a region above this bit, and a step within it below. */
#define REGION_SHIFT 40

int sbx_clear_free_places(struct sbx_volume *volume, struct sbx_region *region, u32 nugget,
			  int (*clear)(struct sbx_drive *, sector_t, sector_t))
{
	unsigned int place, flake, run;
	struct sbx_places places;
	int r = sbx_nugget_free_places(region, nugget, &places);

	if (r)
		return r;
	for (place = 0; place < SBX_PLACES; place++) {
		for (flake = 0; !r && sbx_mask_seek(places.flakes[place], &flake); flake += run) {
			run = sbx_mask_run(places.flakes[place], flake);
			r = clear(&volume->drive,
				  places.sector[place] + sbx_flake_sector(volume, 0, flake),
				  sbx_flake_sector(volume, 0, run));
		}
	}
	/* The drive's own -EAGAIN must not read as a call to wait. */
	return r ? -EIO : sbx_mask_weight(places.flakes[SBX_HOME]) +
			  sbx_mask_weight(places.flakes[SBX_AWAY]);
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

/* This and the next give the flakes erased, or an error. */
static int erase_nugget(struct sbx_volume *volume, struct sbx_region *region, u32 nugget)
{
	struct sbx_range range;
	int r;

	sbx_lock_nugget(volume, &range, region->first_nugget + nugget, false);
	r = sbx_clear_free_places(volume, region, nugget, sbx_drive_erase);
	sbx_range_unlock(&volume->ranges, &range);
	return r;
}

static int erase_spare(struct sbx_volume *volume, struct sbx_region *region, u32 index)
{
	struct sbx_waiter waiter;
	sector_t sector;
	u32 owner;
	int r;

	while ((r = sbx_spare_pin(region, index, &sector, &owner, &waiter)) == -EAGAIN)
		sbx_wait_here(volume->meta, &waiter);
	/* It cannot wait for its nugget's turn: a power cut may undo the loan. */
	if (r == -EBUSY)
		return erase_nugget(volume, region, owner);
	if (r)
		return r;
	r = sbx_drive_erase(&volume->drive, sector, sbx_volume_nugget_sectors(volume));
	sbx_spare_unpin(region, index);
	return r ?: 1 << volume->super.nugget_shift;
}

/* Spares come first: any nugget may borrow one, whether it has been erased or not. */
static int erase_step(struct sbx_volume *volume)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	u64 next = le64_to_cpu(policy.converge_next), index = next >> REGION_SHIFT;
	u64 step = next & (BIT_ULL(REGION_SHIFT) - 1);
	struct sbx_region *region;
	int r;

	if (index >= SBX_MAX_REGIONS) {
		policy.converge = SBX_CONVERGE_IDLE;
		policy.converge_next = 0;
		return sbx_policy_set(volume, &policy);
	}
	region = sbx_meta_region(volume->meta, index);
	if (step < steps_in(region) && step >= region->nr_spares)
		step = (u64)region->nr_spares + sbx_nugget_seek(region, step - region->nr_spares,
								region->nuggets, SBX_SEEK_TOUCHED);
	if (step >= steps_in(region)) {
		policy.converge_next = cpu_to_le64((index + 1) << REGION_SHIFT);
		return sbx_policy_save(volume, &policy);
	}

	r = step < region->nr_spares ? erase_spare(volume, region, step) :
				       erase_nugget(volume, region, step - region->nr_spares);
	policy.converge_next = cpu_to_le64(index << REGION_SHIFT | (step + 1));
	return r < 0 ? r : sbx_policy_save(volume, &policy) ?: r;
}

const struct sbx_job sbx_erase_job = { "erase", true, erase_pending, erase_step };
