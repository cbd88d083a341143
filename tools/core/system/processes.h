/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What other processes do with a file or a device, as far as /proc shows. Each is false
 * if it shows none, and otherwise names one, as in "process 12 (dd)".
 */
#ifndef TOOLS_CORE_SYSTEM_PROCESSES_H
#define TOOLS_CORE_SYSTEM_PROCESSES_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#define PROCESS_TEXT 128

/* One that has @file open or, for a block device, a file of its filesystem. */
bool process_using(const struct stat *file, char who[PROCESS_TEXT]);
/* One that has locked @file: the one byte at @byte, or anything if that is negative. */
bool process_locking(const struct stat *file, off_t byte, char who[PROCESS_TEXT]);
/* Where a block device is mounted. @who is empty if that is so for this process. */
bool process_mounting(dev_t device, char point[PATH_MAX], char who[PROCESS_TEXT]);

#endif
