// SPDX-License-Identifier: GPL-2.0
/* A table's life cycle: load, resume, suspend and unload. It also connects the parts' hooks. */

#include "internal.h"

static struct sbx_volume *volume_of(const struct sbx_table *table)
{
	return container_of(table, struct sbx_volume, table);
}

static void event_work(struct work_struct *work)
{
	dm_table_event(container_of(work, struct sbx_volume, event_work)->ti->table);
}

static void hook_event(const struct sbx_table *table)
{
	schedule_work(&volume_of(table)->event_work);
}

static void hook_accessed(const struct sbx_table *table, u64 nugget, struct sbx_mask read)
{
	sbx_forward_note_access(volume_of(table)->parts.jobs, nugget, read);
}

static void hook_damaged(const struct sbx_table *table, u64 nugget)
{
	sbx_heal_note_damage(volume_of(table)->parts.jobs, nugget);
}

static void hook_forged(const struct sbx_table *table, sector_t sector, unsigned int flakes)
{
	sbx_alarm_raise(volume_of(table), sector, flakes);
}

static void hook_async_crypt(const struct sbx_table *table)
{
	sbx_io_widen_lanes(volume_of(table)->parts.io);
}

static void hook_rekeyed(const struct sbx_table *table)
{
	sbx_forget_other_key(volume_of(table));
}

static const struct sbx_hooks part_hooks = {
	.event = hook_event,
	.accessed = hook_accessed,
	.damaged = hook_damaged,
	.forged = hook_forged,
	.async_crypt = hook_async_crypt,
	.rekeyed = hook_rekeyed,
};

static void metadata_needs_merges(struct sbx_meta_hooks *hooks)
{
	sbx_io_wake_merger(container_of(hooks, struct sbx_volume, meta_hooks)->parts.io);
}

static void metadata_has_news(struct sbx_meta_hooks *hooks)
{
	sbx_raise_event(&container_of(hooks, struct sbx_volume, meta_hooks)->table);
}

static void metadata_is_forged(struct sbx_meta_hooks *hooks, u64 nugget)
{
	struct sbx_volume *volume = container_of(hooks, struct sbx_volume, meta_hooks);

	sbx_alarm_raise(volume, sbx_flake_sector(&volume->table, nugget, 0), 1);
}

static void metadata_has_opened(struct sbx_meta_hooks *hooks)
{
	struct sbx_volume *volume = container_of(hooks, struct sbx_volume, meta_hooks);

	sbx_raise_event(&volume->table);
	sbx_jobs_poll(volume->parts.jobs);
}

static int open_drive(struct sbx_volume *volume, const char *path)
{
	struct sbx_table *table = &volume->table;
	struct dm_target *ti = volume->ti;
	struct sbx_drive *drive;
	struct sbx_keys *keys;
	int r;

	ti->error = "Cannot open the drive";
	r = dm_get_device(ti, path, dm_table_get_mode(ti->table), &volume->dev);
	if (r)
		return r;
	ti->error = "Cannot allocate: no memory, or no SHA-256";
	drive = sbx_drive_create(volume->dev->bdev, table->options.offset, table->name);
	if (IS_ERR(drive))
		return PTR_ERR(drive);
	table->drive = drive;
	r = sbx_super_read(&table->super, drive, volume->given.master, &ti->error);
	if (r)
		return r;
	keys = sbx_super_unlock(table->super.disk, volume->given.master);
	if (IS_ERR(keys))
		return PTR_ERR(keys);
	volume->keys = keys;

	ti->error = "The table's start and length must be whole flakes";
	return IS_ALIGNED(ti->begin | ti->len, 1U << sbx_flake_sectors_shift(table)) ? 0 : -EINVAL;
}

