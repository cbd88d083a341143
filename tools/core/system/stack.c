// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/mapping/devmapper.h"
#include "core/system/node.h"
#include "core/system/stack.h"

#define DIRECTORY "/sys/dev/block/%u:%u/"

bool stack_read(dev_t device, const char *file, char *text, size_t size)
{
	return sysfs_read(text, size, DIRECTORY "%s", major(device), minor(device), file) && *text;
}

uint64_t stack_number(dev_t device, const char *file)
{
	uint64_t value;
	char text[24];

	return stack_read(device, file, text, sizeof(text)) && parse_number(text, &value) ? value : 0;
}

dev_t stack_device(dev_t device, const char *file)
{
	char text[24];

	return stack_read(device, file, text, sizeof(text)) ? node_parse_number(text) : 0;
}

bool stack_node(dev_t device, char path[PATH_MAX])
{
	char name[NAME_MAX];

	if (stack_read(device, "dm/name", name, sizeof(name))) {
		snprintf(path, PATH_MAX, "/dev/mapper/%s", name);
		if (block_device_number(path) == device)
			return true;
	}
	snprintf(name, sizeof(name), "%u:%u", major(device), minor(device));
	return block_device_node(name, path);
}

/* Those that the files matching @pattern name, and room for @more. Ends with 0. */
static dev_t *list_devices(const char *pattern, size_t more)
{
	size_t count = 0, i;
	glob_t files = {};
	char text[24];
	dev_t *list;

	glob(pattern, 0, NULL, &files);
	list = calloc(files.gl_pathc + more + 1, sizeof(*list));
	if (!list)
		error_fatal(fail_memory());
	for (i = 0; i < files.gl_pathc; i++) {
		if (sysfs_read(text, sizeof(text), "%s", files.gl_pathv[i]) && node_parse_number(text))
			list[count++] = node_parse_number(text);
	}
	globfree(&files);
	return list;
}

static bool has_only_target(dev_t device, const char *type, struct devmapper_device *table)
{
	char name[NAME_MAX];

	return stack_read(device, "dm/name", name, sizeof(name)) &&
	       !failed(devmapper_get_table(name, table)) && table->targets == 1 &&
	       !strcmp(table->type, type);
}

/* The drive of a StrongBox volume, whose counter's device holds none of its data. Else 0. */
static dev_t drive_of(dev_t device)
{
	struct devmapper_device table;
	char text[24];
	bool found = has_only_target(device, "strongbox", &table) &&
		     sscanf(table.line, "%*s %23s", text) == 1;

	explicit_bzero(&table, sizeof(table));
	return found ? node_parse_number(text) : 0;
}

static dev_t *list_lower(dev_t device)
{
	dev_t *list, drive;
	char pattern[64];

	snprintf(pattern, sizeof(pattern), DIRECTORY "slaves/*/dev", major(device), minor(device));
	list = list_devices(pattern, 1);
	if (stack_number(device, "partition"))
		list[0] = stack_device(device, "../dev");
	drive = list[0] && list[1] ? drive_of(device) : 0;
	if (drive) {
		list[0] = drive;
		list[1] = 0;
	}
	return list;
}

dev_t stack_only_lower(dev_t device)
{
	dev_t *list = list_lower(device), only = list[1] ? 0 : list[0];

	free(list);
	return only;
}

bool stack_lies_on(dev_t upper, dev_t lower)
{
	dev_t *list = list_lower(upper), *next;
	bool found = false;

	for (next = list; *next && !found; next++)
		found = *next == lower || stack_lies_on(*next, lower);
	free(list);
	return found;
}

bool stack_share_disk(dev_t one, dev_t other)
{
	dev_t *list = list_lower(one), *next;
	bool shared = one == other || stack_lies_on(other, one);

	for (next = list; *next && !shared; next++)
		shared = stack_share_disk(*next, other);
	free(list);
	return shared;
}

static bool is_stalled(dev_t device)
{
	bool stalled = stack_number(device, "dm/suspended");
	dev_t *list = list_lower(device), *next;

	for (next = list; *next && !stalled; next++)
		stalled = is_stalled(*next);
	free(list);
	return stalled;
}

dev_t *stack_list(void)
{
	dev_t *list = list_devices("/sys/class/block/*/dev", 0), *from, *to = list;

	for (from = list; *from; from++) {
		if (stack_number(*from, "size") && !is_stalled(*from))
			*to++ = *from;
	}
	*to = 0;
	return list;
}

dev_t *stack_list_mapped(void)
{
	return list_devices("/sys/block/dm-*/dev", 0);
}

bool stack_is_snapshot(dev_t device)
{
	struct devmapper_device table;
	bool is_snapshot = has_only_target(device, "snapshot", &table);

	/* Another target's table may hold a key. */
	explicit_bzero(&table, sizeof(table));
	return is_snapshot;
}

bool stack_is_slice(dev_t device, uint64_t *sector)
{
	struct devmapper_device table;
	bool is_slice = has_only_target(device, "linear", &table) && strchr(table.line, ' ') &&
			parse_number(strchr(table.line, ' ') + 1, sector);

	explicit_bzero(&table, sizeof(table));
	return is_slice;
}
