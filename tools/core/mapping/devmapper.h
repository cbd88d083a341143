/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Device-mapper's ioctls, with or without udev. Three layers lead to the module:
 *
 *   devmapper.h  any device-mapper device. Nothing here knows the target.
 *   table.h      a volume that is to be opened: from its drive and keys to a table line.
 *   mapping.h    a volume that is open: its status, and the messages that it takes.
 */
#ifndef TOOLS_CORE_MAPPING_DEVMAPPER_H
#define TOOLS_CORE_MAPPING_DEVMAPPER_H

#include <sys/types.h>

#include "core/mapping/name.h"

#define DEVMAPPER_CONTROL	"/dev/mapper/control"
#define DEVMAPPER_LINE		4096

struct devmapper_device {
	bool exists, suspended, readonly;
	bool has_inactive_table;
	int users;
	dev_t number;
	char uuid[NAME_SIZE + 1];
	unsigned int targets;
	/* Of the first target. */
	uint64_t sectors;
	char type[32];
	char line[DEVMAPPER_LINE];
};

struct devmapper_table {
	const char *type, *line;
	uint64_t sectors;
	bool readonly;
	bool yields;		/* udev gives a link to another device that claims it too */
	bool hidden;		/* udev should not probe it */
};

/* Where the kernel refused a table, and with which errno; 0 if it did not. */
struct devmapper_refusal {
	bool at_resume;
	int error;
};

/* Fails if device-mapper is out of reach, but not if there is no such device. */
struct error *devmapper_status(const char *name, struct devmapper_device *device);
/* The same for a device that exists, with its table in place of its status. */
struct error *devmapper_get_table(const char *name, struct devmapper_device *device);
/* The kernel loads its module, if it can. */
bool devmapper_has_target(const char *type);
/* From here on nothing waits for udev, which is frozen. */
void devmapper_ignore_udev(void);

/* For every device, of whatever target, until @visit fails. These need no /sys. */
typedef struct error *(devmapper_visit_fn)(const char *name, dev_t number, void *data);
struct error *devmapper_each(devmapper_visit_fn *visit, void *data);
/* Empty if the device is not device-mapper's. */
struct error *devmapper_get_name(dev_t number, char name[NAME_SIZE]);
/* A device whose table uses @device, or 0. */
dev_t devmapper_find_upon(dev_t device);

/* A device with no table yet. */
struct error *devmapper_create(const char *name, const char *uuid);
/* Loads and resumes. After a refusal at resume, the device is suspended and has the new table. */
struct devmapper_refusal devmapper_reload(const char *name, const struct devmapper_table *table);
struct error *devmapper_remove(const char *name, bool deferred);

/* These return 0 or an errno. */
int devmapper_clear(const char *name);	/* drops a table that is loaded but not live */
/* Without @flush, no filesystem is frozen, and flushes that are held wait for the resume. */
int devmapper_suspend(const char *name, bool flush);
int devmapper_resume(const char *name);
/* Free @reply, which may be NULL if none is wanted. */
int devmapper_message(const char *name, const char *message, char **reply);

#endif
