// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/close.h"
#include "core/mapping/fault.h"
#include "core/mapping/refusal.h"
#include "core/mapping/sleep.h"
#include "core/mapping/turn.h"
#include "core/system/depend.h"

/* dmsetup takes no turns, and may be loading or resuming a table. That gets a few seconds. */
#define WIPE_TRIES	100
#define WIPE_PAUSE_US	50000

/* A module that predates the message can tell only of a table that is loaded already. */
static bool is_only_table(const struct mapping *mapping)
{
	char *reply;
	int error = mapping_send(mapping, &reply, "key others");
	bool only = error ? error == EINVAL : !strcmp(reply, "0");

	free(reply);
	return only;
}

/* Returns 0 or an errno, which is EINVAL if somebody else got in between. */
static int wipe_once(struct mapping *mapping)
{
	/* A filesystem whose flush fails for want of the counter would stop, and so would this. */
	bool flush = !mapping_field_is(mapping, "counter_state", "failing");
	int error;

	/* The sources go first, so that no new table can copy a key from them. */
	error = devmapper_suspend(mapping->name, flush);
	if (error)
		return error;
	error = mapping_send(mapping, NULL, "key wipe");
	if (error)
		return error;
	mapping_drop_key(mapping);
	error = devmapper_clear(mapping->name);
	if (error)
		return error;
	return is_only_table(mapping) ? 0 : EINVAL;
}

/* Leaves the status in @mapping as the one that proves it. */
static struct error *wipe_keys(struct mapping *mapping)
{
	const struct devmapper_device *device = &mapping->status;
	struct error *err;
	int tries, error;

	for (tries = 0; tries < WIPE_TRIES; tries++) {
		error = wipe_once(mapping);
		if (error && error != EINVAL)
			return fail_errno(error, "Cannot suspend %s and wipe its keys",
					  mapping->name);
		err = mapping_refresh(mapping);
		if (err)
			return err;
		if (!error && device->suspended && !device->has_inactive_table &&
		    mapping_is(mapping, "locked"))
			return NULL;
		usleep(WIPE_PAUSE_US);
	}
	return fail(STATUS_BUSY,
		    "The keys of %s are not all wiped: another program is changing its table.\n"
		    "Run this again when that has ended.", mapping->name);
}

struct error *suspend_volume(const char *name, bool force)
{
	struct mapping mapping;
	struct error *err = mapping_claim(&mapping, name);
	bool was_locked, was_running, old_fault;
	char text[FAULT_TEXT];

	if (err)
		return err;
	was_locked = mapping_is(&mapping, "locked");
	was_running = !mapping.status.suspended;
	if (was_running && !force && depend_self(mapping.status.number))
		return fail(STATUS_BUSY,
			    "%s holds this command or its libraries, so nothing could resume it.\n"
			    "To wipe its keys for sleep, see lock-on-sleep in strongboxtab(5).",
			    mapping.name);
	if (was_running)
		sleep_settle_above(&mapping);
	interrupt_defer();
	/*
	 * Suspending seals, but only the status tells how that went. A fault that is
	 * there already may be that of a write which was refused, and has cost nothing.
	 */
	old_fault = fault_is_shown(&mapping) && !mapping_send(&mapping, NULL, "seal") &&
		    !failed(mapping_refresh(&mapping)) && fault_is_shown(&mapping);
	/* Even a locked volume may have been given a table with a key since. */
	err = wipe_keys(&mapping);
	if (err) {
		if (was_running && !mapping_is(&mapping, "locked"))
			devmapper_resume(mapping.name);
		return err;
	}
	sleep_skip_sync();
	if (was_locked)
		return fail(STATUS_USAGE, "%s is suspended already.", mapping.name);
	err = fault_report_end(&mapping, "suspended with its keys wiped",
			       fault_cause(&mapping, text), old_fault,
			       !mapping_number(&mapping, "unsealed"));
	if (!err)
		inform("%s is suspended, and its keys are wiped.", mapping.name);
	return err;
}

