// SPDX-License-Identifier: GPL-2.0
/* Writing to the commit ring. */

#include "internal.h"

/* Slots that one call tries in vain: when the whole drive fails, each may take a timeout. */
#define MOST_FAILURES 3

int sbx_ring_sign(struct sbx_log *log)
{
	struct sbx_disk_commit *block = log->ring.block;
	struct sbx_meta *meta = log->meta;
	const u8 *body;
	u32 bytes;
	int r;

	lockdep_assert_held(&log->commit_lock);
	body = sbx_commit_body(block, &bytes);
	r = sbx_running_hash(meta->config.drive, log->ring.body, body, bytes, block->body_hash);
	if (r)
		return r;
	r = sbx_keys_mac(meta->keys, SBX_MAC_COMMIT, block, offsetof(struct sbx_disk_commit, mac),
			 block->mac);
	if (r)
		return r;
	memcpy(meta->config.handover->attempted, block->mac, SBX_HASH_SIZE);
	return 0;
}

/* Gives the first of @slots from the ring's next on, and moves that past it. */
static unsigned int take_next_slot(struct sbx_ring *ring, unsigned int count, u64 slots)
{
	u64 ahead = slots & GENMASK_ULL(SBX_MAX_RING - 1, ring->next_slot);
	unsigned int slot = __ffs64(ahead ? ahead : slots);

	ring->next_slot = (slot + 1) % count;
	return slot;
}

/* Two FUA writes cost two flushes on most flash. Gives the slots, or 0 if anything has failed. */
static u64 write_twice_and_flush(struct sbx_log *log, u64 untried)
{
	const struct sbx_super *super = log->meta->config.super;
	struct sbx_drive *drive = log->meta->config.drive;
	struct sbx_faults faults = sbx_drive_faults(drive);
	unsigned int first = log->ring.next_slot, second = (first + 1) % super->ring_slots;
	u64 slots = BIT_ULL(first) | BIT_ULL(second);
	u64 blocks[] = { sbx_ring_block(&super->head, first),
			 sbx_ring_block(&super->head, second) };
	struct sbx_batch batch;

	if (slots & ~untried || sbx_drive_refuses(drive, blocks[0]) ||
	    sbx_drive_refuses(drive, blocks[1]))
		return 0;
	sbx_batch_start(&batch);
	sbx_transfer_block(drive, &batch.transfer, REQ_OP_WRITE, blocks[0], log->ring.block);
	sbx_transfer_block(drive, &batch.transfer, REQ_OP_WRITE, blocks[1], log->ring.block);
	if (sbx_batch_wait(&batch) || sbx_drive_flush(drive) ||
	    sbx_drive_failed_since(drive, faults))
		return 0;
	log->ring.next_slot = (second + 1) % super->ring_slots;
	return slots;
}

/* Any slot will do but those of the last durable commit, and one copy is enough to go on. */
int sbx_ring_write(struct sbx_log *log, unsigned int copies)
{
	struct sbx_meta *meta = log->meta;
	const struct sbx_super *super = meta->config.super;
	struct sbx_drive *drive = meta->config.drive;
	struct sbx_ring *ring = &log->ring;
	u64 untried = GENMASK_ULL(super->ring_slots - 1, 0) & ~ring->current_slots, written = 0;
	unsigned int due = ring->next_slot, failures = 0;
	int r = -EIO;

	lockdep_assert_held(&log->commit_lock);
	if (copies == 2)
		written = write_twice_and_flush(log, untried);
	while (untried && hweight64(written) < copies && failures < MOST_FAILURES) {
		u64 far_off = written && super->head.far ? untried & ~sbx_ring_half(written) : 0;
		unsigned int slot = take_next_slot(ring, super->ring_slots,
						   far_off ? far_off : untried);
		u64 block = sbx_ring_block(&super->head, slot);

		untried &= ~BIT_ULL(slot);
		/* An open looks for a hidden commit only in the slot where it is due. */
		if (slot != due)
			copies = 2;
		if (sbx_drive_refuses(drive, block))
			continue;
		r = sbx_drive_put(drive, REQ_OP_WRITE | REQ_FUA, block, ring->block);
		if (!r)
			written |= BIT_ULL(slot);
		else if (r != -ENOSPC && (written || r != -SBX_EREFUSED))
			failures++;
	}
	if (!written) {
		sbx_drive_forgive(drive, true);
		return r == -SBX_EREFUSED ? -EIO : r;
	}
	ring->current_slots = written;
	ring->foreign &= ~written;
	ring->blank &= ~written;
	memcpy(meta->config.handover->durable, ring->block->mac, SBX_HASH_SIZE);
	return 0;
}

bool sbx_ring_may_close(struct sbx_log *log)
{
	const struct sbx_meta_config *config = &log->meta->config;
	struct sbx_ring *ring = &log->ring;
	bool found = false;
	u64 slots;

	mutex_lock(&log->commit_lock);
	slots = sbx_commit_phase(ring->block) == SBX_PHASE_CLOSED ? 0 : ring->current_slots;
	for (; slots && !found; slots &= slots - 1)
		found = !sbx_drive_block(config->drive, REQ_OP_READ,
					 sbx_ring_block(&config->super->head, __ffs64(slots)),
					 ring->spill[0]) &&
			!memcmp(ring->spill[0], ring->block, SBX_BLOCK_SIZE);
	memset(ring->spill[0], 0, SBX_BLOCK_SIZE);
	mutex_unlock(&log->commit_lock);
	return found;
}

static int zero_ring_slots(struct sbx_log *log, u64 slots)
{
	const struct sbx_head_layout *head = &log->meta->config.super->head;

	lockdep_assert_held(&log->commit_lock);
	if (WARN_ON_ONCE(slots & log->ring.current_slots))
		return -EIO;
	for (; slots; slots &= slots - 1) {
		int r = sbx_drive_erase_block(log->meta->config.drive,
					      sbx_ring_block(head, __ffs64(slots)));

		if (r)
			return r;
	}
	return 0;
}

/* Left alone, another binding's commits would name places that are about to be reused. */
int sbx_log_purge(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;
	struct sbx_ring *ring = &log->ring;
	int r = 0;

	mutex_lock(&log->commit_lock);
	if (ring->foreign &&
	    (zero_ring_slots(log, ring->foreign) || sbx_drive_flush(meta->config.drive)))
		r = -EIO;
	mutex_unlock(&log->commit_lock);
	return r;
}

int sbx_log_erase_past(struct sbx_meta *meta)
{
	u64 all = GENMASK_ULL(meta->config.super->ring_slots - 1, 0);
	struct sbx_log *log = meta->log;
	int r = -EIO;

	mutex_lock(&log->commit_lock);
	/* An owed commit may be in any slot, and may name any spill block. */
	if (!log->ring.owed)
		r = zero_ring_slots(log, all & ~log->ring.current_slots);
	if (!r)
		r = sbx_spill_erase_unused(log);
	mutex_unlock(&log->commit_lock);
	return r;
}

int sbx_log_provision(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;
	int r;

	mutex_lock(&log->commit_lock);
	r = zero_ring_slots(log, log->ring.blank);
	if (!r)
		r = sbx_spill_zero_unused(log);
	mutex_unlock(&log->commit_lock);
	return r;
}
