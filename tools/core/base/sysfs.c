// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/sysfs.h"
#include "core/system/node.h"

bool sysfs_read(char *text, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	FILE *file;
	bool found;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	file = fopen(path, "re");
	if (!file)
		return false;
	found = fgets(text, size, file);
	fclose(file);
	if (found)
		text[strcspn(text, "\n")] = '\0';
	return found;
}

static bool is_device_number(const char *name)
{
	return strchr(name, ':') && !name[strspn(name, "0123456789:")];
}

/* The kernel's own name for it comes first. */
bool block_device_node(const char *name, char path[PATH_MAX])
{
	dev_t number = node_parse_number(name);
	char link[PATH_MAX], target[PATH_MAX];

	if (!is_device_number(name))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX;
	snprintf(link, sizeof(link), "/sys/dev/block/%s", name);
	if (realpath(link, target) &&
	    snprintf(path, PATH_MAX, "/dev%s", strrchr(target, '/')) < PATH_MAX &&
	    node_is(path, number))
		return true;
	return node_find(number, path);
}

dev_t block_device_number(const char *name)
{
	char path[PATH_MAX];
	struct stat node;

	if (is_device_number(name))
		return node_parse_number(name);
	if (!block_device_node(name, path) || stat(path, &node) || !S_ISBLK(node.st_mode))
		return 0;
	return node.st_rdev;
}

struct error *block_device_check_name(const char *name)
{
	if (name[0] != '/' && !is_device_number(name))
		return fail(STATUS_USAGE,
			    "Name the counter's device by its full path, which the volume records.");
	return NULL;
}

struct error *block_device_find(const char *name, char path[PATH_MAX])
{
	struct error *err = block_device_check_name(name);

	if (err)
		return err;
	if (!block_device_node(name, path) || access(path, F_OK))
		return fail(STATUS_COUNTER, "The counter's device %s is missing.", name);
	if (!block_device_number(name))
		return fail(STATUS_COUNTER,
			    "The counter needs a block device, which %s is not. Attach a file with losetup.",
			    name);
	return NULL;
}
