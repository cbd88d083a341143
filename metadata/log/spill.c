// SPDX-License-Identifier: GPL-2.0
/* The spill blocks, which hold the chunks of the list that come before a commit's own. */

#include "internal.h"

/* Where copy 0 of a chunk goes. */
static u64 spill_block(const struct sbx_super *super, u64 chunk)
{
	return sbx_spill_site(&super->head, chunk).block;
}

static u64 spill_apart(const struct sbx_super *super)
{
	return sbx_spill_site(&super->head, 0).apart;
}

/* The first chunk whose slot still holds one that recovery could need. */
static u64 spill_limit(const struct sbx_log *log)
{
	return sbx_chunk_of(log->list.start) + log->meta->config.super->spill_slots;
}

/* Reads the @count spill blocks below chunk @end. Each names the one before it. */
static int load_spill_batch(struct sbx_log *log, u64 end, unsigned int count,
			    u8 hash[SBX_HASH_SIZE])
{
	const struct sbx_super *super = log->meta->config.super;
	struct sbx_blocks blocks = sbx_blocks_of(log->meta);
	struct sbx_disk_spill **spill = log->ring.spill;
	struct sbx_batch batch;
	unsigned int i;

	/* Only a head start: what it misses fails its hash, and is read again. */
	sbx_batch_start(&batch);
	for (i = count; i--; )
		sbx_transfer_block(blocks.drive, &batch.transfer, REQ_OP_READ,
				   spill_block(super, end - 1 - i), spill[i]);
	sbx_batch_wait(&batch);

	for (i = 0; i < count; i++) {
		u64 chunk = end - 1 - i, block = spill_block(super, chunk);
		int r = sbx_block_verify(blocks, spill[i], block, hash);

		if (r)
			r = sbx_read_copies(blocks, block, spill_apart(super), hash, spill[i]);
		if (r)
			return sbx_refuse_block(log->meta, r, "a spill block");
		sbx_list_put(&log->list, chunk * SBX_LIST_CHUNK, spill[i]->list, SBX_LIST_CHUNK);
		memcpy(hash, spill[i]->previous, SBX_HASH_SIZE);
	}
	return 0;
}

int sbx_spill_load(struct sbx_log *log)
{
	const struct sbx_disk_commit *commit = log->ring.block;
	struct sbx_list *list = &log->list;
	u8 hash[SBX_HASH_SIZE];
	u64 first, chunk;
	unsigned int i;
	int r;

	if (!sbx_list_bounds_are_valid(commit, log->meta->config.super->disk))
		return sbx_refuse_list(log->meta);
	list->start = le64_to_cpu(commit->list_start);
	list->end = le64_to_cpu(commit->list_end);
	list->durable = list->end;
	list->closed = list->end;
	first = sbx_chunk_of(list->start);
	chunk = sbx_chunk_of(list->end);

	log->ring.spilled = chunk;
	sbx_list_put(list, chunk * SBX_LIST_CHUNK, commit->list,
		     list->end - chunk * SBX_LIST_CHUNK);
	memcpy(hash, commit->spill_hash, sizeof(hash));
	while (chunk > first) {
		unsigned int count = min_t(u64, chunk - first, SBX_SPILL_BATCH);

		r = load_spill_batch(log, chunk, count, hash);
		if (r)
			return r;
		chunk -= count;
	}
	for (i = 0; i < SBX_SPILL_BATCH; i++)
		memset(log->ring.spill[i], 0, SBX_BLOCK_SIZE);
	return 0;
}

/* Each block that is in doubt is written again by itself, to find the copies that take it. */
static int rewrite_spill(struct sbx_log *log, u64 first_chunk, unsigned long doubted)
{
	const struct sbx_super *super = log->meta->config.super;
	unsigned int i;

	for_each_set_bit(i, &doubted, SBX_SPILL_BATCH) {
		int r = sbx_write_copies(sbx_blocks_of(log->meta),
					 spill_block(super, first_chunk + i),
					 spill_apart(super), log->ring.spill[i]);

		if (r == -SBX_EREFUSED) {
			sbx_drive_forgive(log->meta->config.drive, true);
			return -EIO;
		}
		if (r)
			return r;
	}
	return 0;
}

