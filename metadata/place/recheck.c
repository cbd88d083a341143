// SPDX-License-Identifier: GPL-2.0
/*
 * After a failed write or flush, finds the uncommitted flakes that the drive no
 * longer has, so that no commit names them. revert.c then takes them back.
 *
 * Either failure may be a reset that emptied the drive's cache. A failed flush may
 * also leave a block readable but never to be stored, so then each is written again.
 */

#include "../../crypts/flake.h"
#include "internal.h"

struct recheck {
	struct sbx_meta *meta;
	bool flush_failed;
	struct sbx_mask flakes;		/* to check, of the nugget in hand */
};

static bool has_uncommitted(struct sbx_region *region, struct sbx_nugget *nugget, void *context)
{
	struct recheck *recheck = context;

	if (nugget->listed <= sbx_list_durable(region->meta->list))
		return false;
	recheck->flakes = sbx_mask_minus(sbx_nugget_uncommitted(region, nugget), nugget->missing);
	return sbx_mask_any(recheck->flakes);
}

static bool has_missing(struct sbx_region *region, struct sbx_nugget *nugget, void *context)
{
	return sbx_mask_any(nugget->missing);
}

/* Gives the flakes that are not in the place. An error: some may be there, or not. */
static int find_bad_flakes(struct sbx_region *region, sector_t sector, struct sbx_flakes flakes,
			   struct sbx_mask *bad)
{
	const struct sbx_meta_config *config = &region->meta->config;
	int r;

	*bad = SBX_NO_FLAKES;
	r = sbx_drive_salvage(config->drive, sector, flakes.buffer, flakes.mask, bad);
	sbx_flakes_verify(config->ciphers[region->index], &flakes, bad);
	return r == -ENODATA ? 0 : r;
}

static int recheck_place(struct recheck *recheck, struct sbx_region *region, sector_t sector,
			 struct sbx_flakes *flakes, struct sbx_mask *missing)
{
	struct sbx_mask good = flakes->mask, bad;
	struct sbx_meta *meta = recheck->meta;
	int r = find_bad_flakes(region, sector, *flakes, &bad);

	/* One wrong read must not cost a write. */
	flakes->mask = bad;
	if (!r && sbx_mask_any(bad))
		r = find_bad_flakes(region, sector, *flakes, &bad);
	if (r)
		return r;
	*missing = sbx_mask_or(*missing, bad);
	if (!recheck->flush_failed)
		return 0;
	good = sbx_mask_minus(good, bad);
	r = sbx_store_flakes(meta, REQ_OP_WRITE | REQ_SYNC, sector, flakes->buffer, good);
	/* Space comes back only through a commit. */
	if (r == -ENOSPC)
		*missing = sbx_mask_or(*missing, good);
	return r == -ENOSPC ? 0 : r;
}

static int recheck_part(struct recheck *recheck, struct sbx_region *region, u32 nugget,
			struct sbx_mask part, struct sbx_mask *missing)
{
	struct sbx_buffer *buffer = recheck->meta->placer->recheck_buffer;
	struct sbx_places places;
	unsigned int place, flake;
	struct sbx_mask known = {};
	int r = sbx_nugget_lookup(region, nugget, part, &places, buffer, true);

	if (r)
		return r;
	/* A merge leaves out a flake whose record is lost. */
	for (flake = 0; sbx_mask_seek(part, &flake); flake++)
		if (sbx_record_crypt(&buffer->records[flake]))
			sbx_mask_set(&known, flake);
	for (place = 0; place < SBX_PLACES; place++) {
		struct sbx_flakes flakes = { .nugget = nugget, .buffer = buffer,
					     .mask = sbx_mask_and(places.flakes[place], known) };

		r = recheck_place(recheck, region, places.sector[place], &flakes, missing);
		if (r)
			return r;
	}
	return places.error;
}

