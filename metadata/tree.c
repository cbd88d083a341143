// SPDX-License-Identifier: GPL-2.0
/* Reads and writes the blocks of the Merkle tree. */

#include "tree.h"

static u64 address(const struct sbx_link *link, unsigned int copy)
{
	return sbx_area_block(link->area, link->index, link->pointer.slot & 1, copy);
}

static int verify(struct sbx_drive *drive, const void *data, u64 block,
		  const u8 hash[SBX_HASH_SIZE])
{
	u8 found[SBX_HASH_SIZE];
	int r = sbx_block_hash(drive, data, block, found);

	return !r && memcmp(found, hash, SBX_HASH_SIZE) ? -EBADMSG : r;
}

static int read_copy(struct sbx_drive *drive, u64 block, u64 distance,
		     const u8 hash[SBX_HASH_SIZE], void *data)
{
	int r = sbx_drive_block(drive, REQ_OP_READ, block + distance, data);

	if (r)
		return r == -ENODATA ? -EBADMSG : -EIO;
	return verify(drive, data, block, hash);
}

static void note_bad_copy(struct sbx_drive *drive, u64 block)
{
	atomic64_inc(&drive->bad_copies);
	DMWARN_LIMIT("%pg: metadata block %llu is bad; using its copy", drive->bdev, block);
}

int sbx_read_copies(struct sbx_drive *drive, u64 block, u64 stride, unsigned int copies,
		    const u8 hash[SBX_HASH_SIZE], void *data)
{
	int first = read_copy(drive, block, 0, hash, data), second;

	if (!first)
		return 0;
	/* A block with no copy gets a second try instead. */
	second = read_copy(drive, block, copies > 1 ? stride : 0, hash, data);
	if (!second && copies > 1)
		note_bad_copy(drive, block);
	return second == -EBADMSG ? first : second;
}

int sbx_tree_read(struct sbx_drive *drive, const struct sbx_link *link, void *data)
{
	if (sbx_pointer_is_null(&link->pointer)) {
		memset(data, 0, SBX_BLOCK_SIZE);
		return 0;
	}
	return sbx_read_copies(drive, address(link, 0), address(link, 1) - address(link, 0),
			       link->area->copies, link->pointer.hash, data);
}

int sbx_tree_check(struct sbx_drive *drive, const struct sbx_link *link, void *data)
{
	u64 block = address(link, 0);
	bool second_is_bad;

	if (sbx_pointer_is_null(&link->pointer) || link->area->copies == 1)
		return sbx_tree_read(drive, link, data);

	second_is_bad = read_copy(drive, block, address(link, 1) - block, link->pointer.hash, data);
	if (read_copy(drive, block, 0, link->pointer.hash, data))
		return sbx_tree_read(drive, link, data) ?: 1;
	if (second_is_bad)
		note_bad_copy(drive, address(link, 1));
	return second_is_bad;
}

int sbx_tree_write(struct sbx_drive *drive, struct sbx_link *link, void *data)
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
	r = sbx_block_hash(drive, data, address(link, 0), link->pointer.hash);
	if (r)
		return r;

	sbx_batch_start(&batch);
	for (copy = 0; copy < link->area->copies; copy++)
		sbx_transfer_block(drive, &batch.transfer, REQ_OP_WRITE, address(link, copy), data);
	return sbx_batch_wait(&batch);
}
