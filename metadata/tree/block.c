// SPDX-License-Identifier: GPL-2.0
/* Reads and writes the blocks of the Merkle tree. */

#include "internal.h"

static u64 block_address(const struct sbx_link *link, unsigned int copy)
{
	return sbx_area_block(link->area, link->index, link->pointer.slot & 1, copy);
}

static u64 copy_distance(const struct sbx_link *link)
{
	return block_address(link, 1) - block_address(link, 0);
}

int sbx_block_read(struct sbx_blocks blocks, const struct sbx_link *link, void *data)
{
	if (sbx_pointer_is_null(&link->pointer)) {
		memset(data, 0, SBX_BLOCK_SIZE);
		return 0;
	}
	return sbx_read_copies(blocks, block_address(link, 0), copy_distance(link),
			       link->area->copies, link->pointer.hash, data);
}

int sbx_block_check(struct sbx_blocks blocks, const struct sbx_link *link, void *data)
{
	u64 block = block_address(link, 0);
	bool second_is_bad;

	if (sbx_pointer_is_null(&link->pointer) || link->area->copies == 1)
		return sbx_block_read(blocks, link, data);

	second_is_bad = sbx_read_copy(blocks, block, copy_distance(link), link->pointer.hash, data);
	if (sbx_read_copy(blocks, block, 0, link->pointer.hash, data)) {
		int r = sbx_block_read(blocks, link, data);

		return r ? r : 1;
	}
	if (second_is_bad)
		sbx_note_bad_copy(blocks.drive, block_address(link, 1));
	return second_is_bad;
}

int sbx_block_write(struct sbx_blocks blocks, struct sbx_link *link, void *data)
{
	struct sbx_batch batch;
	unsigned int copy;
	int r;

	if (!memchr_inv(data, 0, SBX_BLOCK_SIZE)) {
		memset(link->pointer.hash, 0, SBX_HASH_SIZE);
		link->pointer.slot = 0;
		return 0;
	}
	link->pointer.slot = !(link->pointer.slot & 1);
	r = sbx_block_hash(blocks, data, block_address(link, 0), link->pointer.hash);
	if (r)
		return r;

	sbx_batch_start(&batch);
	for (copy = 0; copy < link->area->copies; copy++)
		sbx_transfer_block(blocks.drive, &batch.transfer, REQ_OP_WRITE,
				   block_address(link, copy), data);
	return sbx_batch_wait(&batch);
}
