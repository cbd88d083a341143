// SPDX-License-Identifier: GPL-2.0
/*
 * Gives back the room that a shrunk volume no longer needs. It takes the regions that reach
 * beyond the volume's end, the last first: vacates the surplus places, erases them, and cuts
 * them off. Every state on the way is an ordinary one, so no progress is saved.
 */

#include "internal.h"

static struct sbx_region *last_with_surplus(const struct sbx_jobs *jobs)
{
	struct sbx_region *last = NULL;
	unsigned int i;

	for (i = 0; sbx_may_shrink(jobs->table) && i < SBX_MAX_REGIONS; i++) {
		struct sbx_region *region = sbx_meta_region(jobs->table->meta, i);

		/* A packed region's places would move. */
		if (region && sbx_meta_state(jobs->table->meta)->region[i].capacity &&
		    sbx_region_needed(region) < region->nuggets &&
		    (!last || region->first_nugget > last->first_nugget))
			last = region;
	}
	return last;
}

bool sbx_shrink_is_under_way(const struct sbx_jobs *jobs)
{
	sbx_assert_control(jobs->table);
	return last_with_surplus(jobs);
}

void sbx_shrink_restart(struct sbx_jobs *jobs)
{
	sbx_assert_control(jobs->table);
	jobs->shrink = (struct sbx_shrink){};
}

static bool is_in_hand(const struct sbx_shrink *shrink, const struct sbx_region *region)
{
	return shrink->region == region && shrink->needed == sbx_region_needed(region);
}

/* Whatever has the drive next must not get old ciphertext, nor can a rekey erase it there. */
static int erase_cells(struct sbx_jobs *jobs, struct sbx_region *region, u64 first, u64 end)
{
	const struct sbx_region_layout *layout = &region->layout;
	sector_t sector = sbx_cell_start(layout, first);
	sector_t sectors = (end - first) * layout->cell_sectors;
	int flakes;

	/* What then reads as zeros need not be written. */
	if (jobs->table->options.allow_discards)
		sbx_drive_discard(jobs->table->drive, sector, sectors);
	flakes = sbx_erase_extent(jobs->io, sector, sectors);
	return sbx_erase_replaced(jobs->io, sector, sectors) ?: flakes;
}

static int erase_surplus(struct sbx_jobs *jobs, struct sbx_region *region)
{
	struct sbx_shrink *shrink = &jobs->shrink;
	u64 end = min(shrink->cell + sbx_erase_step_places(jobs->io), sbx_cells_in(region));
	int r;

	if (shrink->cell < region->layout.split)
		end = min_t(u64, end, region->layout.split);
	if (!sbx_surplus_hold(region))
		return 0;
	r = erase_cells(jobs, region, shrink->cell, end);
	sbx_surplus_let_go(region);
	r = sbx_excuse_erasure(jobs, "shrink", &shrink->failures, r);
	if (r >= 0)
		shrink->cell = end;
	return r;
}

static int vacate_surplus(struct sbx_jobs *jobs, struct sbx_region *region)
{
	struct sbx_shrink *shrink = &jobs->shrink;
	int flakes = sbx_vacate(jobs->io, region, &shrink->vacated), r;

	if (flakes < 0 || shrink->vacated.nugget < shrink->needed || !sbx_surplus_hold(region))
		return flakes;
	sbx_surplus_let_go(region);
	/* After this, recovery needs neither those places nor their leaves. */
	r = sbx_meta_fold(jobs->table->meta);
	shrink->is_vacant = !r;
	return r ?: flakes;
}

static int cut_surplus(struct sbx_jobs *jobs, struct sbx_region *region)
{
	/* Leaves little for the folds that run while I/O is held. */
	int r = sbx_meta_fold(jobs->table->meta);

	if (r)
		return r;
	r = sbx_io_cut_region(jobs->io, region);
	sbx_ciphers_prune(jobs->policy);
	if (r)
		return r;
	sbx_shrink_restart(jobs);
	return sbx_meta_seal(jobs->table->meta) ? -EIO : 0;
}

static int shrink_step(struct sbx_jobs *jobs)
{
	struct sbx_region *region = last_with_surplus(jobs);
	struct sbx_shrink *shrink = &jobs->shrink;
	u32 needed = sbx_region_needed(region);

	if (sbx_surplus_take_strays(region) || !is_in_hand(shrink, region))
		*shrink = (struct sbx_shrink){
			.region = region,
			.needed = needed,
			.vacated.donor = needed,
			.cell = needed ? (u64)region->nr_spares + needed : 0,
		};
	if (!shrink->is_vacant)
		return vacate_surplus(jobs, region);
	shrink->cell = sbx_next_used_cell(region, shrink->cell);
	if (shrink->cell < sbx_cells_in(region))
		return erase_surplus(jobs, region);
	return cut_surplus(jobs, region);
}

static bool shrink_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	const struct sbx_region *region = last_with_surplus(jobs);
	const struct sbx_shrink *shrink = &jobs->shrink;
	u64 cells = 0;

	if (!region)
		return false;
	if (is_in_hand(shrink, region))
		cells = shrink->is_vacant ? shrink->cell : shrink->vacated.nugget;
	*done = sbx_flake_sector(jobs->table, cells, 0);
	*total = sbx_flake_sector(jobs->table, sbx_cells_in(region), 0);
	return true;
}

const struct sbx_job sbx_shrink_job = { "shrink", true, shrink_pending, shrink_step };
