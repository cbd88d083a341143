// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/facts.h"
#include "core/base/text.h"

static void *checked(void *allocation)
{
	if (!allocation)
		error_fatal(fail_memory());
	return allocation;
}

struct json_object *facts_record(void)
{
	return checked(json_object_new_object());
}

struct json_object *facts_list(void)
{
	return checked(json_object_new_array());
}

struct json_object *facts_add(struct json_object *record, const char *name,
			      struct json_object *value)
{
	if (json_object_object_add(record, name, value))
		error_fatal(fail_memory());
	return value;
}

struct json_object *facts_append(struct json_object *list, struct json_object *value)
{
	if (json_object_array_add(list, value))
		error_fatal(fail_memory());
	return value;
}

void facts_flag(struct json_object *record, const char *name, bool value)
{
	facts_add(record, name, checked(json_object_new_boolean(value)));
}

void facts_number(struct json_object *record, const char *name, uint64_t value)
{
	facts_add(record, name, checked(json_object_new_uint64(value)));
}

static struct json_object *escaped(const void *field, size_t size)
{
	char *text = checked(malloc(ESCAPED_SIZE(size)));
	struct json_object *value = json_object_new_string(print_escaped(text, field, size));

	free(text);
	return checked(value);
}

void facts_field(struct json_object *record, const char *name, const void *field, size_t size)
{
	facts_add(record, name, escaped(field, size));
}

void facts_text(struct json_object *record, const char *name, const char *text)
{
	facts_add(record, name, text ? escaped(text, strlen(text)) : NULL);
}

void facts_append_text(struct json_object *list, const char *text)
{
	facts_append(list, escaped(text, strlen(text)));
}

void facts_hex(struct json_object *record, const char *name, const void *data, size_t size)
{
	char *text = checked(malloc(HEX_SIZE(size)));

	facts_text(record, name, print_hex(text, data, size));
	free(text);
}

static struct json_object *get(struct json_object *record, const char *name, enum json_type type)
{
	struct json_object *value;

	if (json_object_object_get_ex(record, name, &value) && json_object_is_type(value, type))
		return value;
	return NULL;
}

const char *facts_get_text(struct json_object *record, const char *name)
{
	return json_object_get_string(get(record, name, json_type_string));
}

uint64_t facts_get_number(struct json_object *record, const char *name)
{
	return json_object_get_uint64(get(record, name, json_type_int));
}
