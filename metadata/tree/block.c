// SPDX-License-Identifier: GPL-2.0
/* Reads and writes the blocks of the Merkle tree. */

#include "internal.h"

u64 sbx_block_address(const struct sbx_link *link)
{
	return sbx_site_block(link->site, link->pointer.slot & 1);
}

int sbx_block_read(struct sbx_blocks blocks, const struct sbx_link *link, void *data)
{
	if (sbx_pointer_is_null(&link->pointer)) {
		memset(data, 0, SBX_BLOCK_SIZE);
		return 0;
	}
	return sbx_read_copies(blocks, sbx_block_address(link), link->site.apart,
			       link->pointer.hash, data);
}

int sbx_block_check(struct sbx_blocks blocks, const struct sbx_link *link, void *data)
{
	u64 block = sbx_block_address(link), apart = link->site.apart;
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

int sbx_block_write(struct sbx_meta *meta, struct sbx_link *link, void *data)
{
	struct sbx_blocks blocks = sbx_blocks_of(meta);
	u64 block;
	int r;

	if (!memchr_inv(data, 0, SBX_BLOCK_SIZE)) {
		memset(link->pointer.hash, 0, SBX_HASH_SIZE);
		link->pointer.slot = 0;
		return 0;
	}
	link->pointer.slot = !(link->pointer.slot & 1);
	block = sbx_block_address(link);
	r = sbx_block_hash(blocks, data, block, link->pointer.hash);
	if (!r)
		r = sbx_write_copies(blocks, block, link->site.apart, data);
	/* Recovery needs the head to learn of substitutes. */
	if (r == -SBX_EREFUSED && block >= meta->config.super->head.end)
		r = meta->tree->substitute(meta, block, data);
	return r;
}
