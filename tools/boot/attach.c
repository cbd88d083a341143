// SPDX-License-Identifier: GPL-2.0
/* Opens an entry of the strongboxtab, or makes sure that what is open is what it describes. */
#include <stdio.h>
#include <stdlib.h>

#include "boot/boot.h"
#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/base/sysfs.h"
#include "core/base/values.h"
#include "core/entry.h"
#include "core/mapping/mapping.h"
#include "core/mapping/turn.h"
#include "core/trust/trust.h"
#include "core/volume/loop.h"

#define DEFAULT_WAIT 90

static bool is_on(const struct mapping *mapping, const char *path)
{
	dev_t beneath = block_device_number(mapping->drive);
	struct stat image;

	if (block_device_number(path))
		return block_device_number(path) == beneath;
	return !stat(path, &image) && loop_is_over(beneath, &image);
}

static bool has_counter(const struct mapping *mapping, const struct sbx_counter_spec *wanted)
{
	struct sbx_counter_spec its;

	if (failed(counter_parse(&its, mapping->counter)))
		return false;
	if (wanted->kind == SBX_COUNTER_NONE)
		return its.kind == SBX_COUNTER_NONE;
	return counter_is_same_place(wanted, &its);
}

bool boot_counter_in_use(const char *name, const char *drive, struct sbx_counter_spec *spec)
{
	struct mapping mapping;

	return !failed(mapping_find(&mapping, name)) && is_on(&mapping, drive) &&
	       mapping_is(&mapping, "rw") && !failed(counter_parse(spec, mapping.counter));
}

static bool has_word(const char *list, const char *word, size_t length)
{
	for (list += strspn(list, " "); *list; list += strspn(list, " ")) {
		if (strcspn(list, " ") == length && !strncmp(list, word, length))
			return true;
		list += strcspn(list, " ");
	}
	return false;
}

/* The first word of @list that @other lacks, or NULL. It ends at a space. */
static const char *first_beyond(const char *list, const char *other)
{
	for (list += strspn(list, " "); *list; list += strspn(list, " ")) {
		if (!has_word(other, list, strcspn(list, " ")))
			return list;
		list += strcspn(list, " ");
	}
	return NULL;
}

static struct error *compare_options(const struct mapping *mapping, const struct table *wanted)
{
	const char *lacking = first_beyond(wanted->options, mapping->options);
	const char *word = lacking ?: first_beyond(mapping->options, wanted->options);

	if (!word)
		return NULL;
	return fail(STATUS_BUSY, "%s is open already, but %s the option %.*s.", mapping->name,
		    lacking ? "without" : "with", (int)strcspn(word, " "), word);
}

/* What a reload must not change. */
static struct error *compare_volume(const struct mapping *mapping, const struct tab_entry *entry,
				    const char *drive)
{
	const char *name = mapping->name;

	if (!is_on(mapping, drive))
		return fail(STATUS_BUSY, "%s is open already, but not on %s.", name, drive);
	if (mapping_field_is(mapping, "counter", "ignored"))
		return fail(STATUS_BUSY, "%s is open already, but with no check for rollback.", name);
	if (!has_counter(mapping, &entry->counter))
		return fail(STATUS_BUSY, "%s is open already, but with the counter %s.", name,
			    mapping->counter);
	if (mapping->status.readonly != !!entry->option[TAB_READONLY])
		return fail(STATUS_BUSY, "%s is open already, but %s.", name,
			    mapping->status.readonly ? "read-only" : "for writing");
	return NULL;
}

/* The module takes the keys from the live table. */
static struct error *reload_as(const struct mapping *mapping, const struct table *wanted)
{
	char line[DEVMAPPER_LINE];
	const struct devmapper_table content = {
		.type = TARGET,
		.line = line,
		.sectors = mapping->status.sectors,
		.readonly = mapping->status.readonly,
	};
	struct devmapper_refusal refusal;

	snprintf(line, sizeof(line), ":%d:logon:%s %s %ju %s %u%s", SBX_KEY_SIZE,
		 mapping->key_description, mapping->drive, (uintmax_t)mapping->offset,
		 mapping->counter, wanted->option_count, wanted->options);
	interrupt_defer();
	refusal = devmapper_reload(mapping->name, &content);
	if (refusal.error)
		return fail_errno(refusal.error, "Cannot give %s the options of its entry",
				  mapping->name);
	remark("%s now has the options of its entry. Rebuild the initramfs, which has older ones.",
	       mapping->name);
	return NULL;
}

/* The initramfs could keep no note of it. */
static void remember(const struct mapping *mapping, struct table *table, const char *drive)
{
	struct volume volume = {};

	table->volume = &volume;
	if (!mapping->status.readonly && !failed(counter_parse(&table->counter, mapping->counter)) &&
	    !failed(volume_find(&volume, drive, 0)) &&
	    commit_bound_to(&volume, &table->counter, &table->commit))
		trust_remember_opened(table);
	volume_close(&volume);
	table->volume = NULL;
}

static struct error *accept_open(const struct tab_entry *entry, const char *drive)
{
	struct table_settings settings = {};
	struct mapping mapping;
	struct table wanted;
	struct error *err;

	entry_apply(entry, &settings);
	table_init(&wanted, NULL, &settings);
	err = mapping_claim_running(&mapping, entry->name, false);
	if (err)
		return err;
	err = compare_volume(&mapping, entry, drive);
	if (err)
		return err;
	remember(&mapping, &wanted, drive);
	err = compare_options(&mapping, &wanted);
	/* The initramfs has an older copy of the entry. That must not stop the boot. */
	if (err && entry->option[TAB_INITRAMFS] && mapping.key_description) {
		error_free(err);
		err = reload_as(&mapping, &wanted);
	}
	return err;
}

struct error *boot_attach(const struct tab_entry *entry, const struct attach_means *means)
{
	const struct entry_request request = {
		.open.key = { .tokens = TOKENS_FIRST, .ask = means->ask, .ask_pin = means->ask_pin,
			      .slot = KEYSLOT_ANY },
		.open.settings.is_exact = true,
		.askpass = means->askpass,
		.meanwhile = means->meanwhile,
		.wait = DEFAULT_WAIT + (entry->option[TAB_NOFAIL] ? 0 : means->longer),
	};
	struct devmapper_device device;
	struct error *err;
	char *drive;

	err = devmapper_status(entry->name, &device);
	if (err)
		return err;
	if (!device.exists)
		return entry_open(entry, &request, entry->name);
	err = entry_find_drive(entry, DEFAULT_WAIT, &drive);
	if (err)
		return err;
	err = error_report(accept_open(entry, drive));
	turn_end();
	interrupt_allow();
	free(drive);
	return err;
}
