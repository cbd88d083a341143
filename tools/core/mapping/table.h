/* SPDX-License-Identifier: GPL-2.0 */
/* From a volume and its settings to a table line, the keys that it names, and a device. */
#ifndef TOOLS_CORE_MAPPING_TABLE_H
#define TOOLS_CORE_MAPPING_TABLE_H

#include "core/base/text.h"
#include "core/mapping/devmapper.h"
#include "core/mapping/keyring.h"
#include "core/unlock.h"
#include "core/volume/commit.h"

/* What the user chooses. The numbers have passed their rules in core/base/values.h. */
struct table_settings {
	bool has_counter, counter_is_listed;	/* the latter if it is from the strongboxtab */
	struct sbx_counter_spec counter;
	struct counter_access access;
	bool readonly, ignore_counter, allow_discards, allow_unsealed;
	bool is_exact;			/* a copy is refused, rather than opened another way */
	bool has_seal;
	uint64_t seal;			/* seconds, or SEAL_AT_FLUSH */
	uint64_t cache, background_rate;	/* in bytes; 0 leaves them to the module */
};

struct table {
	struct volume *volume;
	const struct table_settings *settings;
	const char *name;		/* that the user wants it to have, or NULL */
	struct sbx_counter_spec counter;
	struct sbx_disk_commit commit;	/* the one that the module will try first */
	bool readonly;
	bool is_live;			/* it is open already, and suspended */
	bool is_copy;			/* not the live drive */
	bool hidden;			/* from udev */
	const char *hidden_key;		/* the name of a key that only the kernel reads */
	char key[KEYRING_WORD];		/* its name in the keyring, or empty if there is none */
	unsigned int option_count;
	char options[512];
};

/* Both must outlive the table. The volume need not have been found yet. */
void table_init(struct table *table, struct volume *volume, const struct table_settings *settings);
void table_add_option(struct table *table, const char *format, ...) PRINTF(2);

/* Unlocks the volume, unless the key is one that only the kernel can read. */
struct error *table_unlock(struct table *table, const struct key_source *source);
/* @counter has the chip's key if the caller has found it already, and is otherwise NULL. */
struct error *table_load_keys(struct table *table, const struct counter *counter,
			      enum key_life life);

/* The key as a table or a message gives it: by its name or, with no keyring, in hex. */
const char *table_key(const struct table *table, char hex[HEX_SIZE(SBX_KEY_SIZE)]);
/* What the device-mapper UUID of each mapping of this volume starts with. */
char *table_uuid_start(const struct table *table, char uuid[NAME_SIZE]);
/* All that follows the target's type. It may hold the key, unless that is KEY_FOR_SESSION. */
void table_line(const struct table *table, const char *device, char line[DEVMAPPER_LINE]);
/* Takes the turn on @name, gives an image file a loop device, and explains a refusal. */
struct error *table_map(struct table *table, const char *name);

#endif
