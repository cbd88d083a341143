// SPDX-License-Identifier: GPL-2.0
/* The state in memory, and the patches that change it. */

#include "internal.h"

const struct sbx_disk_state *sbx_meta_state(const struct sbx_meta *meta)
{
	return meta->log->state;
}

static void mark_bytes_dirty(struct sbx_log *log, unsigned int offset, unsigned int bytes)
{
	if (bytes)
		log->state_dirty |= GENMASK((offset + bytes - 1) / SBX_BLOCK_SIZE,
					    offset / SBX_BLOCK_SIZE);
}

void sbx_state_mark_dirty(struct sbx_meta *meta, unsigned long blocks)
{
	spin_lock(&meta->lock);
	meta->log->state_dirty |= blocks;
	spin_unlock(&meta->lock);
}

bool sbx_state_take_dirty(struct sbx_meta *meta, unsigned int block, void *data)
{
	struct sbx_log *log = meta->log;
	bool dirty;

	spin_lock(&meta->lock);
	dirty = __test_and_clear_bit(block, &log->state_dirty);
	if (dirty)
		memcpy(data, (u8 *)log->state + block * SBX_BLOCK_SIZE, SBX_BLOCK_SIZE);
	spin_unlock(&meta->lock);
	return dirty;
}

void sbx_state_set(struct sbx_meta *meta, const struct sbx_patch *patch)
{
	lockdep_assert_held(&meta->lock);
	memcpy((u8 *)meta->log->state + patch->offset, patch->data, patch->bytes);
	mark_bytes_dirty(meta->log, patch->offset, patch->bytes);
}

void sbx_state_list(struct sbx_meta *meta, unsigned int offset, unsigned int bytes)
{
	struct sbx_disk_patch entry = {
		.type = SBX_ENTRY_PATCH,
		.length = cpu_to_le16(bytes),
		.offset = cpu_to_le32(offset),
	};

	lockdep_assert_held(&meta->lock);
	/* Recovery would refuse the whole list. */
	if (WARN_ON_ONCE(!IS_ALIGNED(offset | bytes, 8) || bytes > U16_MAX))
		return;
	sbx_list_append(meta->list, &entry, sizeof(entry));
	sbx_list_append(meta->list, (u8 *)meta->log->state + offset, bytes);
}

void sbx_state_put(struct sbx_meta *meta, const struct sbx_patch *patch)
{
	sbx_state_set(meta, patch);
	sbx_state_list(meta, patch->offset, patch->bytes);
}

void sbx_state_require(struct sbx_meta *meta, u64 feature)
{
	__le64 features = meta->log->state->incompat | cpu_to_le64(feature);
	struct sbx_patch patch = SBX_PATCH(incompat, &features);

	if (features != meta->log->state->incompat)
		sbx_state_put(meta, &patch);
}

/* Once they are back at their start, there is nothing more to list until one saves progress. */
void sbx_state_rewind_jobs(struct sbx_meta *meta)
{
	struct sbx_disk_policy policy = meta->log->state->policy;
	struct sbx_patch patch = SBX_PATCH(policy, &policy);

	if (!meta->log->reverted)
		return;
	policy.repin_next = 0;
	if (!sbx_rekey_is_erasing(&policy))
		policy.rekey_next = 0;
	if (policy.converge != SBX_CONVERGE_ERASING)
		policy.converge_next = 0;
	if (policy.side_state[!policy.read_side] == SBX_SIDE_FILLING)
		policy.mirror_next = 0;
	if (memcmp(&policy, &meta->log->state->policy, sizeof(policy)) &&
	    !WARN_ON_ONCE(!sbx_log_has_room(meta, sizeof(struct sbx_disk_patch) + sizeof(policy),
					    SBX_ROOM_REWIND)))
		sbx_state_put(meta, &patch);
}

void sbx_state_end_patches(struct sbx_meta *meta, bool appended)
{
	/* They may have saved a job's progress past a revert. */
	sbx_state_rewind_jobs(meta);
	sbx_list_changed(meta->log, appended);
}

