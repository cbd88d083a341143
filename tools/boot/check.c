// SPDX-License-Identifier: GPL-2.0
/*
 * Finds entries that parse, but could never open. What is absent or out of reach just now
 * may be there at boot, and a passphrase may stand in for a key: those are only warned of.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "boot/boot.h"
#include "core/base/facts.h"
#include "core/base/parts.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/entry.h"
#include "core/mapping/name.h"
#include "core/volume/geometry.h"

static bool opens_by_itself(const struct tab_entry *entry)
{
	return !entry->option[TAB_NOAUTO];
}

static bool is_same_device(const char *one, const char *other)
{
	dev_t number = block_device_number(one);

	return !strcmp(one, other) || (number && number == block_device_number(other));
}

static bool share_counter(const struct sbx_counter_spec *one, const struct sbx_counter_spec *other)
{
	if (one->kind != other->kind || one->kind == SBX_COUNTER_NONE)
		return false;
	if (one->kind == SBX_COUNTER_DEV)
		return is_same_device(one->device, other->device) &&
		       one->location < other->location + SBX_DEV_SECTORS &&
		       other->location < one->location + SBX_DEV_SECTORS;
	return counter_is_same_place(one, other) ||
	       (one->location == other->location && !strcmp(one->device, other->device));
}

/* An entry that opens only on demand may be another way to open the same volume. */
static struct error *check_against(const struct tab_entry *entry, const struct tab_entry *earlier)
{
	if (!opens_by_itself(entry) || !opens_by_itself(earlier))
		return NULL;
	if (is_same_device(entry->device, earlier->device))
		return fail(STATUS_USAGE, "Line %u opens that drive already.", earlier->line->number);
	/* A copy is read beside its origin. */
	if (share_counter(&entry->counter, &earlier->counter) && !entry->option[TAB_READONLY] &&
	    !earlier->option[TAB_READONLY])
		return fail(STATUS_USAGE,
			    "That counter's place is taken by line %u: each volume needs its own.",
			    earlier->line->number);
	return NULL;
}

static bool is_node_of(const char *path, const struct tab_entry *entry)
{
	char node[NAME_PATH_SIZE];

	return path && !strcmp(path, mapping_path(entry->name, node));
}

/* Whether @lower must be open first. */
static bool lies_on(const struct tab_entry *entry, const struct tab_entry *lower)
{
	return is_node_of(entry->device, lower) || is_node_of(entry->key_file, lower) ||
	       (entry->counter.kind == SBX_COUNTER_DEV && is_node_of(entry->counter.device, lower));
}

/* Entries open in order without systemd. No circle of needs can keep to that order. */
static struct error *check_order(const struct tab_entry *entry, const struct tab_entry *lower)
{
	unsigned int line = lower->line->number;

	if (!lies_on(entry, lower))
		return NULL;
	if (lower == entry)
		return fail(STATUS_USAGE, "%s needs itself to be open first.", entry->name);
	if (entry->option[TAB_INITRAMFS] && !lower->option[TAB_INITRAMFS])
		return fail(STATUS_USAGE, "%s needs %s, which the initramfs does not open.",
			    entry->name, lower->name);
	if (line > entry->line->number)
		return fail(STATUS_USAGE, "%s needs %s, so put it after line %u.", entry->name,
			    lower->name, line);
	return NULL;
}

static struct error *check_text(const struct tab *tab, const struct tab_entry *entry)
{
	const struct tab_entry *other;
	struct error *err = NULL;

	if (entry->counter.kind == SBX_COUNTER_DEV &&
	    is_same_device(entry->device, entry->counter.device))
		return fail(STATUS_USAGE, "The counter must be on another drive than the volume.");
	if (entry->option[TAB_INITRAMFS] && entry->device[0] == '/' && !boot_is_device(entry->device))
		return fail(STATUS_USAGE, "The initramfs has no %s: name a drive.", entry->device);
	for (other = tab->entries; other && !err; other = other->next) {
		err = check_order(entry, other);
		if (!err && other->line->number < entry->line->number)
			err = check_against(entry, other);
	}
	return err;
}

static struct error *doubt(const struct tab_entry *entry, struct error *err)
{
	if (err)
		warning("line %u does not open as things are: %s", entry->line->number, err->message);
	error_free(err);
	return NULL;
}

