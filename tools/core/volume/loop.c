// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/volume/loop.h"

/* Another program may take a free device between our finding and configuring it. */
#define ATTACH_TRIES 64

/* Returns the descriptor, or a negative errno. */
static int attach_free(int control, const struct loop_config *config)
{
	int number = ioctl(control, LOOP_CTL_GET_FREE), fd, error;
	bool readonly = config->info.lo_flags & LO_FLAGS_READ_ONLY;
	char path[LOOP_PATH];

	if (number < 0)
		return -errno;
	snprintf(path, LOOP_PATH, "/dev/loop%d", number);
	fd = open(path, O_CLOEXEC | (readonly ? O_RDONLY : O_RDWR));
	if (fd < 0)
		return -errno;
	if (!ioctl(fd, LOOP_CONFIGURE, config))
		return fd;
	error = errno;
	close(fd);
	return -error;
}

struct error *loop_attach(struct loop *loop, int image_fd, bool readonly)
{
	struct loop_config config = {
		.fd = image_fd,
		.info.lo_flags = LO_FLAGS_AUTOCLEAR | (readonly ? LO_FLAGS_READ_ONLY : 0),
	};
	int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
	int tries, fd = -EBUSY;
	struct stat node;

	if (control < 0)
		return fail_errno(errno, "An image file needs a loop device: /dev/loop-control");
	for (tries = 0; tries < ATTACH_TRIES && fd == -EBUSY; tries++)
		fd = attach_free(control, &config);
	close(control);
	if (fd < 0)
		return fail_errno(-fd, "Cannot attach a loop device");
	if (fstat(fd, &node)) {
		close(fd);
		return fail(STATUS_DEVICE, "Cannot identify the loop device.");
	}
	loop->fd = fd;
	loop->number = node.st_rdev;
	return NULL;
}

struct error *loop_refresh(const char *path)
{
	char image[PATH_MAX];
	struct error *err = NULL;
	int fd;

	if (!loop_backing_file(strrchr(path, '/') + 1, image))
		return NULL;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || ioctl(fd, LOOP_SET_CAPACITY, 0))
		err = fail_errno(errno, "Cannot refresh the size of %s", path);
	if (fd >= 0)
		close(fd);
	return err;
}

bool loop_backing_file(const char *name, char path[PATH_MAX])
{
	ssize_t length;
	int fd;

	snprintf(path, PATH_MAX, "/sys/block/%s/loop/backing_file", name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = read(fd, path, PATH_MAX);
	close(fd);
	if (length <= 0)
		return false;
	path[length - 1] = '\0';
	return true;
}

bool loop_find(const struct stat *image, char path[LOOP_PATH])
{
	DIR *devices = opendir("/sys/block");
	char backing[PATH_MAX];
	struct dirent *entry;
	bool found = false;
	struct stat file;

	if (!devices)
		return false;
	while (!found && (entry = readdir(devices))) {
		found = !strncmp(entry->d_name, "loop", 4) &&
			loop_backing_file(entry->d_name, backing) && !stat(backing, &file) &&
			file.st_dev == image->st_dev && file.st_ino == image->st_ino;
		if (found)
			snprintf(path, LOOP_PATH, "/dev/%.20s", entry->d_name);
	}
	closedir(devices);
	return found;
}
