/* SPDX-License-Identifier: GPL-2.0 */
/* The command line's options. One means the same under every verb that takes it. */
#ifndef TOOLS_CLI_OPTIONS_H
#define TOOLS_CLI_OPTIONS_H

#include "core/base/error.h"
#include "core/base/values.h"

/* Each has a line in the table in options.c. */
enum option_id {
	OPT_END,
	OPT_ACCEPT_LOSS,
	OPT_ACCEPT_ROLLBACK,
	OPT_ALLOW_CRYPTS,
	OPT_ALLOW_DISCARDS,
	OPT_ALLOW_UNSEALED,
	OPT_ASKPASS,
	OPT_BACKGROUND_RATE,
	OPT_BATCH_MODE,
	OPT_CACHE,
	OPT_CHECK,
	OPT_CONVERGE,
	OPT_COUNTER,
	OPT_CRYPT,
	OPT_DEFERRED,
	OPT_FILE,
	OPT_FLAKE_SIZE,
	OPT_FORCE,
	OPT_FORWARD,
	OPT_FREE_SLOTS,
	OPT_HELP,
	OPT_IGNORE_COUNTER,
	OPT_ITER_TIME,
	OPT_JSON,
	OPT_KEYFILE_OFFSET,
	OPT_KEYFILE_SIZE,
	OPT_KEY_FILE,
	OPT_KEY_SLOT,
	OPT_LABEL,
	OPT_LONGER_WAIT,
	OPT_MAKE_LIVE,
	OPT_MEANWHILE,
	OPT_NEW_KEYFILE,
	OPT_NEW_KEYFILE_OFFSET,
	OPT_NEW_KEYFILE_SIZE,
	OPT_NEW_KEY_SLOT,
	OPT_NEW_VOLUME_KEY_FILE,
	OPT_NO_CONVERGE,
	OPT_NO_KEYSLOTS,
	OPT_NO_RPMB_KEY_COPY,
	OPT_NO_TOKENS,
	OPT_NUGGET_FLAKES,
	OPT_OFFSET,
	OPT_OLD_KEY_FILE,
	OPT_PBKDF,
	OPT_PBKDF_ITERATIONS,
	OPT_PBKDF_MEMORY,
	OPT_PBKDF_PARALLEL,
	OPT_READONLY,
	OPT_REBIND,
	OPT_RPMB_KEY_FILE,
	OPT_SEAL,
	OPT_SECTOR_SIZE,
	OPT_SIZE,
	OPT_SPARES,
	OPT_TOKEN_ID,
	OPT_TOKEN_ONLY,
	OPT_TPM_OWNER_FILE,
	OPT_TRIES,
	OPT_UNLOCK,
	OPT_UUID,
	OPT_VERBOSE,
	OPT_VERIFY_PASSPHRASE,
	OPT_VERSION,
	OPT_VOLUME_KEY_FILE,
	OPT_VOLUME_KEY_KEYRING,
	OPT_WAIT,
	OPT_COUNT,

	/* Groups, which a list may hold in place of their members. */
	OPTS_PASSPHRASE = OPT_COUNT,
	OPTS_UNLOCK,
	OPTS_PBKDF,
	OPTS_NEW_KEY,
	OPTS_TARGET,
	OPTS_FORMAT,
};

#define OPTIONS(...) ((const enum option_id[]){ __VA_ARGS__, OPT_END })

/* Moves the operands to the end of @argv, and gives the index of the first. */
struct error *options_parse(int argc, char **argv, int *first_operand);
/* Refuses what is neither in @allowed, which ends with OPT_END, nor common to all verbs. */
struct error *options_check(const char *verb, const enum option_id *allowed);
bool options_have(const enum option_id *allowed, const char *name);
void options_help(const enum option_id *allowed);

/* The option's value, an empty string for a flag, or NULL if it was not given. */
const char *option(enum option_id id);
const char *option_name(enum option_id id);
/* These leave @value alone if the option was not given. */
struct error *option_number(enum option_id id, uint64_t least, uint64_t most, uint64_t *value);
struct error *option_size(enum option_id id, uint64_t *bytes);
struct error *option_value(enum option_id id, const struct value_rule *rule, uint64_t *value);
/* Lets @operand, unless it is NULL, stand for the option's value. */
struct error *option_from_operand(enum option_id id, const char *operand);
/* Fails if both were given. @other may be a group. */
struct error *options_exclude(enum option_id one, enum option_id other);

#endif
