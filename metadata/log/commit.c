// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the pending list durable: its spill blocks, a flush, then the commit block.
 *
 * A commit that fails before its block is sent is abandoned, and the next one
 * takes its changes. Once the block is sent it may be on the drive, whatever the
 * drive says, so it is owed: nothing else is committed until it has been written.
 * Recovery can thus return to two states at most.
 */

#include "internal.h"

#define RETRY_DELAY	HZ
#define NOTHING_TO_DO	1
/* Folds and erasing go on during a recheck, and a write of theirs that fails calls for another. */
#define RECHECK_TRIES	3
#define MOST_EXCUSED	1024

struct commit {
	struct sbx_log *log;
	struct sbx_drive *drive;
	enum sbx_commit_kind kind;
	struct sbx_folded *folded;
};

/* Whether the drive may have dropped something that the commit would name. */
static bool commit_is_in_doubt(const struct commit *commit)
{
	if (commit->folded)
		return sbx_drive_failed_since(commit->drive, commit->folded->faults);
	return sbx_drive_failed_since(commit->drive, commit->log->checked);
}

static bool commit_is_needed(const struct commit *commit)
{
	const struct sbx_log *log = commit->log;

	if (commit->kind == SBX_COMMIT_CLOSE)
		return !log->changes && log->list.end == log->list.durable &&
		       log->seal.newest == log->seal.sealed;
	return log->dirty || commit->kind != SBX_COMMIT_CHANGES;
}

static int close_epoch(struct commit *commit)
{
	struct sbx_log *log = commit->log;
	struct sbx_meta *meta = log->meta;
	int r = 0;

	/* That would make three states for recovery to return to. */
	if (WARN_ON_ONCE(log->ring.owed))
		return -EIO;

	spin_lock(&meta->lock);
	if (!commit_is_needed(commit)) {
		r = NOTHING_TO_DO;
		goto unlock;
	}

	/* The list names what a write in place is destroying until that write is applied. */
	log->epochs.closing = true;
	wait_event_cmd(log->left, !log->in_place, spin_unlock(&meta->lock),
		       spin_lock(&meta->lock));
	log->epochs.closing = false;
	if (commit_is_in_doubt(commit)) {
		r = -EAGAIN;
		goto unlock;
	}

	log->list.closed = log->list.end;
	log->ring.block->sectors = log->state->sectors;
	log->dirty = false;
	log->epochs.abandoned = false;
	log->epochs.open++;
unlock:
	spin_unlock(&meta->lock);
	return r;
}

/* One erase block must not undo much, and a second block is little beside a whole chunk. */
static bool is_stored_twice(const struct commit *commit)
{
	const struct sbx_log *log = commit->log;

	return commit->kind != SBX_COMMIT_CHANGES || log->ring.block->next_is_twice ||
	       log->ring.super_is_new ||
	       (log->meta->config.super->head.far &&
		log->list.closed - log->list.durable > SBX_LIST_CHUNK);
}

/* The block still holds the last commit, so only what differs is set. */
static void fill_commit_block(const struct commit *commit)
{
	struct sbx_log *log = commit->log;
	struct sbx_disk_commit *block = log->ring.block;
	u64 end = log->list.closed, chunk_start = sbx_chunk_of(end) * SBX_LIST_CHUNK;
	u32 inline_bytes = end - chunk_start;

	log->ring.twice = is_stored_twice(commit);
	/* So that after a close, one slot that does not read cannot be hiding a commit. */
	block->next_is_twice = (commit->kind == SBX_COMMIT_SEAL ||
				commit->kind == SBX_COMMIT_CLOSE) &&
			       le32_to_cpu(log->meta->config.super->disk->version) >= 2;
	if (commit->kind == SBX_COMMIT_SEAL)
		block->version = cpu_to_le64(log->seal.counter + 1);
	if (commit->kind == SBX_COMMIT_FOLD) {
		memcpy(block->root_hash, commit->folded->root.hash, SBX_HASH_SIZE);
		block->root_slot = commit->folded->root.slot;
		block->list_start = cpu_to_le64(commit->folded->end);
	}
	sbx_window_fill(log, commit->kind, ++log->ring.sequence);
	block->sequence = cpu_to_le64(log->ring.sequence);
	if (le64_to_cpu(block->list_end) < chunk_start)
		log->ring.body->bytes = 0;
	block->list_end = cpu_to_le64(end);
	sbx_list_get(&log->list, chunk_start, block->list, inline_bytes);
	memset(block->list + inline_bytes, 0, SBX_LIST_CHUNK - inline_bytes);
}

