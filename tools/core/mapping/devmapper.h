/* SPDX-License-Identifier: GPL-2.0 */
/* Device-mapper's ioctls, with or without udev. Nothing here knows the target. */
#ifndef TOOLS_CORE_MAPPING_DEVMAPPER_H
#define TOOLS_CORE_MAPPING_DEVMAPPER_H

#include <sys/types.h>

#include "core/base/util.h"

#define MAPPER_LINE 4096

struct mapper_device {
	bool exists, suspended, readonly;
	bool has_inactive_table;
	int users;
	dev_t number;
	unsigned int targets;
	/* Of the first target. */
	uint64_t sectors;
	char type[32];
	char line[MAPPER_LINE];
};

struct mapper_table {
	const char *type, *line, *uuid;
	uint64_t sectors;
	bool readonly;
	bool hidden;		/* udev should not probe it */
};

/* Where the kernel refused a table, and with which errno; 0 if it did not. */
struct mapper_refusal {
	bool at_resume;
	int error;
};

/* Fails if device-mapper is out of reach, but not if there is no such device. */
int mapper_status(const char *name, struct mapper_device *device);
/* The same for a device that exists, with its table in place of its status. */
int mapper_table(const char *name, struct mapper_device *device);
bool mapper_has_target(const char *type);

/* Leaves no device on failure. A refusal is left for the caller to explain. */
int mapper_create(const char *name, const struct mapper_table *table,
		  struct mapper_refusal *refusal);
/* Silent. After a refusal at resume, the device is suspended and has the new table. */
struct mapper_refusal mapper_reload(const char *name, const struct mapper_table *table);
int mapper_remove(const char *name, bool deferred);

/* These are silent, and return 0 or an errno. */
int mapper_clear(const char *name);	/* drops a table that is loaded but not live */
int mapper_suspend(const char *name);
int mapper_resume(const char *name);
/* Free @reply, which may be NULL if none is wanted. */
int mapper_message(const char *name, const char *message, char **reply);

#endif
