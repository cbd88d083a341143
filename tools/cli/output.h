/* SPDX-License-Identifier: GPL-2.0 */
/* All that the command prints, but for its verbs' own texts and its prompts. */
#ifndef TOOLS_CLI_OUTPUT_H
#define TOOLS_CLI_OUTPUT_H

#include <stdio.h>

#include "core/base/facts.h"
#include "core/base/notice.h"

/* For people or, under --json, as JSON. Both come from one tree, so they cannot differ. */
void output_print(struct json_object *record);
/* The same for a record with a list of flat records, of which people get columns. */
void output_table(struct json_object *record, struct json_object *rows);

/* On a terminal and without -q, a line on stderr with the time left, renewed each second. */
progress_fn output_progress;

/* The listener for notices. Success goes to stdout, and only with --verbose. */
void output_notice(enum notice kind, const char *text);
/* Prints and frees @err, and gives the exit code. */
int output_outcome(struct error *err);

#endif
