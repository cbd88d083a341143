// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/text.h"

/* A note has one path, in which a byte may take six. */
#define MAX_FILE (64 * KIB)

/* The bytes that have a short escape, and the letters for them. */
static const char escaped[] = "\"\\\b\f\n\r\t/", letters[] = "\"\\bfnrt/";

static struct json_object *new_value(enum json_type type, const char *text)
{
	struct json_object *value = calloc(1, sizeof(*value));

	if (!value)
		return NULL;
	value->type = type;
	value->text = strdup(text);
	if (value->text)
		return value;
	free(value);
	return NULL;
}

struct json_object *json_object_new_object(void)
{
	return new_value(json_type_object, "");
}

struct json_object *json_object_new_array(void)
{
	return new_value(json_type_array, "");
}

struct json_object *json_object_new_boolean(bool value)
{
	return new_value(json_type_boolean, value ? "true" : "false");
}

struct json_object *json_object_new_uint64(uint64_t value)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, value);
	return new_value(json_type_int, text);
}

struct json_object *json_object_new_double_s(double value, const char *text)
{
	(void)value;
	return new_value(json_type_double, text);
}

struct json_object *json_object_new_string(const char *text)
{
	return new_value(json_type_string, text);
}

void json_object_put(struct json_object *value)
{
	if (!value)
		return;
	while (value->count--) {
		free(value->members[value->count].name);
		json_object_put(value->members[value->count].value);
	}
	free(value->members);
	free(value->text);
	free(value);
}

static struct json_member *find(const struct json_object *object, const char *name)
{
	size_t i;

	for (i = 0; json_object_is_type(object, json_type_object) && i < object->count; i++) {
		if (!strcmp(object->members[i].name, name))
			return &object->members[i];
	}
	return NULL;
}

int json_object_array_add(struct json_object *array, struct json_object *value)
{
	struct json_member *members = realloc(array->members, (array->count + 1) * sizeof(*members));

	if (!members)
		return -1;
	members[array->count++] = (struct json_member){ .value = value };
	array->members = members;
	return 0;
}

int json_object_object_add(struct json_object *object, const char *name, struct json_object *value)
{
	struct json_member *member = find(object, name);
	char *copy;

	if (member) {
		json_object_put(member->value);
		member->value = value;
		return 0;
	}
	copy = strdup(name);
	if (!copy || json_object_array_add(object, value)) {
		free(copy);
		return -1;
	}
	object->members[object->count - 1].name = copy;
	return 0;
}

bool json_object_is_type(const struct json_object *value, enum json_type type)
{
	return type == (value ? value->type : json_type_null);
}

bool json_object_get_boolean(const struct json_object *value)
{
	return json_object_is_type(value, json_type_boolean) && !strcmp(value->text, "true");
}

uint64_t json_object_get_uint64(const struct json_object *value)
{
	return json_object_is_type(value, json_type_int) ? strtoull(value->text, NULL, 10) : 0;
}

const char *json_object_get_string(const struct json_object *value)
{
	return value ? value->text : NULL;
}

bool json_object_object_get_ex(const struct json_object *object, const char *name,
			       struct json_object **value)
{
	*value = json_object_object_get(object, name);
	return find(object, name);
}

struct json_object *json_object_object_get(const struct json_object *object, const char *name)
{
	const struct json_member *member = find(object, name);

	return member ? member->value : NULL;
}

struct json_object *json_object_array_get_idx(const struct json_object *array, size_t index)
{
	return index < array->count ? array->members[index].value : NULL;
}

size_t json_object_array_length(const struct json_object *array)
{
	return array->count;
}

static void print_string(FILE *out, const char *text)
{
	const char *special;

	fputc('"', out);
	for (; *text; text++) {
		special = *text == '/' ? NULL : strchr(escaped, *text);
		if (special)
			fprintf(out, "\\%c", letters[special - escaped]);
		else if ((unsigned char)*text < ' ')
			fprintf(out, "\\u%04x", *text);
		else
			fputc(*text, out);
	}
	fputc('"', out);
}

static void print_value(FILE *out, const struct json_object *value, int indent)
{
	bool is_object = json_object_is_type(value, json_type_object);
	size_t i;

	if (json_object_is_type(value, json_type_string)) {
		print_string(out, value->text);
		return;
	}
	if (!is_object && !json_object_is_type(value, json_type_array)) {
		fputs(value ? value->text : "null", out);
		return;
	}
	fputc(is_object ? '{' : '[', out);
	for (i = 0; i < value->count; i++) {
		fprintf(out, "%s\n%*s", i ? "," : "", indent + 2, "");
		if (is_object) {
			print_string(out, value->members[i].name);
			fputs(": ", out);
		}
		print_value(out, value->members[i].value, indent + 2);
	}
	if (value->count)
		fprintf(out, "\n%*s", indent, "");
	fputc(is_object ? '}' : ']', out);
}

const char *json_object_to_json_string_ext(struct json_object *value, int style)
{
	char *text = NULL;
	bool has_failed;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	(void)style;
	if (!out)
		return NULL;
	print_value(out, value, 0);
	has_failed = ferror(out);
	has_failed |= fclose(out);
	free(value->text);
	value->text = text;
	return has_failed ? NULL : text;
}

/* Moves @rest past any white space, and past @word if that follows. */
static bool take(char **rest, const char *word)
{
	*rest += strspn(*rest, " \t\r\n");
	if (strncmp(*rest, word, strlen(word)))
		return false;
	*rest += strlen(word);
	return true;
}

/* Decodes it in place. Both tools write any byte above ASCII as it is. */
static char *take_string(char **rest)
{
	char *start, *in, *out;
	const char *letter;

	if (!take(rest, "\""))
		return NULL;
	for (start = in = out = *rest; *in != '"'; out++) {
		letter = in[0] == '\\' && in[1] ? strchr(letters, in[1]) : NULL;
		if (letter) {
			*out = escaped[letter - letters];
			in += 2;
		} else if (!strncmp(in, "\\u00", 4) && in[4] &&
			   parse_hex((char[]){ in[4], in[5], '\0' }, out, 1) &&
			   (signed char)*out > 0) {
			in += 6;
		} else if (*in && *in != '\\') {
			*out = *in++;
		} else {
			return NULL;
		}
	}
	*out = '\0';
	*rest = in + 1;
	return start;
}

static struct json_object *take_scalar(char **rest)
{
	const char *text;

	if (take(rest, "true"))
		return json_object_new_boolean(true);
	if (take(rest, "false"))
		return json_object_new_boolean(false);
	if (**rest >= '0' && **rest <= '9')
		return json_object_new_uint64(strtoull(*rest, rest, 10));
	text = take_string(rest);
	return text ? json_object_new_string(text) : NULL;
}

static bool take_members(char *rest, struct json_object *object)
{
	struct json_object *value;
	const char *name;

	if (!take(&rest, "{"))
		return false;
	do {
		name = take_string(&rest);
		value = name && take(&rest, ":") ? take_scalar(&rest) : NULL;
		if (!value || json_object_object_add(object, name, value)) {
			json_object_put(value);
			return false;
		}
	} while (take(&rest, ","));
	return take(&rest, "}");
}

struct json_object *json_object_from_fd(int fd)
{
	struct json_object *object = json_object_new_object();
	char *text = calloc(1, MAX_FILE + 1);

	if (!object || !text || read(fd, text, MAX_FILE) <= 0 || !take_members(text, object)) {
		json_object_put(object);
		object = NULL;
	}
	free(text);
	return object;
}
