/* SPDX-License-Identifier: GPL-2.0 */
/* Finding hardware and block devices, with or without udev. */
#ifndef TOOLS_CORE_BASE_SYSFS_H
#define TOOLS_CORE_BASE_SYSFS_H

#include <limits.h>
#include <sys/types.h>

#include "core/base/error.h"

/* The first line of a file, without its newline. */
bool sysfs_read(char *text, size_t size, const char *format, ...) PRINTF(3);

/* The node of a block device that is named as in a table: by its path, or as major:minor. */
bool block_device_node(const char *name, char path[PATH_MAX]);
/* The same for a counter's, with the reason if there is none. */
struct error *block_device_find(const char *name, char path[PATH_MAX]);
/* Fails unless @name has one of those two forms. */
struct error *block_device_check_name(const char *name);
/* 0 if the path leads to no block device. */
dev_t block_device_number(const char *name);

#endif
