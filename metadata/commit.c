// SPDX-License-Identifier: GPL-2.0
/* Makes the pending list durable: its spill blocks first, then the commit block. */

#include "core.h"

/* Ends the epoch. Returns 1 if there is nothing to commit. */
static int close_epoch(struct sbx_meta *meta, enum sbx_commit_kind kind, u64 *end)
{
	int r = 0;

	spin_lock(&meta->lock);
	if (!meta->failure && !meta->dirty && kind == SBX_COMMIT_CHANGES) {
		sbx_wake(&meta->for_place);
		spin_unlock(&meta->lock);
		return 1;
	}

	/* The list names what a write in place is destroying until that write is applied. */
	meta->closing = true;
	wait_event_cmd(meta->landed, !meta->in_place, spin_unlock(&meta->lock),
		       spin_lock(&meta->lock));
	meta->closing = false;

	if (meta->failure) {
		r = -EIO;
	} else {
		*end = meta->list.end;
		meta->ring.block->sectors = meta->state->sectors;
		meta->dirty = false;
		meta->epoch++;
	}
	spin_unlock(&meta->lock);
	return r;
}

/* Stores the whole chunks below @end. No commit that matters names their slots. */
static int write_spill(struct sbx_meta *meta, u64 start, u64 end)
{
	const struct sbx_super *super = meta->config.super;
	struct sbx_drive *drive = meta->config.drive;
	struct sbx_ring *ring = &meta->ring;
	u8 *hash = ring->block->spill_hash;
	u64 last = sbx_chunk_of(end);
	int r = 0;

	ring->spilled = max(ring->spilled, sbx_chunk_of(start));
	while (!r && ring->spilled < last) {
		struct sbx_batch batch;
		unsigned int i;

		sbx_batch_start(&batch);
		for (i = 0; !r && i < SBX_SPILL_BATCH && ring->spilled < last; i++) {
			u64 block = sbx_spill_block(super, ring->spilled);
			struct sbx_disk_spill *spill = ring->spill[i];

			memcpy(spill->previous, hash, SBX_HASH_SIZE);
			sbx_list_get(&meta->list, ring->spilled++ * SBX_LIST_CHUNK, spill->list,
				     SBX_LIST_CHUNK);
			r = sbx_block_hash(drive, spill, block, hash);
			sbx_transfer_block(drive, &batch.transfer, REQ_OP_WRITE, block, spill);
			sbx_transfer_block(drive, &batch.transfer, REQ_OP_WRITE,
					   block + super->spill_slots, spill);
		}
		r = sbx_batch_wait(&batch) ?: r;
	}
	return r;
}

/* The block still holds the last commit, so only what differs is set. */
static int write_commit(struct sbx_meta *meta, enum sbx_commit_kind kind, u64 folded, u64 end)
{
	struct sbx_disk_commit *block = meta->ring.block;
	u64 chunk_start = sbx_chunk_of(end) * SBX_LIST_CHUNK;
	u32 inline_bytes = end - chunk_start;
	int r;

	if (kind == SBX_COMMIT_SEAL)
		block->version = cpu_to_le64(meta->seal.counter + 1);
	if (kind == SBX_COMMIT_FOLD) {
		memcpy(block->root_hash, meta->root_pointer.hash, SBX_HASH_SIZE);
		block->root_slot = meta->root_pointer.slot;
		block->list_start = cpu_to_le64(folded);
	}
	block->sequence = cpu_to_le64(++meta->ring.sequence);
	if (le64_to_cpu(block->list_end) < chunk_start)
		meta->ring.body->bytes = 0;
	block->list_end = cpu_to_le64(end);
	sbx_list_get(&meta->list, chunk_start, block->list, inline_bytes);
	memset(block->list + inline_bytes, 0, SBX_LIST_CHUNK - inline_bytes);

	r = write_spill(meta, le64_to_cpu(block->list_start), end);
	return r ?: sbx_ring_write(meta, kind == SBX_COMMIT_CHANGES ? 1 : 2);
}

int sbx_commit(struct sbx_meta *meta, enum sbx_commit_kind kind, u64 folded)
{
	u64 end;
	int r;

	mutex_lock(&meta->commit_lock);
	r = close_epoch(meta, kind, &end);
	if (r) {
		mutex_unlock(&meta->commit_lock);
		return min(r, 0);
	}
	r = write_commit(meta, kind, folded, end);

	spin_lock(&meta->lock);
	if (r) {
		sbx_fail_locked(meta, "commit_failed", r);
	} else {
		meta->durable = meta->epoch - 1;
		meta->commits++;
		sbx_seal_note_commit(meta, kind);
		sbx_wake(&meta->for_place);
	}
	spin_unlock(&meta->lock);
	mutex_unlock(&meta->commit_lock);
	return r;
}

int sbx_meta_commit(struct sbx_meta *meta)
{
	return sbx_commit(meta, SBX_COMMIT_CHANGES, 0);
}

static void commit_work(struct work_struct *work)
{
	sbx_meta_commit(container_of(to_delayed_work(work), struct sbx_meta, commit_work));
}

int sbx_commit_init(struct sbx_meta *meta)
{
	struct sbx_ring *ring = &meta->ring;
	unsigned int i;

	mutex_init(&meta->commit_lock);
	INIT_DELAYED_WORK(&meta->commit_work, commit_work);
	for (i = 0; i < SBX_SPILL_BATCH; i++) {
		ring->spill[i] = sbx_block_alloc(GFP_KERNEL | __GFP_ZERO);
		if (!ring->spill[i])
			return -ENOMEM;
	}
	ring->block = sbx_block_alloc(GFP_KERNEL);
	ring->body = sbx_running_hash_alloc(meta->config.drive);
	return ring->block && ring->body ? 0 : -ENOMEM;
}

void sbx_commit_exit(struct sbx_meta *meta)
{
	unsigned int i;

	kfree(meta->ring.body);
	kfree(meta->ring.block);
	for (i = 0; i < SBX_SPILL_BATCH; i++)
		kfree(meta->ring.spill[i]);
}