static void mark_missing(struct sbx_region *region, struct sbx_nugget *nugget, struct sbx_mask mask)
{
	if (nugget)
		nugget->missing = sbx_mask_or(nugget->missing,
					      sbx_mask_and(mask,
							   sbx_nugget_uncommitted(region, nugget)));
}

static int recheck_nugget(struct recheck *recheck, struct sbx_region *region,
			  struct sbx_nugget *nugget)
{
	u64 number = region->first_nugget + nugget->index;
	struct sbx_meta *meta = recheck->meta;
	struct sbx_mask missing = {};
	struct sbx_region *other;
	int r = 0;

	while (!r && sbx_mask_any(recheck->flakes))
		r = recheck_part(recheck, region, nugget->index,
				 sbx_recheck_take(meta, &recheck->flakes), &missing);

	spin_lock(&meta->lock);
	mark_missing(region, nugget, missing);
	/* Both sides of a mirror must hold the same. */
	other = sbx_meta_region_at(meta, !region->side, number);
	if (other)
		mark_missing(other, sbx_nugget_find(other, number - other->first_nugget), missing);
	spin_unlock(&meta->lock);
	return r;
}

static int held_up_by(struct sbx_region *region, const struct sbx_nugget *nugget)
{
	DMERR_LIMIT("%s: cannot commit: the drive fails on the unflushed flakes of nugget %llu",
		    region->meta->config.name, region->first_nugget + nugget->index);
	return -EIO;
}

/* A nugget with an uncommitted entry is never freed, so it needs no reference. */
static int recheck_region(struct recheck *recheck, struct sbx_region *region)
{
	struct sbx_nugget *nugget;
	u32 index = 0;

	while (region && (nugget = sbx_nugget_scan(region, &index, has_uncommitted, recheck)))
		if (recheck_nugget(recheck, region, nugget))
			return held_up_by(region, nugget);
	return 0;
}

static int revert_region(struct sbx_region *region)
{
	struct sbx_nugget *nugget;
	u32 index = 0;

	while (region && (nugget = sbx_nugget_scan(region, &index, has_missing, NULL)))
		if (sbx_revert(region, nugget))
			return held_up_by(region, nugget);
	return 0;
}

int sbx_recheck(struct sbx_meta *meta, bool flush_failed)
{
	struct recheck recheck = { meta, flush_failed };
	unsigned int i;
	int r = 0;

	for (i = 0; !r && i < SBX_MAX_REGIONS; i++)
		r = recheck_region(&recheck, sbx_meta_region(meta, i));
	for (i = 0; !r && i < SBX_MAX_REGIONS; i++)
		r = revert_region(sbx_meta_region(meta, i));

	spin_lock(&meta->lock);
	sbx_state_rewind_jobs(meta);
	sbx_list_recounts(meta);
	spin_unlock(&meta->lock);
	return r;
}

int sbx_recheck_allocate(struct sbx_meta *meta)
{
	unsigned int shift = meta->config.super->flake_shift;
	unsigned int pages = DIV_ROUND_UP(SBX_RECHECK_FLAKES * ((1 << shift) + SBX_MAX_EXPANSION),
					  PAGE_SIZE);
	struct sbx_buffer *buffer = meta->placer->recheck_buffer;

	if (!buffer)
		buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);
	meta->placer->recheck_buffer = buffer;
	if (!buffer)
		return -ENOMEM;
	buffer->count = SBX_RECHECK_FLAKES;
	buffer->flake_shift = shift;
	buffer->expanded = true;
	for (; buffer->nr_pages < pages; buffer->nr_pages++) {
		buffer->pages[buffer->nr_pages] = alloc_page(GFP_KERNEL);
		if (!buffer->pages[buffer->nr_pages])
			return -ENOMEM;
	}
	return 0;
}

void sbx_recheck_free(struct sbx_placer *placer)
{
	struct sbx_buffer *buffer = placer->recheck_buffer;

	while (buffer && buffer->nr_pages)
		__free_page(buffer->pages[--buffer->nr_pages]);
	kfree(buffer);
}
