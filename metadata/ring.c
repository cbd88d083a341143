// SPDX-License-Identifier: GPL-2.0
/* Writing to the commit ring. */

#include "core.h"

/* Slots that one call tries in vain: when the whole drive fails, each may take a timeout. */
#define MOST_FAILURES 3

int sbx_ring_sign(struct sbx_meta *meta)
{
	struct sbx_disk_commit *block = meta->ring.block;
	u32 bytes;
	const u8 *body = sbx_commit_body(block, &bytes);
	int r;

	r = sbx_running_hash(meta->config.drive, meta->ring.body, body, bytes, block->body_hash) ?:
	    sbx_keys_mac(meta->keys, SBX_MAC_COMMIT, block, offsetof(struct sbx_disk_commit, mac),
			 block->mac);
	if (!r)
		memcpy(meta->config.lineage->attempted, block->mac, SBX_HASH_SIZE);
	return r;
}

/* Any slot will do but those of the last durable commit, and one copy is enough to go on. */
int sbx_ring_write(struct sbx_meta *meta, unsigned int copies)
{
	unsigned int slots = meta->config.super->ring_slots, failures = 0, tried;
	struct sbx_ring *ring = &meta->ring;
	u64 written = 0;
	int r = -EIO;

	lockdep_assert_held(&meta->commit_lock);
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
	memcpy(meta->config.lineage->durable, ring->block->mac, SBX_HASH_SIZE);
	return 0;
}

int sbx_ring_clear(struct sbx_meta *meta, u64 slots)
{
	unsigned int slot;
	int r = 0;

	lockdep_assert_held(&meta->commit_lock);
	while (!r && slots) {
		unsigned int count = 0;

		for (slot = __ffs64(slots); slots && __ffs64(slots) == slot + count; count++)
			slots &= slots - 1;
		r = sbx_drive_zero(meta->config.drive, (SBX_RING_START + slot) * SBX_BLOCK_SECTORS,
				   count * SBX_BLOCK_SECTORS);
	}
	return r;
}
