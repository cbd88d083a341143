// SPDX-License-Identifier: GPL-2.0
/* Finds and reads flakes, waiting for each step, and says which of them are bad. */

#include "internal.h"

static void add_fetch_error(struct sbx_fetch *fetch, int error)
{
	if (error && fetch->error != -EIO)
		fetch->error = error == -EIO ? -EIO : -EBADMSG;
}

/* In this order, since the recheck that ends the one doubt raises the other. */
static bool may_be_dropped(const struct sbx_table *table, unsigned long rechecks)
{
	return sbx_may_have_dropped_writes(table) || sbx_meta_rechecks(table->meta) != rechecks;
}

/* A flake whose tree node cannot be read is bad, and not known to be written. */
int sbx_fetch(struct sbx_io *io, struct sbx_fetch *fetch)
{
	struct sbx_cipher *cipher = io->ciphers[fetch->region->index];
	unsigned long rechecks = sbx_meta_rechecks(io->table->meta);
	struct sbx_flakes flakes = fetch->flakes;
	struct sbx_places places;
	struct sbx_mask unread;
	unsigned int place;
	int r = 0;

	fetch->written = SBX_NO_FLAKES;
	fetch->bad = flakes.mask;
	fetch->forged = SBX_NO_FLAKES;
	if (WARN_ON_ONCE(!sbx_locks_flakes(io, fetch->lock, fetch->region, flakes.nugget,
					   flakes.mask))) {
		fetch->error = -EIO;
		return -EIO;
	}
	fetch->error = sbx_nugget_lookup(fetch->region, flakes.nugget, flakes.mask, &places,
					 flakes.buffer, true);
	fetch->tree_is_forged = places.forged;
	if (fetch->error)
		return 0;

	fetch->written = sbx_places_flakes(&places);
	fetch->bad = places.unknown;
	fetch->error = places.error;
	for (place = 0; place < SBX_PLACES; place++) {
		struct sbx_mask known = sbx_mask_minus(places.flakes[place], places.unknown);

		add_fetch_error(fetch, sbx_drive_salvage(io->table->drive, places.sector[place],
							 flakes.buffer, known, &fetch->bad));
	}
	flakes.mask = fetch->written;
	unread = fetch->bad;
	if (fetch->tags_only)
		sbx_flakes_verify(cipher, &flakes, &fetch->bad);
	else if (sbx_mask_any(flakes.mask))
		r = sbx_flakes_decrypt(cipher, &flakes, &fetch->bad);
	if (sbx_mask_any(fetch->bad)) {
		add_fetch_error(fetch, -EBADMSG);
		if (!may_be_dropped(io->table, rechecks))
			fetch->forged = sbx_forged_among(flakes.buffer,
							 sbx_mask_minus(fetch->bad, unread));
	}
	return r ? -EIO : 0;
}

int sbx_fetch_any_side(struct sbx_io *io, const struct sbx_range *lock, u64 nugget,
		       struct sbx_flakes flakes, struct sbx_mask *blank)
{
	unsigned int sides = 1 + sbx_has_live_mirror(io->published), i;
	struct sbx_meta *meta = io->table->meta;
	struct sbx_mask forged = {};

	*blank = SBX_NO_FLAKES;
	for (i = 0; i < sides && sbx_mask_any(flakes.mask); i++) {
		struct sbx_fetch fetch = { .lock = lock, .flakes = flakes };

		fetch.region = sbx_meta_region_at(meta, io->published->read_side ^ i, nugget);
		fetch.flakes.nugget = nugget - fetch.region->first_nugget;
		if (sbx_fetch(io, &fetch))
			continue;
		*blank = sbx_mask_or(*blank, sbx_mask_minus(flakes.mask,
							    sbx_mask_or(fetch.written, fetch.bad)));
		if (fetch.error == -EBADMSG && !sbx_meta_needs_recheck(meta))
			sbx_note_bad_flakes(io, nugget, fetch.bad);
		if (sbx_note_forged_flakes(io, nugget, fetch.forged))
			forged = sbx_mask_or(forged, fetch.forged);
		if (fetch.tree_is_forged)
			forged = sbx_mask_or(forged, fetch.bad);
		if (fetch.error)
			sbx_note_damage(io, nugget);
		flakes.mask = fetch.bad;
	}
	if (!sbx_mask_any(flakes.mask))
		return 0;
	return sbx_mask_any(sbx_mask_and(flakes.mask, forged)) ? -EILSEQ : -EIO;
}

int sbx_check_side(struct sbx_io *io, unsigned int side, u64 nugget, struct sbx_mask *bad)
{
	struct sbx_region *region = sbx_meta_region_at(io->table->meta, side, nugget);
	struct sbx_range range;
	struct sbx_fetch fetch = {
		.lock = &range,
		.region = region,
		.flakes = { .nugget = nugget - region->first_nugget,
			    .mask = sbx_whole_nugget(io->table) },
		.tags_only = true,
	};
	unsigned int flakes;

	sbx_assert_control(io->table);
	sbx_lock_nugget(io, &range, nugget, true);
	fetch.flakes.buffer = sbx_buffer_get(&io->job_pool, fetch.flakes.mask, true);
	sbx_fetch(io, &fetch);
	flakes = sbx_mask_weight(fetch.written);
	/* A second look, at a drive that may have dropped these or misread them once. */
	if (fetch.error) {
		if (sbx_meta_needs_recheck(io->table->meta))
			sbx_meta_commit(io->table->meta);
		fetch.flakes.mask = fetch.bad;
		sbx_fetch(io, &fetch);
	}
	sbx_buffer_put(&io->job_pool, fetch.flakes.buffer);
	sbx_range_unlock(&io->ranges, &range);

	if (fetch.error && !sbx_drive_answers(io->table->drive))
		return -EIO;
	*bad = fetch.bad;
	sbx_note_bad_flakes(io, nugget, *bad);
	sbx_note_forged_flakes(io, nugget, fetch.forged);
	return flakes;
}

u64 sbx_next_nugget(struct sbx_io *io, unsigned int side, u64 nugget, u64 end, enum sbx_seek kind)
{
	while (nugget < end) {
		struct sbx_region *region = sbx_meta_region_at(io->table->meta, side, nugget);
		u32 limit = min_t(u64, end - region->first_nugget, region->nuggets);
		u32 found = sbx_nugget_seek(region, nugget - region->first_nugget, limit, kind);

		nugget = region->first_nugget + found;
		if (found < limit)
			return nugget;
	}
	return end;
}

u64 sbx_next_written_on(struct sbx_io *io, unsigned int side, u64 nugget, u64 end)
{
	sbx_assert_control(io->table);
	return sbx_next_nugget(io, side, nugget, end, SBX_SEEK_WRITTEN);
}

u64 sbx_next_written(struct sbx_io *io, u64 nugget, u64 end)
{
	return sbx_next_written_on(io, io->published->read_side, nugget, end);
}
