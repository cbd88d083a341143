// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/lines.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/system/node.h"
#include "core/system/processes.h"

#define COMM_SIZE	16
#define PROC_PATH	(2 * NAME_MAX + 32)

struct search {
	const struct stat *file;
	bool wants_lock;
	off_t byte;
	dev_t device;
	char *point;
};

typedef bool (test_fn)(const char *pid, const struct search *search);

static bool find_process(test_fn *test, const struct search *search, char who[PROCESS_TEXT])
{
	char name[COMM_SIZE] = "?", shown[ESCAPED_SIZE(COMM_SIZE)];
	DIR *processes = opendir("/proc");
	struct dirent *entry;

	if (!processes)
		return false;
	while ((entry = readdir(processes))) {
		if (isdigit((unsigned char)entry->d_name[0]) && atoi(entry->d_name) != getpid() &&
		    test(entry->d_name, search))
			break;
	}
	if (entry) {
		sysfs_read(name, sizeof(name), "/proc/%s/comm", entry->d_name);
		snprintf(who, PROCESS_TEXT, "process %d (%s)", atoi(entry->d_name),
			 print_escaped(shown, name, sizeof(name)));
	}
	closedir(processes);
	return entry;
}

/* From the cache, since the file may be on a server that does not answer. */
static bool leads_to(int directory, const char *link, const struct stat *file)
{
	struct statx other;
	dev_t home;

	if (statx(directory, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &other))
		return false;
	home = makedev(other.stx_dev_major, other.stx_dev_minor);
	if (!S_ISBLK(file->st_mode))
		return home == file->st_dev && other.stx_ino == file->st_ino;
	return home == file->st_rdev ||
	       (S_ISBLK(other.stx_mode) &&
		makedev(other.stx_rdev_major, other.stx_rdev_minor) == file->st_rdev);
}

/* A lock's line ends with its first and last byte. */
static bool has_lock(const char *pid, const char *fd, off_t byte)
{
	char path[PROC_PATH], line[256], range[48] = "";
	bool found = false;
	FILE *info;

	if (byte >= 0)
		snprintf(range, sizeof(range), " %lld %lld\n", (long long)byte, (long long)byte);
	snprintf(path, sizeof(path), "/proc/%s/fdinfo/%s", pid, fd);
	info = fopen(path, "re");
	if (!info)
		return false;
	while (!found && fgets(line, sizeof(line), info))
		found = !strncmp(line, "lock:", 5) && strstr(line, range);
	fclose(info);
	return found;
}

static bool has_open(const char *pid, const struct search *search)
{
	char path[PROC_PATH];
	struct dirent *entry;
	DIR *files;

	snprintf(path, sizeof(path), "/proc/%s/cwd", pid);
	if (!search->wants_lock && leads_to(AT_FDCWD, path, search->file))
		return true;
	snprintf(path, sizeof(path), "/proc/%s/fd", pid);
	files = opendir(path);
	if (!files)
		return false;
	while ((entry = readdir(files))) {
		if (leads_to(dirfd(files), entry->d_name, search->file) &&
		    (!search->wants_lock || has_lock(pid, entry->d_name, search->byte)))
			break;
	}
	closedir(files);
	return entry;
}

bool process_using(const struct stat *file, char who[PROCESS_TEXT])
{
	return find_process(has_open, &(struct search){ .file = file }, who);
}

bool process_locking(const struct stat *file, off_t byte, char who[PROCESS_TEXT])
{
	const struct search search = { .file = file, .wants_lock = true, .byte = byte };

	return find_process(has_open, &search, who);
}

/* Btrfs shows a number of its own, so the source counts too. */
static bool is_mount_of(const char *line, const struct search *search)
{
	char number[24], source[PATH_MAX];
	const char *tail = strstr(line, " - ");

	if (!tail || sscanf(line, "%*s %*s %23s %*s %4095s", number, search->point) != 2 ||
	    sscanf(tail, " - %*s %4095s", source) != 1)
		return false;
	if (node_parse_number(number) != search->device &&
	    (strncmp(source, "/dev/", 5) || failed(line_unescape(source)) ||
	     !node_is(source, search->device)))
		return false;
	if (failed(line_unescape(search->point)))
		strcpy(search->point, "a directory whose name is not plain text");
	return true;
}

static bool has_mounted(const char *pid, const struct search *search)
{
	char path[PROC_PATH], *line = NULL;
	bool found = false;
	size_t room = 0;
	FILE *mounts;

	snprintf(path, sizeof(path), "/proc/%s/mountinfo", pid);
	mounts = fopen(path, "re");
	if (!mounts)
		return false;
	while (!found && getline(&line, &room, mounts) > 0)
		found = is_mount_of(line, search);
	free(line);
	fclose(mounts);
	return found;
}

bool process_mounting(dev_t device, char point[PATH_MAX], char who[PROCESS_TEXT])
{
	const struct search search = { .device = device, .point = point };

	*who = '\0';
	return has_mounted("self", &search) || find_process(has_mounted, &search, who);
}
