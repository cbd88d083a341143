// SPDX-License-Identifier: GPL-2.0
/*
 * How a table comes by its metadata. The first recovers it from the drive. A
 * reload takes it over in memory, so that neither a failing drive nor an absent
 * counter can lose its uncommitted writes, or leave the device suspended.
 */

#include <linux/random.h>

#include "../volume.h"

static struct sbx_meta_config config_of(struct sbx_volume *volume)
{
	return (struct sbx_meta_config){
		.name = volume->name,
		.drive = &volume->drive,
		.super = &volume->super,
		.spec = &volume->options.counter,
		.counter = volume->counter,
		.options = &volume->options.meta,
		.lineage = sbx_lineage_of(volume),
		.hooks = &volume->hooks,
		.refusal = &volume->refusal,
		.ciphers = volume->cipher,
		.read_only = volume->read_only,
	};
}

static int check_length(struct sbx_volume *volume, struct sbx_meta *meta)
{
	struct sbx_meta_status status;

	sbx_meta_status(meta, &status);
	if (volume->ti->len <= status.sectors)
		return 0;
	return sbx_deny(volume, EINVAL, "the table is longer than the volume's %llu sectors",
			status.sectors);
}

static int check_against(struct sbx_volume *volume, struct sbx_volume *last)
{
	enum sbx_override_kind override = volume->options.meta.override;
	const struct sbx_counter_spec *ours = &volume->options.counter;
	const struct sbx_counter_spec *theirs = &last->options.counter;

	if (override != SBX_OVERRIDE_REBIND && override != SBX_OVERRIDE_IGNORE &&
	    last->options.meta.override != SBX_OVERRIDE_IGNORE &&
	    (ours->kind != theirs->kind || ours->location != theirs->location))
		return sbx_deny(volume, SBX_ECOUNTER, "the volume is bound to another counter");
	return check_length(volume, last->meta);
}

int sbx_check_reload(struct sbx_volume *volume)
{
	return sbx_visit_predecessor(volume, false, check_against);
}

static void drop_policy(struct sbx_volume *volume)
{
	sbx_ciphers_drop(volume);
	kvfree(volume->pins);
	volume->pins = NULL;
}

static int load_policy(struct sbx_volume *volume, struct sbx_meta *meta)
{
	volume->policy = sbx_meta_policy(meta);
	volume->pins = sbx_pins_load(volume, meta);
	if (!volume->pins)
		return -ENOMEM;
	return check_length(volume, meta) ?: sbx_ciphers_load(volume, meta);
}

/* The last table is suspended for good, and the core destroys it once this resume is over. */
static int take_over(struct sbx_volume *volume, struct sbx_volume *last)
{
	struct sbx_meta_config config = config_of(volume);
	struct sbx_meta *meta = last->meta;
	int r;

	if (!sbx_meta_can_move(meta, &config))
		return 0;
	volume->same_drive = sbx_same_place(volume, last) &&
			     (!last->unconfirmed || last->same_drive);
	r = load_policy(volume, meta) ?:
	    sbx_meta_move(meta, &config, volume->keys, volume->secrets.chip, volume->same_drive);
	if (r) {
		drop_policy(volume);
		return r;
	}
	volume->unconfirmed = true;
	WRITE_ONCE(last->meta, NULL);
	/* Pairs with sbx_volume_meta(). */
	smp_store_release(&volume->meta, meta);
	return 0;
}

/* All that can refuse the volume comes before its first write. */
static int recover(struct sbx_volume *volume)
{
	struct sbx_meta_config config = config_of(volume);
	struct sbx_meta *meta;
	int r;

	/* Going back to the last commit under a mounted filesystem would return old data as new. */
	if (config.lineage->behind)
		return sbx_deny(volume, EIO,
				"the last table had writes that it could not commit; close and reopen");
	meta = sbx_meta_load(&config, volume->keys, volume->secrets.chip);
	if (IS_ERR(meta))
		return PTR_ERR(meta);
	r = load_policy(volume, meta) ?: sbx_meta_open(meta);
	if (r) {
		drop_policy(volume);
		sbx_meta_free(meta);
		return r;
	}
	/* Pairs with sbx_volume_meta(). */
	smp_store_release(&volume->meta, meta);
	return 0;
}

int sbx_volume_open(struct sbx_volume *volume)
{
	int r;

	if (volume->meta && !volume->unconfirmed)
		return 0;
	/* First, since a refusal after it loses nothing. */
	r = volume->meta ? 0 : sbx_visit_predecessor(volume, true, take_over);
	/* Keycounts are random, and a pad must never repeat. */
	if (!r && !volume->read_only)
		r = wait_for_random_bytes();
	r = r ?: sbx_register_writer(volume);
	if (r)
		return r;
	if (!volume->meta)
		return recover(volume);

	r = sbx_meta_confirm(volume->meta, volume->same_drive);
	if (r)
		return r;
	volume->unconfirmed = false;
	/* After a read-only table this needs the counter. Reads can go on without it. */
	sbx_meta_open(volume->meta);
	return 0;
}
