// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <glob.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/sysfs.h"
#include "core/system/depend.h"
#include "core/system/node.h"
#include "core/system/stack.h"

#define DEVICE "/sys/dev/block/%u:%u/"

/* @pattern gives the `dev` files of devices beneath @upper. */
static bool any_rests_on(dev_t upper, const char *pattern, dev_t lower)
{
	char path[PATH_MAX], number[32];
	bool found = false;
	glob_t files;
	size_t i;

	snprintf(path, sizeof(path), DEVICE "%s", major(upper), minor(upper), pattern);
	if (glob(path, 0, NULL, &files))
		return false;
	for (i = 0; i < files.gl_pathc && !found; i++) {
		found = sysfs_read(number, sizeof(number), "%s", files.gl_pathv[i]) &&
			depend_on_device(node_parse_number(number), lower);
	}
	globfree(&files);
	return found;
}

bool depend_on_device(dev_t upper, dev_t lower)
{
	char text[PATH_MAX];

	if (upper == lower)
		return true;
	if (stack_number(upper, "partition"))
		return any_rests_on(upper, "../dev", lower);
	if (stack_read(upper, "loop/backing_file", text, sizeof(text)))
		return depend_path(lower, text);
	return any_rests_on(upper, "slaves/*/dev", lower);
}

/* Btrfs gives its files a device number of its own, so go by what was mounted. */
static dev_t source_of_mount(uint64_t wanted)
{
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	char *line = NULL, *tail, source[PATH_MAX];
	dev_t number = 0;
	size_t room;

	while (mounts && getline(&line, &room, mounts) > 0) {
		tail = strstr(line, " - ");
		if (strtoull(line, NULL, 10) == wanted && tail &&
		    sscanf(tail, " - %*s %4095s", source) == 1 && source[0] == '/')
			number = block_device_number(source);
	}
	free(line);
	if (mounts)
		fclose(mounts);
	return number;
}

bool depend_path(dev_t lower, const char *path)
{
	struct statx file;
	dev_t number;

	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MNT_ID, &file))
		return false;
	if (S_ISBLK(file.stx_mode))
		number = makedev(file.stx_rdev_major, file.stx_rdev_minor);
	else if (file.stx_dev_major)
		number = makedev(file.stx_dev_major, file.stx_dev_minor);
	else
		number = source_of_mount(file.stx_mnt_id);
	return number && depend_on_device(number, lower);
}

bool depend_self(dev_t lower)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL, *path;
	bool found = false;
	size_t room;

	while (maps && !found && getline(&line, &room, maps) > 0) {
		line[strcspn(line, "\n")] = '\0';
		path = strchr(line, '/');
		found = path && strstr(line, " r-xp ") && depend_path(lower, path);
	}
	free(line);
	if (maps)
		fclose(maps);
	return found;
}

void depend_visit_mounts(dev_t lower, mount_fn *visit, void *context)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	dev_t number;
	int fd;

	while (mounts && (mount = getmntent(mounts))) {
		number = mount->mnt_fsname[0] == '/' ? block_device_number(mount->mnt_fsname) : 0;
		/* Another filesystem may be mounted over it. */
		if (!number || number == lower || !depend_on_device(number, lower) ||
		    !depend_path(number, mount->mnt_dir))
			continue;
		fd = open(mount->mnt_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (fd >= 0)
			visit(fd, number, context);
	}
	if (mounts)
		endmntent(mounts);
}
