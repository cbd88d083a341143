// SPDX-License-Identifier: GPL-2.0
/* Scrub: verifies every written flake, heals what a mirror can, and lists the rest. */

#include "../volume.h"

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

int sbx_scrub_start(struct sbx_volume *volume)
{
	struct sbx_scrub *scrub = volume->scrub;
	int r;

	if (scrub && scrub->running)
		return 0;
	kvfree(scrub);
	scrub = kvzalloc(sizeof(*scrub), GFP_KERNEL);
	volume->scrub = scrub;
	if (!scrub)
		return -ENOMEM;
	r = sbx_meta_audit(volume->meta);
	scrub->running = !r;
	sbx_jobs_update(volume);
	return r;
}

void sbx_scrub_stop(struct sbx_volume *volume)
{
	if (volume->scrub)
		volume->scrub->running = false;
	sbx_jobs_update(volume);
}

void sbx_scrub_list(struct sbx_volume *volume, char *result, unsigned int maxlen)
{
	const struct sbx_scrub *scrub = volume->scrub;
	unsigned int sz = 0, i;

	for (i = 0; scrub && i < scrub->count; i++)
		DMEMIT("%llu %llu\n", scrub->bad[i].sector, scrub->bad[i].sectors);
	if (scrub && scrub->overflowed)
		DMEMIT("more\n");
	if (!scrub || !scrub->finished)
		DMEMIT("unfinished\n");
}

static void list_bad(struct sbx_volume *volume, u64 nugget, struct sbx_mask bad)
{
	sector_t size = sbx_volume_sectors(volume);
	struct sbx_scrub *scrub = volume->scrub;
	unsigned int flake, run;

	for (flake = 0; sbx_mask_seek(bad, &flake); flake += run) {
		struct bad_range *last = scrub->count ? &scrub->bad[scrub->count - 1] : NULL;
		sector_t sector = sbx_flake_sector(volume, nugget, flake), end;

		run = sbx_mask_run(bad, flake);
		end = min(sbx_flake_sector(volume, nugget, flake + run), size);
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
static void audit_next_node(struct sbx_volume *volume, struct sbx_region *region)
{
	struct sbx_scrub *scrub = volume->scrub;
	u32 nugget = sbx_nugget_seek(region, scrub->audited, region->nuggets, SBX_SEEK_TOUCHED);

	if (nugget < region->nuggets && sbx_region_audit(region, nugget))
		DMWARN_LIMIT("%s: cannot renew a tree node that has lost a copy", volume->name);
	scrub->audited = round_up(nugget + 1, SBX_FANOUT);
}

/* False once every region's nodes are checked. */
static bool audit_step(struct sbx_volume *volume)
{
	struct sbx_scrub *scrub = volume->scrub;

	for (; scrub->region < SBX_MAX_REGIONS; scrub->region++, scrub->audited = 0) {
		struct sbx_region *region = sbx_meta_region(volume->meta, scrub->region);

		if (region && scrub->audited < region->nuggets) {
			audit_next_node(volume, region);
			return true;
		}
	}
	return false;
}

static int check_nugget(struct sbx_volume *volume, u64 nugget, bool writable)
{
	unsigned int side = volume->policy.read_side;
	struct sbx_mask bad, bad_too;
	int flakes, more = 0;

	flakes = sbx_check_side(volume, side, nugget, &bad);
	if (flakes < 0)
		return flakes;
	if (sbx_has_live_mirror(&volume->policy)) {
		more = sbx_check_side(volume, !side, nugget, &bad_too);
		if (more < 0)
			return more;
		if (writable && sbx_mask_any(sbx_mask_or(bad, bad_too)) &&
		    sbx_rewrite_sides(volume, nugget, SBX_REWRITE_DAMAGED, NULL) < 0)
			DMWARN_LIMIT("%s: cannot heal nugget %llu", volume->name, nugget);
		bad = sbx_mask_and(bad, bad_too);
	}
	list_bad(volume, nugget, bad);
	return flakes + more;
}

static bool scrub_pending(struct sbx_volume *volume, u64 *done, u64 *total)
{
	if (!volume->scrub || !volume->scrub->running)
		return false;
	*done = sbx_flake_sector(volume, volume->scrub->next, 0);
	*total = sbx_volume_sectors(volume);
	return true;
}

static int scrub_step(struct sbx_volume *volume)
{
	bool writable = sbx_volume_is_writable(volume);
	struct sbx_scrub *scrub = volume->scrub;
	u64 end = sbx_volume_nuggets(volume), nugget;
	int r;

	if (audit_step(volume))
		return 0;
	nugget = sbx_next_written(volume, volume->policy.read_side, scrub->next, end);
	if (nugget == end) {
		scrub->running = false;
		scrub->finished = true;
		/* Also replaces the commit and its spill blocks, which are not checked. */
		return writable ? sbx_meta_fold(volume->meta) : 0;
	}
	scrub->next = nugget + 1;
	r = check_nugget(volume, nugget, writable);
	/* To go on would list sound sectors, which the user might then discard. */
	if (r < 0)
		scrub->running = false;
	return r;
}

const struct sbx_job sbx_scrub_job = { "scrub", false, scrub_pending, scrub_step };
