// SPDX-License-Identifier: GPL-2.0
/*
 * How a table comes by its metadata. The first recovers it from the drive. A
 * reload takes it over in memory, so that neither a failing drive nor an absent
 * counter can lose its uncommitted writes, or leave the device suspended.
 */

#include <linux/delay.h>

#include "internal.h"

static struct sbx_meta_config meta_config_of(struct sbx_volume *volume)
{
	return (struct sbx_meta_config){
		.name = volume->table.name,
		.drive = volume->table.drive,
		.super = &volume->table.super,
		.spec = &volume->table.options.counter,
		.counter = volume->counter,
		.options = &volume->table.options.meta,
		.handover = sbx_handover_of(volume),
		.hooks = &volume->meta_hooks,
		.ciphers = sbx_policy_ciphers(volume->parts.policy),
		.read_only = volume->table.read_only,
	};
}

static int check_table_length(struct sbx_volume *volume, struct sbx_meta *meta)
{
	struct sbx_meta_status status;

	sbx_meta_status(meta, &status);
	if (volume->ti->len <= status.sectors)
		return 0;
	return sbx_deny(&volume->table, EINVAL,
			"the table is longer than the volume's %llu sectors", status.sectors);
}

/* It would go on under a key that the drive's superblock no longer has. */
static int check_key_is_current(struct sbx_volume *volume, struct sbx_volume *last)
{
	if (!memcmp(sbx_super_name(volume->table.super.disk),
		    sbx_super_name(last->table.super.disk), SBX_HASH_SIZE))
		return 0;
	return sbx_deny(&volume->table, SBX_EWRONGKEY, "the live table has another master key");
}

static int check_against_last(struct sbx_volume *volume, struct sbx_volume *last)
{
	enum sbx_override_kind override = volume->table.options.meta.override;
	const struct sbx_counter_spec *ours = &volume->table.options.counter;
	const struct sbx_counter_spec *theirs = &last->table.options.counter;

	if (override != SBX_OVERRIDE_REBIND && override != SBX_OVERRIDE_IGNORE &&
	    last->table.options.meta.override != SBX_OVERRIDE_IGNORE &&
	    (ours->kind != theirs->kind || ours->location != theirs->location))
		return sbx_deny(&volume->table, SBX_ECOUNTER,
				"the volume is bound to another counter");
	return check_key_is_current(volume, last) ?: check_table_length(volume, last->table.meta);
}

int sbx_check_reload(struct sbx_volume *volume)
{
	return sbx_visit_predecessor(volume, false, check_against_last);
}

/* If this or a later step fails, the caller drops the ciphers. */
static int load_policy(struct sbx_volume *volume, struct sbx_meta *meta)
{
	int r = sbx_policy_load(volume->parts.policy, meta);

	if (r)
		return r;
	r = check_table_length(volume, meta);
	if (r)
		return r;
	return sbx_ciphers_load(volume->parts.policy, meta, volume->keys, &volume->refusal);
}

/* A rekey may have ended since this table read the superblock. */
static int catch_up_with_rekey(struct sbx_volume *volume, const struct sbx_disk_super *theirs)
{
	struct sbx_disk_super *ours = volume->table.super.disk;

	if (sbx_super_has_old_master(ours) == sbx_super_has_old_master(theirs))
		return 0;
	if (sbx_super_has_old_master(theirs))
		return sbx_deny(&volume->table, SBX_EROLLBACK,
				"rolled back: the superblock has changed since this device was suspended");
	sbx_super_update(&volume->table.super, theirs);
	sbx_keys_drop_other(volume->keys);
	return 0;
}

/* The last table is suspended for good, and the core destroys it once this resume is over. */
static int take_metadata_over(struct sbx_volume *volume, struct sbx_volume *last)
{
	struct sbx_meta_config config = meta_config_of(volume);
	struct sbx_meta *meta = last->table.meta;
	int r = check_key_is_current(volume, last);

	volume->inherited = sbx_volume_counts(last);
	if (!r)
		r = catch_up_with_rekey(volume, last->table.super.disk);
	if (r || !sbx_meta_can_move(meta, &config))
		return r;
	volume->same_drive = sbx_same_place(volume, last) &&
			     (!last->unconfirmed || last->same_drive);
	r = load_policy(volume, meta);
	if (!r)
		r = sbx_meta_move(meta, &config, volume->keys, volume->given.chip,
				  volume->same_drive);
	if (r) {
		sbx_ciphers_drop(volume->parts.policy);
		return r;
	}
	volume->unconfirmed = true;
	WRITE_ONCE(last->table.meta, NULL);
	/* Pairs with sbx_volume_meta(). */
	smp_store_release(&volume->table.meta, meta);
	return 0;
}

static int check_mark(struct sbx_volume *volume, struct sbx_meta *meta, const u8 *token)
{
	const struct sbx_disk_mark *mark = &sbx_meta_state(meta)->mark;

	if (!sbx_meta_is_marked(meta) || memcmp(mark->token, token, sizeof(mark->token)))
		return sbx_deny(&volume->table, SBX_EROLLBACK,
				"the volume was changed while the system hibernated, or the image is an old one");
	/* The kernel that wrote the image went on from the same random state. */
	sbx_keycounts_diverge(mark->nonce);
	return 0;
}

