// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/volume/blocks.h"
#include "metadata/disk/rules.h"

bool blocks_read(const struct volume *volume, uint64_t address, uint64_t stride,
		 unsigned int copies, const uint8_t hash[SBX_HASH_SIZE], void *block)
{
	unsigned int copy;

	for (copy = 0; copy < copies; copy++) {
		if (!volume_read_block(volume, address + copy * stride, block))
			continue;
		if (sbx_super_has_block_macs(&volume->super) ?
		    block_has_mac(volume->keys, block, address, hash) :
		    block_has_hash(block, address, hash))
			return true;
	}
	return false;
}

bool blocks_follow(const struct volume *volume, const struct sbx_area *area, uint64_t index,
		   const struct sbx_disk_pointer *pointer, void *block)
{
	if (is_zero(pointer->hash, SBX_HASH_SIZE)) {
		memset(block, 0, SBX_BLOCK_SIZE);
		return true;
	}
	return pointer->slot < 2 &&
	       blocks_read(volume, sbx_area_block(area, index, pointer->slot, 0), 2 * area->count,
			   area->copies, pointer->hash, block);
}
