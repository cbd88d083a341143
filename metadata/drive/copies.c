// SPDX-License-Identifier: GPL-2.0
/* Blocks of metadata: read from whichever copy has their hash, and written to those that work. */

#include "internal.h"

static int read_and_verify(struct sbx_blocks blocks, u64 block, u64 distance,
			   const u8 hash[SBX_HASH_SIZE], void *data, bool *mismatch)
{
	int r = sbx_drive_block(blocks.drive, REQ_OP_READ, block + distance, data);

	if (r)
		return r == -ENODATA ? -EBADMSG : -EIO;
	r = sbx_block_verify(blocks, data, block, hash);
	*mismatch |= r == -EBADMSG;
	return r;
}

int sbx_read_copy(struct sbx_blocks blocks, u64 block, u64 distance, const u8 hash[SBX_HASH_SIZE],
		  void *data)
{
	bool mismatch = false;

	return read_and_verify(blocks, block, distance, hash, data, &mismatch);
}

int sbx_drive_mismatches(const struct sbx_drive *drive)
{
	return atomic_read(&drive->mismatches);
}

void sbx_note_bad_copy(struct sbx_drive *drive, u64 block)
{
	sbx_drive_count_bad_copies(drive, 1);
	DMWARN_LIMIT("%pg: metadata block %llu is bad; using its copy", drive->bdev, block);
}

static bool may_take_refuge(struct sbx_blocks blocks, u64 block)
{
	return block < blocks.refuges->head_end;
}

static bool read_from_refuge(struct sbx_blocks blocks, u64 block, const u8 hash[SBX_HASH_SIZE],
			     void *data)
{
	unsigned int i, copy;

	for (i = 0; i < SBX_REFUGES; i++) {
		for (copy = 0; copy <= !!blocks.drive->head.far; copy++) {
			if (sbx_drive_block(blocks.drive, REQ_OP_READ,
					    SBX_FIRST_REFUGE + i + copy * blocks.drive->head.far,
					    data) ||
			    sbx_block_verify(blocks, data, block, hash))
				continue;
			cmpxchg(&blocks.refuges->owner[i], 0, block);
			return true;
		}
	}
	return false;
}

int sbx_read_copies(struct sbx_blocks blocks, u64 block, u64 apart, const u8 hash[SBX_HASH_SIZE],
		    void *data)
{
	bool mismatch = false;
	int first = read_and_verify(blocks, block, 0, hash, data, &mismatch), second;

	if (!first)
		return 0;
	/* A block with no copy gets a second try instead. */
	second = read_and_verify(blocks, block, apart, hash, data, &mismatch);
	if (second && may_take_refuge(blocks, block) && read_from_refuge(blocks, block, hash, data))
		second = 0;
	if (!second && apart)
		sbx_note_bad_copy(blocks.drive, block);
	if (second && mismatch)
		atomic_inc(&blocks.drive->mismatches);
	return second == -EBADMSG ? first : second;
}

static int put_each_copy(struct sbx_drive *drive, u64 block, u64 apart, void *data)
{
	int first = sbx_drive_put(drive, REQ_OP_WRITE, block, data), second;

	if (!apart || (first && first != -SBX_EREFUSED))
		return first;
	second = sbx_drive_put(drive, REQ_OP_WRITE, block + apart, data);
	if (second && second != -SBX_EREFUSED)
		return second;
	if (first != second)
		sbx_drive_count_bad_copies(drive, 1);
	return first && second ? -SBX_EREFUSED : 0;
}

/* A refuge stays with its block, so it is rewritten only when that block may be. */
static int put_in_refuge(struct sbx_blocks blocks, u32 block, void *data)
{
	int r = -SBX_EREFUSED;
	unsigned int i;

	for (i = 0; r == -SBX_EREFUSED && i < 2 * SBX_REFUGES; i++) {
		u32 *owner = &blocks.refuges->owner[i % SBX_REFUGES];

		if (i < SBX_REFUGES ? READ_ONCE(*owner) == block : !cmpxchg(owner, 0, block))
			r = put_each_copy(blocks.drive, SBX_FIRST_REFUGE + i % SBX_REFUGES,
					  blocks.drive->head.far, data);
	}
	return r;
}

bool sbx_transfer_copies(struct sbx_drive *drive, struct sbx_transfer *transfer, u64 block,
			 u64 apart, void *data)
{
	if (sbx_drive_refuses(drive, block) || sbx_drive_refuses(drive, block + apart))
		return false;
	sbx_transfer_block(drive, transfer, REQ_OP_WRITE, block, data);
	if (apart)
		sbx_transfer_block(drive, transfer, REQ_OP_WRITE, block + apart, data);
	return true;
}

int sbx_write_copies(struct sbx_blocks blocks, u64 block, u64 apart, void *data)
{
	struct sbx_batch batch;
	bool sent;
	int r;

	sbx_batch_start(&batch);
	sent = sbx_transfer_copies(blocks.drive, &batch.transfer, block, apart, data);
	r = sbx_batch_wait(&batch);
	if (sent && (!r || r == -ENOSPC))
		return r;
	r = put_each_copy(blocks.drive, block, apart, data);
	if (r == -SBX_EREFUSED && may_take_refuge(blocks, block))
		r = put_in_refuge(blocks, block, data);
	return r;
}
