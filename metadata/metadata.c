// SPDX-License-Identifier: GPL-2.0
/* The life cycle of a volume's metadata, and its status. */

#include "core.h"

static int allocate(struct sbx_meta *meta)
{
	const struct sbx_meta_config *config = &meta->config;

	spin_lock_init(&meta->lock);
	init_waitqueue_head(&meta->landed);
	INIT_LIST_HEAD(&meta->for_place.waiters);
	INIT_LIST_HEAD(&meta->for_room.waiters);
	/* A nugget's epoch starts at 0, which must be long past. */
	meta->epoch = 2;
	meta->durable = 1;
	sbx_seal_init(meta);

	meta->queue = alloc_workqueue("sbx-meta/%s", WQ_MEM_RECLAIM | WQ_UNBOUND, 0, config->name);
	meta->cache = sbx_cache_create(config->drive,
				       config->options->cache_kib / (SBX_BLOCK_SIZE / 1024));
	meta->state = kvzalloc(sizeof(*meta->state), GFP_KERNEL);
	meta->root = sbx_block_alloc(GFP_KERNEL);
	if (!meta->queue || !meta->cache || !meta->state || !meta->root)
		return -ENOMEM;
	return sbx_nugget_pool_init(meta) ?:
	       sbx_list_init(&meta->list, config->super->spill_slots) ?:
	       sbx_commit_init(meta) ?: sbx_fold_init(meta);
}

struct sbx_meta *sbx_meta_load(const struct sbx_meta_config *config, const struct sbx_keys *keys,
			       const u8 chip_key[SBX_KEY_SIZE])
{
	struct sbx_meta *meta = kzalloc(sizeof(*meta), GFP_KERNEL);
	int r;

	if (!meta)
		return ERR_PTR(-ENOMEM);
	meta->config = *config;
	meta->keys = keys;
	r = allocate(meta) ?: sbx_ring_recover(meta, chip_key) ?: sbx_replay(meta);
	if (r) {
		sbx_meta_free(meta);
		return ERR_PTR(r);
	}
	memcpy(config->lineage->durable, meta->ring.block->mac, SBX_HASH_SIZE);
	memcpy(config->lineage->attempted, meta->ring.block->mac, SBX_HASH_SIZE);
	config->lineage->known = true;
	return meta;
}

void sbx_meta_free(struct sbx_meta *meta)
{
	unsigned int i;

	if (!meta)
		return;
	if (meta->queue)
		destroy_workqueue(meta->queue);
	sbx_meta_set_keys(meta, NULL, NULL);
	for (i = 0; i < SBX_MAX_REGIONS; i++)
		sbx_region_free(meta->regions[i]);
	sbx_fold_exit(meta);
	sbx_commit_exit(meta);
	sbx_list_exit(&meta->list);
	mempool_exit(&meta->nugget_pool);
	kfree(meta->root);
	kvfree(meta->state);
	sbx_cache_destroy(meta->cache);
	kfree(meta);
}

int sbx_meta_set_keys(struct sbx_meta *meta, const struct sbx_keys *keys,
		      const u8 chip_key[SBX_KEY_SIZE])
{
	meta->keys = keys;
	if (!meta->config.counter)
		return 0;
	if (keys)
		return sbx_seal_bind(meta, meta->ring.block->binding.id, chip_key);
	sbx_counter_set_keys(meta->config.counter, NULL);
	return 0;
}

int sbx_meta_open(struct sbx_meta *meta)
{
	struct sbx_lineage *lineage = meta->config.lineage;
	int r;

	if (meta->config.read_only)
		return 0;
	r = sbx_seal_open(meta) ?: sbx_ring_purge(meta);
	if (r) {
		/* No write has been taken, so another try loses none. */
		WRITE_ONCE(lineage->failed, false);
		return r;
	}
	sbx_super_repair(meta->config.super, meta->config.drive, meta->ring.spill[0]);
	memset(meta->ring.spill[0], 0, SBX_BLOCK_SIZE);
	return 0;
}

void sbx_meta_start(struct sbx_meta *meta)
{
	if (meta->config.read_only)
		return;
	spin_lock(&meta->lock);
	meta->running = true;
	sbx_seal_resume(meta);
	spin_unlock(&meta->lock);
}

void sbx_meta_stop(struct sbx_meta *meta)
{
	bool was_running;

	spin_lock(&meta->lock);
	was_running = meta->running;
	WRITE_ONCE(meta->running, false);
	spin_unlock(&meta->lock);
	if (!was_running)
		return;
	cancel_work_sync(&meta->fold_work);
	cancel_delayed_work_sync(&meta->commit_work);
	sbx_seal_close(meta);
}

void sbx_meta_status(struct sbx_meta *meta, struct sbx_meta_status *status)
{
	const struct sbx_seal *seal = &meta->seal;
	unsigned int i, crypt;

	memset(status, 0, sizeof(*status));
	spin_lock(&meta->lock);
	status->sectors = le64_to_cpu(meta->state->sectors);
	status->version = seal->version;
	if (seal->newest != seal->sealed)
		status->unsealed_seconds = (jiffies - seal->since) / HZ + 1;
	status->seal_errors = seal->errors;
	status->commits = meta->commits;
	status->folds = meta->generation;
	status->merges = meta->merges;
	sbx_for_each_region(meta, i) {
		status->spares += meta->regions[i]->spares.count;
		status->free_spares += meta->regions[i]->spares.nr_free;
		for (crypt = 1; crypt < SBX_MAX_CRYPTS; crypt++)
			status->flakes[crypt] += le64_to_cpu(meta->state->region[i].flakes[crypt]);
	}
	spin_unlock(&meta->lock);
}
