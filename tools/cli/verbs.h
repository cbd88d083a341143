/* SPDX-License-Identifier: GPL-2.0 */
/* The verbs. Each is defined in verbs/ and has a line in the table in main.c. */
#ifndef TOOLS_CLI_VERBS_H
#define TOOLS_CLI_VERBS_H

#include "cli/options.h"

struct verb {
	const char *name;		/* one word, or two as in "key add" */
	const char *operands;		/* for the usage line */
	int least, most;		/* how many of them */
	const char *summary;
	const enum option_id *options;	/* from OPTIONS(), or NULL */
	/* @operands ends with NULL. */
	struct error *(*run)(char **operands);
	/* In place of all but the name: the part that this build leaves out. */
	const char *missing_part;
};

extern const struct verb verb_format, verb_open, verb_close, verb_table, verb_status, verb_dump;
extern const struct verb verb_suspend, verb_resume, verb_recover, verb_verify;
extern const struct verb verb_list, verb_health, verb_message;
extern const struct verb verb_switch, verb_pin, verb_unpin;
extern const struct verb verb_mirror_add, verb_mirror_use, verb_mirror_drop;
extern const struct verb verb_crypts, verb_benchmark;
extern const struct verb verb_key_add, verb_key_change, verb_key_remove, verb_key_test;
extern const struct verb verb_key_convert, verb_key_export;
extern const struct verb verb_counter_probe, verb_counter_provision, verb_counter_release;
extern const struct verb verb_header_backup, verb_header_restore, verb_erase;
extern const struct verb verb_export, verb_resize, verb_rekey;
extern const struct verb verb_convert, verb_import, verb_adopt;
extern const struct verb verb_tab_check, verb_tab_open, verb_tab_close, verb_tab_units, verb_tab_initramfs;
extern const struct verb verb_tab_add, verb_tab_sleep;

#endif