static int write_spill_batch(struct sbx_log *log, u64 end_chunk)
{
	const struct sbx_super *super = log->meta->config.super;
	struct sbx_drive *drive = log->meta->config.drive;
	struct sbx_ring *ring = &log->ring;
	u8 *hash = ring->block->spill_hash;
	int hash_error = 0, write_error;
	u64 first = ring->spilled;
	unsigned long unsent = 0;
	struct sbx_batch batch;
	unsigned int i;

	sbx_batch_start(&batch);
	for (i = 0; i < SBX_SPILL_BATCH && ring->spilled < end_chunk; i++) {
		u64 block = spill_block(super, ring->spilled);
		struct sbx_disk_spill *spill = ring->spill[i];

		memcpy(spill->previous, hash, SBX_HASH_SIZE);
		sbx_list_get(&log->list, ring->spilled++ * SBX_LIST_CHUNK, spill->list,
			     SBX_LIST_CHUNK);
		hash_error = sbx_block_hash(sbx_blocks_of(log->meta), spill, block, hash);
		if (hash_error)
			break;
		if (!sbx_transfer_copies(drive, &batch.transfer, block, spill_apart(super), spill))
			unsent |= BIT(i);
	}
	write_error = sbx_batch_wait(&batch);
	if (hash_error || write_error == -ENOSPC)
		return write_error ? write_error : hash_error;
	return rewrite_spill(log, first, write_error ? BIT(i) - 1 : unsent);
}

int sbx_spill_write(struct sbx_log *log, u64 start, u64 end)
{
	u64 end_chunk = sbx_chunk_of(end), limit;
	struct sbx_ring *ring = &log->ring;
	int r = 0;

	lockdep_assert_held(&log->commit_lock);
	ring->spilled = max(ring->spilled, sbx_chunk_of(start));
	if (ring->spilled >= end_chunk)
		return 0;

	spin_lock(&log->meta->lock);
	limit = spill_limit(log);
	spin_unlock(&log->meta->lock);
	if (WARN_ON_ONCE(end_chunk > limit))
		return -EIO;

	while (!r && ring->spilled < end_chunk)
		r = write_spill_batch(log, end_chunk);
	return r;
}

int sbx_spill_zero_unused(struct sbx_log *log)
{
	const struct sbx_super *super = log->meta->config.super;
	u64 chunk = log->ring.spilled, end = spill_limit(log);
	unsigned int copy;
	int r;

	lockdep_assert_held(&log->meta->fold_lock);
	lockdep_assert_held(&log->commit_lock);
	while (chunk < end) {
		u64 block = spill_block(super, chunk);
		u64 count = min(end - chunk, super->head.spill + super->spill_slots - block);

		for (copy = 0; copy < 2; copy++) {
			r = sbx_drive_zero(log->meta->config.drive,
					   (block + copy * spill_apart(super)) * SBX_BLOCK_SECTORS,
					   count * SBX_BLOCK_SECTORS);
			if (r)
				return r;
		}
		chunk += count;
	}
	return 0;
}

int sbx_spill_erase_unused(struct sbx_log *log)
{
	const struct sbx_super *super = log->meta->config.super;
	u64 chunk, end = spill_limit(log);
	unsigned int copy;
	int r = 0;

	if (!sbx_spill_zero_unused(log))
		return 0;
	for (chunk = log->ring.spilled; !r && chunk < end; chunk++)
		for (copy = 0; !r && copy < 2; copy++)
			r = sbx_drive_erase_block(log->meta->config.drive,
						  spill_block(super, chunk) +
						  copy * spill_apart(super));
	return r;
}
