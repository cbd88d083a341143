/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Trees of facts: results that are only to be shown, and the tokens of the key
 * slot header. The builders exit if memory runs out.
 */
#ifndef TOOLS_CORE_BASE_FACTS_H
#define TOOLS_CORE_BASE_FACTS_H

#include <json.h>

#include "core/base/util.h"

struct json_object *facts_record(void);
struct json_object *facts_list(void);
/* These take over @value, and return it. */
struct json_object *facts_add(struct json_object *record, const char *name,
			      struct json_object *value);
struct json_object *facts_append(struct json_object *list, struct json_object *value);

void facts_flag(struct json_object *record, const char *name, bool value);
void facts_number(struct json_object *record, const char *name, uint64_t value);
/* Escapes whatever is not plain text. NULL stands for no value. */
void facts_text(struct json_object *record, const char *name, const char *text);
/* The same for a field that need not end in a NUL. */
void facts_field(struct json_object *record, const char *name, const void *field, size_t size);
void facts_hex(struct json_object *record, const char *name, const void *data, size_t size);
void facts_append_text(struct json_object *list, const char *text);

/* NULL unless @record is a record and has such a string. */
const char *facts_get_text(struct json_object *record, const char *name);
/* 0 unless it has such a number. */
uint64_t facts_get_number(struct json_object *record, const char *name);

#endif
