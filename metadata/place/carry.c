// SPDX-License-Identifier: GPL-2.0
/*
 * Carries changes forward past a fold that could not put them in the tree: what
 * still counts of each entry is listed again, at the list's end.
 */

#include "internal.h"

/* Finds the flakes whose current record is in the entry at @position. */
static bool find_current_flakes(const struct sbx_list *list, const struct sbx_nugget *nugget,
				u64 position, const struct sbx_disk_change *entry,
				struct sbx_search *search)
{
	sbx_search_start(search, &nugget->chain,
			 sbx_mask_and(nugget->now.written,
				      sbx_mask_range(entry->first, entry->count)));
	while (sbx_search_next(list, search) && search->position >= position)
		if (search->position == position)
			return true;
	return false;
}

/* False if there is no room. */
static bool carry_entry(struct sbx_meta *meta, u64 position, u32 size,
			const struct sbx_disk_change *entry)
{
	struct sbx_region *region = meta->regions[entry->region];
	struct sbx_list *list = meta->list;
	struct sbx_nugget *nugget;
	struct sbx_search search;
	struct sbx_spare *spare;
	unsigned int flake, run;
	u32 bytes = 0;

	nugget = region ? sbx_nugget_find(region, le32_to_cpu(entry->nugget)) : NULL;
	if (!nugget || !nugget->folding.stays)
		return true;
	spare = sbx_spare_of(sbx_spares_of(region), nugget->index);

	if (!find_current_flakes(list, nugget, position, entry, &search)) {
		if (nugget->listed != position + size)
			return true;
		if (!sbx_log_has_room(meta, sizeof(*entry), SBX_ROOM_CARRY))
			return false;
		sbx_entry_append(region, nugget, spare, 0, 0, 0);
		return true;
	}

	for (flake = 0; sbx_mask_seek(search.found, &flake); flake += run) {
		run = sbx_mask_run(search.found, flake);
		bytes += sizeof(*entry) + run * (sizeof(struct sbx_disk_record) + search.expansion);
	}
	if (!sbx_log_has_room(meta, bytes, SBX_ROOM_CARRY))
		return false;
	for (flake = 0; sbx_mask_seek(search.found, &flake); flake += run) {
		run = sbx_mask_run(search.found, flake);
		sbx_entry_append(region, nugget, spare, flake, run, search.expansion);
		sbx_search_repeat(list, &search, flake, run);
	}
	/* If the write is lost after all, it is the copy that is reverted. */
	if (position >= sbx_list_durable(list) && nugget->user_wrote > position)
		nugget->user_wrote = nugget->listed;
	return true;
}

/* In the list's order, so that even a little room lets its start move on. */
void sbx_carry_forward(struct sbx_meta *meta, struct sbx_folded *folded)
{
	struct sbx_list *list = meta->list;
	u64 position = sbx_list_start(list);
	bool fits = true;

	lockdep_assert_held(&meta->fold_lock);
	while (fits && position < folded->end) {
		union sbx_entry entry;
		u64 before;
		u32 size;

		spin_lock(&meta->lock);
		before = sbx_list_end(list);
		size = sbx_list_entry(list, position, &entry);
		if (sbx_entry_is_change(&entry))
			fits = carry_entry(meta, position, size, &entry.change);
		sbx_log_carry(meta, folded, sbx_list_end(list) - before);
		spin_unlock(&meta->lock);

		position += fits ? size : 0;
		cond_resched();
	}
	folded->end = position;
}
