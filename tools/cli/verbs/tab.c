// SPDX-License-Identifier: GPL-2.0
/* strongbox tab check, open, units and initramfs. */
#include <errno.h>
#include <unistd.h>

#include "boot/boot.h"
#include "cli/verbs.h"
#include "core/mapping/mapping.h"

/* At boot nobody would see a warning about taking the drive's word. */
static int check_entry(const struct tab *tab, const struct tab_entry *entry)
{
	if (!entry->option[TAB_COUNTER])
		complain("%s needs the option counter=, even if that is counter=none.", entry->name);
	else if (entry->counter.kind != SBX_COUNTER_NONE && !entry->counter.has_location)
		complain("Name the counter in full, as `strongbox dump` shows it.");
	else if (!boot_check_units(entry))
		return 0;
	return tab_blame(tab, entry);
}

enum choice {
	EVERY_ENTRY,
	INITRAMFS_ENTRIES,
};

/* One bad line or failure does not keep the others from their turn. Gives the first. */
static int visit_entries(enum choice choice, int (*act)(const struct tab_entry *entry))
{
	const struct tab_entry *entry;
	struct tab tab;
	int result, status = tab_load(&tab) ?: tab.bad_lines ? STATUS_USAGE : 0;

	for (entry = tab.entries; entry; entry = entry->next) {
		if (choice == INITRAMFS_ENTRIES && !entry->option[TAB_INITRAMFS])
			continue;
		result = check_entry(&tab, entry) ?: act(entry);
		status = status ?: result;
	}
	tab_free(&tab);
	return status;
}

static int note_good(const struct tab_entry *entry)
{
	inform("Line %u is good: %s.", entry->number, entry->name);
	return 0;
}

static int run_check(char **operands)
{
	(void)operands;
	return visit_entries(EVERY_ENTRY, note_good);
}

static int open_unless_noauto(const struct tab_entry *entry)
{
	int status = entry->option[TAB_NOAUTO] ? 0 : boot_attach(entry, verb_open.run);

	if (status)
		complain("%s stays closed.", entry->name);
	return entry->option[TAB_NOFAIL] ? 0 : status;
}

static int open_one(const char *name)
{
	const struct tab_entry *entry;
	struct tab tab;
	int status = tab_load(&tab) ?: mapping_name(&name);

	if (!status) {
		entry = tab_find(&tab, name);
		status = entry ? check_entry(&tab, entry) ?: boot_attach(entry, verb_open.run) :
			 fail(STATUS_USAGE, "%s has no good entry for %s.", tab.path, name);
	}
	tab_free(&tab);
	return status;
}

static int run_open(char **operands)
{
	if (operands[0])
		return open_one(operands[0]);
	return visit_entries(EVERY_ENTRY, open_unless_noauto);
}

static int run_units(char **operands)
{
	if (chdir(operands[0]))
		return fail_errno(errno, "Cannot enter %s", operands[0]);
	return visit_entries(EVERY_ENTRY, boot_write_units);
}

static void print_file(const char *kind, const char *path)
{
	if (path && !boot_is_device(path))
		printf("%s %s\n", kind, path);
}

/* For the hook, a line each: the entry itself, then what it needs. */
static int print_for_initramfs(const struct tab_entry *entry)
{
	printf("entry %s\n", entry->line);
	printf("counter %s\n", counter_kind_name(entry->counter.kind));
	if (entry->option[TAB_CREDENTIAL])
		puts("program systemd-creds");
	print_file(entry->option[TAB_CREDENTIAL] ? "file" : "secret", entry->key_file);
	print_file("secret", entry->option[TAB_RPMB_KEY_FILE]);
	return 0;
}

static int run_initramfs(char **operands)
{
	(void)operands;
	return visit_entries(INITRAMFS_ENTRIES, print_for_initramfs);
}

const struct verb verb_tab_check = {
	.name = "tab check",
	.operands = "",
	.summary = "report the bad lines of /etc/strongboxtab",
	.run = run_check,
};

const struct verb verb_tab_open = {
	.name = "tab open",
	.operands = "[NAME]",
	.most = 1,
	.summary = "open an entry of /etc/strongboxtab, or all of them",
	.options = OPTIONS(OPT_ASKPASS),
	.run = run_open,
};

const struct verb verb_tab_units = {
	.name = "tab units",
	.operands = "DIRECTORY",
	.least = 1,
	.most = 1,
	.summary = "write the entries' systemd units, for the generator",
	.run = run_units,
};

const struct verb verb_tab_initramfs = {
	.name = "tab initramfs",
	.operands = "",
	.summary = "list what an initramfs must hold, for the hook",
	.run = run_initramfs,
};
