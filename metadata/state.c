// SPDX-License-Identifier: GPL-2.0
/* The committed state: how it changes, and what a valid one looks like. */

#include "core.h"

void sbx_state_mark_dirty(struct sbx_meta *meta, unsigned int offset, unsigned int bytes)
{
	if (bytes)
		meta->state_dirty |= GENMASK((offset + bytes - 1) / SBX_BLOCK_SIZE,
					     offset / SBX_BLOCK_SIZE);
}

void sbx_state_put(struct sbx_meta *meta, const struct sbx_patch *patch)
{
	struct sbx_disk_patch entry = {
		.type = SBX_ENTRY_PATCH,
		.length = cpu_to_le16(patch->bytes),
		.offset = cpu_to_le32(patch->offset),
	};

	lockdep_assert_held(&meta->lock);
	memcpy((u8 *)meta->state + patch->offset, patch->data, patch->bytes);
	sbx_state_mark_dirty(meta, patch->offset, patch->bytes);
	sbx_list_append(&meta->list, &entry, sizeof(entry));
	sbx_list_append(&meta->list, patch->data, patch->bytes);
}

void sbx_state_note_spares(struct sbx_region *region)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_disk_region *disk = &meta->state->region[region->index];
	/* The eight bytes that hold the advice. */
	__le64 word;
	struct sbx_patch patch = SBX_PATCH(region[region->index].expansion, &word);

	disk->unused_spares = cpu_to_le16(region->spares.unused);
	memcpy(&word, (u8 *)meta->state + patch.offset, sizeof(word));
	sbx_state_put(meta, &patch);
}

/* Once they are back at their start, there is nothing more to list until one saves progress. */
void sbx_state_rewind_jobs(struct sbx_meta *meta)
{
	struct sbx_disk_policy policy = meta->state->policy;
	struct sbx_patch patch = SBX_PATCH(policy, &policy);

	if (!meta->reverted)
		return;
	policy.repin_next = 0;
	if (policy.converge != SBX_CONVERGE_ERASING)
		policy.converge_next = 0;
	if (policy.side_state[!policy.read_side] == SBX_SIDE_FILLING)
		policy.mirror_next = 0;
	if (memcmp(&policy, &meta->state->policy, sizeof(policy)) &&
	    !WARN_ON_ONCE(!sbx_has_room(meta, sizeof(struct sbx_disk_patch) + sizeof(policy),
					SBX_ROOM_REWIND)))
		sbx_state_put(meta, &patch);
}

bool sbx_meta_take_reverts(struct sbx_meta *meta)
{
	bool reverted;

	spin_lock(&meta->lock);
	/* A recheck that is under way has not done this yet. */
	sbx_state_rewind_jobs(meta);
	reverted = meta->reverted;
	meta->reverted = false;
	spin_unlock(&meta->lock);
	return reverted;
}

struct sbx_disk_policy sbx_meta_policy(struct sbx_meta *meta)
{
	struct sbx_disk_policy policy;

	spin_lock(&meta->lock);
	policy = meta->state->policy;
	spin_unlock(&meta->lock);
	return policy;
}

const struct sbx_disk_state *sbx_meta_state(const struct sbx_meta *meta)
{
	return meta->state;
}

static u32 patches_size(const struct sbx_patch *patches, unsigned int count)
{
	u32 bytes = 0;

	while (count--)
		bytes += sizeof(struct sbx_disk_patch) + patches[count].bytes;
	return bytes;
}

int sbx_meta_patch(struct sbx_meta *meta, const struct sbx_patch *patches, unsigned int count)
{
	struct sbx_waiter waiter = {};
	unsigned int i;
	int r = 0;

	spin_lock(&meta->lock);
	while (!sbx_has_room(meta, patches_size(patches, count), SBX_ROOM_WRITE)) {
		if (sbx_must_wait(meta, &waiter, SBX_WAIT_FOLD) != -EAGAIN) {
			r = -EIO;
			break;
		}
		spin_unlock(&meta->lock);
		sbx_wait_here(meta, &waiter);
		spin_lock(&meta->lock);
	}
	for (i = 0; !r && i < count; i++)
		sbx_state_put(meta, &patches[i]);
	sbx_state_rewind_jobs(meta);
	sbx_list_changed(meta, !r);
	spin_unlock(&meta->lock);
	return r;
}

static int check_regions(struct sbx_meta *meta)
{
	unsigned int culprits[2];

	switch (sbx_judge_regions(meta->state, meta->config.super->disk,
				  sbx_drive_blocks(meta->config.drive), culprits)) {
	case SBX_REGIONS_SOUND:
		return 0;
	case SBX_REGIONS_TRUNCATED:
		return sbx_refuse(meta, SBX_ETRUNCATED,
				  "the drive is truncated: it ends inside region %u", culprits[0]);
	case SBX_REGIONS_OVERLAP:
		return sbx_refuse(meta, SBX_EDAMAGED, "damaged: regions %u and %u overlap",
				  culprits[0], culprits[1]);
	default:
		return sbx_refuse(meta, SBX_EDAMAGED, "damaged: region %u is invalid", culprits[0]);
	}
}

int sbx_state_check(struct sbx_meta *meta)
{
	const struct sbx_disk_state *state = meta->state;
	int r;

	if (state->incompat)
		return sbx_refuse(meta, SBX_ETOONEW,
				  "the volume uses features newer than this module (%#llx)",
				  le64_to_cpu(state->incompat));
	if (state->ro_compat && !meta->config.read_only)
		return sbx_refuse(meta, SBX_ETOONEW,
				  "the volume uses features newer than this module (%#llx), and opens read-only alone",
				  le64_to_cpu(state->ro_compat));
	r = check_regions(meta);
	if (r)
		return r;
	if (!sbx_policy_is_valid(state, meta->config.super->disk) ||
	    !sbx_pins_are_valid(state, meta->config.super->disk))
		return sbx_refuse(meta, SBX_EDAMAGED,
				  "damaged: the size, the policy or a pin is invalid");
	return 0;
}
