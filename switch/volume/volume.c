// SPDX-License-Identifier: GPL-2.0
/* A volume's life cycle: load, resume, suspend and unload. */

#include "../volume.h"

static const char *const queue_names[SBX_QUEUES] = {
	[SBX_QUEUE_DISCARD] = "discard",
	[SBX_QUEUE_MERGE] = "merge",
	[SBX_QUEUE_READ] = "read",
	[SBX_QUEUE_WRITE] = "write",
	[SBX_QUEUE_SLOW] = "slow",
	[SBX_QUEUE_DONE] = "done",
};

static int create_queues(struct sbx_volume *volume)
{
	unsigned int i;

	for (i = 0; i < SBX_QUEUES; i++) {
		bool wide = i == SBX_QUEUE_MERGE || i == SBX_QUEUE_SLOW;

		if (i == SBX_QUEUE_DISCARD)
			volume->queue[i] = alloc_ordered_workqueue("sbx-%s/%s", WQ_MEM_RECLAIM,
								   queue_names[i], volume->name);
		else
			volume->queue[i] = alloc_workqueue("sbx-%s/%s", WQ_MEM_RECLAIM | WQ_UNBOUND,
							   wide ? SBX_WIDE_QUEUE :
							   clamp(num_online_cpus(), 2U, 256U),
							   queue_names[i], volume->name);
		if (!volume->queue[i])
			return -ENOMEM;
	}
	return 0;
}

static void event_work(struct work_struct *work)
{
	dm_table_event(container_of(work, struct sbx_volume, event_work)->ti->table);
}

static void metadata_has_news(struct sbx_meta_hooks *hooks)
{
	sbx_raise_event(container_of(hooks, struct sbx_volume, hooks));
}

static void metadata_has_opened(struct sbx_meta_hooks *hooks)
{
	struct sbx_volume *volume = container_of(hooks, struct sbx_volume, hooks);

	sbx_raise_event(volume);
	mod_delayed_work(system_unbound_wq, &volume->jobs.work, 0);
}

static int allocate(struct sbx_volume *volume)
{
	unsigned int shift = volume->super.flake_shift, flakes = 1U << volume->super.nugget_shift;

	volume->touches = sbx_touches_create();
	if (!volume->touches)
		return -ENOMEM;
	return create_queues(volume) ?: sbx_merge_init(volume) ?:
	       sbx_pool_init(&volume->read_pool, shift, 1, flakes) ?:
	       sbx_pool_init(&volume->write_pool, shift, SBX_SIDES, flakes) ?:
	       sbx_pool_init(&volume->jobs.pool, shift, 1, flakes);
}

static int open_drive(struct sbx_volume *volume, const char *path)
{
	struct dm_target *ti = volume->ti;
	struct sbx_keys *keys;
	int r;

	ti->error = "Cannot open the drive";
	r = dm_get_device(ti, path, dm_table_get_mode(ti->table), &volume->dev);
	if (r)
		return r;
	ti->error = "Cannot allocate: no memory, or no SHA-256";
	r = sbx_drive_init(&volume->drive, volume->dev->bdev, volume->options.offset) ?:
	    sbx_super_read(&volume->super, &volume->drive, volume->secrets.master, &ti->error);
	if (r)
		return r;
	keys = sbx_super_unlock(volume->super.disk, volume->secrets.master);
	if (IS_ERR(keys))
		return PTR_ERR(keys);
	volume->keys = keys;

	ti->error = "The table's start and length must be whole flakes";
	return IS_ALIGNED(ti->begin | ti->len, 1U << sbx_flake_sectors_shift(volume)) ? 0 : -EINVAL;
}

static int open_counter(struct sbx_volume *volume)
{
	const struct sbx_options *options = &volume->options;
	struct sbx_counter *counter;

	if (options->counter.kind == SBX_COUNTER_NONE ||
	    options->meta.override == SBX_OVERRIDE_IGNORE)
		return 0;
	counter = sbx_counter_open(volume->ti, &options->counter);
	if (IS_ERR(counter))
		return PTR_ERR(counter);
	volume->counter = counter;
	return sbx_counter_check_drive(counter, volume->ti, volume->dev->bdev);
}

static int construct(struct sbx_volume *volume, unsigned int argc, char **argv)
{
	struct dm_target *ti = volume->ti;
	int r;

	r = sbx_options_parse(&volume->options, argc - 2, argv + 2, volume->read_only,
			      &ti->error) ?:
	    sbx_secrets_load(volume, argv[0], &volume->secrets, &ti->error) ?:
	    open_drive(volume, argv[1]) ?: open_counter(volume);
	if (r)
		return r;
	r = allocate(volume) ?: sbx_register(volume);
	ti->error = r == -SBX_EINUSE ? "This volume, or a clone of it, is mapped already" :
		    r == -SBX_EROLLBACK ? "The drive holds another volume than the live table's" :
		    "Cannot allocate the volume";
	if (r)
		return r;
	ti->error = "The table does not fit the open volume";
	return sbx_check_reload(volume);
}

