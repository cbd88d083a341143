/* SPDX-License-Identifier: GPL-2.0 */
/* From the options that several verbs share to the structs that the core takes. */
#ifndef TOOLS_CLI_REQUESTS_H
#define TOOLS_CLI_REQUESTS_H

#include "cli/options.h"
#include "core/base/notice.h"
#include "core/mapping/table.h"

/* The options that name a key file and a part of it. */
struct key_file_options {
	enum option_id file, offset, size;
};

extern const struct key_file_options key_file_options, new_key_file_options;

/* The path is NULL if the user is to be asked. */
struct error *request_key_file(const struct key_file_options *from, struct key_file *file);
/* Leaves @slot alone if the option was not given. */
struct error *request_slot(enum option_id id, unsigned int *slot);
/* OPTS_UNLOCK */
struct error *request_key_source(struct key_source *source);
/* The same where one passphrase opens an old volume and a new one, whose options may be given too. */
struct error *request_carried_key(struct key_source *source);
/* OPTS_PBKDF */
struct error *request_cost(struct slot_cost *cost);
struct counter_access request_access(void);
/* OPTS_TARGET and --readonly, and OPTS_UNLOCK */
struct error *request_table(struct table_settings *settings, struct key_source *source);
/* NULL without --wait. */
progress_fn *request_wait(void);

#endif
