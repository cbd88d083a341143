/* SPDX-License-Identifier: GPL-2.0 */
/* Loop devices, which put an image file under the target. */
#ifndef TOOLS_CORE_VOLUME_LOOP_H
#define TOOLS_CORE_VOLUME_LOOP_H

#include <limits.h>
#include <sys/stat.h>

#include "core/base/error.h"

struct loop {
	int fd;
	dev_t number;
};

/* The device detaches itself once @loop->fd is closed and nothing else holds it. */
struct error *loop_attach(struct loop *loop, int image_fd, bool readonly);
/* If the device is a loop device, gives it its file's present size. */
struct error *loop_refresh(dev_t number);
/* False unless the device is a loop device, and its file has a path here. */
bool loop_backing_file(dev_t number, char path[PATH_MAX]);
bool loop_is_over(dev_t number, const struct stat *image);
/* A loop device over this file, or 0. */
dev_t loop_find(const struct stat *image);

#endif
