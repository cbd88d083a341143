// SPDX-License-Identifier: GPL-2.0
/* The places that hold nothing of use, for those who trim, erase or provision them. */

#include "internal.h"

int sbx_nugget_free_places(struct sbx_region *region, u32 index, bool to_trim,
			   struct sbx_places *places)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_mask all = sbx_all_flakes(meta);
	struct sbx_mask live[SBX_PLACES], kept[SBX_PLACES] = {};
	struct sbx_nugget *nugget;
	unsigned int place;
	int r;

	r = sbx_nugget_lookup(region, index, all, places, NULL, true);
	if (r)
		return r;
	spin_lock(&meta->lock);
	nugget = sbx_nugget_find(region, index);
	if (nugget)
		sbx_nugget_places(region, nugget, live, kept);
	if (to_trim && sbx_reserve_spare(sbx_spares_of(region))->owner == index)
		kept[SBX_AWAY] = all;
	spin_unlock(&meta->lock);
	/* Then every written flake can go home, however full the drive is. */
	if (to_trim)
		kept[SBX_HOME] = sbx_mask_or(kept[SBX_HOME], places->flakes[SBX_AWAY]);

	for (place = 0; place < SBX_PLACES; place++) {
		struct sbx_mask taken = sbx_mask_or(places->flakes[place], kept[place]);

		places->flakes[place] = sbx_mask_minus(places->sector[place] ? all : taken, taken);
	}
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
