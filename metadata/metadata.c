// SPDX-License-Identifier: GPL-2.0
/* The life cycle of a volume's metadata: it puts the parts together, and starts and stops them. */

#include "internal.h"

#define OPEN_RETRY_DELAY (5 * HZ)

static const struct sbx_log_hooks log_hooks = {
	.recheck = sbx_recheck,
	.fold_is_due = sbx_fold_schedule,
	.commits_work_again = sbx_fold_end_rest,
	.next_change = sbx_provision_start,
};

static void meta_open_work(struct work_struct *work)
{
	struct sbx_meta *meta = container_of(to_delayed_work(work), struct sbx_meta, open_work);
	int r = sbx_meta_open(meta, NULL);

	spin_lock(&meta->lock);
	if (!r)
		meta->config.hooks->opened(meta->config.hooks);
	else if (meta->running)
		queue_delayed_work(SBX_SEAL_QUEUE, &meta->open_work, OPEN_RETRY_DELAY);
	spin_unlock(&meta->lock);
}

static int allocate_to_write(struct sbx_meta *meta, const struct sbx_meta_config *config)
{
	int r;

	if (config->read_only)
		return 0;
	r = sbx_seal_allocate(meta, config);
	if (r)
		return r;
	r = sbx_fold_allocate(meta);
	if (r)
		return r;
	return sbx_recheck_allocate(meta);
}

static int create_meta_parts(struct sbx_meta *meta)
{
	if (sbx_tree_create(meta, sbx_substitute_block) || sbx_log_create(meta, &log_hooks) ||
	    sbx_placer_create(meta) || sbx_fold_create(meta))
		return -ENOMEM;
	return allocate_to_write(meta, &meta->config);
}

struct sbx_meta *sbx_meta_load(const struct sbx_meta_config *config, const struct sbx_keys *keys,
			       const u8 chip_key[SBX_KEY_SIZE], struct sbx_refusal *refusal)
{
	struct sbx_meta *meta = kzalloc(sizeof(*meta), GFP_KERNEL);
	int r;

	if (!meta)
		return ERR_PTR(-ENOMEM);
	meta->config = *config;
	meta->keys = keys;
	meta->refuges.head_end = config->super->head.end;
	mutex_init(&meta->fold_lock);
	mutex_init(&meta->substitute_lock);
	spin_lock_init(&meta->lock);
	INIT_DELAYED_WORK(&meta->open_work, meta_open_work);

	r = create_meta_parts(meta);
	if (r)
		goto free;
	r = sbx_meta_recover(meta, chip_key, refusal);
	if (r)
		goto free;
	return meta;

free:
	sbx_meta_free(meta);
	return ERR_PTR(r);
}

void sbx_meta_free(struct sbx_meta *meta)
{
	unsigned int i;

	if (!meta)
		return;
	WARN_ON_ONCE(meta->running);
	sbx_meta_set_keys(meta, NULL, NULL);
	for (i = 0; i < SBX_MAX_REGIONS; i++)
		sbx_region_free(meta->regions[i]);
	sbx_fold_destroy(meta);
	sbx_placer_destroy(meta);
	sbx_log_destroy(meta);
	sbx_tree_destroy(meta);
	kfree(meta);
}

int sbx_meta_set_keys(struct sbx_meta *meta, const struct sbx_keys *keys,
		      const u8 chip_key[SBX_KEY_SIZE])
{
	meta->keys = keys;
	if (!meta->config.counter)
		return 0;
	if (keys)
		return sbx_seal_set_keys(meta, chip_key);
	sbx_counter_set_keys(meta->config.counter, NULL);
	return 0;
}

bool sbx_meta_can_move(const struct sbx_meta *meta, const struct sbx_meta_config *config)
{
	const struct sbx_disk_binding *binding = sbx_log_binding(meta);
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
	int r;

	if (WARN_ON_ONCE(meta->running))
		return -EBUSY;
	r = allocate_to_write(meta, config);
	if (r)
		return r;
	/* The last table can go on with the new, empty cache if the next step fails. */
	r = sbx_tree_move(meta, config);
	if (r)
		return r;
	meta->config = *config;
	r = sbx_meta_set_keys(meta, keys, chip_key);
	if (r) {
		meta->config = last;
		meta->keys = last_keys;
		return r;
	}

	/* A copy of the drive may lack whatever was not flushed. */
	faults.flushes += !same_drive;
	sbx_drive_set_faults(config->drive, faults);
	sbx_drive_load_substitutes(config->drive, sbx_meta_state(meta));
	spin_lock(&meta->lock);
	if (!sbx_log_moved(meta))
		WRITE_ONCE(meta->opened, false);
	spin_unlock(&meta->lock);
	return 0;
}

int sbx_meta_confirm(struct sbx_meta *meta, bool same_drive)
{
	if (!same_drive || !meta->opened) {
		int r = sbx_state_check(meta);

		if (r)
			return r;
	}
	return sbx_log_confirm(meta, !same_drive);
}

/*
 * A commit that was withheld after a crash has a version of counter + 1 at
 * most. Two seals put it behind the counter for good.
 */
int sbx_meta_open(struct sbx_meta *meta, struct sbx_refusal *refusal)
{
	int r;

	if (meta->config.read_only || meta->opened)
		return 0;
	/* First, or the loss of one copy could bring back the key from before a rekey. */
	sbx_log_repair_super(meta);
	sbx_log_drop_old_mark(meta);
	r = sbx_seal_to_open(meta, true, refusal);
	if (r)
		return r;
	sbx_provision_at_open(meta);
	r = sbx_seal_to_open(meta, false, refusal);
	if (r)
		return r;
	r = sbx_log_purge(meta);
	if (r)
		return r;

	spin_lock(&meta->lock);
	WRITE_ONCE(meta->opened, true);
	spin_unlock(&meta->lock);
	return 0;
}

void sbx_meta_start(struct sbx_meta *meta)
{
	if (meta->config.read_only)
		return;
	spin_lock(&meta->lock);
	WRITE_ONCE(meta->running, true);
	if (!meta->opened)
		queue_delayed_work(SBX_SEAL_QUEUE, &meta->open_work, OPEN_RETRY_DELAY);
	sbx_log_start(meta);
	sbx_fold_start(meta);
	spin_unlock(&meta->lock);
}

void sbx_meta_stop(struct sbx_meta *meta, bool for_good)
{
	bool was_running;

	spin_lock(&meta->lock);
	was_running = meta->running;
	WRITE_ONCE(meta->running, false);
	spin_unlock(&meta->lock);
	if (!was_running)
		return;
	cancel_delayed_work_sync(&meta->open_work);
	sbx_provision_wait(meta);
	sbx_fold_stop(meta);
	sbx_meta_recount(meta);
	sbx_log_stop(meta, for_good);
}

void sbx_meta_status(struct sbx_meta *meta, struct sbx_meta_status *status)
{
	memset(status, 0, sizeof(*status));
	spin_lock(&meta->lock);
	sbx_log_status(meta, status);
	sbx_place_status(meta, status);
	sbx_fold_status(meta, status);
	spin_unlock(&meta->lock);
}

int sbx_meta_module_init(void)
{
	int r = sbx_place_module_init();

	if (r)
		return r;
	r = sbx_tree_module_init();
	if (r)
		sbx_place_module_exit();
	return r;
}

void sbx_meta_module_exit(void)
{
	sbx_tree_module_exit();
	sbx_place_module_exit();
}
