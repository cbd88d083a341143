// SPDX-License-Identifier: GPL-2.0
/* Reads blocks that must have a hash, from whichever copy has it. */

#include "internal.h"

int sbx_read_copy(struct sbx_blocks blocks, u64 block, u64 distance, const u8 hash[SBX_HASH_SIZE],
		  void *data)
{
	int r = sbx_drive_block(blocks.drive, REQ_OP_READ, block + distance, data);

	if (r)
		return r == -ENODATA ? -EBADMSG : -EIO;
	return sbx_block_verify(blocks, data, block, hash);
}

void sbx_note_bad_copy(struct sbx_drive *drive, u64 block)
{
	sbx_drive_count_bad_copies(drive, 1);
	DMWARN_LIMIT("%pg: metadata block %llu is bad; using its copy", drive->bdev, block);
}

int sbx_read_copies(struct sbx_blocks blocks, u64 block, u64 stride, unsigned int copies,
		    const u8 hash[SBX_HASH_SIZE], void *data)
{
	int first = sbx_read_copy(blocks, block, 0, hash, data), second;

	if (!first)
		return 0;
	/* A block with no copy gets a second try instead. */
	second = sbx_read_copy(blocks, block, copies > 1 ? stride : 0, hash, data);
	if (!second && copies > 1)
		sbx_note_bad_copy(blocks.drive, block);
	return second == -EBADMSG ? first : second;
}
