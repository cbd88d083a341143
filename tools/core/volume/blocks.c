// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/volume/blocks.h"
#include "metadata/disk/rules.h"

bool blocks_is_named(const struct volume *volume, const void *block, uint64_t address,
		     const uint8_t hash[SBX_HASH_SIZE])
{
	if (sbx_super_has_block_macs(&volume->super))
		return block_has_mac(volume->keys, block, address, hash);
	return block_has_hash(block, address, hash);
}

/* The block at @where, under the name that it has at @address. */
static bool read_copy(const struct volume *volume, uint64_t where, uint64_t address,
		      const uint8_t hash[SBX_HASH_SIZE], void *block)
{
	return volume_read_block(volume, where, block) &&
	       blocks_is_named(volume, block, address, hash);
}

static uint64_t address_now(const struct volume *volume, const struct sbx_disk_state *state,
			    uint64_t address)
{
	struct sbx_head_layout head;

	if (!state)
		return address;
	sbx_lay_out_head(&head, &volume->super);
	return sbx_sector_now(&head, state->substituted, sbx_count_substitutes(state, &head),
			      address * SBX_BLOCK_SECTORS) / SBX_BLOCK_SECTORS;
}

static bool read_either(const struct volume *volume, uint64_t where, uint64_t apart,
			uint64_t address, const uint8_t hash[SBX_HASH_SIZE], void *block)
{
	return read_copy(volume, where, address, hash, block) ||
	       (apart && read_copy(volume, where + apart, address, hash, block));
}

static bool follow(const struct volume *volume, const struct sbx_disk_state *state,
		   struct sbx_site site, const struct sbx_disk_pointer *pointer, void *block)
{
	uint64_t address = sbx_site_block(site, pointer->slot);

	if (is_zero(pointer->hash, SBX_HASH_SIZE)) {
		memset(block, 0, SBX_BLOCK_SIZE);
		return true;
	}
	return pointer->slot < 2 &&
	       (read_copy(volume, address_now(volume, state, address), address, pointer->hash, block) ||
		(site.apart && read_copy(volume, address_now(volume, state, address + site.apart),
					 address, pointer->hash, block)));
}

bool blocks_in_head(const struct volume *volume, struct sbx_site site,
		    const struct sbx_disk_pointer *pointer, void *block)
{
	unsigned int i;

	drive_forget_failure(&volume->drive);
	if (follow(volume, NULL, site, pointer, block))
		return true;
	for (i = 0; i < SBX_REFUGES && pointer->slot < 2; i++) {
		if (read_either(volume, SBX_FIRST_REFUGE + i, le16toh(volume->super.far),
				sbx_site_block(site, pointer->slot), pointer->hash, block))
			return true;
	}
	return false;
}

bool blocks_in_region(const struct volume *volume, const struct sbx_disk_state *state,
		      struct sbx_site site, const struct sbx_disk_pointer *pointer, void *block)
{
	drive_forget_failure(&volume->drive);
	return !sbx_pointer_is_lost(pointer) && follow(volume, state, site, pointer, block);
}
