// SPDX-License-Identifier: GPL-2.0
/* What this part writes to the pending list: a nugget's entries, and notes on the spares. */

#include "internal.h"

static void describe_nugget(struct sbx_region *region, const struct sbx_nugget *nugget,
			    struct sbx_disk_change *entry)
{
	u32 spare = le16_to_cpu(entry->spare_index);

	entry->home = sbx_nugget_disk_home(nugget);
	entry->crypt = nugget->now.crypt;
	sbx_mask_to_disk(entry->written, nugget->now.written);
	sbx_shuffle_encode(&nugget->shuffle, region, &entry->vacancies, nugget->now.written);
	if (spare) {
		sbx_spare_encode(sbx_spares_of(region), spare - 1, &entry->spare);
		sbx_spare_mark_dirty(sbx_spares_of(region), spare - 1);
	}
}

void sbx_entry_append(struct sbx_region *region, struct sbx_nugget *nugget, struct sbx_spare *spare,
		      unsigned int first, unsigned int count, unsigned int expansion)
{
	struct sbx_list *list = region->meta->list;
	struct sbx_disk_change entry = {
		.type = region->free_slots ? SBX_ENTRY_SLOTTED : SBX_ENTRY_NUGGET,
		.region = region->index,
		.first = first,
		.count = count,
		.nugget = cpu_to_le32(nugget->index),
		.expansion = expansion / 8,
	};

	if (spare)
		entry.spare_index = cpu_to_le16(spare - sbx_spares_of(region)->table + 1);
	describe_nugget(region, nugget, &entry);
	nugget->last = sbx_list_end(list);
	sbx_list_append(list, &entry, sbx_change_header(entry.type));
	nugget->listed = sbx_list_end(list) + count * (sizeof(struct sbx_disk_record) + expansion);
	if (count)
		sbx_chain_add(list, &nugget->chain, nugget->last, sbx_mask_range(first, count));
}

/* The spare that the entry names is still the nugget's, or free: no other can have it yet. */
void sbx_entry_amend(struct sbx_region *region, struct sbx_nugget *nugget)
{
	struct sbx_list *list = region->meta->list;
	union sbx_entry entry;

	sbx_list_entry(list, nugget->last, &entry);
	describe_nugget(region, nugget, &entry.change);
	sbx_list_amend(list, nugget->last, &entry.change, sbx_change_header(entry.type));
}

void sbx_list_spares_note(struct sbx_region *region, u8 provisioned)
{
	__le16 unused = cpu_to_le16(sbx_spares_of(region)->unused);
	struct sbx_meta *meta = region->meta;
	struct sbx_patch patch;

	provisioned |= sbx_meta_state(meta)->region[region->index].provisioned;
	patch = SBX_PATCH(region[region->index].provisioned, &provisioned);
	sbx_state_set(meta, &patch);
	patch = SBX_PATCH(region[region->index].unused_spares, &unused);
	sbx_state_set(meta, &patch);
	/* One word holds both. */
	sbx_state_list(meta, round_down(patch.offset, 8), 8);
	sbx_log_appended(meta);
}
