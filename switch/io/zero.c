// SPDX-License-Identifier: GPL-2.0
/*
 * Removes old ciphertext from places that no state refers to. It reads first:
 * writing wears flash and fills a thin drive, and most free places are blank.
 */

#include <linux/blkdev.h>
#include <linux/sizes.h>
#include <linux/sort.h>

#include "zero.h"

/* Some eMMCs take two seconds for a secure erase of any size, and serve nothing meanwhile. */
#define LEAST_SECURE_SECTORS (SZ_2M >> SECTOR_SHIFT)

void sbx_zeroing_start(struct sbx_zeroing *zeroing, struct sbx_io *io)
{
	zeroing->io = io;
	zeroing->faults = sbx_drive_faults(io->table->drive);
	zeroing->wrote = false;
	zeroing->refused = false;
	zeroing->flakes = 0;
	zeroing->count = 0;
}

static int write_zeros(struct sbx_zeroing *zeroing, sector_t sector, struct sbx_buffer *buffer,
		       struct sbx_mask mask)
{
	const struct sbx_table *table = zeroing->io->table;
	const blk_opf_t opf = REQ_OP_WRITE | REQ_BACKGROUND;
	int r = sbx_drive_flakes(table->drive, opf, sector, buffer, mask);
	unsigned int flake;

	if (!r || r == -ENOSPC)
		return r;
	for (flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		memset(sbx_buffer_flake(buffer, flake), 0, sbx_flake_size(table));
		r = sbx_drive_put_flake(table->drive, opf, sector, buffer, flake);
		if (r && r != -SBX_EREFUSED)
			return r;
		zeroing->refused |= !!r;
	}
	return 0;
}

/* Gives whether any of these flakes is not blank, or an error. Only with @zero does it write. */
static int visit_flakes(struct sbx_zeroing *zeroing, sector_t sector, struct sbx_mask mask,
			bool zero)
{
	struct sbx_io *io = zeroing->io;
	unsigned int size = sbx_flake_size(io->table), flake;
	struct sbx_buffer *buffer;
	struct sbx_mask not_blank = {};
	int r;

	buffer = sbx_buffer_get(&io->merger.pool, mask, false);
	r = sbx_drive_flakes(io->table->drive, REQ_OP_READ, sector, buffer, mask);
	for (flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		if (!r && !memchr_inv(sbx_buffer_flake(buffer, flake), 0, size))
			continue;
		memset(sbx_buffer_flake(buffer, flake), 0, size);
		sbx_mask_set(&not_blank, flake);
	}
	r = zero ? write_zeros(zeroing, sector, buffer, not_blank) : 0;
	sbx_buffer_put(&io->merger.pool, buffer);
	zeroing->wrote |= sbx_mask_any(not_blank);
	if (r)
		return r;
	return sbx_mask_any(not_blank);
}

/* Without @zero, it stops at the first flake that is not blank. */
static int visit_extent(struct sbx_zeroing *zeroing, sector_t sector, sector_t sectors, bool zero)
{
	unsigned int shift = sbx_flake_sectors_shift(zeroing->io->table);
	int r = 0;

	while (sectors && (zero ? r >= 0 : !r)) {
		unsigned int count = min_t(sector_t, sectors >> shift, SBX_MERGE_FLAKES);

		r = visit_flakes(zeroing, sector, sbx_mask_below(count), zero);
		sector += count << shift;
		sectors -= count << shift;
		cond_resched();
	}
	return r;
}

int sbx_zero_extent(struct sbx_zeroing *zeroing, sector_t sector, sector_t sectors)
{
	struct sbx_drive *drive = zeroing->io->table->drive;
	int r;

	zeroing->flakes += sectors >> sbx_flake_sectors_shift(zeroing->io->table);
	if (sectors >= LEAST_SECURE_SECTORS && sbx_drive_can_secure_erase(drive)) {
		if (!visit_extent(zeroing, sector, sectors, false))
			return 0;
		/* It may fail, or skip what is not aligned for it, so the zeros follow anyway. */
		sbx_drive_secure_erase(drive, sector, sectors);
	}
	r = visit_extent(zeroing, sector, sectors, true);
	return min(r, 0);
}

int sbx_zero_place(struct sbx_zeroing *zeroing, sector_t sector, struct sbx_mask mask)
{
	unsigned int flakes = sbx_mask_weight(mask), flake;
	int r = 0;

	if (flakes == 1U << zeroing->io->table->super.nugget_shift &&
	    flakes == sbx_mask_end(mask) && zeroing->count < SBX_ZEROING_PLACES) {
		zeroing->place[zeroing->count++] = sector;
		return 0;
	}
	zeroing->flakes += flakes;
	for (flake = 0; r >= 0 && sbx_mask_seek(mask, &flake); flake += SBX_MERGE_FLAKES)
		r = visit_flakes(zeroing, sector,
				 sbx_mask_and(mask, sbx_mask_range(flake, SBX_MERGE_FLAKES)), true);
	return min(r, 0);
}

static int compare_sectors(const void *a, const void *b)
{
	sector_t left = *(const sector_t *)a, right = *(const sector_t *)b;

	return (left > right) - (left < right);
}

int sbx_zeroing_finish(struct sbx_zeroing *zeroing)
{
	sector_t size = sbx_nugget_sectors(zeroing->io->table);
	unsigned int first, end;
	int r = 0;

	sort(zeroing->place, zeroing->count, sizeof(*zeroing->place), compare_sectors, NULL);
	for (first = 0; !r && first < zeroing->count; first = end) {
		end = first + 1;
		while (end < zeroing->count &&
		       zeroing->place[end] <= zeroing->place[end - 1] + size)
			end++;
		r = sbx_zero_extent(zeroing, zeroing->place[first],
				    zeroing->place[end - 1] + size - zeroing->place[first]);
	}
	/* A failed flush could drop the zeros, and no tag would show it. */
	if (!r && zeroing->wrote)
		r = sbx_meta_sync(zeroing->io->table->meta, zeroing->faults);
	if (r)
		return r;
	return zeroing->refused ? -EIO : (int)zeroing->flakes;
}