bool sbx_meta_take_reverts(struct sbx_meta *meta)
{
	bool reverted;

	spin_lock(&meta->lock);
	/* A recheck that is under way has not done this yet. */
	sbx_state_rewind_jobs(meta);
	reverted = meta->log->reverted;
	meta->log->reverted = false;
	spin_unlock(&meta->lock);
	return reverted;
}

struct sbx_disk_policy sbx_meta_policy(struct sbx_meta *meta)
{
	struct sbx_disk_policy policy;

	spin_lock(&meta->lock);
	policy = meta->log->state->policy;
	spin_unlock(&meta->lock);
	return policy;
}

static u32 patches_size(const struct sbx_patch *patches, unsigned int count)
{
	u32 bytes = 0;

	while (count--)
		bytes += sizeof(struct sbx_disk_patch) + patches[count].bytes;
	return bytes;
}

/* Drops the lock while it waits. */
static int await_room(struct sbx_meta *meta, u32 bytes)
	__must_hold(&meta->lock)
{
	struct sbx_waiter waiter = {};

	while (!sbx_log_has_room(meta, bytes, SBX_ROOM_WRITE)) {
		if (sbx_must_wait(meta, &waiter, SBX_WAIT_FOLD) != -EAGAIN)
			return -EIO;
		spin_unlock(&meta->lock);
		sbx_wait_here(meta, &waiter);
		spin_lock(&meta->lock);
	}
	return 0;
}

int sbx_meta_patch(struct sbx_meta *meta, const struct sbx_patch *patches, unsigned int count)
{
	unsigned int i;
	int r;

	spin_lock(&meta->lock);
	r = await_room(meta, patches_size(patches, count));
	for (i = 0; !r && i < count; i++)
		sbx_state_put(meta, &patches[i]);
	sbx_state_end_patches(meta, !r);
	spin_unlock(&meta->lock);
	return r;
}

int sbx_meta_require(struct sbx_meta *meta, u64 feature)
{
	int r;

	spin_lock(&meta->lock);
	r = await_room(meta, SBX_WORD_PATCH_BYTES);
	if (!r)
		sbx_state_require(meta, feature);
	sbx_state_end_patches(meta, !r);
	spin_unlock(&meta->lock);
	return r;
}

void sbx_state_load_block(struct sbx_meta *meta, unsigned int block, const void *data)
{
	memcpy((u8 *)meta->log->state + block * SBX_BLOCK_SIZE, data, SBX_BLOCK_SIZE);
}

int sbx_state_replay(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;
	union sbx_entry entry;
	u64 position;
	u32 size;

	for (position = log->list.start; position < log->list.end; position += size) {
		u32 offset, bytes;

		size = sbx_list_entry(&log->list, position, &entry);
		if (!size)
			return sbx_refuse_list(meta);
		if (entry.type != SBX_ENTRY_PATCH)
			continue;
		offset = le32_to_cpu(entry.patch.offset);
		bytes = le16_to_cpu(entry.patch.length);
		sbx_list_get(&log->list, position + sizeof(entry.patch), (u8 *)log->state + offset,
			     bytes);
		mark_bytes_dirty(log, offset, bytes);
		cond_resched();
	}
	return 0;
}

static int check_state_regions(struct sbx_meta *meta)
{
	unsigned int culprits[2];

	switch (sbx_judge_regions(meta->log->state, meta->config.super->disk,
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
	const struct sbx_disk_state *state = meta->log->state;
	int r;

	if (le64_to_cpu(state->incompat) & ~SBX_INCOMPAT_KNOWN)
		return sbx_refuse(meta, SBX_ETOONEW,
				  "the volume uses features newer than this module (%#llx)",
				  le64_to_cpu(state->incompat));
	if (le64_to_cpu(state->ro_compat) & ~SBX_RO_COMPAT_MARKED && !meta->config.read_only)
		return sbx_refuse(meta, SBX_ETOONEW,
				  "the volume uses features newer than this module (%#llx), and opens read-only alone",
				  le64_to_cpu(state->ro_compat));
	r = check_state_regions(meta);
	if (r)
		return r;
	if (!sbx_policy_is_valid(state, meta->config.super->disk) ||
	    !sbx_pins_are_valid(state, meta->config.super->disk))
		return sbx_refuse(meta, SBX_EDAMAGED,
				  "damaged: the size, the policy or a pin is invalid");
	return 0;
}
