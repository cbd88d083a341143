// SPDX-License-Identifier: GPL-2.0
/* The places that hold nothing of use, for those who trim, erase or provision them. */

#include "internal.h"

/* Gives the slots that commits have, or false if those are the present ones. */
static bool get_recoverable(struct sbx_region *region, u32 index, struct sbx_slots kept[SBX_PLACES])
{
	struct sbx_placement live;
	struct sbx_nugget *nugget;
	bool differs;

	spin_lock(&region->meta->lock);
	nugget = sbx_nugget_find(region, index);
	differs = nugget && nugget->listed > sbx_list_durable(region->meta->list);
	if (differs)
		sbx_nugget_places(region, nugget, &live, kept);
	spin_unlock(&region->meta->lock);
	return differs;
}

/* If the leaf is gone, any slot may be one of them. */
static int find_home_slots(struct sbx_region *region, u32 index, struct sbx_places *places,
			   struct sbx_slots *taken)
{
	u8 slots[SBX_MAX_FLAKES];
	unsigned int flake;
	int r;

	*taken = sbx_slots_of(places->flakes[SBX_HOME]);
	if (!places->shuffled)
		return 0;
	r = sbx_look_up_slots(region, index, places, slots, true);
	if (r || places->error) {
		*taken = sbx_all_slots(region);
		return r || places->error != -EBADMSG ? -EIO : 0;
	}
	*taken = (struct sbx_slots){};
	for (flake = 0; sbx_mask_seek(places->flakes[SBX_HOME], &flake); flake++)
		if (slots[flake] != SBX_NO_SLOT)
			sbx_slots_set(taken, slots[flake]);
	return 0;
}

static void cut_into_pieces(const struct sbx_region *region, sector_t sector,
			    struct sbx_slots taken, struct sbx_piece_of_place pieces[2])
{
	const struct sbx_super *super = region->meta->config.super;
	unsigned int flakes = 1U << super->nugget_shift, i;

	pieces[0] = (struct sbx_piece_of_place){ sector };
	pieces[1] = (struct sbx_piece_of_place){ sector +
						 (flakes << (super->flake_shift - SECTOR_SHIFT)) };
	if (!sector)
		return;
	pieces[0].slots = sbx_mask_minus(sbx_all_flakes(region->meta), taken.low);
	for (i = 0; i < region->free_slots; i++)
		if (!sbx_slots_test(taken, flakes + i))
			sbx_mask_set(&pieces[1].slots, i);
}

/* Every written flake must be able to go home, however full the drive is. */
static void keep_for_overwrites(struct sbx_region *region, u32 index,
				const struct sbx_places *places,
				struct sbx_slots kept[SBX_PLACES])
{
	struct sbx_mask written = sbx_places_flakes(places);
	struct sbx_slots needed = sbx_slots_of(written);

	if (places->shuffled)
		needed = sbx_loose_slots(region, (struct sbx_slots){}, written);
	kept[SBX_HOME] = sbx_slots_or(kept[SBX_HOME], needed);
	spin_lock(&region->meta->lock);
	if (sbx_reserve_spare(sbx_spares_of(region))->owner == index)
		kept[SBX_AWAY] = sbx_all_slots(region);
	spin_unlock(&region->meta->lock);
}

int sbx_nugget_free_places(struct sbx_region *region, u32 index, bool to_trim,
			   struct sbx_free_places *free)
{
	struct sbx_slots taken[SBX_PLACES], kept[SBX_PLACES] = {};
	struct sbx_places places;
	unsigned int place;
	int r = 0;

	/*
	 * First, since a revert may take flakes back there meanwhile. Those slots may be known
	 * only vaguely, and erasing must miss none.
	 */
	if (get_recoverable(region, index, kept) && !to_trim && region->free_slots) {
		memset(kept, 0, sizeof(kept));
		r = sbx_meta_commit(region->meta);
	}
	if (!r)
		r = sbx_nugget_lookup(region, index, sbx_all_flakes(region->meta), &places, NULL,
				      true);
	if (!r)
		r = find_home_slots(region, index, &places, &taken[SBX_HOME]);
	if (r)
		return r;
	taken[SBX_AWAY] = sbx_slots_of(places.flakes[SBX_AWAY]);
	if (to_trim)
		keep_for_overwrites(region, index, &places, kept);

	for (place = 0; place < SBX_PLACES; place++)
		cut_into_pieces(region, places.sector[place],
				sbx_slots_or(taken[place], kept[place]), &free->piece[2 * place]);
	return 0;
}

u32 sbx_spares_used(struct sbx_region *region)
{
	u32 used;

	spin_lock(&region->meta->lock);
	used = sbx_spares_of(region)->count - sbx_spares_of(region)->unused;
	spin_unlock(&region->meta->lock);
	return used;
}

int sbx_spare_hold(struct sbx_region *region, u32 index, sector_t *sector, u32 *owner,
		   struct sbx_waiter *waiter)
{
	struct sbx_spare *spare = &sbx_spares_of(region)->table[index];
	struct sbx_meta *meta = region->meta;
	int r = 0;

	spin_lock(&meta->lock);
	if (spare->owner != SBX_NO_OWNER)
		r = -EBUSY;
	else if (spare->freed > sbx_log_epochs(meta)->durable)
		r = sbx_must_wait(meta, waiter, SBX_WAIT_COMMIT);
	else if (!sbx_spare_take_out(spare))
		r = sbx_must_wait(meta, waiter, SBX_WAIT_HOLDER);
	*sector = sbx_place_sector(region, spare->place);
	*owner = spare->owner;
	spin_unlock(&meta->lock);
	return r;
}

void sbx_spare_let_go(struct sbx_region *region, u32 index)
{
	struct sbx_meta *meta = region->meta;

	spin_lock(&meta->lock);
	sbx_spare_put_back(sbx_spares_of(region), &sbx_spares_of(region)->table[index]);
	sbx_log_place_is_free(meta);
	spin_unlock(&meta->lock);
}
