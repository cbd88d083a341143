/* SPDX-License-Identifier: GPL-2.0 */
/* Gives each volume in a configuration file its crypt for the present source of power. */
#ifndef TOOLS_POWER_POWER_H
#define TOOLS_POWER_POWER_H

#include "core/base/error.h"

struct power_request {
	const char *config;	/* a missing one is an empty one */
	const char *supplies;	/* as /sys/class/power_supply */
	bool only_check;	/* the file, and switch nothing */
	void (*switched)(const char *source, const char *name, const char *crypt);
};

/*
 * Checks every line first, whatever the source of power. One bad line or failure does not
 * keep the others from their turn. Each is reported.
 */
struct error *power_apply(const struct power_request *request);

#endif
