// SPDX-License-Identifier: GPL-2.0
/*
 * Changes of the superblock. A commit is valid only with the superblock of its own master
 * key. So the first commit under a new key goes to the ring, the superblock follows, and until
 * that has landed the commit is owed. Recovery finds the old pair or the new one.
 */

#include "internal.h"

/* One to overwrite, and one for a power cut to leave whole. */
#define COPIES_NEEDED	2

/* Between commits nothing uses it, but its reserved bytes must stay zeros. */
static void *borrow_scratch(struct sbx_log *log)
{
	lockdep_assert_held(&log->commit_lock);
	return log->ring.spill[0];
}

static void return_scratch(struct sbx_log *log)
{
	memset(log->ring.spill[0], 0, SBX_BLOCK_SIZE);
}

void sbx_log_repair_super(struct sbx_meta *meta)
{
	struct sbx_log *log = meta->log;

	mutex_lock(&log->commit_lock);
	/* It must not get to the drive ahead of its commit. */
	if (!log->ring.super_is_new) {
		sbx_super_repair(meta->config.super, meta->config.drive, borrow_scratch(log));
		return_scratch(log);
	}
	mutex_unlock(&log->commit_lock);
}

static int check_super_can_change(struct sbx_log *log)
{
	struct sbx_meta *meta = log->meta;
	struct sbx_ring *ring = &log->ring;

	if (ring->owed || ring->super_is_new)
		return sbx_refuse(meta, EIO, "cannot change the superblock while commits fail");
	ring->intact_supers = sbx_super_try_copies(meta->config.super, meta->config.drive,
						   borrow_scratch(log));
	return_scratch(log);
	if (hweight_long(ring->intact_supers) >= COPIES_NEEDED)
		return 0;
	sbx_drive_forgive(meta->config.drive, true);
	return sbx_refuse(meta, EIO,
			  "cannot change the superblock safely: fewer than two copies take writes");
}

int sbx_log_change_super(struct sbx_meta *meta, const struct sbx_disk_super *next,
			 struct sbx_keys *to_switch)
{
	struct sbx_log *log = meta->log;
	int r;

	lockdep_assert_held(&meta->fold_lock);
	mutex_lock(&log->commit_lock);
	r = check_super_can_change(log);
	if (r)
		goto unlock;
	sbx_super_update(meta->config.super, next);
	memcpy(log->ring.block->super_hash, sbx_super_name(next), SBX_HASH_SIZE);
	log->ring.super_is_new = true;
	if (to_switch)
		sbx_keys_switch(to_switch);

	spin_lock(&meta->lock);
	log->dirty = true;
	spin_unlock(&meta->lock);
unlock:
	mutex_unlock(&log->commit_lock);
	return r;
}

int sbx_log_store_super(struct sbx_log *log)
{
	const struct sbx_meta_config *config = &log->meta->config;
	struct sbx_ring *ring = &log->ring;
	int r;

	lockdep_assert_held(&log->commit_lock);
	if (!ring->super_is_new)
		return 0;
	r = sbx_super_store(config->super, config->drive, &ring->intact_supers);
	ring->super_is_new = r;
	return r;
}
