// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/advice.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/mapping/keyring.h"
#include "core/mapping/mapping.h"
#include "core/mapping/turn.h"

struct error *mapping_refresh(struct mapping *mapping)
{
	const struct devmapper_device *device = &mapping->status;
	struct error *err = devmapper_status(mapping->name, &mapping->status);

	if (err)
		return err;
	if (!device->exists)
		return fail(STATUS_DEVICE, "%s is not open.", mapping->name);
	if (!device->targets && !strncmp(device->uuid, UUID_PREFIX, strlen(UUID_PREFIX)))
		return advise(fail(STATUS_BUSY,
				   "%s has no table: it is being opened, or its open was cut short.",
				   mapping->name),
			      "To remove what is left", "dmsetup remove -- %s", mapping->name);
	if (device->targets != 1 || strcmp(device->type, TARGET))
		return fail(STATUS_DEVICE, "%s is not a StrongBox volume.", mapping->name);
	return NULL;
}

static struct error *parse_table(struct mapping *mapping)
{
	char *rest = mapping->table.line, *key = strsep(&rest, " ");
	const char *offset;

	mapping->drive = strsep(&rest, " ");
	offset = strsep(&rest, " ");
	mapping->counter = strsep(&rest, " ");
	if (!mapping->counter || !parse_number(offset, &mapping->offset))
		return fail(STATUS_USAGE, "Cannot understand the table of %s.", mapping->name);
	strsep(&rest, " ");
	mapping->options = rest ?: "";

	/* :32:<type>:<description> */
	strsep(&key, ":");
	strsep(&key, ":");
	strsep(&key, ":");
	mapping->key_description = key;
	return NULL;
}

struct error *mapping_find(struct mapping *mapping, const char *name)
{
	struct error *err;

	mapping->name = name;
	err = mapping_name(&mapping->name);
	if (err)
		return err;
	err = mapping_refresh(mapping);
	if (err)
		return err;
	err = devmapper_get_table(mapping->name, &mapping->table);
	if (err)
		return err;
	return parse_table(mapping);
}

struct error *mapping_claim(struct mapping *mapping, const char *name)
{
	struct error *err;

	err = mapping_name(&name);
	if (err)
		return err;
	err = turn_take(name);
	if (err)
		return err;
	return mapping_find(mapping, name);
}

static void identify(const struct mapping *mapping, char text[DEVMAPPER_LINE])
{
	snprintf(text, DEVMAPPER_LINE, "%s %" PRIu64 " %s", mapping->drive, mapping->offset,
		 mapping->key_description ?: "");
}

struct error *mapping_reclaim(struct mapping *mapping)
{
	char before[DEVMAPPER_LINE], after[DEVMAPPER_LINE];
	struct error *err;

	identify(mapping, before);
	err = mapping_claim(mapping, mapping->name);
	if (err)
		return err;
	identify(mapping, after);
	if (strcmp(before, after))
		return fail(STATUS_BUSY, "%s has become another volume meanwhile.", mapping->name);
	return NULL;
}

bool mapping_field(const struct mapping *mapping, const char *name, char value[FIELD_SIZE])
{
	const char *field;

	snprintf(value, FIELD_SIZE, " %s=", name);
	field = strstr(mapping->status.line, value);
	if (field)
		field += strlen(value);
	snprintf(value, FIELD_SIZE, "%.*s", field ? (int)strcspn(field, " ") : 0, field ?: "");
	return field;
}

bool mapping_field_is(const struct mapping *mapping, const char *name, const char *value)
{
	char actual[FIELD_SIZE];

	return mapping_field(mapping, name, actual) && !strcmp(actual, value);
}

uint64_t mapping_number(const struct mapping *mapping, const char *name)
{
	char text[FIELD_SIZE];
	uint64_t value;

	return mapping_field(mapping, name, text) && parse_number(text, &value) ? value : 0;
}

bool mapping_is(const struct mapping *mapping, const char *state)
{
	const char *line = mapping->status.line;

	return strcspn(line, " ") == strlen(state) && !strncmp(line, state, strlen(state));
}

struct error *mapping_advise_resume(struct error *err, const struct mapping *mapping)
{
	return advise(err, "To let it run again", "strongbox resume %s", mapping->name);
}

struct error *mapping_need_running(const struct mapping *mapping, bool writes)
{
	char reason[FIELD_SIZE];

	if (mapping->status.suspended)
		return mapping_advise_resume(fail(STATUS_BUSY, "%s is suspended.", mapping->name),
					     mapping);
	mapping_field(mapping, "reason", reason);
	if (writes && !mapping_is(mapping, "rw"))
		return fail(STATUS_USAGE, "%s is read-only (reason: %s).", mapping->name, reason);
	return NULL;
}

struct error *mapping_claim_running(struct mapping *mapping, const char *name, bool writes)
{
	struct error *err = mapping_claim(mapping, name);

	if (err)
		return err;
	return mapping_need_running(mapping, writes);
}

struct error *mapping_drive_path(const struct mapping *mapping, char path[PATH_MAX])
{
	if (block_device_node(mapping->drive, path))
		return NULL;
	return fail(STATUS_USAGE,
		    "The drive beneath %s, %s, has no node in /dev: it has gone, or is hidden here.",
		    mapping->name, mapping->drive);
}

void mapping_drop_key(const struct mapping *mapping)
{
	const char *description = mapping->key_description;

	if (description && !strncmp(description, KEYRING_PREFIX, strlen(KEYRING_PREFIX)))
		keyring_drop(description);
}

int mapping_send(const struct mapping *mapping, char **reply, const char *format, ...)
{
	char message[DEVMAPPER_LINE];
	va_list args;
	int error;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	error = devmapper_message(mapping->name, message, reply);
	/* It may hold a key. */
	explicit_bzero(message, sizeof(message));
	return error;
}
