// SPDX-License-Identifier: GPL-2.0
/* The life cycle of a volume's metadata, and its status. */

#include "core.h"

#define OPEN_RETRY_DELAY (5 * HZ)

static struct sbx_cache *new_cache(const struct sbx_meta_config *config)
{
	return sbx_cache_create(config->drive,
				config->options->cache_kib / (SBX_BLOCK_SIZE / 1024));
}

static int allocate_to_write(struct sbx_meta *meta, const struct sbx_meta_config *config)
{
	return config->read_only ? 0 : sbx_fold_init(meta) ?: sbx_recheck_init(meta);
}

static void open_work(struct work_struct *work)
{
	struct sbx_meta *meta = container_of(to_delayed_work(work), struct sbx_meta, open_work);
	int r = sbx_meta_open(meta);

	spin_lock(&meta->lock);
	if (!r)
		meta->config.hooks->opened(meta->config.hooks);
	else if (meta->running)
		queue_delayed_work(meta->queue, &meta->open_work, OPEN_RETRY_DELAY);
	spin_unlock(&meta->lock);
}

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
	mutex_init(&meta->fold_lock);
	INIT_DELAYED_WORK(&meta->fold_work, sbx_fold_work);
	INIT_DELAYED_WORK(&meta->open_work, open_work);
	INIT_WORK(&meta->provision_work, sbx_provision_work);

	meta->queue = alloc_workqueue("sbx-meta/%s", WQ_MEM_RECLAIM | WQ_UNBOUND, 0, config->name);
	meta->cache = new_cache(config);
	meta->state = kvzalloc(sizeof(*meta->state), GFP_KERNEL);
	meta->root = sbx_block_alloc(GFP_KERNEL);
	if (!meta->queue || !meta->cache || !meta->state || !meta->root)
		return -ENOMEM;
	return sbx_nugget_pool_init(meta) ?:
	       sbx_list_init(&meta->list, config->super->spill_slots) ?:
	       sbx_commit_init(meta) ?: allocate_to_write(meta, config);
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
	meta->checked = sbx_drive_faults(config->drive);
	meta->seal.stale = config->read_only;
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
	sbx_recheck_exit(meta);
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

bool sbx_meta_can_move(const struct sbx_meta *meta, const struct sbx_meta_config *config)
{
	const struct sbx_disk_binding *binding = &meta->ring.block->binding;
	const struct sbx_meta_options *options = config->options;
	bool ignores = options->override == SBX_OVERRIDE_IGNORE;

	if (ignores || meta->config.options->override == SBX_OVERRIDE_IGNORE)
		return options->override == meta->config.options->override;
	return le32_to_cpu(binding->kind) == config->spec->kind &&
	       le64_to_cpu(binding->location) == config->spec->location &&
	       (options->override != SBX_OVERRIDE_REBIND ||
		!memcmp(binding->id, options->binding_id, SBX_ID_SIZE));
}

int sbx_meta_move(struct sbx_meta *meta, const struct sbx_meta_config *config,
		  const struct sbx_keys *keys, const u8 chip_key[SBX_KEY_SIZE], bool same_drive)
{
	struct sbx_faults faults = sbx_drive_faults(meta->config.drive);
	const struct sbx_meta_config last = meta->config;
	const struct sbx_keys *last_keys = meta->keys;
	struct sbx_cache *cache = new_cache(config);
	int r = cache ? allocate_to_write(meta, config) : -ENOMEM;

	meta->config = *config;
	r = r ?: sbx_meta_set_keys(meta, keys, chip_key);
	if (r) {
		meta->config = last;
		meta->keys = last_keys;
	} else {
		swap(meta->cache, cache);
	}
	sbx_cache_destroy(cache);
	if (r)
		return r;

	/* A copy of the drive may lack whatever was not flushed. */
	atomic_set(&config->drive->failed_writes, faults.writes);
	atomic_set(&config->drive->failed_flushes, faults.flushes + !same_drive);
	meta->ring.body->bytes = 0;
	/* While it only reads, the volume may be opened elsewhere, so it must be opened anew. */
	if (config->read_only && !config->lineage->behind &&
	    meta->durable + 1 == meta->epoch && meta->seal.covering == meta->seal.sealed) {
		meta->opened = false;
		meta->seal.stale = true;
	}
	/* The status counts for each table. Nothing compares generations while stopped. */
	meta->commits = 0;
	meta->generation = 0;
	meta->merges = 0;
	meta->lost_flakes = 0;
	meta->seal.errors = 0;
	return 0;
}

int sbx_meta_confirm(struct sbx_meta *meta, bool same_drive)
{
	int r = same_drive && meta->opened ? 0 : sbx_state_check(meta);

	return r ?: sbx_ring_confirm(meta, !same_drive);
}

/* Left alone, another binding's commits would name places that are about to be reused. */
static int purge_ring(struct sbx_meta *meta)
{
	struct sbx_ring *ring = &meta->ring;
	int r = 0;

	mutex_lock(&meta->commit_lock);
	if (ring->foreign)
		r = sbx_ring_clear(meta, ring->foreign) ?: sbx_drive_flush(meta->config.drive);
	if (!r) {
		sbx_super_repair(meta->config.super, meta->config.drive, ring->spill[0]);
		memset(ring->spill[0], 0, SBX_BLOCK_SIZE);
	}
	mutex_unlock(&meta->commit_lock);
	return r ? -EIO : 0;
}

/*
 * A commit that was withheld after a crash has a version of counter + 1 at
 * most. Two seals put it behind the counter for good.
 */
int sbx_meta_open(struct sbx_meta *meta)
{
	int r;

	if (meta->config.read_only || meta->opened)
		return 0;
	r = sbx_seal_to_open(meta);
	if (r)
		return r;
	sbx_provision_at_open(meta);
	r = sbx_seal_to_open(meta) ?: purge_ring(meta);
	spin_lock(&meta->lock);
	WRITE_ONCE(meta->opened, !r);
	spin_unlock(&meta->lock);
	return r;
}

bool sbx_meta_is_writable(const struct sbx_meta *meta)
{
	return !meta->config.read_only && READ_ONCE(meta->opened);
}

void sbx_meta_start(struct sbx_meta *meta)
{
	if (meta->config.read_only)
		return;
	spin_lock(&meta->lock);
	WRITE_ONCE(meta->running, true);
	if (!meta->opened)
		queue_delayed_work(meta->queue, &meta->open_work, OPEN_RETRY_DELAY);
	/* These take up what failed before the stop. */
	if (meta->dirty || meta->commit_error)
		sbx_start_commit(meta);
	if (meta->fold_error)
		queue_delayed_work(meta->queue, &meta->fold_work, 0);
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
	cancel_delayed_work_sync(&meta->open_work);
	flush_work(&meta->provision_work);
	cancel_delayed_work_sync(&meta->fold_work);
	cancel_delayed_work_sync(&meta->commit_work);
	sbx_meta_recount(meta);
	sbx_seal_close(meta);
	meta->config.lineage->behind = meta->opened && meta->list.end != meta->list.durable;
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
	status->error = meta->commit_error ?: meta->fold_error;
	status->lost_flakes = meta->lost_flakes;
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
