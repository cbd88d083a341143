// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/sysfs.h"
#include "core/system/node.h"
#include "core/volume/loop.h"

/* Another program may take a free device between our finding and configuring it. */
#define ATTACH_TRIES	64
#define LOOP_NODES	"/dev/loop[0-9]*"

/* Returns the descriptor, or a negative errno. */
static int attach_at(const char *path, const struct loop_config *config)
{
	bool readonly = config->info.lo_flags & LO_FLAGS_READ_ONLY;
	int fd = open(path, O_CLOEXEC | (readonly ? O_RDONLY : O_RDWR)), error;

	if (fd < 0)
		return -errno;
	if (!ioctl(fd, LOOP_CONFIGURE, config))
		return fd;
	error = errno;
	close(fd);
	return -error;
}

static int attach_free(const struct loop_config *config)
{
	int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
	int tries, number, fd = -EBUSY;
	char path[32];

	if (control < 0)
		return -errno;
	for (tries = 0; tries < ATTACH_TRIES && fd == -EBUSY; tries++) {
		number = ioctl(control, LOOP_CTL_GET_FREE);
		snprintf(path, sizeof(path), "/dev/loop%d", number);
		fd = number < 0 ? -errno : attach_at(path, config);
	}
	close(control);
	return fd;
}

/* A chroot or a container may have been given only a few nodes. */
static int attach_any(const struct loop_config *config)
{
	int fd = -ENOENT;
	glob_t nodes;
	size_t i;

	if (glob(LOOP_NODES, 0, NULL, &nodes))
		return fd;
	for (i = 0; fd < 0 && i < nodes.gl_pathc; i++)
		fd = attach_at(nodes.gl_pathv[i], config);
	globfree(&nodes);
	return fd;
}

struct error *loop_attach(struct loop *loop, int image_fd, bool readonly)
{
	struct loop_config config = {
		.fd = image_fd,
		.info.lo_flags = LO_FLAGS_AUTOCLEAR | (readonly ? LO_FLAGS_READ_ONLY : 0),
	};
	int fd = attach_free(&config);
	struct error *err;
	struct stat node;

	if (fd == -ENOENT)
		fd = attach_any(&config);
	if (fd == -ENOENT || fd == -EBUSY)
		return fail(STATUS_USAGE,
			    "An image file needs a loop device, and /dev has none that is free.");
	if (fd < 0)
		return fail_errno(-fd, "An image file needs a loop device, and none can be attached");
	if (fstat(fd, &node)) {
		err = fail_errno(errno, "Cannot identify the loop device");
		close(fd);
		return err;
	}
	loop->fd = fd;
	loop->number = node.st_rdev;
	return NULL;
}

/* The descriptor of an attached loop device, or -1. */
static int open_attached(dev_t number, struct loop_info64 *info)
{
	char path[PATH_MAX];
	int fd;

	if (major(number) != LOOP_MAJOR || !node_find(number, path))
		return -1;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !ioctl(fd, LOOP_GET_STATUS64, info))
		return fd;
	close(fd);
	return -1;
}

struct error *loop_refresh(dev_t number)
{
	struct loop_info64 info;
	struct error *err = NULL;
	int fd = open_attached(number, &info);

	if (fd < 0)
		return NULL;
	if (ioctl(fd, LOOP_SET_CAPACITY, 0))
		err = fail_errno(errno, "Cannot refresh the size of the loop device");
	close(fd);
	return err;
}

bool loop_backing_file(dev_t number, char path[PATH_MAX])
{
	return sysfs_read(path, PATH_MAX, "/sys/dev/block/%u:%u/loop/backing_file", major(number),
			  minor(number)) && !access(path, F_OK);
}

static bool is_same_file(dev_t home, ino_t inode, const struct stat *file)
{
	return home == file->st_dev && inode == file->st_ino;
}

/* Anybody may read /sys, but its path may mean nothing here. Then the device is asked. */
bool loop_is_over(dev_t number, const struct stat *image)
{
	struct loop_info64 info;
	char path[PATH_MAX];
	struct stat file;
	int fd;

	if (loop_backing_file(number, path) && !stat(path, &file))
		return is_same_file(file.st_dev, file.st_ino, image);
	fd = open_attached(number, &info);
	if (fd < 0)
		return false;
	close(fd);
	return is_same_file(info.lo_device, info.lo_inode, image);
}

dev_t loop_find(const struct stat *image)
{
	bool has_sysfs = !access("/sys/block", F_OK);
	dev_t number = 0, found = 0;
	char text[24];
	glob_t list;
	size_t i;

	if (glob(has_sysfs ? "/sys/block/loop*/loop" : LOOP_NODES, 0, NULL, &list))
		return 0;
	for (i = 0; !found && i < list.gl_pathc; i++) {
		if (!has_sysfs)
			number = block_device_number(list.gl_pathv[i]);
		else if (sysfs_read(text, sizeof(text), "%s/../dev", list.gl_pathv[i]))
			number = node_parse_number(text);
		if (loop_is_over(number, image))
			found = number;
	}
	globfree(&list);
	return found;
}
