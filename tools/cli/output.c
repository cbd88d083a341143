// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "cli/options.h"
#include "cli/output.h"
#include "core/base/error.h"
#include "core/base/text.h"

#define VALUE_COLUMN 22

static void *checked(void *allocation)
{
	if (!allocation)
		exit(fail_memory());
	return allocation;
}

struct json_object *output_record(void)
{
	return checked(json_object_new_object());
}

struct json_object *output_list(void)
{
	return checked(json_object_new_array());
}

struct json_object *output_add(struct json_object *record, const char *name,
			       struct json_object *value)
{
	if (json_object_object_add(record, name, value))
		exit(fail_memory());
	return value;
}

struct json_object *output_append(struct json_object *list, struct json_object *value)
{
	if (json_object_array_add(list, value))
		exit(fail_memory());
	return value;
}

void output_flag(struct json_object *record, const char *name, bool value)
{
	output_add(record, name, checked(json_object_new_boolean(value)));
}

void output_number(struct json_object *record, const char *name, uint64_t value)
{
	output_add(record, name, checked(json_object_new_uint64(value)));
}

static struct json_object *escaped(const void *field, size_t size)
{
	char *text = checked(malloc(ESCAPED_SIZE(size)));
	struct json_object *value = json_object_new_string(print_escaped(text, field, size));

	free(text);
	return checked(value);
}

void output_field(struct json_object *record, const char *name, const void *field, size_t size)
{
	output_add(record, name, escaped(field, size));
}

void output_text(struct json_object *record, const char *name, const char *text)
{
	output_add(record, name, text ? escaped(text, strlen(text)) : NULL);
}

void output_append_text(struct json_object *list, const char *text)
{
	output_append(list, escaped(text, strlen(text)));
}

void output_hex(struct json_object *record, const char *name, const void *data, size_t size)
{
	char *text = checked(malloc(HEX_SIZE(size)));

	output_text(record, name, print_hex(text, data, size));
	free(text);
}

static struct json_object *get(struct json_object *record, const char *name, enum json_type type)
{
	struct json_object *value;

	if (json_object_object_get_ex(record, name, &value) && json_object_is_type(value, type))
		return value;
	return NULL;
}

const char *output_get_text(struct json_object *record, const char *name)
{
	return json_object_get_string(get(record, name, json_type_string));
}

uint64_t output_get_number(struct json_object *record, const char *name)
{
	return json_object_get_uint64(get(record, name, json_type_int));
}

static void print_scalar(struct json_object *value)
{
	if (json_object_is_type(value, json_type_boolean))
		fputs(json_object_get_boolean(value) ? "yes" : "no", stdout);
	else
		fputs(value && *json_object_get_string(value) ? json_object_get_string(value) : "-",
		      stdout);
}

static void print_record(struct json_object *record, int indent, bool bullet);

static void print_list(struct json_object *list, int indent, int padding)
{
	size_t i, length = json_object_array_length(list);

	if (length && json_object_is_type(json_object_array_get_idx(list, 0), json_type_object)) {
		putchar('\n');
		for (i = 0; i < length; i++)
			print_record(json_object_array_get_idx(list, i), indent + 4, true);
		return;
	}
	printf("%*s%s", padding, "", length ? "" : "-");
	for (i = 0; i < length; i++) {
		fputs(i ? " " : "", stdout);
		print_scalar(json_object_array_get_idx(list, i));
	}
	putchar('\n');
}

static void print_member(const char *name, struct json_object *value, int indent)
{
	int padding = VALUE_COLUMN - indent - (int)strlen(name);
	char size[SIZE_TEXT];
	const char *letter;

	for (letter = name; *letter; letter++)
		putchar(*letter == '_' ? ' ' : *letter);
	putchar(':');
	if (padding < 1)
		padding = 1;

	if (json_object_is_type(value, json_type_array)) {
		print_list(value, indent, padding);
	} else if (!json_object_is_type(value, json_type_object)) {
		printf("%*s", padding, "");
		print_scalar(value);
		if (!strcmp(name, "sectors"))
			printf(" (%s)", print_size(size, json_object_get_uint64(value) * SECTOR_SIZE));
		putchar('\n');
	} else if (json_object_object_length(value)) {
		putchar('\n');
		print_record(value, indent + 2, false);
	} else {
		printf("%*s-\n", padding, "");
	}
}

static void print_record(struct json_object *record, int indent, bool bullet)
{
	json_object_object_foreach(record, name, value) {
		printf("%*s", indent, bullet ? "- " : "");
		print_member(name, value, indent);
		bullet = false;
	}
}

void output_print(struct json_object *record)
{
	int flags = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
		    JSON_C_TO_STRING_NOSLASHESCAPE;

	if (option(OPT_JSON))
		puts(checked((void *)json_object_to_json_string_ext(record, flags)));
	else
		print_record(record, 0, false);
}
