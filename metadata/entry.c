// SPDX-License-Identifier: GPL-2.0
/* A nugget's entries in the pending list, and who may have the list's last bytes. */

#include "core.h"

#define REWIND_BYTES	(sizeof(struct sbx_disk_patch) + sizeof(struct sbx_disk_policy))
#define NOTE_BYTES	2048

/*
 * Only a fold makes room. It may first need a commit, which may have flakes to
 * revert, and it may have an entry to carry forward. A full drive may have no
 * space for a fold until the user has discarded something.
 */
bool sbx_has_room(const struct sbx_meta *meta, u32 bytes, enum sbx_room kind)
{
	if (kind > SBX_ROOM_REWIND)
		bytes += 2 * REWIND_BYTES;
	if (kind > SBX_ROOM_NOTE)
		bytes += NOTE_BYTES;
	if (kind > SBX_ROOM_CARRY)
		bytes += SBX_MAX_FLAKES * (sizeof(struct sbx_disk_change) / 2 +
					   sizeof(struct sbx_disk_record) + meta->widest);
	if (kind > SBX_ROOM_RELIEF)
		bytes += meta->list.capacity / 16;
	return bytes <= sbx_list_room(&meta->list);
}

static void describe(struct sbx_region *region, const struct sbx_nugget *nugget,
		     struct sbx_disk_change *entry)
{
	u32 spare = le16_to_cpu(entry->spare_index);

	entry->home = sbx_nugget_disk_home(nugget);
	entry->crypt = nugget->now.crypt;
	sbx_mask_to_disk(entry->written, nugget->now.written);
	if (spare) {
		sbx_spare_encode(&region->spares, spare - 1, &entry->spare);
		sbx_spare_mark_dirty(&region->spares, spare - 1);
	}
}

void sbx_entry_append(struct sbx_region *region, struct sbx_nugget *nugget, struct sbx_spare *spare,
		      unsigned int first, unsigned int count, unsigned int expansion)
{
	struct sbx_list *list = &region->meta->list;
	struct sbx_disk_change entry = {
		.type = SBX_ENTRY_NUGGET,
		.region = region->index,
		.first = first,
		.count = count,
		.nugget = cpu_to_le32(nugget->index),
		.expansion = expansion / 8,
		.spare_index = cpu_to_le16(spare ? spare - region->spares.table + 1 : 0),
	};

	describe(region, nugget, &entry);
	nugget->last = list->end;
	sbx_list_append(list, &entry, sizeof(entry));
	nugget->listed = list->end + count * (sizeof(struct sbx_disk_record) + expansion);
	if (count)
		sbx_chain_add(list, &nugget->chain, nugget->last, sbx_mask_range(first, count));
}

/* The spare that the entry names is still the nugget's, or free: no other can have it yet. */
void sbx_entry_amend(struct sbx_region *region, struct sbx_nugget *nugget)
{
	struct sbx_list *list = &region->meta->list;
	struct sbx_disk_change entry;

	sbx_list_get(list, nugget->last, &entry, sizeof(entry));
	describe(region, nugget, &entry);
	sbx_list_put(list, nugget->last, &entry, sizeof(entry));
}
