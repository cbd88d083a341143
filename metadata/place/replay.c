// SPDX-License-Identifier: GPL-2.0
/* For recovery: rebuilds the spares and the active nuggets from the tree and the list. */

#include "internal.h"

static int refuse_spares(const struct sbx_meta *meta)
{
	return sbx_refuse(meta, SBX_EDAMAGED, "damaged: a spare table is invalid");
}

static bool decode_spare(struct sbx_region *region, u32 index, const struct sbx_disk_spare *disk)
{
	struct sbx_spares *spares = sbx_spares_of(region);

	return sbx_spare_decode(spares, index, disk) &&
	       le32_to_cpu(disk->owner) <= region->nuggets &&
	       sbx_region_has_place(region, spares->table[index].place);
}

int sbx_spare_table_load(struct sbx_region *region, unsigned int block, const void *data)
{
	const struct sbx_disk_state *state = sbx_meta_state(region->meta);
	struct sbx_spares *spares = sbx_spares_of(region);
	u32 first = block * SBX_SPARES_PER_BLOCK, i;
	const struct sbx_disk_spare *entries = data;

	spares->unused = le16_to_cpu(state->region[region->index].unused_spares);
	for (i = 0; i < SBX_SPARES_PER_BLOCK && first + i < spares->count; i++)
		if (!decode_spare(region, first + i, &entries[i]))
			return refuse_spares(region->meta);
	return 0;
}

static int replay_change(struct sbx_meta *meta, u64 position, u32 size,
			 const struct sbx_disk_change *change)
{
	u32 index = le32_to_cpu(change->nugget), spare = le16_to_cpu(change->spare_index);
	struct sbx_summary summary;
	struct sbx_region *region;
	struct sbx_nugget *nugget;

	if (change->region >= SBX_MAX_REGIONS)
		return sbx_refuse_list(meta);
	region = meta->regions[change->region];
	/* A later patch has dropped its region. */
	if (!region)
		return 0;
	if (!sbx_change_fits(change, meta->config.super->disk,
			     &sbx_meta_state(meta)->region[change->region]) ||
	    !sbx_summary_decode(region, index, change->home, change->crypt, change->written,
				&summary))
		return sbx_refuse_list(meta);
	if (spare) {
		if (!decode_spare(region, spare - 1, &change->spare))
			return sbx_refuse_list(meta);
		sbx_spare_mark_dirty(sbx_spares_of(region), spare - 1);
	}

	nugget = sbx_nugget_find(region, index);
	if (!nugget) {
		nugget = sbx_nugget_new();
		if (!nugget)
			return -ENOMEM;
		sbx_nugget_insert(region, nugget, index);
	}
	if (change->type == SBX_ENTRY_SLOTTED)
		summary.vacancies = change->vacancies;
	sbx_nugget_set(region, nugget, &summary);
	nugget->listed = position + size;
	if (change->count)
		sbx_chain_add(meta->list, &nugget->chain, position,
			      sbx_mask_range(change->first, change->count));
	return 0;
}

int sbx_place_replay(struct sbx_meta *meta)
{
	u64 position = sbx_list_start(meta->list), end = sbx_list_end(meta->list);
	unsigned int i;
	int r;

	while (position < end) {
		union sbx_entry entry;
		u32 size = sbx_list_entry(meta->list, position, &entry);

		if (!size)
			return sbx_refuse_list(meta);
		if (sbx_entry_is_change(&entry)) {
			r = replay_change(meta, position, size, &entry.change);
			if (r)
				return r;
		}
		position += size;
		cond_resched();
	}
	sbx_for_each_region(meta, i)
		if (!sbx_spares_link(sbx_spares_of(meta->regions[i])))
			return refuse_spares(meta);
	return 0;
}
