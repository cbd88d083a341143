// SPDX-License-Identifier: GPL-2.0
/* strongbox tab add, check, open, close, units and initramfs. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "boot/boot.h"
#include "cli/prompt.h"
#include "cli/verbs.h"
#include "core/base/facts.h"
#include "core/base/parts.h"

static struct error *run_add(char **operands)
{
	const struct new_entry new = {
		.drive = operands[0],
		.name = operands[1],
		.options = operands[2],
		.counter = option(OPT_COUNTER),
		.key_file = option(OPT_KEY_FILE),
	};

	if (new.key_file && (!*new.key_file || !strcmp(new.key_file, "-")))
		return fail(STATUS_USAGE, "--key-file takes the path of a file that is there at boot.");
	if (new.options && strcasestr(new.options, "counter="))
		return fail(STATUS_USAGE, "Give the counter with --counter.");
	return boot_add(&new);
}

static struct error *run_check(char **operands)
{
	(void)operands;
	return boot_check();
}

static struct attach_means means;

static struct error *open_entry(const struct tab_entry *entry)
{
	return boot_attach(entry, &means);
}

static struct error *open_unless_noauto(const struct tab_entry *entry)
{
	struct error *err;

	if (entry->option[TAB_NOAUTO])
		return NULL;
	err = error_add(open_entry(entry), "%s stays closed.", entry->name);
	if (!entry->option[TAB_NOFAIL])
		return err;
	error_free(error_report(err));
	return NULL;
}

static struct error *run_open(char **operands)
{
	uint64_t longer = 0;
	struct error *err = option_value(OPT_LONGER_WAIT, &rule_wait, &longer);

	if (err)
		return err;
	means = (struct attach_means){
		.askpass = option(OPT_ASKPASS),
		.ask = prompt_passphrase,
		.ask_pin = isatty(STDIN_FILENO) ? prompt_pin : NULL,
		.meanwhile = option(OPT_MEANWHILE),
		.longer = longer,
	};
	if (operands[0])
		return boot_visit_one(operands[0], open_entry);
	return boot_visit_all(EVERY_ENTRY, open_unless_noauto);
}

static struct error *run_close(char **operands)
{
	return boot_close(operands[0]);
}

static struct error *run_sleep(char **operands)
{
	return boot_sleep(operands[0] ?: "mem standby freeze", prompt_passphrase, prompt_pin);
}

static const char *sleep_hook;

static struct error *write_units(const struct tab_entry *entry)
{
	struct error *err = boot_write_units(entry);

	if (!err && sleep_hook && entry->option[TAB_LOCK_ON_SLEEP])
		err = boot_write_sleep_units(sleep_hook);
	return err;
}

static struct error *run_units(char **operands)
{
	if (chdir(operands[0]))
		return fail_errno(errno, "Cannot enter %s", operands[0]);
	sleep_hook = operands[1];
	return boot_visit_all(EVERY_ENTRY, write_units);
}

static void print_file(const char *kind, const char *path)
{
	if (path)
		printf("%s %s\n", boot_is_device(path) ? "device" : kind, path);
}

/* A drive that cannot be read here may have any token. */
static void print_tokens(const char *drive)
{
	struct json_object *tokens = NULL;
	struct volume volume = {};
	size_t i;

	if (!drive || failed(volume_find(&volume, drive, 0)))
		puts("tokens unknown");
	else if (volume.keyslots)
		tokens = parts.slots->describe_tokens(volume.keyslots);
	for (i = 0; tokens && i < json_object_array_length(tokens); i++)
		printf("token %s\n", facts_get_text(json_object_array_get_idx(tokens, i), "type"));
	json_object_put(tokens);
	volume_close(&volume);
}

/* For tools/boot/gather.sh, a line each: the entry itself, then what it needs. */
static struct error *print_for_initramfs(const struct tab_entry *entry)
{
	char *drive = NULL;

	printf("entry %s\n", entry->line->text);
	printf("counter %s\n", sbx_counter_kind_name(entry->counter.kind));
	if (entry->option[TAB_CREDENTIAL])
		puts("program systemd-creds");
	print_file(entry->option[TAB_CREDENTIAL] ? "file" : "secret", entry->key_file);
	print_file("secret", entry->option[TAB_RPMB_KEY_FILE]);
	if (entry->counter.kind == SBX_COUNTER_DEV)
		printf("device %s\n", entry->counter.device);
	if (!failed(tab_device_path(entry, &drive)) && drive)
		printf("device %s\n", drive);
	if (parts.slots && !entry->option[TAB_NO_TOKENS])
		print_tokens(drive);
	free(drive);
	return NULL;
}

static struct error *run_initramfs(char **operands)
{
	(void)operands;
	return boot_visit_all(INITRAMFS_ENTRIES, print_for_initramfs);
}

const struct verb verb_tab_add = {
	.name = "tab add",
	.operands = "DEV NAME [OPTIONS]",
	.least = 2,
	.most = 3,
	.summary = "add the volume's line to /etc/strongboxtab",
	.options = OPTIONS(OPT_COUNTER, OPT_KEY_FILE),
	.run = run_add,
};

const struct verb verb_tab_check = {
	.name = "tab check",
	.operands = "",
	.summary = "report the lines of /etc/strongboxtab that cannot open",
	.run = run_check,
};

const struct verb verb_tab_open = {
	.name = "tab open",
	.operands = "[NAME]",
	.most = 1,
	.summary = "open an entry of /etc/strongboxtab, or all of them",
	.options = OPTIONS(OPT_ASKPASS, OPT_MEANWHILE, OPT_LONGER_WAIT),
	.run = run_open,
};

const struct verb verb_tab_close = {
	.name = "tab close",
	.operands = "[NAME]",
	.most = 1,
	.summary = "close an entry of /etc/strongboxtab, or all of them",
	.run = run_close,
};

const struct verb verb_tab_sleep = {
	.name = "tab sleep",
	.operands = "[STATES]",
	.most = 1,
	.summary = "wipe the keys of the lock-on-sleep entries, sleep, and ask again",
	.run = run_sleep,
};

const struct verb verb_tab_units = {
	.name = "tab units",
	.operands = "DIRECTORY [PROGRAM]",
	.least = 1,
	.most = 2,
	.summary = "write the entries' systemd units, for the generator",
	.run = run_units,
};

const struct verb verb_tab_initramfs = {
	.name = "tab initramfs",
	.operands = "",
	.summary = "list what an initramfs must hold, for its generator",
	.run = run_initramfs,
};
