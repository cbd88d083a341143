// SPDX-License-Identifier: GPL-2.0
/* The drive is not held while a program asks for a key. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/advice.h"
#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/base/values.h"
#include "core/capture.h"
#include "core/close.h"
#include "core/entry.h"
#include "core/mapping/mapping.h"

#define POLL_US 200000

struct attach {
	const struct tab_entry *entry;
	const struct entry_request *request;
	const char *name;
	char *drive;
	bool resumes;		/* the volume is open, but locked */
	time_t deadline;	/* 0 for none */
};

static time_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec;
}

static time_t deadline_of(const struct tab_entry *entry, unsigned int wait)
{
	if (!entry->option[TAB_WAIT])
		return now() + wait;
	return entry->value[TAB_WAIT] ? now() + (time_t)entry->value[TAB_WAIT] : 0;
}

static struct error *find_drive(struct attach *attach)
{
	struct error *err = tab_device_path(attach->entry, &attach->drive);

	if (!err && !attach->drive)
		return fail(STATUS_DEVICE, "There is no drive %s.", attach->entry->device);
	return err;
}

static struct error *find_counter(struct attach *attach)
{
	struct sbx_counter_spec spec = attach->entry->counter;

	return counter_locate(&spec);
}

static struct error *find_key_file(struct attach *attach)
{
	const char *path = attach->entry->key_file;

	if (access(path, R_OK))
		return fail_errno(errno, "Cannot open the key file %s", path);
	return NULL;
}

/* It may start what the wait is for, such as an array that lacks a member. */
static void pause_or_help(const struct attach *attach, const char *name)
{
	const char *const words[] = { attach->request ? attach->request->meanwhile : NULL, name, NULL };
	struct capture capture;

	if (!words[0]) {
		usleep(POLL_US);
		return;
	}
	sleep(1);
	if (!failed(error_report(capture_run(&capture, words))))
		capture_wipe(&capture);
}

static struct error *wait_for(struct attach *attach, struct error *(*find)(struct attach *attach),
			      const char *what, const char *name)
{
	bool announced = false;
	struct error *err;

	for (;;) {
		err = find(attach);
		if (!err || err->cause == CAUSE_NO_PART || err->cause == CAUSE_AMBIGUOUS ||
		    (attach->deadline && now() >= attach->deadline))
			return err;
		error_free(err);
		if (!announced)
			remark("Waiting for the %s %s.", what, name);
		announced = true;
		pause_or_help(attach, name);
	}
}

void entry_apply(const struct tab_entry *entry, struct table_settings *settings)
{
	if (!settings->has_counter && entry->option[TAB_COUNTER]) {
		settings->has_counter = true;
		settings->counter_is_listed = true;
		settings->counter = entry->counter;
	}
	if (!settings->has_seal && entry->option[TAB_SEAL]) {
		settings->has_seal = true;
		settings->seal = entry->value[TAB_SEAL];
	}
	/* These two exclude each other, and the one that was typed wins. */
	if (settings->has_seal && settings->seal == SEAL_AT_FLUSH)
		settings->has_seal = !settings->allow_unsealed;
	else if (entry->option[TAB_ALLOW_UNSEALED])
		settings->allow_unsealed = true;
	if (!settings->access.rpmb_key_file)
		settings->access.rpmb_key_file = entry->option[TAB_RPMB_KEY_FILE];
	if (entry->option[TAB_READONLY])
		settings->readonly = true;
	if (entry->option[TAB_DISCARD])
		settings->allow_discards = true;
	settings->cache = settings->cache ?: entry->value[TAB_CACHE];
	settings->background_rate = settings->background_rate ?: entry->value[TAB_BACKGROUND_RATE];
}

static struct error *try_open(const struct attach *attach, const struct key_source *key)
{
	struct open_request request = attach->request->open;
	struct error *err;

	request.drive = request.drive ?: attach->drive;
	request.key = *key;
	entry_apply(attach->entry, &request.settings);
	advice_repeat("rpmb-key-file", request.settings.access.rpmb_key_file);
	if (attach->resumes)
		err = resume_volume(attach->name, key, &request.settings.access);
	else
		err = open_volume(&request, attach->name);
	/* The next wait or question must be open to Ctrl-C again, and one may be pending. */
	error_report(err);
	interrupt_allow();
	return err;
}

struct key_source entry_key_source(const struct tab_entry *entry, const char *path)
{
	return (struct key_source){
		.master_file = entry->option[TAB_VOLUME_KEY] ? path : NULL,
		.file.path = path,
		.file.offset = entry->value[TAB_KEYFILE_OFFSET],
		.file.size = entry->value[TAB_KEYFILE_SIZE],
		.file.size_name = "keyfile-size",
		.slot = tab_number(entry, TAB_KEY_SLOT, KEYSLOT_ANY),
		.tries = 1,
	};
}

