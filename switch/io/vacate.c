// SPDX-License-Identifier: GPL-2.0
/*
 * Moves what a shrunk volume keeps out of a region's surplus places, by merges.
 *
 * It does them itself, while it holds the merger. In a batch, a merge that fails
 * on a damaged flake would fail the user's writes that wait for a spare.
 */

#include "internal.h"

/* Writes that need a merge wait for a whole step. */
#define STEP_MERGES	16
#define STEP_LOOKS	4096

struct vacating {
	struct sbx_io *io;
	struct sbx_region *region;
	struct sbx_vacated *done;
	unsigned int merges;
	unsigned int looks;
};

/* Moves @next on to a nugget whose home is @surplus or is not, and gives 1; or to @end. */
static int seek_home(struct vacating *step, u32 *next, u32 end, bool surplus)
{
	for (; step->looks < STEP_LOOKS; step->looks++, ++*next) {
		int r;

		*next = sbx_nugget_seek(step->region, *next, end, SBX_SEEK_USED);
		if (*next == end)
			break;
		r = sbx_surplus_has_home_of(step->region, *next);
		if (r < 0 || r == surplus)
			return r < 0 ? r : 1;
	}
	return 0;
}

static int trade_with(struct vacating *step, u32 nugget)
{
	struct sbx_waiter waiter = {};
	int r = 0;

	/* The place may next go to a nugget that the eraser has passed. */
	if (sbx_is_erasing(step->io->published))
		r = sbx_erase_nuggets(step->io, step->region, nugget, nugget + 1);
	if (r < 0)
		return r;
	while ((r = sbx_surplus_trade(step->region, nugget, &waiter)) == -EAGAIN)
		sbx_wait_here(step->io->table->meta, &waiter);
	return r == -ENODATA ? 0 : r;
}

static int trade_spares(struct vacating *step)
{
	struct sbx_region *region = step->region;
	u32 *donor = &step->done->donor;

	while (sbx_surplus_wants_trade(region)) {
		int r = seek_home(step, donor, region->nuggets, false);

		/* There are as many such homes as places to trade, unless one has changed hands. */
		if (*donor == region->nuggets) {
			*donor = sbx_region_needed(region);
			return -ESTALE;
		}
		if (r <= 0)
			return r;
		r = trade_with(step, *donor);
		if (r)
			return r;
	}
	return 0;
}

/* Gives -ENODATA if there is no merge to do until spares have traded. */
static int pick_next(struct vacating *step, struct sbx_change *change)
{
	struct sbx_waiter waiter = {};
	int r;

	if (!sbx_surplus_pick(change))
		return 0;
	r = seek_home(step, &step->done->nugget, sbx_region_needed(step->region), true);
	if (r <= 0)
		return r ?: -ENODATA;
	change->nugget = step->done->nugget;
	while ((r = sbx_surplus_pick_for(change, &waiter)) == -EAGAIN)
		sbx_wait_here(step->io->table->meta, &waiter);
	return r;
}

static int merge_some(struct vacating *step)
{
	struct sbx_change change = { .region = step->region };
	int r = 0;

	while (step->merges < STEP_MERGES && !(r = pick_next(step, &change))) {
		r = sbx_merge_here(step->io, &change);
		if (r) {
			const struct sbx_table *table = step->io->table;
			u64 nugget = step->region->first_nugget + change.nugget;

			DMERR_LIMIT("%s: the shrink cannot move the nugget at sector %llu",
				    table->name, sbx_flake_sector(table, nugget, 0));
			return r == -ENODATA ? -EIO : r;
		}
		step->merges++;
	}
	return r == -ENODATA ? 0 : r;
}

int sbx_vacate(struct sbx_io *io, struct sbx_region *region, struct sbx_vacated *done)
{
	struct vacating step = { io, region, done };
	unsigned int merges;
	int r;

	sbx_merger_hold(io);
	r = trade_spares(&step);
	do {
		merges = step.merges;
		if (!r)
			r = merge_some(&step);
		if (!r)
			r = trade_spares(&step);
	} while (!r && step.merges > merges);
	sbx_merger_let_go(io);
	return r ?: step.merges << io->table->super.nugget_shift;
}

int sbx_io_cut_region(struct sbx_io *io, struct sbx_region *region)
{
	int r;

	sbx_merger_hold(io);
	sbx_io_quiesce(io);
	r = sbx_region_cut(region);
	sbx_io_unquiesce(io);
	sbx_merger_let_go(io);
	return r;
}
