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

/* Any slot will do but those of the last durable commit, and one copy is enough to go on. */
int sbx_ring_write(struct sbx_log *log, unsigned int copies)
{
	struct sbx_meta *meta = log->meta;
	unsigned int slots = meta->config.super->ring_slots, failures = 0, tried;
	struct sbx_ring *ring = &log->ring;
	u64 written = 0;
	int r = -EIO;

	lockdep_assert_held(&log->commit_lock);
	for (tried = 0; tried < slots && copies && failures < MOST_FAILURES; tried++) {
		unsigned int slot = ring->next_slot;

		ring->next_slot = (slot + 1) % slots;
		if (ring->current_slots & BIT_ULL(slot))
			continue;
		r = sbx_drive_block(meta->config.drive, REQ_OP_WRITE | REQ_FUA,
				    SBX_RING_START + slot, ring->block);
		if (r) {
			failures += r != -ENOSPC;
		} else {
			written |= BIT_ULL(slot);
			copies--;
		}
	}
	if (!written)
		return r;
	ring->current_slots = written;
	ring->foreign &= ~written;
	ring->blank &= ~written;
	memcpy(meta->config.handover->durable, ring->block->mac, SBX_HASH_SIZE);
	return 0;
}

static int zero_ring_slots(struct sbx_log *log, u64 slots)
{
	lockdep_assert_held(&log->commit_lock);
	if (WARN_ON_ONCE(slots & log->ring.current_slots))
		return -EIO;
	while (slots) {
		unsigned int slot = __ffs64(slots), count;
		int r;

		for (count = 0; slots && __ffs64(slots) == slot + count; count++)
			slots &= slots - 1;
		r = sbx_drive_zero(log->meta->config.drive,
				   (SBX_RING_START + slot) * SBX_BLOCK_SECTORS,
				   count * SBX_BLOCK_SECTORS);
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
	int r = -EIO;

	mutex_lock(&log->commit_lock);
	if (ring->foreign &&
	    (zero_ring_slots(log, ring->foreign) || sbx_drive_flush(meta->config.drive)))
		goto unlock;
	sbx_super_repair(meta->config.super, meta->config.drive, ring->spill[0]);
	memset(ring->spill[0], 0, SBX_BLOCK_SIZE);
	r = 0;
unlock:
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