static struct key_source entry_key(const struct attach *attach, const char *path)
{
	struct key_source key = entry_key_source(attach->entry, path);

	if (attach->request->open.key.slot != KEYSLOT_ANY)
		key.slot = attach->request->open.key.slot;
	return key;
}

/* An advised command takes no key from the entry, so it must name that. */
static struct error *try_plain_key_file(const struct attach *attach, const struct key_source *key)
{
	const struct tab_entry *entry = attach->entry;
	struct error *err;

	advice_repeat(key->master_file ? "volume-key-file" : "key-file", entry->key_file);
	advice_repeat("keyfile-offset", entry->option[TAB_KEYFILE_OFFSET]);
	advice_repeat("keyfile-size", entry->option[TAB_KEYFILE_SIZE]);
	err = try_open(attach, key);
	advice_forget();
	return err;
}

/* Also wipes @capture, whose path @key has. */
static struct error *try_captured(const struct attach *attach, const struct key_source *key,
				  struct capture *capture)
{
	struct error *err;

	if (capture_size(capture))
		err = try_open(attach, key);
	else
		err = error_set_cause(fail(STATUS_DENIED, "The passphrase is empty."),
				      CAUSE_WRONG_KEY);
	capture_wipe(capture);
	return err;
}

static struct error *try_key_file(struct attach *attach)
{
	const struct tab_entry *entry = attach->entry;
	const char *const decrypt[] = { "systemd-creds", "decrypt", entry->key_file, "-", NULL };
	struct key_source key = entry_key(attach, entry->key_file);
	struct capture capture;
	struct error *err;

	/* A drive may be late, but an ordinary file is there by now or never. */
	if (!strncmp(entry->key_file, "/dev/", strlen("/dev/")))
		err = wait_for(attach, find_key_file, "key", entry->key_file);
	else
		err = find_key_file(attach);
	if (err)
		return error_set_cause(err, CAUSE_BAD_KEY_FILE);
	if (!entry->option[TAB_CREDENTIAL])
		return try_plain_key_file(attach, &key);

	err = capture_run(&capture, decrypt);
	if (err)
		return error_set_cause(err, CAUSE_BAD_KEY_FILE);
	key = entry_key(attach, capture.file.path);
	return try_captured(attach, &key, &capture);
}

/* Whoever says --no-tokens wants to be asked. */
static bool is_headless(const struct attach *attach)
{
	return attach->entry->option[TAB_HEADLESS] &&
	       attach->request->open.key.tokens != TOKENS_NEVER;
}

/* With no question but for a PIN, and none at all if the entry is headless. */
static struct error *try_tokens(const struct attach *attach, struct key_source key)
{
	if (key.tokens == TOKENS_NEVER)
		return error_set_cause(fail(STATUS_DENIED, "%s", ""), CAUSE_WRONG_KEY);
	key.ask = NULL;
	key.ask_pin = NULL;
	if (!is_headless(attach))
		key.pin_program = attach->request->askpass;
	return try_open(attach, &key);
}

static struct error *try_passphrases(const struct attach *attach)
{
	const struct tab_entry *entry = attach->entry;
	const struct entry_request *request = attach->request;
	uint64_t tries = tab_number(entry, TAB_TRIES, DEFAULT_TRIES);	/* 0 for no limit */
	struct key_source key = request->open.key;
	char question[NAME_MAX];
	const char *const words[] = { request->askpass, question, NULL };
	struct capture capture;
	struct error *err;

	/* The passphrase that stands in for a key file is in another slot. */
	if (!entry->key_file && key.slot == KEYSLOT_ANY)
		key.slot = tab_number(entry, TAB_KEY_SLOT, KEYSLOT_ANY);
	if (!request->has_tries)
		key.tries = tries ?: MAX_TRIES;
	if (entry->option[TAB_NO_TOKENS])
		key.tokens = TOKENS_NEVER;
	if (!request->askpass && !is_headless(attach))
		return try_open(attach, &key);
	err = try_tokens(attach, key);
	if (!error_is(err, CAUSE_WRONG_KEY))
		return err;
	if (is_headless(attach))
		return error_add(err, "No passphrase is asked for, since the entry is headless.");
	error_free(err);

	snprintf(question, sizeof(question), "Enter passphrase for %s:", attach->name);
	key.file.path = capture.file.path;
	for (;;) {
		err = capture_run(&capture, words);
		if (err)
			return error_set_status(err, STATUS_DENIED);
		err = try_captured(attach, &key, &capture);
		if (!error_is(err, CAUSE_WRONG_KEY) || (tries && !--tries))
			return err;
		error_free(error_report(err));
	}
}

/* A passphrase is asked for only if the fault is the key's. */
static struct error *open_with_some_key(struct attach *attach)
{
	const struct key_source *given = &attach->request->open.key;
	struct error *err;

