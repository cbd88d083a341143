/* SPDX-License-Identifier: GPL-2.0 */
/* The machine's block devices, and how they lie on each other, as sysfs shows it. */
#ifndef TOOLS_CORE_SYSTEM_STACK_H
#define TOOLS_CORE_SYSTEM_STACK_H

#include <limits.h>
#include <sys/types.h>

#include "core/base/util.h"

/* The first line of a file in the device's directory. */
bool stack_read(dev_t device, const char *file, char *text, size_t size);
/* 0 unless that is a number. */
uint64_t stack_number(dev_t device, const char *file);
/* The device that such a file names as major:minor, or 0. */
dev_t stack_device(dev_t device, const char *file);
/* Its node, in /dev/mapper if it has one there. */
bool stack_node(dev_t device, char path[PATH_MAX]);

/* All that can be read without a hang: none is empty, or on a suspended one. Ends with 0; free it. */
dev_t *stack_list(void);
/* Those of device-mapper, in any state. */
dev_t *stack_list_mapped(void);
/* The only device right beneath it, or 0. */
dev_t stack_only_lower(dev_t device);
/* At any depth. */
bool stack_lies_on(dev_t upper, dev_t lower);
/* Whether some device is at or beneath both. */
bool stack_share_disk(dev_t one, dev_t other);
/* Whether it is a dm-snapshot. A thin snapshot looks like its origin. */
bool stack_is_snapshot(dev_t device);
/* Whether it is one dm-linear range, and from which @sector of the device beneath. */
bool stack_is_slice(dev_t device, uint64_t *sector);

#endif
