// SPDX-License-Identifier: GPL-2.0
/*
 * Takes flakes back to the last durable commit, whose ciphertext is still where
 * that commit has it. No commit holds their newer entries, so those are amended
 * where they lie, and a full list is no obstacle.
 */

#include "../../crypts/flake.h"
#include "internal.h"

struct revert {
	struct sbx_region *region;
	struct sbx_nugget *nugget;
	struct sbx_placement live;
	struct sbx_placement durable;

	struct sbx_mask mask;		/* the flakes in hand */
	struct sbx_mask written;	/* those that the commit has; @buffer has their records */
	struct sbx_buffer *buffer;
};

static void keep_live_slots(const struct revert *revert, struct sbx_mask mask)
{
	unsigned int flake;

	spin_lock(&revert->region->meta->lock);
	for (flake = 0; sbx_mask_seek(mask, &flake); flake++)
		sbx_buffer_set_slot(revert->buffer, flake,
				    sbx_shuffle_slot(&revert->nugget->shuffle, flake));
	spin_unlock(&revert->region->meta->lock);
}

/* A merge has since given that place up, so the flakes are copied out of it once more. */
static int copy_back_from(const struct revert *revert, u32 from)
{
	struct sbx_flakes flakes = { .nugget = revert->nugget->index, .buffer = revert->buffer };
	struct sbx_mask mask = sbx_mask_and(revert->mask, sbx_flakes_at(&revert->durable, from));
	struct sbx_region *region = revert->region;
	struct sbx_drive *drive = region->meta->config.drive;
	struct sbx_mask bad = {};
	unsigned int flake, place;
	int r;

	for (flake = 0; sbx_mask_seek(mask, &flake); flake++)
		if (sbx_record_crypt(&revert->buffer->records[flake]))
			sbx_mask_set(&flakes.mask, flake);
	if (!sbx_mask_any(flakes.mask))
		return 0;
	r = sbx_drive_flakes(drive, REQ_OP_READ, sbx_place_sector(region, from), flakes.buffer,
			     flakes.mask);
	if (r)
		return r;
	sbx_flakes_verify(region->meta->config.ciphers[region->index], &flakes, &bad);
	if (sbx_mask_any(bad))
		return -EBADMSG;
	keep_live_slots(revert, flakes.mask);
	for (place = 0; !r && place < SBX_PLACES; place++)
		r = sbx_store_flakes(region->meta, REQ_OP_WRITE | REQ_SYNC,
				     sbx_place_sector(region, revert->live.place[place]),
				     flakes.buffer,
				     sbx_mask_and(flakes.mask, revert->live.flakes[place]));
	return r;
}

/* Only what the user wrote counts, and only once for a mirror. */
static void note_loss(const struct revert *revert, u64 position)
{
	struct sbx_meta *meta = revert->region->meta;

	if (revert->nugget->user_wrote > position &&
	    revert->region->side == sbx_meta_state(meta)->policy.read_side)
		sbx_log_note_loss(meta, position);
}

static void restore_record(const struct revert *revert, const struct sbx_search *search,
			   unsigned int flake)
{
	const struct sbx_disk_record *old = &revert->buffer->records[flake];
	struct sbx_summary *now = &revert->nugget->now;
	struct sbx_list *list = revert->region->meta->list;
	struct sbx_disk_record record = sbx_search_record(list, search, flake);

	if (sbx_mask_test(revert->written, flake)) {
		sbx_search_replace(list, search, flake, old,
				   sbx_buffer_expansion(revert->buffer, flake));
		/* A merge may have changed its slot, and nothing else. */
		sbx_record_set_slot(&record, flake, sbx_record_slot(old, flake));
		if (!memcmp(old, &record, sizeof(record)))
			return;
		sbx_recount_flakes(revert->region, sbx_record_crypt(old), 1);
		if (now->crypt != sbx_record_crypt(old))
			now->crypt = 0;
	}
	sbx_recount_flakes(revert->region, sbx_record_crypt(&record), -1);
	note_loss(revert, search->position);
}

