// SPDX-License-Identifier: GPL-2.0
/* Reads and writes the blocks of the Merkle tree. */

#include "internal.h"

static struct sbx_site site_of(const struct sbx_link *link)
{
	if (!link->region)
		return link->site;
	return sbx_site_now(&link->region->layout, link->site, &link->pointer);
}

u64 sbx_block_address(const struct sbx_link *link)
{
	return sbx_site_block(site_of(link), link->pointer.slot & 1);
}

int sbx_block_read(struct sbx_blocks blocks, const struct sbx_link *link, void *data)
{
	if (sbx_pointer_is_null(&link->pointer)) {
		memset(data, 0, SBX_BLOCK_SIZE);
		return 0;
	}
	return sbx_read_copies(blocks, sbx_block_address(link), site_of(link).apart,
			       link->pointer.hash, data);
}

int sbx_block_check(struct sbx_blocks blocks, const struct sbx_link *link, void *data)
{
	u64 block = sbx_block_address(link), apart = site_of(link).apart;
	bool second_is_bad;

	if (sbx_pointer_is_null(&link->pointer) || !apart)
		return sbx_block_read(blocks, link, data);

	second_is_bad = sbx_read_copy(blocks, block, apart, link->pointer.hash, data);
	if (sbx_read_copy(blocks, block, 0, link->pointer.hash, data)) {
		int r = sbx_block_read(blocks, link, data);

		return r ? r : 1;
	}
	if (second_is_bad)
		sbx_note_bad_copy(blocks.drive, block + apart);
	return second_is_bad;
}

static bool take_stand_in(struct sbx_link *link)
{
	int taken, limit = link->region ? link->region->layout.stand_ins : 0;

	if (!limit)
		return false;
	taken = atomic_fetch_add_unless(&link->region->tree->stand_ins, 1, limit);
	if (taken == limit)
		return false;
	link->pointer.stand_in = cpu_to_le16(taken + 1);
	return true;
}

int sbx_block_write(struct sbx_blocks blocks, struct sbx_link *link, void *data)
{
	int r;

	if (!memchr_inv(data, 0, SBX_BLOCK_SIZE)) {
		memset(link->pointer.hash, 0, SBX_HASH_SIZE);
		link->pointer.slot = 0;
		return 0;
	}
	link->pointer.slot = !(link->pointer.slot & 1);
	do {
		u64 block = sbx_block_address(link);

		r = sbx_block_hash(blocks, data, block, link->pointer.hash);
		if (!r)
			r = sbx_write_copies(blocks, block, site_of(link).apart, data);
	} while (r == -SBX_EREFUSED && take_stand_in(link));
	return r;
}
