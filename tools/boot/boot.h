/* SPDX-License-Identifier: GPL-2.0 */
/* What is done with an entry of the strongboxtab at boot. */
#ifndef TOOLS_BOOT_BOOT_H
#define TOOLS_BOOT_BOOT_H

#include <limits.h>
#include <string.h>

#include "core/strongboxtab.h"

static inline bool boot_is_device(const char *path)
{
	return !strncmp(path, "/dev/", strlen("/dev/"));
}

/* entries.c. For every entry that is fit to be used at boot, or only those of the initramfs. */
enum entry_choice {
	EVERY_ENTRY,
	INITRAMFS_ENTRIES,
};

typedef struct error *(entry_fn)(const struct tab_entry *entry);

/* Fails unless the entry is fit. */
struct error *boot_check_entry(const struct tab_entry *entry);
/*
 * One bad line or failure does not keep the others from their turn. Each is
 * reported as it comes, and the result has the status of the first.
 */
struct error *boot_visit_all(enum entry_choice choice, entry_fn *visit);
/* For the entry with this name. Bad lines are only reported. */
struct error *boot_visit_one(const char *name, entry_fn *visit);
/* Closes that entry if it is open. With no @name, all but those of the initramfs. */
struct error *boot_close(const char *name);

/* attach.c. All but @ask may be left out. */
struct attach_means {
	const char *askpass;	/* a program that asks in place of the two below */
	ask_fn *ask, *ask_pin;
	const char *meanwhile;	/* a program to run each second of a wait */
	unsigned int longer;	/* more seconds to wait, unless the entry has wait= or nofail */
};

/* Opens the entry or, if its name is mapped, fails unless that is what it describes. */
struct error *boot_attach(const struct tab_entry *entry, const struct attach_means *means);
/* False unless @name is open for writing, on that drive. */
bool boot_counter_in_use(const char *name, const char *drive, struct sbx_counter_spec *spec);

/*
 * sleep.c. Wipes the keys of the open entries that have lock-on-sleep, and enters the first of
 * the @states that Linux has. It returns only once they are running again, and asks on the console.
 */
struct error *boot_sleep(const char *states, ask_fn *ask, ask_fn *ask_pin);

/* check.c. Reports each entry that could never open. Tries key files, and writes nothing. */
struct error *boot_check(void);
struct error *boot_check_line(const struct tab *tab, const struct tab_entry *entry);

/* add.c. All of it is plain text, and the last three may be NULL. */
struct new_entry {
	const char *drive, *name;
	const char *counter, *key_file;
	const char *options;		/* with commas between them */
};

/* Adds a line that passes that check, or changes nothing. The same line again is no error. */
struct error *boot_add(const struct new_entry *request);

/* lasting.c. A name for the drive that was found as @given. Warns if none would last. */
void boot_name_drive(const struct volume *volume, const char *given, char name[PATH_MAX]);
/* The same for any block device, and always a path. */
void boot_name_device(const char *given, char name[PATH_MAX]);

/* units.c. Fails if systemd could not name the entry's units. */
struct error *boot_check_units(const struct tab_entry *entry);
/* Ties the entry's instance of strongbox@.service into the boot, in the working directory. */
struct error *boot_write_units(const struct tab_entry *entry);
/* Has the program at the path @hook put the machine to sleep, in place of systemd's own. */
struct error *boot_write_sleep_units(const char *hook);

#endif
