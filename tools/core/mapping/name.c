// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <linux/dm-ioctl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/text.h"
#include "core/mapping/control.h"
#include "core/mapping/name.h"

#define DIRECTORY	"/dev/mapper/"
/* Besides letters and digits, what udev allows in a node's name. */
#define UNMANGLED	"#+-.:=@_"

char *mapping_path(const char *name, char path[NAME_PATH_SIZE])
{
	bool mangles = control_mangles();
	char *next = stpcpy(path, DIRECTORY);

	for (; *name; name++) {
		if (!mangles || isalnum((unsigned char)*name) || strchr(UNMANGLED, *name))
			*next++ = *name;
		else
			next += sprintf(next, "\\x%02x", (unsigned char)*name);
	}
	*next = '\0';
	return path;
}

/* A copy that lasts as long as the process. */
static const char *keep(const char *name)
{
	static void *kept;
	char *copy = strdup(name);
	char **place = copy ? tsearch(copy, &kept, (comparison_fn_t)strcmp) : NULL;

	if (!place)
		error_fatal(fail_memory());
	if (*place != copy)
		free(copy);
	return *place;
}

const char *mapping_unmangle(const char *spelt)
{
	char name[NAME_SIZE], *next = name;

	for (; *spelt; next++) {
		if (!strncmp(spelt, "\\x", 2) && spelt[2] &&
		    parse_hex((char[]){ spelt[2], spelt[3], '\0' }, next, 1) && *next)
			spelt += 4;
		else
			*next = *spelt++;
	}
	*next = '\0';
	return keep(name);
}

/* As for /dev/dm-0, or a link in /dev/disk. */
static struct error *name_of_node(const char **path)
{
	char name[NAME_SIZE];
	struct error *err;
	struct stat node;

	if (stat(*path, &node) || !S_ISBLK(node.st_mode))
		return NULL;
	err = devmapper_get_name(node.st_rdev, name);
	if (err)
		return err;
	if (!*name)
		return fail(STATUS_USAGE, "%s is a drive, and this takes the name of an open volume.",
			    *path);
	*path = keep(name);
	return NULL;
}

struct error *mapping_name(const char **name)
{
	char path[NAME_PATH_SIZE];
	struct error *err = NULL;

	if (!strncmp(*name, DIRECTORY, strlen(DIRECTORY)))
		*name += strlen(DIRECTORY);
	else if (**name == '/')
		err = name_of_node(name);
	if (err)
		return err;
	if (!**name || strlen(*name) >= NAME_SIZE)
		return fail(STATUS_USAGE, "A name has 1 to %d bytes.", NAME_SIZE - 1);
	if (strchr(*name, '\\'))
		*name = mapping_unmangle(*name);
	if (!is_plain_text(*name) || strpbrk(*name, "/\\") || !strcmp(*name, ".") ||
	    !strcmp(*name, "..") || !strcmp(*name, DM_CONTROL_NODE))
		return fail(STATUS_USAGE,
			    "A name is plain text, fit to be a new file's in " DIRECTORY ".");
	if (strlen(mapping_path(*name, path)) - strlen(DIRECTORY) >= NAME_SIZE)
		return fail(STATUS_USAGE,
			    "The name %s is too long: its node would have %zu bytes, and the most is %d.\n"
			    "Each byte but ASCII letters, digits and " UNMANGLED " takes four there.",
			    *name, strlen(path) - strlen(DIRECTORY), NAME_SIZE - 1);
	return NULL;
}
