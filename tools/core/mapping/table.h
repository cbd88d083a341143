/* SPDX-License-Identifier: GPL-2.0 */
/* From a volume and the options to a table line, the keys that it names, and a device. */
#ifndef TOOLS_CORE_MAPPING_TABLE_H
#define TOOLS_CORE_MAPPING_TABLE_H

#include "core/base/error.h"
#include "core/mapping/devmapper.h"
#include "core/mapping/keyring.h"
#include "core/volume/commit.h"

#define TARGET_KEY 512

struct target {
	struct volume *volume;
	struct counter_spec counter;
	struct sbx_disk_commit commit;	/* the one that the module will open */
	bool readonly, hidden;
	char key[TARGET_KEY];		/* the table's argument, which is no secret */
	unsigned int option_count;
	char options[512];
};

/* Takes OPTS_TARGET and --readonly, so that a bad one is refused before any prompt. */
int target_init(struct target *target, struct volume *volume);
void target_add_option(struct target *target, const char *format, ...) PRINTF(2);

/* Unlocks the volume, unless the key is one that only the kernel can read. */
int target_unlock(struct target *target);
/*
 * Sets the counter and the commit: from --counter, the strongboxtab, or with a
 * warning the volume itself. @name is the mapping's, or NULL.
 */
int target_choose_counter(struct target *target, const char *name);
/* @counter has the chip's key if the caller has found it already, and is otherwise NULL. */
int target_load_keys(struct target *target, const struct counter *counter, enum key_life life);

/* All that follows the target's type. */
void target_line(const struct target *target, const char *device, char line[MAPPER_LINE]);
/* Takes the turn on @name, gives an image file a loop device, and explains a refusal. */
int target_map(struct target *target, const char *name);

#endif