/* All that can refuse the volume comes before its first write. @token may be NULL. */
static int recover_from_drive(struct sbx_volume *volume, const u8 *token)
{
	struct sbx_meta_config config = meta_config_of(volume);
	struct sbx_meta *meta;
	int r;

	/* Going back to the last commit under a mounted filesystem would return old data as new. */
	if (config.handover->behind)
		return sbx_deny(&volume->table, EIO,
				"the last table had writes that it could not commit; close and reopen");
	meta = sbx_meta_load(&config, volume->keys, volume->given.chip, &volume->refusal);
	if (IS_ERR(meta))
		return PTR_ERR(meta);
	r = token ? check_mark(volume, meta, token) : 0;
	if (!r)
		r = load_policy(volume, meta);
	if (!r)
		r = sbx_meta_open(meta, &volume->refusal);
	if (r) {
		sbx_ciphers_drop(volume->parts.policy);
		sbx_meta_free(meta);
		return r;
	}
	/* Pairs with sbx_volume_meta(). */
	smp_store_release(&volume->table.meta, meta);
	return 0;
}

int sbx_volume_open(struct sbx_volume *volume)
{
	int r;

	sbx_assert_control(&volume->table);
	if (volume->table.meta && !volume->unconfirmed)
		return 0;
	/* First, since a refusal after it loses nothing. */
	if (!volume->table.meta) {
		r = sbx_visit_predecessor(volume, true, take_metadata_over);
		if (r)
			return r;
	}
	/* Keycounts are random, and a pad must never repeat. */
	if (!volume->table.read_only) {
		r = sbx_keycounts_prepare();
		if (r)
			return r;
	}
	if (!volume->table.meta)
		return recover_from_drive(volume, NULL);

	r = sbx_meta_confirm(volume->table.meta, volume->same_drive);
	if (r)
		return r;
	volume->unconfirmed = false;
	/* After a read-only table this needs the counter. Reads can go on without it. */
	sbx_meta_open(volume->table.meta, NULL);
	return 0;
}

static int read_super_again(struct sbx_volume *volume)
{
	struct sbx_table *table = &volume->table;
	struct sbx_super now = {};
	char *error;
	int r = sbx_super_read(&now, table->drive, volume->given.master, &error);

	if (r)
		DMERR("%s: %s", table->name, error);
	else if (memcmp(sbx_super_name(now.disk), sbx_super_name(table->super.disk), SBX_HASH_SIZE))
		r = sbx_deny(table, SBX_EROLLBACK, "another volume has taken this one's place");
	else
		r = catch_up_with_rekey(volume, now.disk);
	sbx_super_free(&now);
	return r;
}

/* The boot kernel's jobs have gone on from where these were. */
static int renew_jobs(struct sbx_volume *volume)
{
	struct sbx_parts *parts = &volume->parts;
	struct sbx_jobs *fresh = sbx_jobs_create(parts->table, parts->policy, parts->io);
	struct sbx_jobs_status status;

	if (!fresh)
		return -ENOMEM;
	sbx_jobs_status(parts->jobs, &status);
	volume->inherited.job_errors += status.errors;
	volume->inherited.job_skips += status.skips;
	sbx_jobs_destroy(parts->jobs);
	parts->jobs = fresh;
	return 0;
}

static bool may_pass(int error)
{
	return error == -EIO || error == -ENOMEM || error == -SBX_ECOUNTER ||
	       error == -SBX_EDAMAGED;
}

int sbx_volume_take_up(struct sbx_volume *volume, const u8 token[SBX_ID_SIZE],
		       unsigned long deadline)
{
	struct sbx_handover *handover = sbx_handover_of(volume), before = *handover;
	struct sbx_meta *stale = volume->table.meta;
	int r;

	sbx_assert_control(&volume->table);
	/* It could set no mark, so its drive must be just as it was. Waking sees to that. */
	if (volume->table.read_only) {
		volume->same_drive = false;
		volume->unconfirmed = true;
		return 0;
	}

	/* The last work items may still be returning. */
	drain_workqueue(sbx_drive_queue(volume->table.drive));
	WRITE_ONCE(volume->table.meta, NULL);
	sbx_meta_free(stale);
	sbx_ciphers_drop(volume->parts.policy);
	/* The image is spent, so this is the only chance. The mark stays on meanwhile. */
	for (;;) {
		*handover = (struct sbx_handover){};
		r = renew_jobs(volume) ?: read_super_again(volume) ?:
		    recover_from_drive(volume, token);
		if (!may_pass(r) || time_after(jiffies, deadline))
			break;
		ssleep(1);
	}
	/* So that no resume or reload gives the changed drive to those who have the device open. */
	if (r)
		*handover = before;
	return r;
}
