/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What devmapper.c needs of the kernel: core/libraries/devmapper.c or min/devmapper.c. Each also
 * defines the functions of devmapper.h that return no struct. All may block. An int is 0 or an errno.
 */
#ifndef TOOLS_CORE_MAPPING_CONTROL_H
#define TOOLS_CORE_MAPPING_CONTROL_H

#include "core/mapping/devmapper.h"

/* In place of an errno, from the next two. Both make DEVMAPPER_CONTROL if it is missing. */
#define CONTROL_UNREACHABLE (-1)

/* Neither forces a commit nor waits for one. Leaves @device alone if there is none. */
int control_query(const char *name, bool table, struct devmapper_device *device);
/* Goes on until @visit sets @err. */
int control_each(devmapper_visit_fn *visit, void *data, struct error **err);
bool control_lies_on(const char *name, dev_t device);

int control_create(const char *name, const char *uuid);
int control_load(const char *name, const struct devmapper_table *table);
/* These two add and remove the node in /dev/mapper. */
int control_start(const char *name, const struct devmapper_table *table);
int control_remove(const char *name, bool deferred);

/* Whether nodes spell their names as udev wants. */
bool control_mangles(void);
extern const bool control_needs_proc;

#endif
