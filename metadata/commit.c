// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the pending list durable: its spill blocks, a flush, then the commit block.
 *
 * A commit that fails before its block is sent is abandoned, and the next one
 * takes its changes. Once the block is sent it may be on the drive, whatever the
 * drive says, so it is owed: nothing else is committed until it has been written.
 * Recovery can thus return to two states at most.
 */

#include "core.h"

#define RETRY_DELAY	HZ
#define NOTHING_TO_DO	1
/* Folds and erasing go on during a recheck, and a write of theirs that fails calls for another. */
#define RECHECK_TRIES	3

struct commit {
	struct sbx_meta *meta;
	enum sbx_commit_kind kind;
	struct sbx_folded *folded;
};

/* Whether the drive may have dropped something that the commit would name. */
static bool is_in_doubt(const struct commit *commit)
{
	const struct sbx_meta *meta = commit->meta;

	return sbx_drive_failed_since(meta->config.drive,
				      commit->folded ? commit->folded->faults : meta->checked);
}

static int close_epoch(struct commit *commit)
{
	struct sbx_meta *meta = commit->meta;
	int r = 0;

	spin_lock(&meta->lock);
	if (!meta->dirty && commit->kind == SBX_COMMIT_CHANGES) {
		spin_unlock(&meta->lock);
		return NOTHING_TO_DO;
	}

	/* The list names what a write in place is destroying until that write is applied. */
	meta->closing = true;
	wait_event_cmd(meta->landed, !meta->in_place, spin_unlock(&meta->lock),
		       spin_lock(&meta->lock));
	meta->closing = false;

	if (is_in_doubt(commit)) {
		r = -EAGAIN;
	} else {
		meta->list.closed = meta->list.end;
		meta->ring.block->sectors = meta->state->sectors;
		meta->dirty = false;
		meta->abandoned = false;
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
static void fill_block(const struct commit *commit)
{
	struct sbx_meta *meta = commit->meta;
	struct sbx_disk_commit *block = meta->ring.block;
	u64 end = meta->list.closed, chunk_start = sbx_chunk_of(end) * SBX_LIST_CHUNK;
	u32 inline_bytes = end - chunk_start;

	if (commit->kind == SBX_COMMIT_SEAL)
		block->version = cpu_to_le64(meta->seal.counter + 1);
	if (commit->kind == SBX_COMMIT_FOLD) {
		memcpy(block->root_hash, meta->root_pointer.hash, SBX_HASH_SIZE);
		block->root_slot = meta->root_pointer.slot;
		block->list_start = cpu_to_le64(commit->folded->end);
	}
	block->sequence = cpu_to_le64(++meta->ring.sequence);
	if (le64_to_cpu(block->list_end) < chunk_start)
		meta->ring.body->bytes = 0;
	block->list_end = cpu_to_le64(end);
	sbx_list_get(&meta->list, chunk_start, block->list, inline_bytes);
	memset(block->list + inline_bytes, 0, SBX_LIST_CHUNK - inline_bytes);
}

/* Puts all that the closed epoch's commit names on the medium, or abandons it. */
static int prepare(struct commit *commit)
{
	struct sbx_meta *meta = commit->meta;
	struct sbx_ring *ring = &meta->ring;
	u64 spilled = ring->spilled;
	u8 head[SBX_COMMIT_BODY];
	int r;

	memcpy(head, ring->block, sizeof(head));
	fill_block(commit);
	/* Older dm cores beneath us would hide a failed REQ_PREFLUSH, and write anyway. */
	r = write_spill(meta, le64_to_cpu(ring->block->list_start), meta->list.closed) ?:
	    sbx_drive_flush(meta->config.drive);
	if (!r)
		r = is_in_doubt(commit) ? -EAGAIN : sbx_ring_sign(meta);
	if (!r) {
		ring->owed = true;
		ring->kind = commit->kind;
		return 0;
	}

	memcpy((u8 *)ring->block, head, sizeof(head));
	ring->spilled = spilled;
	ring->body->bytes = 0;
	spin_lock(&meta->lock);
	meta->list.closed = meta->list.durable;
	meta->abandoned = true;
	meta->dirty = true;
	spin_unlock(&meta->lock);
	return r;
}

/* Writes stay held until the flush, so that those which keep failing cannot starve a commit. */
static int recheck_and_prepare(struct commit *commit)
{
	struct sbx_meta *meta = commit->meta;
	int r = 0;

	/* Reading everything back is of no use while flushes fail. */
	if (sbx_drive_faults(meta->config.drive).flushes != meta->checked.flushes &&
	    READ_ONCE(meta->dirty))
		r = sbx_drive_flush(meta->config.drive);
	if (r)
		return r;

	spin_lock(&meta->lock);
	meta->rechecking = true;
	wait_event_cmd(meta->landed, !meta->changes, spin_unlock(&meta->lock),
		       spin_lock(&meta->lock));
	spin_unlock(&meta->lock);

	r = sbx_recheck(meta) ?: close_epoch(commit) ?: prepare(commit);

	spin_lock(&meta->lock);
	meta->rechecking = false;
	spin_unlock(&meta->lock);
	return r;
}

/* A fold's own blocks cannot be rechecked, so it has one try. */
static int try_to_prepare(struct commit *commit)
{
	int r = is_in_doubt(commit) ? -EAGAIN : close_epoch(commit) ?: prepare(commit);
	unsigned int try;

	for (try = 0; r < 0 && !commit->folded && try < (r == -EAGAIN ? RECHECK_TRIES : 1); try++)
		r = recheck_and_prepare(commit);
	if (r == -EAGAIN)
		return sbx_drive_last_error(commit->meta->config.drive);
	if (!r && commit->folded)
		commit->folded->written = true;
	return min(r, 0);
}

static int write_owed(struct sbx_meta *meta)
{
	struct sbx_ring *ring = &meta->ring;
	int r;

	if (!ring->owed)
		return 0;
	r = sbx_ring_write(meta, ring->kind == SBX_COMMIT_CHANGES ? 1 : 2);
	if (r)
		return r;
	ring->owed = false;

	spin_lock(&meta->lock);
	meta->durable = meta->epoch - 1;
	meta->list.durable = meta->list.closed;
	meta->commits++;
	sbx_seal_note_commit(meta, ring->kind);
	spin_unlock(&meta->lock);
	return 0;
}

int sbx_commit(struct sbx_meta *meta, enum sbx_commit_kind kind, struct sbx_folded *folded)
{
	struct commit commit = { .meta = meta, .kind = kind, .folded = folded };
	u64 attempt;
	int r;

	mutex_lock(&meta->commit_lock);
	spin_lock(&meta->lock);
	attempt = ++meta->attempts;
	spin_unlock(&meta->lock);

	r = write_owed(meta) ?: try_to_prepare(&commit) ?: write_owed(meta);

	spin_lock(&meta->lock);
	/* A fold's commit may fail where a plain one would not, so that one has the last word. */
	if (r && folded) {
		sbx_start_commit(meta);
	} else {
		if (!r && meta->commit_error)
			sbx_fold_end_rest(meta);
		sbx_note_outcome(meta, &meta->commit_error, r, "commit");
		if (r)
			sbx_fail_waiters(&meta->for_place, attempt, NULL, r);
		if (r && meta->running)
			mod_delayed_work(meta->queue, &meta->commit_work, RETRY_DELAY);
	}
	sbx_wake(&meta->for_place);
	spin_unlock(&meta->lock);
	mutex_unlock(&meta->commit_lock);
	return r == -ENODATA ? -EIO : r;
}

int sbx_commit_settle(struct sbx_meta *meta)
{
	bool owed;

	mutex_lock(&meta->commit_lock);
	owed = meta->ring.owed;
	mutex_unlock(&meta->commit_lock);
	return owed ? sbx_meta_commit(meta) : 0;
}

int sbx_meta_commit(struct sbx_meta *meta)
{
	return meta->config.read_only ? 0 : sbx_commit(meta, SBX_COMMIT_CHANGES, NULL);
}

/* Under the lock, so that no commit takes its own flush for proof before this one has failed. */
int sbx_meta_sync(struct sbx_meta *meta, struct sbx_faults faults)
{
	int r;

	mutex_lock(&meta->commit_lock);
	r = sbx_drive_flush(meta->config.drive);
	mutex_unlock(&meta->commit_lock);
	return r || sbx_drive_failed_since(meta->config.drive, faults) ? -EIO : 0;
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
