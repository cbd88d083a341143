// SPDX-License-Identifier: GPL-2.0
/* This part's life cycle and status, and the spare table as the tree stores it. */

#include "internal.h"

int sbx_placer_create(struct sbx_meta *meta)
{
	struct sbx_placer *placer = kzalloc(sizeof(*placer), GFP_KERNEL);

	if (!placer)
		return -ENOMEM;
	meta->placer = placer;
	placer->meta = meta;
	INIT_WORK(&placer->provision_work, sbx_provision_work);
	return sbx_nugget_pool_init(placer);
}

void sbx_placer_destroy(struct sbx_meta *meta)
{
	struct sbx_placer *placer = meta->placer;

	if (!placer)
		return;
	sbx_recheck_free(placer);
	mempool_exit(&placer->nugget_pool);
	kfree(placer);
}

int sbx_place_add_region(struct sbx_region *region)
{
	struct sbx_region_places *places = kzalloc(sizeof(*places), GFP_KERNEL);

	if (!places)
		return -ENOMEM;
	region->places = places;
	places->active = RB_ROOT;
	places->spares.whole = sbx_all_flakes(region->meta);
	return sbx_spares_init(&places->spares, region->nr_spares, region->layout.capacity);
}

void sbx_place_free_region(struct sbx_region *region)
{
	struct sbx_region_places *places = region->places;
	struct sbx_nugget *nugget, *next;

	if (!places)
		return;
	rbtree_postorder_for_each_entry_safe(nugget, next, &places->active, node) {
		WARN_ON_ONCE(nugget->users);
		mempool_free(nugget, &region->meta->placer->nugget_pool);
	}
	sbx_spares_exit(&places->spares);
	kfree(places->orphans);
	kfree(places);
}

void sbx_place_status(const struct sbx_meta *meta, struct sbx_meta_status *status)
{
	const struct sbx_disk_state *state = sbx_meta_state(meta);
	unsigned int i, crypt;

	lockdep_assert_held(&meta->lock);
	status->merges = meta->placer->merges;
	sbx_for_each_region(meta, i) {
		const struct sbx_spares *spares = sbx_spares_of(meta->regions[i]);

		status->spares += spares->count;
		status->free_spares += spares->nr_free;
		for (crypt = 1; crypt < SBX_MAX_CRYPTS; crypt++)
			status->flakes[crypt] += le64_to_cpu(state->region[i].flakes[crypt]);
	}
}

void sbx_spare_table_mark_dirty(struct sbx_region *region, u64 blocks)
{
	spin_lock(&region->meta->lock);
	sbx_spares_of(region)->dirty |= blocks;
	spin_unlock(&region->meta->lock);
}

u64 sbx_spare_table_take_dirty(struct sbx_region *region)
{
	struct sbx_spares *spares = sbx_spares_of(region);
	u64 blocks;

	spin_lock(&region->meta->lock);
	blocks = spares->dirty;
	spares->dirty = 0;
	spin_unlock(&region->meta->lock);
	return blocks;
}

void sbx_spare_table_encode(struct sbx_region *region, unsigned int block, void *data)
{
	const struct sbx_spares *spares = sbx_spares_of(region);
	u32 first = block * SBX_SPARES_PER_BLOCK, i;
	struct sbx_disk_spare *entries = data;

	memset(data, 0, SBX_BLOCK_SIZE);
	spin_lock(&region->meta->lock);
	for (i = 0; i < SBX_SPARES_PER_BLOCK && first + i < spares->count; i++)
		sbx_spare_encode(spares, first + i, &entries[i]);
	spin_unlock(&region->meta->lock);
}
