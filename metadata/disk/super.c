// SPDX-License-Identifier: GPL-2.0
/* What a sound superblock looks like. */

#include "rules.h"

bool sbx_super_has_magic(const struct sbx_disk_super *super)
{
	return !memcmp(super->magic, SBX_SUPER_MAGIC, SBX_MAGIC_SIZE);
}

bool sbx_super_has_block_macs(const struct sbx_disk_super *super)
{
	return le32_to_cpu(super->version) >= 2;
}

bool sbx_super_may_shrink(const struct sbx_disk_super *super)
{
	return le32_to_cpu(super->version) >= 2;
}

__u64 sbx_super_least_blocks(const struct sbx_disk_super *super)
{
	struct sbx_head_layout head;

	sbx_lay_out_head(&head, super);
	return sbx_super_may_shrink(super) ? head.end : le64_to_cpu(super->blocks);
}

const __u8 *sbx_super_name(const struct sbx_disk_super *super)
{
	return super->rekeys ? super->key_check : super->checksum;
}

bool sbx_super_supersedes(const struct sbx_disk_super *super, const struct sbx_disk_super *copy)
{
	return le32_to_cpu(super->rekeys) > le32_to_cpu(copy->rekeys) &&
	       !memcmp(super->salt, copy->salt, SBX_SALT_SIZE);
}

unsigned int sbx_super_parity(const struct sbx_disk_super *super)
{
	return le32_to_cpu(super->rekeys) % SBX_PARITIES;
}

bool sbx_super_has_old_master(const struct sbx_disk_super *super)
{
	static const __u8 none[SBX_KEY_SIZE];

	return super->rekeys && memcmp(super->inherited.old_master, none, sizeof(none));
}

unsigned int sbx_sector_shift(const struct sbx_disk_super *super)
{
	return super->sector_shift ?: super->flake_shift;
}

static bool geometry_is_valid(const struct sbx_disk_super *super)
{
	__u32 ring = le16_to_cpu(super->ring_slots), spill = le32_to_cpu(super->spill_slots);
	__u64 blocks = le64_to_cpu(super->blocks);
	struct sbx_head_layout head;

	if (super->flake_shift < SBX_MIN_FLAKE_SHIFT || super->flake_shift > SBX_MAX_FLAKE_SHIFT ||
	    super->nugget_shift > SBX_MAX_NUGGET_SHIFT ||
	    ring < SBX_MIN_RING || ring > SBX_MAX_RING ||
	    spill < SBX_MIN_SPILL || spill > SBX_MAX_SPILL || (spill & (spill - 1)))
		return false;
	if ((super->far && le16_to_cpu(super->far) != SBX_FAR) ||
	    sbx_sector_shift(super) < SBX_MIN_FLAKE_SHIFT ||
	    sbx_sector_shift(super) > super->flake_shift)
		return false;
	if (super->rekeys && !sbx_super_has_block_macs(super))
		return false;
	sbx_lay_out_head(&head, super);
	return blocks > head.end && blocks <= SBX_MAX_BLOCKS;
}

enum sbx_super_verdict sbx_super_judge(const struct sbx_disk_super *super,
				       const __u8 checksum[SBX_HASH_SIZE])
{
	if (!sbx_super_has_magic(super))
		return SBX_SUPER_ABSENT;
	if (memcmp(checksum, super->checksum, SBX_HASH_SIZE) || !super->version)
		return SBX_SUPER_DAMAGED;
	if (le32_to_cpu(super->version) > SBX_FORMAT_VERSION)
		return SBX_SUPER_TOO_NEW;
	return geometry_is_valid(super) ? SBX_SUPER_SOUND : SBX_SUPER_DAMAGED;
}