static int open_counter(struct sbx_volume *volume)
{
	const struct sbx_options *options = &volume->table.options;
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

static int create_parts(struct sbx_parts *parts, const struct sbx_table *table)
{
	parts->table = table;
	parts->policy = sbx_policy_create(table);
	if (!parts->policy)
		return -ENOMEM;
	parts->io = sbx_io_create(table, parts->policy);
	if (!parts->io)
		return -ENOMEM;
	parts->jobs = sbx_jobs_create(table, parts->policy, parts->io);
	return parts->jobs ? 0 : -ENOMEM;
}

static int load_table(struct sbx_volume *volume, unsigned int argc, char **argv)
{
	struct sbx_table *table = &volume->table;
	struct dm_target *ti = volume->ti;
	int r;

	r = sbx_options_parse(&table->options, argc - 2, argv + 2, table->read_only, &ti->error);
	if (r)
		return r;
	r = sbx_given_keys_load(volume, argv[0], &volume->given, &ti->error);
	if (r)
		return r;
	r = open_drive(volume, argv[1]);
	if (r)
		return r;
	r = open_counter(volume);
	if (r)
		return r;

	ti->error = "Cannot allocate the volume";
	r = create_parts(&volume->parts, table);
	if (r)
		return r;
	r = sbx_register(volume);
	if (r == -SBX_EINUSE)
		ti->error = "This drive is mapped already, or a copy of it has been for writing";
	else if (r == -SBX_EROLLBACK)
		ti->error = "The drive holds another volume than the live table's";
	if (r)
		return r;
	ti->error = "The table does not fit the open volume";
	return sbx_check_reload(volume);
}

struct sbx_volume *sbx_volume_create(struct dm_target *ti, unsigned int argc, char **argv)
{
	struct sbx_volume *volume;
	int r;

	ti->error = "Cannot allocate the volume";
	r = sbx_list_target(ti);
	if (r)
		return ERR_PTR(r);
	volume = kzalloc(sizeof(*volume), GFP_KERNEL);
	if (!volume) {
		sbx_unlist_target(ti);
		return ERR_PTR(-ENOMEM);
	}
	volume->table.name = dm_table_device_name(ti->table);
	volume->table.read_only = !sbx_table_is_writable(ti->table);
	volume->table.control = &volume->control;
	volume->table.hooks = &part_hooks;
	volume->ti = ti;
	volume->meta_hooks.merge = metadata_needs_merges;
	volume->meta_hooks.event = metadata_has_news;
	volume->meta_hooks.forged = metadata_is_forged;
	volume->meta_hooks.opened = metadata_has_opened;
	mutex_init(&volume->control.lock);
	spin_lock_init(&volume->lock);
	INIT_WORK(&volume->event_work, event_work);
	sbx_alarm_init(volume);
	sbx_gate_init(&volume->gate);
	sbx_park_init(&volume->park);

	r = load_table(volume, argc, argv);
	if (r) {
		sbx_volume_destroy(volume);
		return ERR_PTR(r);
	}
	ti->error = NULL;
	return volume;
}

/* Also takes a volume that is half built. */
void sbx_volume_destroy(struct sbx_volume *volume)
{
	struct dm_target *ti = volume->ti;

	sbx_unregister(volume);
	sbx_park_flush(volume);
	/* First, since the last work items may still be returning. */
	sbx_io_destroy(volume->parts.io);
	sbx_meta_free(volume->table.meta);
	sbx_alarm_exit(volume);
	cancel_work_sync(&volume->event_work);
	sbx_jobs_destroy(volume->parts.jobs);
	sbx_policy_destroy(volume->parts.policy);

	sbx_keys_destroy(volume->keys);
	sbx_given_keys_free(&volume->given);
	sbx_counter_close(volume->counter);
	sbx_super_free(&volume->table.super);
	sbx_drive_destroy(volume->table.drive);
	if (volume->dev)
		dm_put_device(ti, volume->dev);
	sbx_options_free(&volume->table.options);
	kfree(volume);
	sbx_unlist_target(ti);
}

int sbx_volume_preresume(struct sbx_volume *volume)
{
	const struct dm_target *ti = volume->ti;
	bool last = ti->begin + ti->len == dm_table_get_size(ti->table);
	int r;

	WRITE_ONCE(volume->resuming, true);
	sbx_control_lock(&volume->table);
	volume->refusal = (struct sbx_refusal){};
	if (!volume->keys)
		r = sbx_deny(&volume->table, EAGAIN, "cannot resume: the key is wiped");
	else
		r = sbx_volume_open(volume);
	if (!r)
		volume->refusal = (struct sbx_refusal){};
	sbx_control_unlock(&volume->table);
	sbx_alarm_note_refusal(volume, r);
	/* If a later target refuses, no hook would clear it. */
	if (r || !last)
		WRITE_ONCE(volume->resuming, false);
	return r;
}

void sbx_volume_start(struct sbx_volume *volume)
{
	sbx_assert_control(&volume->table);
	sbx_gate_watch(volume);
	sbx_meta_start(volume->table.meta);
	volume->table.active = true;
}

void sbx_volume_resume(struct sbx_volume *volume)
{
	sbx_control_lock(&volume->table);
	sbx_volume_expect_suspend(volume, false);
	/* The core lets `key wipe` in between the two hooks. Then every bio fails. */
	if (volume->keys) {
		volume->resumed = true;
		sbx_volume_start(volume);
		sbx_jobs_update(volume->parts.jobs);
	}
	sbx_control_unlock(&volume->table);
	WRITE_ONCE(volume->resuming, false);
}

void sbx_volume_expect_suspend(struct sbx_volume *volume, bool coming)
{
	struct sbx_meta *meta = sbx_volume_meta(volume);

	WRITE_ONCE(volume->table.suspending, coming);
	if (meta)
		sbx_meta_hurry(meta, SBX_HURRY_SUSPEND, coming);
}

void sbx_volume_stop(struct sbx_volume *volume, bool for_good)
{
	bool was_active;

	mutex_lock(&volume->control.lock);
	was_active = volume->table.active;
	volume->table.active = false;
	mutex_unlock(&volume->control.lock);
	if (!was_active)
		return;

	/* Trims and merges may still need the metadata. */
	mutex_lock(&volume->control.lock);
	sbx_io_stop(volume->parts.io);
	sbx_meta_stop(volume->table.meta, for_good);
	mutex_unlock(&volume->control.lock);

	/* Last, since a merge can wake a job. None takes a step once the table is inactive. */
	sbx_jobs_stop(volume->parts.jobs);
}

void sbx_volume_suspend(struct sbx_volume *volume)
{
	mutex_lock(&volume->control.lock);
	volume->resumed = false;
	mutex_unlock(&volume->control.lock);
	sbx_park_flush(volume);
	sbx_volume_stop(volume, !sbx_has_heir(volume));
}

struct sbx_volume_shape sbx_volume_shape(const struct sbx_volume *volume)
{
	const struct sbx_table *table = &volume->table;

	return (struct sbx_volume_shape){
		.dev = volume->dev,
		.offset = table->options.offset,
		.sector_size = sbx_sector_size(table),
		.flake_size = sbx_flake_size(table),
		.nugget_sectors = sbx_nugget_sectors(table),
		.per_bio_size = sbx_per_bio_size(),
		.allows_discards = table->options.allow_discards,
	};
}
