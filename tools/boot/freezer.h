/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Stops the other processes, through their control groups, and filesystems' own threads. One that
 * blocked on a suspended volume could not be frozen by Linux, and would keep the machine awake.
 */
#ifndef TOOLS_BOOT_FREEZER_H
#define TOOLS_BOOT_FREEZER_H

#include <sys/types.h>

/* What this process has frozen, or is to. Start with zeros. */
struct freezer {
	char **groups;
	size_t count;
	int *mounts;
	size_t mount_count;
};

/* Notes the filesystems that lie on these devices, but which suspending them would not freeze. */
void freezer_add_mounts(struct freezer *freezer, const dev_t *devices, size_t count);
/* Those, and all groups but this process's own and init's. Waits some seconds for them. */
void freezer_freeze(struct freezer *freezer);
/* May be called again. */
void freezer_thaw_processes(struct freezer *freezer);
/* Thawing a filesystem writes to it, so its volume must be running. */
void freezer_thaw(struct freezer *freezer);

#endif