/* Closes the epoch, and puts all that its commit names on the medium, or abandons it. */
static int prepare_commit(struct commit *commit)
{
	struct sbx_log *log = commit->log;
	struct sbx_ring *ring = &log->ring;
	u64 spilled = ring->spilled;
	u8 head[SBX_COMMIT_BODY];
	int r;

	r = close_epoch(commit);
	if (r)
		return r;

	memcpy(head, ring->block, sizeof(head));
	fill_commit_block(commit);
	r = sbx_spill_write(log, le64_to_cpu(ring->block->list_start), log->list.closed);
	if (r)
		goto abandon;
	/* Older dm cores beneath us would hide a failed REQ_PREFLUSH, and write anyway. */
	r = sbx_drive_flush(commit->drive);
	if (r)
		goto abandon;
	r = commit_is_in_doubt(commit) ? -EAGAIN : sbx_ring_sign(log);
	if (r)
		goto abandon;
	ring->owed = true;
	ring->kind = commit->kind;
	return 0;

abandon:
	memcpy((u8 *)ring->block, head, sizeof(head));
	ring->spilled = spilled;
	ring->body->bytes = 0;
	spin_lock(&log->meta->lock);
	log->list.closed = log->list.durable;
	log->epochs.abandoned = true;
	log->dirty = true;
	spin_unlock(&log->meta->lock);
	return r;
}

static int recheck_if_in_doubt(struct commit *commit)
{
	struct sbx_faults faults = sbx_drive_faults(commit->drive);
	struct sbx_log *log = commit->log;
	struct sbx_meta *meta = log->meta;
	int r;

	if (!commit_is_in_doubt(commit))
		return 0;
	r = log->hooks->recheck(meta, faults.flushes != log->checked.flushes);

	spin_lock(&meta->lock);
	WRITE_ONCE(log->rechecks, log->rechecks + 1);
	if (!r)
		log->checked = faults;
	spin_unlock(&meta->lock);
	return r;
}

/* Writes stay held until the flush, so that those which keep failing cannot starve a commit. */
static int recheck_and_prepare_commit(struct commit *commit)
{
	struct sbx_log *log = commit->log;
	struct sbx_meta *meta = log->meta;
	int r;

	/* Reading everything back is of no use while flushes fail. */
	if (sbx_drive_faults(commit->drive).flushes != log->checked.flushes &&
	    READ_ONCE(log->dirty)) {
		r = sbx_drive_flush(commit->drive);
		if (r)
			return r;
	}

	spin_lock(&meta->lock);
	log->rechecking = true;
	wait_event_cmd(log->left, !log->changes, spin_unlock(&meta->lock), spin_lock(&meta->lock));
	spin_unlock(&meta->lock);

	r = recheck_if_in_doubt(commit);
	if (!r)
		r = prepare_commit(commit);

	spin_lock(&meta->lock);
	log->rechecking = false;
	spin_unlock(&meta->lock);
	return r;
}

/* A fold's own blocks cannot be rechecked, so it has one try. */
static int try_to_prepare_commit(struct commit *commit)
{
	int r = commit_is_in_doubt(commit) ? -EAGAIN : prepare_commit(commit);
	unsigned int try = 0, excused = 0;

	while (r < 0 && !commit->folded && try < (r == -EAGAIN ? RECHECK_TRIES : 1)) {
		bool will_end = mutex_is_locked(&commit->log->meta->fold_lock);
		int probes = sbx_drive_good_probes(commit->drive);

		r = recheck_and_prepare_commit(commit);
		/* It or a fold may be meeting bad blocks, which a fold probes only afterwards. */
		will_end |= probes != sbx_drive_good_probes(commit->drive);
		if (r != -EAGAIN || !will_end || ++excused > MOST_EXCUSED)
			try++;
	}
	if (r == -EAGAIN)
		return sbx_drive_last_error(commit->drive);
	if (!r && commit->folded)
		commit->folded->written = true;
	return min(r, 0);
}

