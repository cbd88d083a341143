/* SPDX-License-Identifier: GPL-2.0 */
/* What the tool calls of json-c. NULL stands for JSON's null, as it does there. */
#ifndef TOOLS_MIN_JSON_H
#define TOOLS_MIN_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum json_type {
	json_type_null,
	json_type_boolean,
	json_type_double,
	json_type_int,
	json_type_object,
	json_type_array,
	json_type_string,
};

struct json_object {
	enum json_type type;
	char *text;		/* a scalar's value, or what a container was last printed as */
	size_t count;
	struct json_member {
		char *name;	/* NULL in an array */
		struct json_object *value;
	} *members;
};

/* These give NULL, or -1, if memory runs out. */
struct json_object *json_object_new_object(void);
struct json_object *json_object_new_array(void);
struct json_object *json_object_new_boolean(bool value);
struct json_object *json_object_new_uint64(uint64_t value);
struct json_object *json_object_new_double_s(double value, const char *text);
struct json_object *json_object_new_string(const char *text);
int json_object_object_add(struct json_object *object, const char *name, struct json_object *value);
int json_object_array_add(struct json_object *array, struct json_object *value);
/* Frees it: nothing is shared. */
void json_object_put(struct json_object *value);

bool json_object_is_type(const struct json_object *value, enum json_type type);
bool json_object_get_boolean(const struct json_object *value);
uint64_t json_object_get_uint64(const struct json_object *value);
const char *json_object_get_string(const struct json_object *value);
bool json_object_object_get_ex(const struct json_object *object, const char *name,
			       struct json_object **value);
struct json_object *json_object_object_get(const struct json_object *object, const char *name);
struct json_object *json_object_array_get_idx(const struct json_object *array, size_t index);
size_t json_object_array_length(const struct json_object *array);
#define json_object_object_length json_object_array_length

#define json_object_object_foreach(object, key, item)					\
	struct json_object *item;							\
	char *key;									\
	for (size_t at_ = 0; at_ < (object)->count && (key = (object)->members[at_].name,	\
						       item = (object)->members[at_].value, 1); at_++)

/* There is one style, which has all three. */
#define JSON_C_TO_STRING_PRETTY		0
#define JSON_C_TO_STRING_SPACED		0
#define JSON_C_TO_STRING_NOSLASHESCAPE	0
/* For an object or an array. */
const char *json_object_to_json_string_ext(struct json_object *value, int style);
/* Reads only what a note is: one object of strings, whole numbers and flags. Else NULL. */
struct json_object *json_object_from_fd(int fd);

#endif