struct sbx_volume *sbx_volume_create(struct dm_target *ti, unsigned int argc, char **argv)
{
	struct sbx_volume *volume = kvzalloc(sizeof(*volume), GFP_KERNEL);
	int r;

	if (!volume) {
		ti->error = "Cannot allocate the volume";
		return ERR_PTR(-ENOMEM);
	}
	volume->ti = ti;
	volume->name = dm_table_device_name(ti->table);
	volume->read_only = !sbx_table_is_writable(ti->table);
	volume->hooks.event = metadata_has_news;
	volume->hooks.opened = metadata_has_opened;
	mutex_init(&volume->control);
	spin_lock_init(&volume->lock);
	INIT_WORK(&volume->event_work, event_work);
	sbx_io_init(volume);
	sbx_discard_init(volume);
	sbx_jobs_init(volume);

	r = construct(volume, argc, argv);
	if (r) {
		sbx_volume_destroy(volume);
		return ERR_PTR(r);
	}
	ti->error = NULL;
	return volume;
}

void sbx_volume_destroy(struct sbx_volume *volume)
{
	unsigned int i;

	sbx_unregister(volume);
	for (i = 0; i < SBX_QUEUES; i++)
		if (volume->queue[i])
			destroy_workqueue(volume->queue[i]);
	sbx_meta_free(volume->meta);
	cancel_work_sync(&volume->event_work);

	kvfree(volume->scrub);
	kvfree(volume->pins);
	kvfree(volume->touches);
	sbx_pool_exit(&volume->jobs.pool);
	sbx_pool_exit(&volume->write_pool);
	sbx_pool_exit(&volume->read_pool);
	sbx_pool_exit(&volume->merge.pool);
	sbx_ciphers_drop(volume);
	sbx_keys_destroy(volume->keys);
	sbx_secrets_free(&volume->secrets);
	sbx_counter_close(volume->counter);
	sbx_super_free(&volume->super);
	sbx_drive_exit(&volume->drive);
	if (volume->dev)
		dm_put_device(volume->ti, volume->dev);
	sbx_options_free(&volume->options);
	kvfree(volume);
}

int sbx_volume_preresume(struct sbx_volume *volume)
{
	int r = 0;

	sbx_control_lock(volume);
	volume->refusal = (struct sbx_refusal){};
	if (!volume->keys)
		r = sbx_deny(volume, EAGAIN, "cannot resume: the key is wiped");
	else
		r = sbx_volume_open(volume);
	if (!r)
		volume->refusal = (struct sbx_refusal){};
	sbx_control_unlock(volume);
	return r;
}

void sbx_volume_resume(struct sbx_volume *volume)
{
	sbx_control_lock(volume);
	sbx_volume_expect_suspend(volume, false);
	/* The core lets `key wipe` in between the two hooks. Then every bio fails. */
	if (volume->keys) {
		sbx_meta_start(volume->meta);
		volume->active = true;
		sbx_jobs_update(volume);
	}
	sbx_control_unlock(volume);
}

void sbx_volume_expect_suspend(struct sbx_volume *volume, bool coming)
{
	WRITE_ONCE(volume->suspending, coming);
}

void sbx_volume_suspend(struct sbx_volume *volume)
{
	bool was_active;

	mutex_lock(&volume->control);
	was_active = volume->active;
	volume->active = false;
	mutex_unlock(&volume->control);
	if (!was_active)
		return;

	/* Each of these may still need the ones after it. */
	mutex_lock(&volume->control);
	sbx_discard_stop(volume);
	cancel_work_sync(&volume->merge.work);
	sbx_meta_stop(volume->meta);
	mutex_unlock(&volume->control);

	sbx_retry_stop(volume);
	/* Last, since a merge can wake it. It takes no step once the volume is inactive. */
	cancel_delayed_work_sync(&volume->jobs.work);
}

unsigned int sbx_volume_flake_size(const struct sbx_volume *volume)
{
	return 1U << volume->super.flake_shift;
}

unsigned int sbx_volume_nugget_sectors(const struct sbx_volume *volume)
{
	return sbx_flake_sector(volume, 1, 0);
}

bool sbx_volume_allows_discards(const struct sbx_volume *volume)
{
	return volume->options.allow_discards;
}

struct dm_dev *sbx_volume_device(const struct sbx_volume *volume, sector_t *offset)
{
	*offset = volume->options.offset;
	return volume->dev;
}
