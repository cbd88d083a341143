/* SPDX-License-Identifier: GPL-2.0 */
/* Loop devices, which put an image file under the target. */
#ifndef TOOLS_CORE_VOLUME_LOOP_H
#define TOOLS_CORE_VOLUME_LOOP_H

#include <limits.h>
#include <sys/stat.h>

#include "core/base/error.h"

#define LOOP_PATH 32

struct loop {
	int fd;
	dev_t number;
};

/* The device detaches itself once @loop->fd is closed and nothing else holds it. */
struct error *loop_attach(struct loop *loop, int image_fd, bool readonly);
/* If the node at @path is a loop device, gives it its file's present size. */
struct error *loop_refresh(const char *path);
/* Looks for a loop device over this file. */
bool loop_find(const struct stat *image, char path[LOOP_PATH]);
/* False if @name, as in "loop0", is no attached loop device. */
bool loop_backing_file(const char *name, char path[PATH_MAX]);

#endif
