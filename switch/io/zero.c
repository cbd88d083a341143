// SPDX-License-Identifier: GPL-2.0
/*
 * Removes old ciphertext from places that no state refers to. It reads first:
 * writing wears flash and fills a thin drive, and most free places are blank.
 */

#include <linux/blkdev.h>
#include <linux/sizes.h>
#include <linux/sort.h>

#include "../volume.h"

/* Some eMMCs take two seconds for a secure erase of any size, and serve nothing meanwhile. */
#define LEAST_SECURE_SECTORS	(SZ_2M >> SECTOR_SHIFT)
#define SECURE_STEP_SECTORS	(SZ_32M >> SECTOR_SHIFT)
#define STEP_SECTORS		(SZ_4M >> SECTOR_SHIFT)

sector_t sbx_wipe_step_sectors(const struct sbx_volume *volume)
{
	u64 in_a_second = (u64)volume->options.background_kibps * (SZ_1K >> SECTOR_SHIFT);

	if (bdev_max_secure_erase_sectors(volume->drive.bdev))
		return SECURE_STEP_SECTORS;
	return min_not_zero(in_a_second, (u64)STEP_SECTORS);
}

void sbx_wipe_start(struct sbx_wipe *wipe, struct sbx_volume *volume)
{
	wipe->volume = volume;
	wipe->faults = sbx_drive_faults(&volume->drive);
	wipe->wrote = false;
	wipe->flakes = 0;
	wipe->count = 0;
}

/* Gives whether any of these flakes is not blank, or an error. Only with @zero does it write. */
static int visit_flakes(struct sbx_wipe *wipe, sector_t sector, struct sbx_mask mask, bool zero)
{
	struct sbx_volume *volume = wipe->volume;
	unsigned int size = sbx_volume_flake_size(volume), flake;
	struct sbx_buffer *buffer;
	struct sbx_mask used = {};
	int r;

	sbx_buffers_get(&volume->merge.pool, &buffer, 1, mask, false);
	r = sbx_drive_flakes(&volume->drive, REQ_OP_READ, sector, buffer, mask);
	for (flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		if (!r && !memchr_inv(sbx_buffer_flake(buffer, flake), 0, size))
			continue;
		memset(sbx_buffer_flake(buffer, flake), 0, size);
		sbx_mask_set(&used, flake);
	}
	r = zero ? sbx_drive_flakes(&volume->drive, REQ_OP_WRITE | REQ_BACKGROUND, sector, buffer,
				    used) : 0;
	sbx_buffer_put(&volume->merge.pool, buffer);
	wipe->wrote |= sbx_mask_any(used);
	return r ?: sbx_mask_any(used);
}

/* Without @zero, it stops at the first flake that is not blank. */
static int visit_extent(struct sbx_wipe *wipe, sector_t sector, sector_t sectors, bool zero)
{
	unsigned int shift = sbx_flake_sectors_shift(wipe->volume);
	int r = 0;

	while (sectors && (zero ? r >= 0 : !r)) {
		unsigned int count = min_t(sector_t, sectors >> shift, SBX_MERGE_FLAKES);

		r = visit_flakes(wipe, sector, sbx_mask_below(count), zero);
		sector += count << shift;
		sectors -= count << shift;
		cond_resched();
	}
	return r;
}

int sbx_wipe_extent(struct sbx_wipe *wipe, sector_t sector, sector_t sectors)
{
	struct sbx_drive *drive = &wipe->volume->drive;
	int r;

	wipe->flakes += sectors >> sbx_flake_sectors_shift(wipe->volume);
	if (sectors >= LEAST_SECURE_SECTORS && bdev_max_secure_erase_sectors(drive->bdev)) {
		if (!visit_extent(wipe, sector, sectors, false))
			return 0;
		/* It may fail, or skip what is not aligned for it, so the zeros follow anyway. */
		sbx_drive_secure_erase(drive, sector, sectors);
	}
	r = visit_extent(wipe, sector, sectors, true);
	return min(r, 0);
}

int sbx_wipe_place(struct sbx_wipe *wipe, sector_t sector, struct sbx_mask mask)
{
	unsigned int flakes = sbx_mask_weight(mask), flake;
	int r = 0;

	if (flakes == 1U << wipe->volume->super.nugget_shift && wipe->count < SBX_WIPE_PLACES) {
		wipe->place[wipe->count++] = sector;
		return 0;
	}
	wipe->flakes += flakes;
	for (flake = 0; r >= 0 && sbx_mask_seek(mask, &flake); flake += SBX_MERGE_FLAKES)
		r = visit_flakes(wipe, sector,
				 sbx_mask_and(mask, sbx_mask_range(flake, SBX_MERGE_FLAKES)), true);
	return min(r, 0);
}

static int compare_sectors(const void *a, const void *b)
{
	sector_t left = *(const sector_t *)a, right = *(const sector_t *)b;

	return (left > right) - (left < right);
}

int sbx_wipe_finish(struct sbx_wipe *wipe)
{
	sector_t size = sbx_volume_nugget_sectors(wipe->volume);
	unsigned int first, end;
	int r = 0;

	sort(wipe->place, wipe->count, sizeof(*wipe->place), compare_sectors, NULL);
	for (first = 0; !r && first < wipe->count; first = end) {
		end = first + 1;
		while (end < wipe->count && wipe->place[end] <= wipe->place[end - 1] + size)
			end++;
		r = sbx_wipe_extent(wipe, wipe->place[first],
				    wipe->place[end - 1] + size - wipe->place[first]);
	}
	/* A failed flush could drop the zeros, and no tag would show it. */
	if (!r && wipe->wrote)
		r = sbx_meta_sync(wipe->volume->meta, wipe->faults);
	return r ?: wipe->flakes;
}
