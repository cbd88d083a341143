/* SPDX-License-Identifier: GPL-2.0 */
/* Opening a volume as its entry in the strongboxtab says. What the user gives goes first. */
#ifndef TOOLS_CORE_ENTRY_H
#define TOOLS_CORE_ENTRY_H

#include "core/open.h"
#include "core/strongboxtab.h"

struct entry_request {
	/* A drive of NULL is the entry's. With no key file or master key, so is the key. */
	struct open_request open;
	bool has_tries;			/* or else the entry's count */
	const char *askpass;		/* a program that asks in place of the key's own call */
	unsigned int wait;		/* seconds, unless the entry says; 0 for no waiting */
	const char *meanwhile;		/* a program to run each second of a wait, or NULL */
};

/* Fills in what @settings leaves open. They then point into @entry. */
void entry_apply(const struct tab_entry *entry, struct table_settings *settings);
/* Waits as long as the entry, or else @wait, allows. Free @path. */
struct error *entry_find_drive(const struct tab_entry *entry, unsigned int wait, char **path);
/* The same with no wait. */
struct error *entry_find_drive_now(const struct tab_entry *entry, char **path);
/* The entry's own key, from its key file or from a decrypted copy at @path. */
struct key_source entry_key_source(const struct tab_entry *entry, const char *path);
/* Waits for what the entry names, finds its key, and maps the volume as @name. */
struct error *entry_open(const struct tab_entry *entry, const struct entry_request *request,
			 const char *name);
/* Finds the key in the same way, for a volume that is suspended. */
struct error *entry_resume(const struct tab_entry *entry, const struct entry_request *request);

/* entry_open() with the entry for @name or else for the drive. If there is none, open_volume(). */
struct error *entry_open_listed(const struct entry_request *request, const char *name);
/* open_by_hand(), with the settings of the drive's entry. */
struct error *entry_open_by_hand(const struct open_request *request, uint64_t *sectors,
				 char line[DEVMAPPER_LINE]);

#endif
