/* SPDX-License-Identifier: GPL-2.0 */
/* A volume that is open: its table and status as the module gives them, and its messages. */
#ifndef TOOLS_CORE_MAPPING_MAPPING_H
#define TOOLS_CORE_MAPPING_MAPPING_H

#include <limits.h>

#include "core/base/error.h"
#include "core/mapping/devmapper.h"

#define TARGET		"strongbox"
#define UUID_PREFIX	"STRONGBOX-"

struct mapping {
	const char *name;
	struct devmapper_device status;
	/* These point into the table's line. */
	struct devmapper_device table;
	const char *key_description;	/* NULL for a hex key */
	const char *drive, *counter, *options;
	uint64_t offset;		/* in sectors */
};

struct error *mapping_find(struct mapping *mapping, const char *name);
/* The same, once it is this command's turn; see turn.h. */
struct error *mapping_claim(struct mapping *mapping, const char *name);
/* Takes the turn again after turn_end(). Fails if the name now stands for another volume. */
struct error *mapping_reclaim(struct mapping *mapping);
/* Reads the status again. */
struct error *mapping_refresh(struct mapping *mapping);

#define FIELD_SIZE 1024
/* False, with an empty @value, if the status has no such field. */
bool mapping_field(const struct mapping *mapping, const char *name, char value[FIELD_SIZE]);
bool mapping_field_is(const struct mapping *mapping, const char *name, const char *value);
/* 0 unless the field is a number. */
uint64_t mapping_number(const struct mapping *mapping, const char *name);
/* Whether the status starts with @state: rw, ro or locked. */
bool mapping_is(const struct mapping *mapping, const char *state);

struct error *mapping_advise_resume(struct error *err, const struct mapping *mapping);
/* Fails unless the volume takes I/O or, with @writes, writes too. */
struct error *mapping_need_running(const struct mapping *mapping, bool writes);
/* mapping_claim(), and then that. */
struct error *mapping_claim_running(struct mapping *mapping, const char *name, bool writes);
/* The node of the drive beneath. */
struct error *mapping_drive_path(const struct mapping *mapping, char path[PATH_MAX]);
/* Destroys the copy of the master key that `strongbox table` may have left in the keyring. */
void mapping_drop_key(const struct mapping *mapping);

/* Returns 0 or an errno. Free @reply, which may be NULL if none is wanted. */
int mapping_send(const struct mapping *mapping, char **reply, const char *format, ...) PRINTF(3);

#endif
