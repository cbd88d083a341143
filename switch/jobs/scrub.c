// SPDX-License-Identifier: GPL-2.0
/* Scrub: verifies every written flake, heals what a mirror can, and lists the rest. */

#include "internal.h"

#define MAX_RANGES 4096

/* Under control. */
struct sbx_scrub {
	bool running;
	bool finished;
	unsigned int region;	/* whose tree nodes are being checked, before any flake is */
	u32 audited;		/* its nuggets whose nodes are checked */
	u64 next;
	bool overflowed;
	unsigned int count;
	struct bad_range {
		sector_t sector;
		sector_t sectors;
	} bad[MAX_RANGES];
};

int sbx_scrub_start(struct sbx_jobs *jobs)
{
	struct sbx_scrub *scrub = jobs->scrub;
	int r;

	sbx_assert_control(jobs->table);
	if (scrub && scrub->running)
		return 0;
	kvfree(scrub);
	scrub = kvzalloc(sizeof(*scrub), GFP_KERNEL);
	jobs->scrub = scrub;
	if (!scrub)
		return -ENOMEM;
	r = sbx_meta_audit(jobs->table->meta);
	scrub->running = !r;
	sbx_jobs_update(jobs);
	return r;
}

void sbx_scrub_stop(struct sbx_jobs *jobs)
{
	sbx_assert_control(jobs->table);
	if (jobs->scrub)
		jobs->scrub->running = false;
	sbx_jobs_update(jobs);
}

void sbx_scrub_list(struct sbx_jobs *jobs, char *result, unsigned int maxlen)
{
	const struct sbx_scrub *scrub = jobs->scrub;
	unsigned int sz = 0, i;

	sbx_assert_control(jobs->table);
	for (i = 0; scrub && i < scrub->count; i++)
		DMEMIT("%llu %llu\n", scrub->bad[i].sector, scrub->bad[i].sectors);
	if (scrub && scrub->overflowed)
		DMEMIT("more\n");
	if (!scrub || !scrub->finished)
		DMEMIT("unfinished\n");
}

static void list_bad_flakes(struct sbx_jobs *jobs, u64 nugget, struct sbx_mask bad)
{
	sector_t size = sbx_volume_sectors(jobs->table);
	struct sbx_scrub *scrub = jobs->scrub;
	unsigned int flake, run;

	for (flake = 0; sbx_mask_seek(bad, &flake); flake += run) {
		struct bad_range *last = scrub->count ? &scrub->bad[scrub->count - 1] : NULL;
		sector_t sector = sbx_flake_sector(jobs->table, nugget, flake), end;

		run = sbx_mask_run(bad, flake);
		end = min(sbx_flake_sector(jobs->table, nugget, flake + run), size);
		if (sector >= end)
			break;
		if (last && last->sector + last->sectors == sector)
			last->sectors = end - last->sector;
		else if (scrub->count < MAX_RANGES)
			scrub->bad[scrub->count++] = (struct bad_range){ sector, end - sector };
		else
			scrub->overflowed = true;
	}
}

/* A node with no written flake below it matters too: it holds its nuggets' homes. */
static void audit_next_node(struct sbx_jobs *jobs, struct sbx_region *region)
{
	struct sbx_scrub *scrub = jobs->scrub;
	u32 nugget = sbx_nugget_seek(region, scrub->audited, region->nuggets, SBX_SEEK_USED);

	if (nugget < region->nuggets && sbx_region_audit(region, nugget))
		DMWARN_LIMIT("%s: cannot renew a tree node that has lost a copy",
			     jobs->table->name);
	scrub->audited = round_up(nugget + 1, SBX_FANOUT);
}

/* False once every region's nodes are checked. */
static bool audit_step(struct sbx_jobs *jobs)
{
	struct sbx_scrub *scrub = jobs->scrub;

	for (; scrub->region < SBX_MAX_REGIONS; scrub->region++, scrub->audited = 0) {
		struct sbx_region *region = sbx_meta_region(jobs->table->meta, scrub->region);

		if (region && scrub->audited < region->nuggets) {
			audit_next_node(jobs, region);
			return true;
		}
	}
	return false;
}

static int scrub_nugget(struct sbx_jobs *jobs, u64 nugget, bool writable)
{
	unsigned int side = jobs->published->read_side;
	struct sbx_mask bad, bad_too;
	int flakes, more = 0;

	flakes = sbx_check_side(jobs->io, side, nugget, &bad);
	if (flakes < 0)
		return flakes;
	if (sbx_has_live_mirror(jobs->published)) {
		more = sbx_check_side(jobs->io, !side, nugget, &bad_too);
		if (more < 0)
			return more;
		if (writable && sbx_mask_any(sbx_mask_or(bad, bad_too)) &&
		    sbx_rewrite_sides(jobs->io, nugget, SBX_REWRITE_DAMAGED, NULL) < 0)
			DMWARN_LIMIT("%s: cannot heal nugget %llu", jobs->table->name, nugget);
		bad = sbx_mask_and(bad, bad_too);
	}
	list_bad_flakes(jobs, nugget, bad);
	return flakes + more;
}

static bool scrub_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	if (!jobs->scrub || !jobs->scrub->running)
		return false;
	*done = sbx_flake_sector(jobs->table, jobs->scrub->next, 0);
	*total = sbx_volume_sectors(jobs->table);
	return true;
}

static int scrub_step(struct sbx_jobs *jobs)
{
	bool writable = sbx_meta_is_writable(jobs->table->meta);
	struct sbx_scrub *scrub = jobs->scrub;
	u64 end = sbx_volume_nuggets(jobs->table), nugget;
	int r;

	if (audit_step(jobs))
		return 0;
	nugget = sbx_next_written(jobs->io, scrub->next, end);
	if (nugget == end) {
		scrub->running = false;
		scrub->finished = true;
		/* Also replaces the commit and its spill blocks, which are not checked. */
		return writable ? sbx_meta_fold(jobs->table->meta) : 0;
	}
	scrub->next = nugget + 1;
	r = scrub_nugget(jobs, nugget, writable);
	/* To go on would list sound sectors, which the user might then discard. */
	if (r < 0)
		scrub->running = false;
	return r;
}

const struct sbx_job sbx_scrub_job = { "scrub", false, scrub_pending, scrub_step };
