// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/error.h"
#include "core/volume/blocks.h"
#include "core/volume/state.h"

static int read_blocks(const struct volume *volume, const struct sbx_head_layout *head,
		       const struct sbx_disk_commit *commit, struct sbx_disk_node *root,
		       struct sbx_disk_state *state)
{
	size_t size = volume->drive.salvage ? offsetof(struct sbx_disk_state, pin) : sizeof(*state);
	struct sbx_disk_pointer pointer = { .slot = commit->root_slot };
	unsigned int i;

	memcpy(pointer.hash, commit->root_hash, SBX_HASH_SIZE);
	if (!blocks_follow(volume, &head->state, 0, &pointer, root))
		return blocks_damaged(volume, "both copies of the root block are bad");
	memset(state, 0, sizeof(*state));
	for (i = 0; i < size / SBX_BLOCK_SIZE; i++) {
		if (!blocks_follow(volume, &head->state, 1 + i, &root->child[i],
				   (uint8_t *)state + i * SBX_BLOCK_SIZE))
			return blocks_damaged(volume, "both copies of a state block are bad");
	}
	return 0;
}

static void apply_patches(const struct pending *list, struct sbx_disk_state *state)
{
	const union pending_entry *entry;

	for (entry = pending_next(list, NULL); entry; entry = pending_next(list, entry)) {
		const struct sbx_disk_patch *patch = &entry->patch;

		if (entry->type == SBX_ENTRY_PATCH)
			memcpy((uint8_t *)state + le32toh(patch->offset), patch + 1,
			       le16toh(patch->length));
	}
}

void state_lay_out(const struct sbx_disk_super *super, const struct sbx_disk_region *region,
		   struct sbx_region_layout *layout)
{
	struct sbx_region_shape shape = {
		.start = le64toh(region->start),
		.nuggets = le32toh(region->nuggets),
		.spares = le32toh(region->spares),
		.expansion = le16toh(region->expansion),
		.flake_shift = super->flake_shift,
		.nugget_shift = super->nugget_shift,
	};

	sbx_lay_out_region(layout, &shape);
}

static int check_region(const struct volume *volume, const struct sbx_head_layout *head,
			const struct sbx_disk_region *region)
{
	uint32_t nuggets = le32toh(region->nuggets), spares = le32toh(region->spares);
	uint16_t expansion = le16toh(region->expansion);
	uint64_t start = le64toh(region->start);
	struct sbx_region_layout layout;

	if (start < head->end || start > SBX_MAX_BLOCKS || start % SBX_REGION_ALIGN ||
	    !nuggets || nuggets > SBX_MAX_NUGGETS || !spares || spares > SBX_MAX_SPARES ||
	    expansion > SBX_MAX_EXPANSION || expansion % 8 || region->side >= SBX_SIDES)
		return blocks_damaged(volume, "a region's shape is impossible");
	state_lay_out(&volume->super, region, &layout);
	if (!volume->drive.salvage &&
	    layout.end > (volume->drive.size - volume->offset) / SBX_BLOCK_SIZE)
		return fail(STATUS_DAMAGED, "%s is truncated: a region ends beyond it.",
			    volume->drive.path);
	return 0;
}

int state_load(const struct volume *volume, const struct sbx_disk_commit *commit,
	       struct sbx_disk_state *state, struct sbx_disk_node *root, struct pending *list)
{
	struct sbx_head_layout head;
	unsigned int i;
	int status;

	*list = (struct pending){};
	sbx_lay_out_head(&head, le16toh(volume->super.ring_slots),
			 le32toh(volume->super.spill_slots));
	status = read_blocks(volume, &head, commit, root, state) ?:
		 pending_read(volume, &head, commit, list);
	if (status)
		return status;
	apply_patches(list, state);
	if (state->incompat)
		return fail(STATUS_TOO_NEW, "%s uses a feature that is too new for this tool.",
			    volume->drive.path);
	for (i = 0; i < SBX_MAX_REGIONS && !status; i++) {
		if (state->region[i].start)
			status = check_region(volume, &head, &state->region[i]);
	}
	return status;
}

int state_read(const struct volume *volume, const struct sbx_disk_commit *commit,
	       struct sbx_disk_state *state)
{
	struct sbx_disk_node root;
	struct pending list;
	int status = state_load(volume, commit, state, &root, &list);

	pending_free(&list);
	return status;
}
