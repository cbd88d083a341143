// SPDX-License-Identifier: GPL-2.0
/* What a valid pending list looks like. */

#include "rules.h"

bool sbx_list_bounds_are_valid(const struct sbx_disk_commit *commit,
			       const struct sbx_disk_super *super)
{
	__u64 start = le64_to_cpu(commit->list_start), end = le64_to_cpu(commit->list_end);
	__u32 skipped;

	/* The whole of the first chunk stays in its spill slot. */
	div_u64_rem(start, SBX_LIST_CHUNK, &skipped);
	return start <= end && !((start | end) & 7) &&
	       end - start <= le32_to_cpu(super->spill_slots) * SBX_LIST_CHUNK - skipped;
}

static __u32 patch_size(const struct sbx_disk_patch *patch)
{
	__u32 offset = le32_to_cpu(patch->offset), length = le16_to_cpu(patch->length);

	if ((offset | length) & 7 || offset > sizeof(struct sbx_disk_state) - length)
		return 0;
	return sizeof(*patch) + length;
}

__u32 sbx_entry_size(const union sbx_entry *entry, __u64 left)
{
	__u32 size = 0;

	if (entry->type == SBX_ENTRY_PATCH)
		size = patch_size(&entry->patch);
	else if (sbx_entry_is_change(entry))
		size = sbx_change_header(entry->type) + entry->change.count *
		       (sizeof(struct sbx_disk_record) + entry->change.expansion * 8);
	return size <= left ? size : 0;
}

bool sbx_change_fits(const struct sbx_disk_change *change, const struct sbx_disk_super *super,
		     const struct sbx_disk_region *region)
{
	return (change->type == SBX_ENTRY_SLOTTED) == !!region->free_slots &&
	       le32_to_cpu(change->nugget) < le32_to_cpu(region->nuggets) &&
	       change->first + change->count <= 1 << super->nugget_shift &&
	       change->expansion * 8 <= le16_to_cpu(region->expansion) &&
	       le16_to_cpu(change->spare_index) <= le32_to_cpu(region->spares);
}
