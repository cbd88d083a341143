// SPDX-License-Identifier: GPL-2.0
/* What a fold sees of the active nuggets. They go on changing meanwhile. */

#include "internal.h"

static const struct sbx_nugget *nugget_of(const struct sbx_folding *folding)
{
	return container_of(folding, struct sbx_nugget, folding);
}

/* Only a fold frees a nugget that the list mentions, so the chain needs no references. */
static bool chain_if_listed(struct sbx_region *region, struct sbx_nugget *nugget, void *context)
{
	struct sbx_folding ***tail = context;

	if (nugget->listed > sbx_list_start(region->meta->list)) {
		nugget->folding = (struct sbx_folding){ .nugget = nugget->index };
		**tail = &nugget->folding;
		*tail = &nugget->folding.next;
	}
	return false;
}

struct sbx_folding *sbx_folding_chain(struct sbx_region *region)
{
	struct sbx_folding *first = NULL, **tail = &first;
	u32 index = 0;

	lockdep_assert_held(&region->meta->fold_lock);
	sbx_nugget_scan(region, &index, chain_if_listed, &tail);
	return first;
}

bool sbx_folding_describe(struct sbx_region *region, const struct sbx_folding *folding,
			  struct sbx_disk_pointer *pointer)
{
	const struct sbx_nugget *nugget = nugget_of(folding);
	bool written;

	spin_lock(&region->meta->lock);
	pointer->home = sbx_nugget_disk_home(nugget);
	pointer->crypt = nugget->now.crypt;
	sbx_mask_to_disk(pointer->used, nugget->now.written);
	sbx_shuffle_encode(&nugget->shuffle, region, &pointer->vacancies, nugget->now.written);
	written = sbx_mask_any(nugget->now.written);
	spin_unlock(&region->meta->lock);
	return written;
}

bool sbx_folding_needs_old_leaf(struct sbx_region *region, const struct sbx_folding *folding)
{
	bool needs;

	spin_lock(&region->meta->lock);
	needs = sbx_mask_any(nugget_of(folding)->uncounted);
	spin_unlock(&region->meta->lock);
	return needs;
}

void sbx_folding_gather(struct sbx_leaf_part *part, void *data)
{
	const struct sbx_nugget *nugget = nugget_of(part->folding);
	unsigned int expansion = part->region->expansion, flake;
	struct sbx_meta *meta = part->region->meta;
	struct sbx_search search;

	spin_lock(&meta->lock);
	part->written = sbx_mask_and(nugget->now.written, sbx_mask_range(part->first, part->count));
	sbx_search_start(&search, &nugget->chain, part->written);
	while (sbx_search_next(meta->list, &search)) {
		if (!part->is_records && !search.expansion)
			continue;
		part->changed = true;
		if (data && part->is_records)
			sbx_search_records(meta->list, &search, data);
		else if (data)
			for (flake = 0; sbx_mask_seek(search.found, &flake); flake++)
				sbx_search_expansion(meta->list, &search, flake,
						     data + (flake - part->first) * expansion);
	}
	part->unlisted = search.wanted;
	part->committed = nugget->listed <= sbx_list_durable(meta->list);
	spin_unlock(&meta->lock);
}

/* If the nugget has changed since it was described, the list still says what it is. */
void sbx_folding_learn_slots(const struct sbx_leaf_part *part,
			     const struct sbx_disk_record *records,
			     struct sbx_disk_vacancies *vacancies)
{
	struct sbx_region *region = part->region;
	u8 slots[SBX_MAX_FLAKES];
	struct sbx_nugget *nugget;
	unsigned int flake;

	if (!vacancies->shuffled)
		return;
	for (flake = 0; flake < SBX_MAX_FLAKES; flake++)
		slots[flake] = sbx_slot_by_record(region, &records[flake], flake);
	spin_lock(&region->meta->lock);
	nugget = sbx_nugget_find(region, part->folding->nugget);
	sbx_nugget_learn(region, nugget, part->written, slots);
	sbx_shuffle_encode(&nugget->shuffle, region, vacancies, nugget->now.written);
	spin_unlock(&region->meta->lock);
}

static bool retire_if_unlisted(struct sbx_region *region, struct sbx_nugget *nugget, void *context)
{
	sbx_nugget_retire(region, nugget);
	return false;
}

void sbx_folding_retire(struct sbx_region *region)
{
	u32 index = 0;

	lockdep_assert_held(&region->meta->fold_lock);
	sbx_nugget_scan(region, &index, retire_if_unlisted, NULL);
}
