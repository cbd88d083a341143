/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Records of facts, printed for people or as JSON from the same tree, so that
 * the two cannot differ. The builders exit if memory runs out.
 */
#ifndef TOOLS_CLI_OUTPUT_H
#define TOOLS_CLI_OUTPUT_H

#include <json.h>

#include "core/base/util.h"

struct json_object *output_record(void);
struct json_object *output_list(void);
/* These take over @value, and return it. */
struct json_object *output_add(struct json_object *record, const char *name,
			       struct json_object *value);
struct json_object *output_append(struct json_object *list, struct json_object *value);

void output_flag(struct json_object *record, const char *name, bool value);
void output_number(struct json_object *record, const char *name, uint64_t value);
/* Escapes whatever is not plain text. NULL stands for no value. */
void output_text(struct json_object *record, const char *name, const char *text);
/* The same for a field that need not end in a NUL. */
void output_field(struct json_object *record, const char *name, const void *field, size_t size);
void output_hex(struct json_object *record, const char *name, const void *data, size_t size);
void output_append_text(struct json_object *list, const char *text);

/* NULL unless @record is a record and has such a string. */
const char *output_get_text(struct json_object *record, const char *name);
/* 0 unless it has such a number. */
uint64_t output_get_number(struct json_object *record, const char *name);

/* Prints JSON under --json. */
void output_print(struct json_object *record);

#endif
