// SPDX-License-Identifier: GPL-2.0
/* Finds and reads flakes, waiting for each step, and says which of them are bad. */

#include "../volume.h"

static void add_error(struct sbx_fetch *fetch, int error)
{
	if (error && fetch->error != -EIO)
		fetch->error = error == -EIO ? -EIO : -EBADMSG;
}

/* A flake whose tree node cannot be read is bad, and not known to be written. */
int sbx_fetch(struct sbx_volume *volume, struct sbx_fetch *fetch)
{
	struct sbx_cipher *cipher = volume->cipher[fetch->region->index];
	struct sbx_flakes flakes = fetch->flakes;
	struct sbx_places places;
	unsigned int place;
	int r = 0;

	fetch->written = SBX_NO_FLAKES;
	fetch->bad = flakes.mask;
	fetch->error = sbx_nugget_lookup(fetch->region, flakes.nugget, flakes.mask, &places,
					 flakes.buffer, true);
	if (fetch->error)
		return 0;

	fetch->written = sbx_places_flakes(&places);
	fetch->bad = places.unknown;
	fetch->error = places.error;
	for (place = 0; place < SBX_PLACES; place++) {
		struct sbx_mask known = sbx_mask_minus(places.flakes[place], places.unknown);

		add_error(fetch, sbx_drive_salvage(&volume->drive, places.sector[place],
						   flakes.buffer, known, &fetch->bad));
	}
	flakes.mask = fetch->written;
	if (fetch->tags_only)
		sbx_flakes_verify(cipher, &flakes, &fetch->bad);
	else if (sbx_mask_any(flakes.mask))
		r = sbx_flakes_decrypt(cipher, &flakes, &fetch->bad);
	add_error(fetch, sbx_mask_any(fetch->bad) ? -EBADMSG : 0);
	return r ? -EIO : 0;
}

int sbx_check_side(struct sbx_volume *volume, unsigned int side, u64 nugget, struct sbx_mask *bad)
{
	struct sbx_region *region = sbx_meta_region_at(volume->meta, side, nugget);
	struct sbx_fetch fetch = {
		.region = region,
		.flakes = { .nugget = nugget - region->first_nugget,
			    .mask = sbx_whole_nugget(volume) },
		.tags_only = true,
	};
	struct sbx_range range;
	unsigned int flakes;

	sbx_lock_nugget(volume, &range, nugget, true);
	sbx_buffers_get(&volume->jobs.pool, &fetch.flakes.buffer, 1, fetch.flakes.mask, true);
	sbx_fetch(volume, &fetch);
	flakes = sbx_mask_weight(fetch.written);
	/* A second look, at a drive that may have dropped these or misread them once. */
	if (fetch.error) {
		if (sbx_meta_needs_recheck(volume->meta))
			sbx_meta_commit(volume->meta);
		fetch.flakes.mask = fetch.bad;
		sbx_fetch(volume, &fetch);
	}
	sbx_buffer_put(&volume->jobs.pool, fetch.flakes.buffer);
	sbx_range_unlock(&volume->ranges, &range);

	if (fetch.error && !sbx_drive_answers(&volume->drive))
		return -EIO;
	*bad = fetch.bad;
	sbx_note_bad_flakes(volume, nugget, *bad);
	return flakes;
}

u64 sbx_next_nugget(struct sbx_volume *volume, unsigned int side, u64 nugget, u64 end,
		    enum sbx_seek kind)
{
	while (nugget < end) {
		struct sbx_region *region = sbx_meta_region_at(volume->meta, side, nugget);
		u32 limit = min_t(u64, end - region->first_nugget, region->nuggets);
		u32 found = sbx_nugget_seek(region, nugget - region->first_nugget, limit, kind);

		nugget = region->first_nugget + found;
		if (found < limit)
			return nugget;
	}
	return end;
}