static bool has_token(const struct tab_entry *entry, const struct volume *volume)
{
	struct json_object *tokens;
	bool found;

	if (entry->option[TAB_NO_TOKENS] || entry->option[TAB_VOLUME_KEY] || !volume->keyslots)
		return false;
	tokens = parts.slots->describe_tokens(volume->keyslots);
	found = json_object_array_length(tokens);
	json_object_put(tokens);
	return found;
}

static struct error *check_key(const struct tab_entry *entry, struct volume *volume)
{
	const struct key_source key = entry_key_source(entry, entry->key_file);
	struct error *err;

	if (!entry->option[TAB_VOLUME_KEY]) {
		err = volume_need_keyslots(volume);
		if (!err)
			err = parts.slots->need_usable(volume->keyslots,
						       entry->key_file ? KEYSLOT_ANY : key.slot);
		if (err)
			return err;
	}
	if (!entry->key_file && entry->option[TAB_HEADLESS] && !has_token(entry, volume))
		return fail(STATUS_USAGE, "%s is headless, but has no key file and no token.",
			    entry->name);
	if (!entry->key_file)
		return NULL;
	if (access(entry->key_file, R_OK))
		return doubt(entry, fail_errno(errno, "Cannot open the key file %s", entry->key_file));
	if (entry->option[TAB_CREDENTIAL])
		return NULL;
	err = unlock_volume(volume, &key);
	/* A passphrase or a token may stand in. */
	if (volume->keyslots && (!entry->option[TAB_HEADLESS] || has_token(entry, volume)))
		return doubt(entry, err);
	return err;
}

static struct error *check_volume(const struct tab_entry *entry, struct volume *volume)
{
	char own[ESCAPED_SIZE(SBX_COUNTER_TEXT)];
	struct sbx_disk_commit commit;
	struct error *err;

	err = geometry_check(volume);
	if (err)
		return err;
	err = commit_newest(volume, &commit);
	if (err)
		return err;
	if (!commit_bound_to(volume, &entry->counter, &commit))
		return fail(STATUS_COUNTER, "%s is bound to the counter %s, not to %s.",
			    volume->drive.path,
			    print_escaped(own, commit.counter_text, SBX_COUNTER_TEXT),
			    entry->option[TAB_COUNTER]);
	return check_key(entry, volume);
}

static struct error *check_drive(const struct tab_entry *entry)
{
	struct volume volume;
	struct error *err;
	char *path;

	err = entry_find_drive_now(entry, &path);
	if (err)
		return err->status == STATUS_DEVICE ? doubt(entry, err) : err;
	if (eaccess(path, R_OK)) {
		warning("line %u is checked only in part, since %s may not be read.",
			entry->line->number, path);
		goto out;
	}
	err = volume_find(&volume, path, 0);
	if (!err)
		err = check_volume(entry, &volume);
	volume_close(&volume);
out:
	free(path);
	return err;
}

static struct error *check_counter(const struct tab_entry *entry)
{
	const char *key_file = entry->option[TAB_RPMB_KEY_FILE];
	struct sbx_counter_spec spec = entry->counter;
	struct error *err = counter_locate(&spec);

	if (error_is(err, CAUSE_NO_PART))
		return err;
	if (!err && key_file && access(key_file, R_OK))
		err = fail_errno(errno, "Cannot open the key file %s", key_file);
	return doubt(entry, err);
}

struct error *boot_check_line(const struct tab *tab, const struct tab_entry *entry)
{
	struct error *err;

	err = boot_check_entry(entry);
	if (err)
		return err;
	err = check_text(tab, entry);
	if (err)
		return err;
	err = check_counter(entry);
	if (err)
		return err;
	return check_drive(entry);
}

struct error *boot_check(void)
{
	const struct tab_entry *entry;
	struct tab tab;
	struct error *err, *first = error_report(tab_load(&tab));

	for (entry = tab.entries; entry; entry = entry->next) {
		err = error_set_status(boot_check_line(&tab, entry), STATUS_USAGE);
		if (!err)
			inform("Line %u is good: %s.", entry->line->number, entry->name);
		first = error_join(first, error_report(tab_blame(err, &tab, entry)));
	}
	tab_free(&tab);
	return first;
}
