// SPDX-License-Identifier: GPL-2.0
#include "boot/boot.h"
#include "core/base/advice.h"
#include "core/base/interrupt.h"
#include "core/base/values.h"
#include "core/close.h"
#include "core/mapping/mapping.h"

/* At boot, what the machine remembers may not be mounted yet. */
struct error *boot_check_entry(const struct tab_entry *entry)
{
	if (!entry->option[TAB_COUNTER])
		return fail(STATUS_USAGE,
			    "%s needs the option counter=, even if that is counter=none.",
			    entry->name);
	if (entry->counter.kind != SBX_COUNTER_NONE && !entry->counter.has_location)
		return advise(fail(STATUS_USAGE, "Name the counter in full."), "To see its name",
			      "strongbox dump %s", entry->device);
	if (entry->counter.kind == SBX_COUNTER_TEE && entry->option[TAB_LOCK_ON_SLEEP])
		return fail(STATUS_USAGE,
			    "lock-on-sleep freezes tee-supplicant, which a tee counter needs.");
	/* No supplicant runs between the initramfs's and the system's, or at the last sync. */
	if (entry->counter.kind == SBX_COUNTER_TEE && entry->option[TAB_INITRAMFS] &&
	    entry->option[TAB_SEAL] && entry->value[TAB_SEAL] == SEAL_AT_FLUSH)
		return fail(STATUS_USAGE,
			    "With a tee counter and initramfs, seal=flush would fail flushes. Use seal=0.");
	return boot_check_units(entry);
}

static struct error *visit_if_fit(const struct tab *tab, const struct tab_entry *entry,
				  entry_fn *visit)
{
	struct error *err = boot_check_entry(entry);

	if (err)
		return tab_blame(err, tab, entry);
	return visit(entry);
}

struct error *boot_visit_all(enum entry_choice choice, entry_fn *visit)
{
	const struct tab_entry *entry;
	struct tab tab;
	struct error *first = error_report(tab_load(&tab));

	for (entry = tab.entries; entry; entry = entry->next) {
		if (choice == EVERY_ENTRY || entry->option[TAB_INITRAMFS])
			first = error_join(first, error_report(visit_if_fit(&tab, entry, visit)));
	}
	tab_free(&tab);
	return first;
}

struct error *boot_visit_one(const char *name, entry_fn *visit)
{
	const struct tab_entry *entry;
	struct tab tab;
	struct error *err = tab_load(&tab);

	if (!tab.is_whole)
		goto out;
	error_free(error_report(err));
	err = mapping_name(&name);
	if (err)
		goto out;
	entry = tab_find(&tab, name);
	if (entry)
		err = visit_if_fit(&tab, entry, visit);
	else
		err = fail(STATUS_USAGE, "%s has no good entry for %s.", tab.path, name);
out:
	tab_free(&tab);
	return err;
}

static struct error *close_if_open(const struct tab_entry *entry)
{
	struct devmapper_device device;
	struct error *err = devmapper_status(entry->name, &device);

	if (!err && device.exists)
		err = close_volume(entry->name, false);
	error_report(err);
	interrupt_allow();
	return err;
}

/* Last first, since a volume may lie on an earlier one, or have its key or counter there. */
static struct error *close_backwards(const struct tab_entry *entries)
{
	const struct tab_entry *entry, *done = NULL;
	struct error *first = NULL;

	for (; done != entries; done = entry) {
		for (entry = entries; entry->next != done; entry = entry->next)
			;
		if (!entry->option[TAB_INITRAMFS])
			first = error_join(first, close_if_open(entry));
	}
	return first;
}

struct error *boot_close(const char *name)
{
	struct error *err;
	struct tab tab;

	if (name)
		return boot_visit_one(name, close_if_open);
	err = error_report(tab_load(&tab));
	err = error_join(err, close_backwards(tab.entries));
	tab_free(&tab);
	return err;
}
