/* SPDX-License-Identifier: GPL-2.0 */
/* From a block device's number to a node that exists here, with or without /sys and udev. */
#ifndef TOOLS_CORE_SYSTEM_NODE_H
#define TOOLS_CORE_SYSTEM_NODE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Takes major:minor. 0 for anything else. */
dev_t node_parse_number(const char *text);
bool node_is(const char *path, dev_t number);
/* False if /dev has none, as in a container that was not given the device. */
bool node_find(dev_t number, char path[PATH_MAX]);
/* For messages: its node, or else its number. */
char *node_name(dev_t number, char text[PATH_MAX]);

#endif
