/* SPDX-License-Identifier: GPL-2.0 */
/* What stops when a block device does: other devices, filesystems, and image files in those. */
#ifndef TOOLS_CORE_SYSTEM_DEPEND_H
#define TOOLS_CORE_SYSTEM_DEPEND_H

#include <stdbool.h>
#include <sys/types.h>

/* These look paths up, and so may block on a device that is suspended. */

/* Whether I/O to @upper may reach @lower, or they are the same. */
bool depend_on_device(dev_t upper, dev_t lower);
/* The same for the device that @path is, or else for its filesystem. */
bool depend_path(dev_t lower, const char *path);
/* Whether @lower holds this program or one of its libraries. */
bool depend_self(dev_t lower);

/* Takes over @fd, the root of a filesystem on @device. */
typedef void mount_fn(int fd, dev_t device, void *context);
/*
 * For each filesystem that lies on @lower through some other device, in the order of mounting.
 * Suspending @lower does not freeze these.
 */
void depend_visit_mounts(dev_t lower, mount_fn *visit, void *context);

#endif