static void restore_flakes(const struct revert *revert)
{
	struct sbx_mask unwritten = sbx_mask_minus(revert->mask, revert->written);
	struct sbx_mask home, away, was_home;
	struct sbx_region *region = revert->region;
	struct sbx_nugget *nugget = revert->nugget;
	struct sbx_meta *meta = region->meta;
	struct sbx_search search;
	struct sbx_spare *spare;
	unsigned int flake;

	home = sbx_mask_and(revert->mask,
			    sbx_flakes_at(&revert->durable, revert->live.place[SBX_HOME]));
	away = sbx_mask_and(revert->mask,
			    sbx_flakes_at(&revert->durable, revert->live.place[SBX_AWAY]));

	spin_lock(&meta->lock);
	sbx_search_start(&search, &nugget->chain, revert->mask);
	while (sbx_search_next(meta->list, &search) &&
	       search.position >= sbx_list_durable(meta->list))
		for (flake = 0; sbx_mask_seek(search.found, &flake); flake++)
			restore_record(revert, &search, flake);

	spare = sbx_spare_of(sbx_spares_of(region), nugget->index);
	was_home = sbx_flakes_at_home(nugget, spare);
	nugget->now.written = sbx_mask_minus(nugget->now.written, unwritten);
	if (spare)
		spare->away = sbx_mask_or(sbx_mask_minus(spare->away, sbx_mask_or(home, unwritten)),
					  away);
	sbx_shuffle_move(&nugget->shuffle, revert->mask, was_home,
			 sbx_flakes_at_home(nugget, spare), revert->buffer);
	sbx_entry_amend(region, nugget);
	nugget->missing = sbx_mask_minus(nugget->missing, revert->mask);
	sbx_log_note_revert(meta);
	spin_unlock(&meta->lock);
}

static int revert_part(struct revert *revert)
{
	const struct sbx_placement *durable = &revert->durable, *live = &revert->live;
	struct sbx_region *region = revert->region;
	unsigned int place, flake;
	int r;

	revert->written = sbx_mask_and(revert->mask, sbx_mask_or(durable->flakes[SBX_HOME],
								 durable->flakes[SBX_AWAY]));
	for (flake = 0; sbx_mask_seek(revert->written, &flake); flake++)
		memset(sbx_buffer_expansion(revert->buffer, flake), 0, SBX_MAX_EXPANSION);
	r = sbx_past_records(region, revert->nugget->index, revert->written,
			     sbx_list_durable(region->meta->list), revert->buffer, NULL);
	for (place = 0; !r && place < SBX_PLACES; place++)
		if (durable->place[place] != live->place[SBX_HOME] &&
		    durable->place[place] != live->place[SBX_AWAY])
			r = copy_back_from(revert, durable->place[place]);
	if (!r)
		restore_flakes(revert);
	return r;
}

int sbx_revert(struct sbx_region *region, struct sbx_nugget *nugget)
{
	struct sbx_meta *meta = region->meta;
	struct revert revert = { .region = region, .nugget = nugget,
				 .buffer = meta->placer->recheck_buffer };
	struct sbx_mask todo;
	unsigned long lost;
	int r = 0;

	spin_lock(&meta->lock);
	revert.durable = *sbx_nugget_placements(region, nugget, &revert.live);
	todo = nugget->missing;
	lost = sbx_meta_lost_flakes(meta);
	spin_unlock(&meta->lock);

	while (!r && sbx_mask_any(todo)) {
		revert.mask = sbx_recheck_take(meta, &todo);
		r = revert_part(&revert);
	}
	/* Only this changes the count while the volume runs. */
	lost = sbx_meta_lost_flakes(meta) - lost;
	if (lost) {
		DMERR_LIMIT("%s: the drive has lost %lu unflushed flake(s) of nugget %llu",
			    meta->config.name, lost, region->first_nugget + nugget->index);
		meta->config.hooks->event(meta->config.hooks);
	}
	return r;
}