	if (given->master_file || given->keyring_name || given->file.path || given->has_token ||
	    given->tokens == TOKENS_ONLY)
		return try_open(attach, given);
	if (!attach->entry->key_file)
		return try_passphrases(attach);
	err = try_key_file(attach);
	if (!error_is(err, CAUSE_WRONG_KEY) && !error_is(err, CAUSE_BAD_KEY_FILE))
		return err;
	/* A master key's entry may be for a volume that has no slots. */
	if (is_headless(attach) && attach->entry->option[TAB_VOLUME_KEY])
		return error_set_status(err, STATUS_DENIED);
	error_free(error_report(err));
	return try_passphrases(attach);
}

struct error *entry_find_drive(const struct tab_entry *entry, unsigned int wait, char **path)
{
	struct attach attach = { .entry = entry, .deadline = deadline_of(entry, wait) };
	struct error *err = wait_for(&attach, find_drive, "drive", entry->device);

	*path = attach.drive;
	return err;
}

struct error *entry_find_drive_now(const struct tab_entry *entry, char **path)
{
	struct attach attach = { .entry = entry };
	struct error *err = find_drive(&attach);

	*path = attach.drive;
	return err;
}

static struct error *find_named_drive(struct attach *attach)
{
	struct drive drive;
	struct error *err = drive_open(&drive, attach->request->open.drive, 0);

	drive_close(&drive);
	return err;
}

/* Unless it is to wait, the open itself says what is missing. It may need no part for that. */
static struct error *wait_for_hardware(struct attach *attach)
{
	const struct open_request *open = &attach->request->open;
	const struct tab_entry *entry = attach->entry;
	struct error *err;

	if (open->drive && !entry->option[TAB_WAIT])
		return NULL;
	if (open->drive)
		err = wait_for(attach, find_named_drive, "drive", open->drive);
	else
		err = wait_for(attach, find_drive, "drive", entry->device);
	if (err || !entry->option[TAB_COUNTER] || open->settings.has_counter ||
	    open->settings.ignore_counter)
		return err;
	return wait_for(attach, find_counter, "counter", entry->option[TAB_COUNTER]);
}

struct error *entry_open(const struct tab_entry *entry, const struct entry_request *request,
			 const char *name)
{
	struct attach attach = {
		.entry = entry,
		.request = request,
		.name = name,
		.deadline = deadline_of(entry, request->wait),
	};
	struct error *err = wait_for_hardware(&attach);

	if (!err)
		err = open_with_some_key(&attach);
	advice_forget();
	free(attach.drive);
	return err;
}

struct error *entry_resume(const struct tab_entry *entry, const struct entry_request *request)
{
	struct attach attach = {
		.entry = entry,
		.request = request,
		.name = entry->name,
		.resumes = true,
		.deadline = now() + request->wait,
	};

	return open_with_some_key(&attach);
}

/*
 * Gives the entry for @name, which may be NULL, or else for the drive, or NULL.
 * Call tab_free() afterwards, even on failure.
 */
static struct error *look_up(struct tab *tab, const struct open_request *request, const char *name,
			     const struct tab_entry **entry)
{
	const struct table_settings *settings = &request->settings;
	struct error *err = tab_load(tab);
	struct volume volume;

	/* A bad line may be the one that names the counter. */
	if (err && !settings->has_counter && !settings->ignore_counter)
		return err;
	error_free(error_report(err));
	*entry = name ? tab_find(tab, name) : NULL;
	if (*entry || !tab->entries)
		return NULL;
	if (!failed(volume_find(&volume, request->drive, 0)))
		*entry = tab_find_drive(tab, &volume);
	volume_close(&volume);
	return NULL;
}

struct error *entry_open_listed(const struct entry_request *request, const char *name)
{
	const struct tab_entry *entry = NULL;
	struct error *err;
	struct tab tab;

	err = mapping_name(&name);
	if (err)
		return err;
	err = look_up(&tab, &request->open, name, &entry);
	if (!err)
		err = entry ? entry_open(entry, request, name) : open_volume(&request->open, name);
	tab_free(&tab);
	return err;
}

struct error *entry_open_by_hand(const struct open_request *request, uint64_t *sectors,
				 char line[DEVMAPPER_LINE])
{
	struct open_request listed = *request;
	const struct tab_entry *entry = NULL;
	struct tab tab;
	struct error *err = look_up(&tab, request, NULL, &entry);

	if (entry)
		entry_apply(entry, &listed.settings);
	if (entry && entry->option[TAB_READONLY])
		remark("The entry %s is read-only, so load the table read-only.", entry->name);
	if (!err)
		err = open_by_hand(&listed, sectors, line);
	tab_free(&tab);
	return err;
}