static int write_owed_commit(struct sbx_log *log)
{
	struct sbx_ring *ring = &log->ring;
	int r;

	if (!ring->owed)
		return 0;
	r = ring->in_ring ? 0 : sbx_ring_write(log, 1 + ring->twice);
	if (r)
		return r;
	ring->in_ring = true;
	r = sbx_log_store_super(log);
	if (r)
		return r;
	ring->in_ring = false;
	ring->owed = false;

	spin_lock(&log->meta->lock);
	log->epochs.durable = log->epochs.open - 1;
	log->list.durable = log->list.closed;
	log->commits++;
	sbx_seal_note_commit(log, ring->kind);
	spin_unlock(&log->meta->lock);
	return 0;
}

static void note_commit_outcome(struct sbx_log *log, u64 attempt, int error)
{
	struct sbx_meta *meta = log->meta;

	if (!error && log->commit_error && meta->running)
		log->hooks->commits_work_again(meta);
	sbx_note_outcome(meta, &log->commit_error, error, "commit");
	if (!error)
		return;
	sbx_fail_waiters(&log->for_place, attempt, NULL, error);
	if (meta->running)
		mod_delayed_work(sbx_queue_of(meta), &log->commit_work, RETRY_DELAY);
}

int sbx_commit(struct sbx_log *log, enum sbx_commit_kind kind, struct sbx_folded *folded)
{
	struct sbx_meta *meta = log->meta;
	struct commit commit = { log, meta->config.drive, kind, folded };
	u64 attempt;
	int r;

	mutex_lock(&log->commit_lock);
	spin_lock(&meta->lock);
	attempt = sbx_log_attempt(meta);
	spin_unlock(&meta->lock);

	r = write_owed_commit(log);
	if (!r)
		r = try_to_prepare_commit(&commit);
	if (!r)
		r = write_owed_commit(log);

	spin_lock(&meta->lock);
	/* A fold's commit may fail where a plain one would not, so that one has the last word. */
	if (r && folded)
		sbx_start_commit(log);
	else
		note_commit_outcome(log, attempt, r);
	sbx_wake(&log->for_place);
	spin_unlock(&meta->lock);
	mutex_unlock(&log->commit_lock);
	return r == -ENODATA ? -EIO : r;
}

int sbx_log_commit_fold(struct sbx_meta *meta, struct sbx_folded *folded)
{
	lockdep_assert_held(&meta->fold_lock);
	return sbx_commit(meta->log, SBX_COMMIT_FOLD, folded);
}

int sbx_log_settle(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;
	bool owed;

	mutex_lock(&log->commit_lock);
	owed = log->ring.owed;
	mutex_unlock(&log->commit_lock);
	return owed ? sbx_meta_commit(meta) : 0;
}

void sbx_log_await_recheck(struct sbx_meta *meta)
{
	mutex_lock(&meta->log->commit_lock);
	mutex_unlock(&meta->log->commit_lock);
}

int sbx_meta_commit(struct sbx_meta *meta)
{
	return meta->config.read_only ? 0 : sbx_commit(meta->log, SBX_COMMIT_CHANGES, NULL);
}

void sbx_log_commit_work(struct work_struct *work)
{
	sbx_meta_commit(container_of(to_delayed_work(work), struct sbx_log, commit_work)->meta);
}

/* Under the lock, so that no commit takes its own flush for proof before this one has failed. */
int sbx_meta_sync(struct sbx_meta *meta, struct sbx_faults faults)
{
	int r;

	mutex_lock(&meta->log->commit_lock);
	r = sbx_drive_flush(meta->config.drive);
	mutex_unlock(&meta->log->commit_lock);
	return r || sbx_drive_failed_since(meta->config.drive, faults) ? -EIO : 0;
}

bool sbx_meta_needs_recheck(struct sbx_meta *meta)
{
	bool needed;

	spin_lock(&meta->lock);
	needed = sbx_drive_failed_since(meta->config.drive, meta->log->checked);
	spin_unlock(&meta->lock);
	return needed;
}

bool sbx_meta_is_behind(const struct sbx_meta *meta)
{
	return meta->config.handover->behind;
}

unsigned long sbx_meta_rechecks(const struct sbx_meta *meta)
{
	return READ_ONCE(meta->log->rechecks);
}
