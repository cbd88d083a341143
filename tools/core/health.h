/* SPDX-License-Identifier: GPL-2.0 */
/* Which volumes are open, and whether they are well. Nothing here waits for a volume. */
#ifndef TOOLS_CORE_HEALTH_H
#define TOOLS_CORE_HEALTH_H

#include "core/base/facts.h"
#include "core/mapping/mapping.h"

/* From the best to the worst. */
enum health {
	HEALTH_OK,
	HEALTH_READ_ONLY,
	HEALTH_SUSPENDED,
	HEALTH_DRIVE,
	HEALTH_COUNTER,
	HEALTH_DAMAGED,
	HEALTH_TAMPERED,
};

const char *health_name(enum health health);
enum status health_status(enum health health);

/* Gives the worst, and appends a record of each finding to @findings unless that is NULL. */
enum health health_judge(const struct mapping *mapping, struct json_object *findings);

typedef void visit_volume_fn(const struct mapping *mapping, void *context);
/* One that cannot be asked is an error, but does not hide the others. */
struct error *each_open_volume(visit_volume_fn *visit, void *context);

#endif
