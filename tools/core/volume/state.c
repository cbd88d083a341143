// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <string.h>

#include "core/base/error.h"
#include "core/volume/blocks.h"
#include "core/volume/state.h"

bool state_read_root(const struct volume *volume, const struct sbx_head_layout *head,
		     const struct sbx_disk_commit *commit, struct sbx_disk_node *root)
{
	struct sbx_disk_pointer pointer = { .slot = commit->root_slot };

	memcpy(pointer.hash, commit->root_hash, SBX_HASH_SIZE);
	return blocks_in_head(volume, sbx_state_site(head, 0), &pointer, root);
}

static struct error *read_blocks(const struct volume *volume, const struct sbx_head_layout *head,
				 const struct sbx_disk_commit *commit, struct sbx_disk_node *root,
				 struct sbx_disk_state *state)
{
	size_t size = volume->drive.salvage ? offsetof(struct sbx_disk_state, pin) : sizeof(*state);
	unsigned int i;

	if (!state_read_root(volume, head, commit, root))
		return blocks_missing(volume, "both copies of the root block are bad");
	memset(state, 0, sizeof(*state));
	for (i = 0; i < size / SBX_BLOCK_SIZE; i++) {
		if (!blocks_in_head(volume, sbx_state_site(head, 1 + i), &root->child[i],
				    (uint8_t *)state + i * SBX_BLOCK_SIZE))
			return blocks_missing(volume, "both copies of a state block are bad");
	}
	return NULL;
}

static void apply_patches(const struct pending *list, struct sbx_disk_state *state)
{
	const union sbx_entry *entry;

	for (entry = pending_next(list, NULL); entry; entry = pending_next(list, entry)) {
		const struct sbx_disk_patch *patch = &entry->patch;

		if (entry->type == SBX_ENTRY_PATCH)
			memcpy((uint8_t *)state + le32toh(patch->offset), patch + 1,
			       le16toh(patch->length));
	}
}

static struct error *check_regions(const struct volume *volume, const struct sbx_disk_state *state)
{
	unsigned int culprits[2];
	uint64_t needed;

	if (sbx_judge_regions(state, &volume->super, UINT64_MAX, culprits) != SBX_REGIONS_SOUND)
		return blocks_damaged(volume, "a region's shape is impossible");
	needed = volume->offset + sbx_regions_end(state, &volume->super) * SBX_BLOCK_SIZE;
	if (needed <= volume->drive.size || volume->drive.salvage)
		return NULL;
	return fail(STATUS_DAMAGED,
		    "%s is truncated: it has %" PRIu64 " bytes of the volume's %" PRIu64 ".",
		    volume->drive.path, volume->drive.size, needed);
}

struct error *state_load(const struct volume *volume, const struct sbx_disk_commit *commit,
			 struct sbx_disk_state *state, struct sbx_disk_node *root,
			 struct pending *list)
{
	struct sbx_head_layout head;
	struct error *err;

	*list = (struct pending){};
	sbx_lay_out_head(&head, &volume->super);
	err = read_blocks(volume, &head, commit, root, state);
	if (err)
		return err;
	err = pending_read(volume, &head, commit, list);
	if (err)
		return err;
	apply_patches(list, state);
	if (le64toh(state->incompat) & ~SBX_INCOMPAT_KNOWN)
		return fail(STATUS_TOO_NEW, "%s uses a feature that is too new for this tool.",
			    volume->drive.path);
	return check_regions(volume, state);
}

struct error *state_read(const struct volume *volume, const struct sbx_disk_commit *commit,
			 struct sbx_disk_state *state)
{
	struct sbx_disk_node root;
	struct pending list;
	struct error *err = state_load(volume, commit, state, &root, &list);

	pending_free(&list);
	return err;
}