static struct error *restart(const struct mapping *mapping, const struct table *table)
{
	struct devmapper_refusal refusal = {};
	char hex[HEX_SIZE(SBX_KEY_SIZE)];

	interrupt_defer();
	refusal.error = mapping_send(mapping, NULL, "key set %s", table_key(table, hex));
	explicit_bzero(hex, sizeof(hex));
	if (refusal.error)
		return refusal_explain(table, mapping->name, &refusal);
	refusal.at_resume = true;
	refusal.error = devmapper_resume(mapping->name);
	if (!refusal.error)
		return NULL;
	mapping_send(mapping, NULL, "key wipe");
	return refusal_explain(table, mapping->name, &refusal);
}

static struct error *need_suspended(const struct mapping *mapping)
{
	if (!mapping->status.suspended)
		return fail(STATUS_USAGE, "%s is not suspended.", mapping->name);
	return NULL;
}

static struct error *find_beneath(const struct mapping *mapping, struct table *table)
{
	char path[PATH_MAX];
	struct error *err;

	err = mapping_drive_path(mapping, path);
	if (err)
		return err;
	err = volume_find(table->volume, path, 0);
	if (err)
		return err;
	if (table->volume->offset != mapping->offset * SECTOR_SIZE)
		return fail(STATUS_DEVICE,
			    "%s has an offset of its own: use dmsetup's `key set` message.",
			    mapping->name);
	if (strstr(mapping->options, "ignore_counter"))
		return NULL;
	return counter_parse(&table->counter, mapping->counter);
}

/* The drive may have failed to take the superblock of a rekey that the module has begun. */
static struct error *follow_rekey(const struct mapping *mapping, struct table *table)
{
	struct volume *volume = table->volume;
	struct table bare = *table;
	struct error *err;

	if (!volume->next_master || mapping_number(mapping, "rekeys") == le32toh(volume->super.rekeys))
		return NULL;
	memcpy(volume->keys->master, volume->next_master, SBX_KEY_SIZE);
	/* The chip's key is loaded already, from under the old one. */
	bare.counter.kind = SBX_COUNTER_NONE;
	err = table_load_keys(&bare, NULL, KEY_FOR_PROCESS);
	memcpy(table->key, bare.key, sizeof(table->key));
	return err;
}

static struct error *restore_keys(struct mapping *mapping, const struct key_source *key,
				  const struct counter_access *access)
{
	const struct table_settings settings = { .access = *access };
	struct volume volume = {};
	struct table table;
	struct error *err;

	turn_end();
	table_init(&table, &volume, &settings);
	table.name = mapping->name;
	table.is_live = true;
	err = find_beneath(mapping, &table);
	if (err)
		goto out;
	err = table_unlock(&table, key);
	if (err)
		goto out;
	err = mapping_reclaim(mapping);
	if (err)
		goto out;
	err = need_suspended(mapping);
	if (err)
		goto out;
	/* It only picks among copies of the RPMB key: the module judges the drive. */
	commit_bound_to(&volume, &table.counter, &table.commit);
	err = table_load_keys(&table, NULL, KEY_FOR_PROCESS);
	if (err)
		goto out;
	err = follow_rekey(mapping, &table);
	if (err)
		goto out;
	err = restart(mapping, &table);
out:
	volume_close(&volume);
	return err;
}

struct error *resume_volume(const char *name, const struct key_source *key,
			    const struct counter_access *access)
{
	struct mapping mapping;
	struct error *err;
	int error;

	err = mapping_claim(&mapping, name);
	if (err)
		return err;
	err = need_suspended(&mapping);
	if (err)
		return err;
	if (mapping_is(&mapping, "locked")) {
		err = restore_keys(&mapping, key, access);
		if (err)
			return err;
	} else {
		error = devmapper_resume(mapping.name);
		if (error)
			return fail_errno(error, "Cannot resume %s", mapping.name);
	}
	sleep_restore_sync();
	inform("%s is running again.", mapping.name);
	return NULL;
}
