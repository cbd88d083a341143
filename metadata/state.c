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

static void put_number(struct sbx_meta *meta, const __le64 *field, u64 value)
{
	__le64 disk = cpu_to_le64(value);
	struct sbx_patch patch = { (u8 *)field - (u8 *)meta->state, sizeof(disk), &disk };

	if (*field != disk)
		sbx_state_put(meta, &patch);
}

void sbx_state_count(struct sbx_region *region, unsigned int crypt, int flakes)
{
	struct sbx_disk_state *state = region->meta->state;
	const __le64 *count = &state->region[region->index].flakes[crypt];

	put_number(region->meta, count, max_t(s64, le64_to_cpu(*count) + flakes, 0));
	if (flakes > 0)
		put_number(region->meta, &state->crypts_used,
			   le64_to_cpu(state->crypts_used) | BIT_ULL(crypt));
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
	struct sbx_waiter waiter;
	unsigned int i;
	int r;

	spin_lock(&meta->lock);
	while (!meta->failure && sbx_list_room(&meta->list) < patches_size(patches, count)) {
		sbx_must_wait(meta, &waiter, SBX_WAIT_FOLD);
		spin_unlock(&meta->lock);
		sbx_wait_here(meta, &waiter);
		spin_lock(&meta->lock);
	}
	r = meta->failure ? -EIO : 0;
	for (i = 0; !r && i < count; i++)
		sbx_state_put(meta, &patches[i]);
	sbx_list_changed(meta, !r);
	spin_unlock(&meta->lock);
	return r;
}

static bool region_is_valid(const struct sbx_meta *meta, const struct sbx_disk_region *disk)
{
	u32 nuggets = le32_to_cpu(disk->nuggets), spares = le32_to_cpu(disk->spares);
	u32 expansion = le16_to_cpu(disk->expansion);
	u64 start = le64_to_cpu(disk->start);

	return start >= meta->config.super->head.end && start < SBX_MAX_BLOCKS &&
	       IS_ALIGNED(start, SBX_REGION_ALIGN) &&
	       le64_to_cpu(disk->first_nugget) < (u64)SBX_MAX_NUGGETS * SBX_MAX_REGIONS &&
	       nuggets && nuggets <= SBX_MAX_NUGGETS && spares && spares <= SBX_MAX_SPARES &&
	       expansion <= SBX_MAX_EXPANSION && IS_ALIGNED(expansion, 8) &&
	       disk->side < SBX_SIDES &&
	       meta->state->policy.side_state[disk->side] != SBX_SIDE_ABSENT;
}

static int check_regions(struct sbx_meta *meta)
{
	const struct sbx_disk_region *disks = meta->state->region;
	struct sbx_region_layout layout;
	unsigned int i, j;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		if (!disks[i].start)
			continue;
		if (!region_is_valid(meta, &disks[i]))
			return sbx_refuse(meta, SBX_EDAMAGED, "damaged: region %u is invalid", i);
		sbx_region_lay_out(meta, &disks[i], &layout);
		if (layout.end > sbx_drive_blocks(meta->config.drive))
			return sbx_refuse(meta, SBX_ETRUNCATED,
					  "the drive is truncated: it ends inside region %u", i);
		for (j = 0; j < SBX_MAX_REGIONS; j++) {
			u64 start = le64_to_cpu(disks[j].start);

			if (j != i && start >= layout.nodes.start && start < layout.end)
				return sbx_refuse(meta, SBX_EDAMAGED,
						  "damaged: regions %u and %u overlap", i, j);
		}
	}
	return 0;
}

/* Whether the side's regions follow one another from nugget 0 past the volume's end. */
static bool side_is_covered(const struct sbx_meta *meta, unsigned int side)
{
	const struct sbx_super *super = meta->config.super;
	const struct sbx_disk_region *disks = meta->state->region;
	unsigned int regions = 0, i;
	u64 next = 0;

	for (i = 0; i < SBX_MAX_REGIONS; i++)
		regions += disks[i].start && disks[i].side == side;
	for (; regions; regions--) {
		for (i = 0; i < SBX_MAX_REGIONS; i++)
			if (disks[i].start && disks[i].side == side &&
			    le64_to_cpu(disks[i].first_nugget) == next)
				break;
		if (i == SBX_MAX_REGIONS)
			return false;
		next += le32_to_cpu(disks[i].nuggets);
	}
	return le64_to_cpu(meta->state->sectors) <=
	       next << (super->nugget_shift + super->flake_shift - SECTOR_SHIFT);
}

static bool crypt_id_is_valid(unsigned int crypt)
{
	return crypt && crypt < SBX_MAX_CRYPTS;
}

static bool policy_is_valid(const struct sbx_meta *meta)
{
	const struct sbx_disk_policy *policy = &meta->state->policy;
	unsigned int i;

	for (i = 0; i < SBX_SIDES; i++) {
		unsigned int state = policy->side_state[i];

		if (state > SBX_SIDE_ERASING)
			return false;
		if ((state == SBX_SIDE_LIVE || state == SBX_SIDE_FILLING) &&
		    (!crypt_id_is_valid(policy->crypt[i]) || !side_is_covered(meta, i)))
			return false;
	}
	for (i = 0; i < SBX_HINTS; i++)
		if (policy->hint[i] >= SBX_MAX_CRYPTS)
			return false;
	return policy->read_side < SBX_SIDES &&
	       policy->side_state[policy->read_side] == SBX_SIDE_LIVE &&
	       policy->forward <= SBX_FORWARD_REREAD && policy->converge <= SBX_CONVERGE_ERASING;
}

static bool extents_are_valid(const struct sbx_meta *meta)
{
	unsigned int flake_sectors = 1U << (meta->config.super->flake_shift - SECTOR_SHIFT), i;
	u64 sectors = le64_to_cpu(meta->state->sectors), end = 0;

	for (i = 0; i < SBX_MAX_PINS && meta->state->pin[i].sectors; i++) {
		const struct sbx_disk_pin *pin = &meta->state->pin[i];
		u64 start = le64_to_cpu(pin->sector), length = le64_to_cpu(pin->sectors);

		if (start < end || start >= sectors || length > sectors - start ||
		    !IS_ALIGNED(start | length, flake_sectors) || !crypt_id_is_valid(pin->crypt))
			return false;
		end = start + length;
	}
	return sectors && IS_ALIGNED(sectors, flake_sectors);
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
	if (!policy_is_valid(meta) || !extents_are_valid(meta))
		return sbx_refuse(meta, SBX_EDAMAGED,
				  "damaged: the size, the policy or a pin is invalid");
	return 0;
}
