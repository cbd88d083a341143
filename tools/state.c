// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "state.h"

static int corrupt(const struct volume *volume, const char *why)
{
	return fail(STATUS_DAMAGED, "%s is damaged: %s.", volume->drive.path, why);
}

/* Either of the copies, at @address and @stride blocks further on, will do. */
static bool read_hashed(const struct volume *volume, uint64_t address, uint64_t stride,
			const uint8_t expected[SBX_HASH_SIZE], void *block)
{
	uint8_t hash[SBX_HASH_SIZE];
	unsigned int copy;

	for (copy = 0; copy < 2; copy++) {
		if (!volume_read_block(volume, address + copy * stride, block))
			continue;
		hash_block(block, address, hash);
		if (!memcmp(hash, expected, sizeof(hash)))
			return true;
	}
	return false;
}

static bool follow(const struct volume *volume, const struct sbx_area *area, uint64_t index,
		   const uint8_t hash[SBX_HASH_SIZE], unsigned int slot, void *block)
{
	if (is_zero(hash, SBX_HASH_SIZE)) {
		memset(block, 0, SBX_BLOCK_SIZE);
		return true;
	}
	return slot < 2 && read_hashed(volume, sbx_area_block(area, index, slot, 0),
				       2 * area->count, hash, block);
}

static int read_blocks(const struct volume *volume, const struct sbx_head_layout *head,
		       const struct sbx_disk_commit *commit, struct sbx_disk_state *state)
{
	struct sbx_disk_node root;
	unsigned int i;

	if (!follow(volume, &head->state, 0, commit->root_hash, commit->root_slot, &root))
		return corrupt(volume, "both copies of the root block are bad");
	for (i = 0; i < SBX_STATE_BLOCKS; i++) {
		if (!follow(volume, &head->state, 1 + i, root.child[i].hash, root.child[i].slot,
			    (uint8_t *)state + i * SBX_BLOCK_SIZE))
			return corrupt(volume, "both copies of a state block are bad");
	}
	return 0;
}

/* Fills @stream with @spilled chunks and the commit's own, newest first as the hashes lead. */
static int read_chunks(const struct volume *volume, const struct sbx_head_layout *head,
		       const struct sbx_disk_commit *commit, size_t spilled, uint8_t *stream)
{
	uint64_t first = le64toh(commit->list_start) / SBX_LIST_CHUNK;
	uint32_t slots = le32toh(volume->super.spill_slots);
	uint8_t hash[SBX_HASH_SIZE];
	struct sbx_disk_spill spill;

	memcpy(stream + spilled * SBX_LIST_CHUNK, commit->list, SBX_LIST_CHUNK);
	memcpy(hash, commit->spill_hash, sizeof(hash));
	while (spilled--) {
		if (!read_hashed(volume, head->spill + (first + spilled) % slots, slots, hash,
				 &spill))
			return corrupt(volume, "both copies of a spill block are bad");
		memcpy(stream + spilled * SBX_LIST_CHUNK, spill.list, SBX_LIST_CHUNK);
		memcpy(hash, spill.previous, sizeof(hash));
	}
	return 0;
}

/* These return the entry's size, or 0 if it is malformed. */
static size_t apply_patch(const uint8_t *entry, size_t left, struct sbx_disk_state *state)
{
	struct sbx_disk_patch patch;
	size_t length, offset;

	if (left < sizeof(patch))
		return 0;
	memcpy(&patch, entry, sizeof(patch));
	length = le16toh(patch.length);
	offset = le32toh(patch.offset);
	if ((length | offset) % 8 || length > left - sizeof(patch) || offset > sizeof(*state) ||
	    length > sizeof(*state) - offset)
		return 0;
	memcpy((uint8_t *)state + offset, entry + sizeof(patch), length);
	return sizeof(patch) + length;
}

static size_t skip_change(const uint8_t *entry, size_t left)
{
	struct sbx_disk_change change;
	size_t size;

	if (left < sizeof(change))
		return 0;
	memcpy(&change, entry, sizeof(change));
	size = sizeof(change) +
	       change.count * (sizeof(struct sbx_disk_record) + 8 * change.expansion);
	return size <= left ? size : 0;
}

static bool apply_entries(const uint8_t *entry, size_t left, struct sbx_disk_state *state)
{
	size_t size;

	for (; left; entry += size, left -= size) {
		if (*entry == SBX_ENTRY_PATCH)
			size = apply_patch(entry, left, state);
		else
			size = *entry == SBX_ENTRY_NUGGET ? skip_change(entry, left) : 0;
		if (!size)
			return false;
	}
	return true;
}

static int apply_list(const struct volume *volume, const struct sbx_head_layout *head,
		      const struct sbx_disk_commit *commit, struct sbx_disk_state *state)
{
	uint64_t start = le64toh(commit->list_start), end = le64toh(commit->list_end);
	uint64_t spilled = end / SBX_LIST_CHUNK - start / SBX_LIST_CHUNK;
	uint8_t *stream;
	int status;

	if (start > end || spilled > le32toh(volume->super.spill_slots))
		return corrupt(volume, "the pending list's bounds are impossible");
	stream = malloc((spilled + 1) * SBX_LIST_CHUNK);
	if (!stream)
		return fail_memory();
	status = read_chunks(volume, head, commit, spilled, stream);
	if (!status && !apply_entries(stream + start % SBX_LIST_CHUNK, end - start, state))
		status = corrupt(volume, "the pending list has a malformed entry");
	free(stream);
	return status;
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
		return corrupt(volume, "a region's shape is impossible");
	state_lay_out(&volume->super, region, &layout);
	if (layout.end > (volume->drive.size - volume->offset) / SBX_BLOCK_SIZE)
		return fail(STATUS_DAMAGED, "%s is truncated: a region ends beyond it.",
			    volume->drive.path);
	return 0;
}

int state_read(const struct volume *volume, const struct sbx_disk_commit *commit,
	       struct sbx_disk_state *state)
{
	struct sbx_head_layout head;
	unsigned int i;
	int status;

	sbx_lay_out_head(&head, le16toh(volume->super.ring_slots),
			 le32toh(volume->super.spill_slots));
	status = read_blocks(volume, &head, commit, state) ?:
		 apply_list(volume, &head, commit, state);
	if (!status && state->incompat)
		return fail(STATUS_TOO_NEW, "%s uses a feature that is too new for this tool.",
			    volume->drive.path);
	for (i = 0; i < SBX_MAX_REGIONS && !status; i++) {
		if (state->region[i].start)
			status = check_region(volume, &head, &state->region[i]);
	}
	return status;
}
