/* SPDX-License-Identifier: GPL-2.0 */
/* /etc/strongboxtab: the volumes to open at boot, and their counters, from outside the drive. */
#ifndef TOOLS_CORE_STRONGBOXTAB_H
#define TOOLS_CORE_STRONGBOXTAB_H

#include "core/base/lines.h"
#include "core/counter/counter.h"
#include "core/volume/volume.h"

/* Each has a line in the table in strongboxtab.c. */
enum tab_option {
	TAB_ALLOW_UNSEALED,
	TAB_BACKGROUND_RATE,
	TAB_CACHE,
	TAB_COUNTER,
	TAB_CREDENTIAL,
	TAB_DISCARD,
	TAB_HEADLESS,
	TAB_INITRAMFS,
	TAB_KEYFILE_OFFSET,
	TAB_KEYFILE_SIZE,
	TAB_KEY_SLOT,
	TAB_LOCK_ON_SLEEP,
	TAB_NETDEV,
	TAB_NOAUTO,
	TAB_NOFAIL,
	TAB_NO_TOKENS,
	TAB_READONLY,
	TAB_RPMB_KEY_FILE,
	TAB_SEAL,
	TAB_TRIES,
	TAB_VOLUME_KEY,
	TAB_WAIT,
	TAB_OPTIONS
};

/* Every string is plain text, with its escapes undone. */
struct tab_entry {
	struct tab_entry *next;
	const struct line *line;
	const char *name;
	const char *device;		/* a full path, or a tag such as UUID=... */
	const char *key_file;		/* a full path, or NULL */
	/* The value, an empty string for a flag, or NULL. */
	const char *option[TAB_OPTIONS];
	uint64_t value[TAB_OPTIONS];	/* of those that are numbers */
	struct sbx_counter_spec counter;	/* if there is that option */
};

struct tab {
	const char *path;
	struct tab_entry *entries;	/* the good lines, in order */
	struct line *lines;
	bool is_whole;			/* all of the file could be read */
};

const char *tab_path(void);
/*
 * The error names each bad line, and the good ones are there all the same.
 * A missing file is an empty one. Call tab_free() afterwards, even on failure.
 */
struct error *tab_load(struct tab *tab);
void tab_free(struct tab *tab);
/* Takes @text as one more line, in memory alone. */
struct error *tab_append(struct tab *tab, const char *text, unsigned int number,
			 const struct tab_entry **added);
const struct tab_entry *tab_find(const struct tab *tab, const char *name);
/* The first whose device is the volume's drive, or has its UUID or label. */
const struct tab_entry *tab_find_drive(const struct tab *tab, const struct volume *volume);
/* Adds to @err, which may be NULL, where the entry is. */
struct error *tab_blame(struct error *err, const struct tab *tab, const struct tab_entry *entry);

/* The option's number, or else @otherwise. */
uint64_t tab_number(const struct tab_entry *entry, enum tab_option id, uint64_t otherwise);
/* The path that the entry's device has just now, or NULL. Fails if two drives fit. Free it. */
struct error *tab_device_path(const struct tab_entry *entry, char **path);

/*
 * Takes the counter from the entry for @name, which may be NULL, or else from
 * the first one for the volume's drive. Any bad line is an error, since it may
 * be the one that was meant.
 */
struct error *strongboxtab_counter(const struct volume *volume, const char *name,
				   struct sbx_counter_spec *spec, bool *found);

#endif
