// SPDX-License-Identifier: GPL-2.0
/* Opens an entry of the strongboxtab. The drive is not held while a program asks for a key. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "boot/boot.h"
#include "boot/capture.h"
#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/base/sysfs.h"
#include "core/base/values.h"
#include "core/mapping/mapping.h"
#include "core/open.h"

#define DEFAULT_WAIT	90
#define POLL_US		200000

struct attach {
	const struct tab_entry *entry;
	const char *askpass;
	ask_fn *ask;
	char *drive;
	time_t deadline;	/* 0 for none */
};

static time_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec;
}

static struct error *find_drive(struct attach *attach)
{
	attach->drive = tab_device_path(attach->entry);
	if (!attach->drive)
		return fail(STATUS_DEVICE, "There is no drive %s.",
			    attach->entry->device);
	return NULL;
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

static struct error *wait_for(struct attach *attach, struct error *(*find)(struct attach *attach),
			      const char *what, const char *name)
{
	bool announced = false;
	struct error *err;

	for (;;) {
		err = find(attach);
		if (!err || err->cause == CAUSE_NO_PART ||
		    (attach->deadline && now() >= attach->deadline))
			return err;
		error_free(err);
		if (!announced)
			remark("Waiting for the %s %s.", what, name);
		announced = true;
		usleep(POLL_US);
	}
}

static struct error *try_open(const struct attach *attach, const struct key_source *key)
{
	const struct tab_entry *entry = attach->entry;
	const struct open_request request = {
		.drive = attach->drive,
		.settings = {
			.has_counter = true,
			.counter = entry->counter,
			.access.rpmb_key_file = entry->option[TAB_RPMB_KEY_FILE],
			.readonly = entry->option[TAB_READONLY],
			.allow_discards = entry->option[TAB_DISCARD],
			.has_seal = entry->option[TAB_SEAL],
			.seal = entry->value[TAB_SEAL],
			.cache = entry->value[TAB_CACHE],
			.background_rate = entry->value[TAB_BACKGROUND_RATE],
		},
		.key = *key,
	};
	struct error *err = open_volume(&request, entry->name);

	/* The next wait or question must be open to Ctrl-C again, and one may be pending. */
	error_report(err);
	interrupt_allow();
	return err;
}

/* The entry's own key, from its key file or from a decrypted copy at @path. */
static struct key_source entry_key(const struct tab_entry *entry, const char *path)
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
	struct key_source key = entry_key(entry, entry->key_file);
	struct capture capture;
	struct error *err;

	/* A drive may be late, but an ordinary file is there by now or never. */
	if (boot_is_device(entry->key_file))
		err = wait_for(attach, find_key_file, "key", entry->key_file);
	else
		err = find_key_file(attach);
	if (err)
		return error_set_cause(err, CAUSE_BAD_KEY_FILE);
	if (!entry->option[TAB_CREDENTIAL])
		return try_open(attach, &key);

	err = capture_run(&capture, decrypt);
	if (err)
		return error_set_cause(err, CAUSE_BAD_KEY_FILE);
	key = entry_key(entry, capture.path);
	return try_captured(attach, &key, &capture);
}

static struct error *try_passphrases(const struct attach *attach)
{
	const struct tab_entry *entry = attach->entry;
	uint64_t tries = tab_number(entry, TAB_TRIES, DEFAULT_TRIES);	/* 0 for no limit */
	struct key_source key = { .ask = attach->ask, .slot = KEYSLOT_ANY };
	char question[NAME_MAX];
	const char *const words[] = { attach->askpass, question, NULL };
	struct capture capture;
	struct error *err;

	/* The passphrase that stands in for a key file is in another slot. */
	if (!entry->key_file)
		key.slot = tab_number(entry, TAB_KEY_SLOT, KEYSLOT_ANY);
	key.tries = tries ?: MAX_TRIES;
	if (!attach->askpass)
		return try_open(attach, &key);

	snprintf(question, sizeof(question), "Enter passphrase for %s:", entry->name);
	key.file.path = capture.path;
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
	struct error *err;

	if (!attach->entry->key_file)
		return try_passphrases(attach);
	err = try_key_file(attach);
	if (!error_is(err, CAUSE_WRONG_KEY) && !error_is(err, CAUSE_BAD_KEY_FILE))
		return err;
	if (attach->entry->option[TAB_HEADLESS])
		return error_set_status(err, STATUS_DENIED);
	error_free(error_report(err));
	return try_passphrases(attach);
}

/* The initramfs may have opened it. An image's loop device is taken on trust. */
static struct error *accept_open(const struct attach *attach)
{
	dev_t drive = block_device_number(attach->drive);
	struct mapping mapping;
	struct error *err = mapping_find(&mapping, attach->entry->name);

	if (!err && drive && drive != block_device_number(mapping.drive))
		return fail(STATUS_BUSY, "%s is open already, but not on %s.", mapping.name,
			    attach->drive);
	return err;
}

struct error *boot_attach(const struct tab_entry *entry, const char *askpass, ask_fn *ask)
{
	uint64_t seconds = tab_number(entry, TAB_WAIT, DEFAULT_WAIT);
	struct attach attach = {
		.entry = entry,
		.askpass = askpass,
		.ask = ask,
		.deadline = seconds ? now() + seconds : 0,
	};
	struct devmapper_device device;
	struct error *err;

	err = devmapper_status(entry->name, &device);
	if (err)
		return err;
	err = wait_for(&attach, find_drive, "drive", entry->device);
	if (err)
		return err;
	if (device.exists) {
		err = accept_open(&attach);
		goto out;
	}
	err = wait_for(&attach, find_counter, "counter", entry->option[TAB_COUNTER]);
	if (err)
		goto out;
	err = open_with_some_key(&attach);
out:
	free(attach.drive);
	return err;
}
