// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "core/system/node.h"

/* As deep as /dev/disk/by-id. */
#define MAX_DEPTH 2

dev_t node_parse_number(const char *text)
{
	unsigned int high, low;

	if (text[strspn(text, "0123456789:")] || sscanf(text, "%u:%u", &high, &low) != 2)
		return 0;
	return makedev(high, low);
}

bool node_is(const char *path, dev_t number)
{
	struct stat node;

	return !stat(path, &node) && S_ISBLK(node.st_mode) && node.st_rdev == number;
}

/* @path names a directory, and ends as the node's. Links to directories are not followed. */
static bool search(char path[PATH_MAX], dev_t number, unsigned int depth)
{
	size_t length = strlen(path);
	DIR *directory = opendir(path);
	struct dirent *entry;
	bool found = false;

	while (directory && !found && (entry = readdir(directory))) {
		/* The links in /dev such as stdin lead to this process's own files. */
		if (entry->d_name[0] == '.' || !strncmp(entry->d_name, "std", 3))
			continue;
		snprintf(path + length, PATH_MAX - length, "/%s", entry->d_name);
		if (entry->d_type == DT_DIR)
			found = depth && search(path, number, depth - 1);
		else if (entry->d_type != DT_CHR)
			found = node_is(path, number);
	}
	if (directory)
		closedir(directory);
	return found;
}

static bool search_from(const char *start, unsigned int depth, dev_t number, char path[PATH_MAX])
{
	strcpy(path, start);
	return search(path, number, depth);
}

bool node_find(dev_t number, char path[PATH_MAX])
{
	/* In the order in which people know the names. */
	return search_from("/dev/mapper", 0, number, path) || search_from("/dev", 0, number, path) ||
	       search_from("/dev", MAX_DEPTH, number, path);
}

char *node_name(dev_t number, char text[PATH_MAX])
{
	if (!node_find(number, text))
		snprintf(text, PATH_MAX, "the device %u:%u", major(number), minor(number));
	return text;
}
