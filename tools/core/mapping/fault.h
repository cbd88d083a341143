/* SPDX-License-Identifier: GPL-2.0 */
/* Why the drive beneath an open volume fails writes, and what that has cost. */
#ifndef TOOLS_CORE_MAPPING_FAULT_H
#define TOOLS_CORE_MAPPING_FAULT_H

#include "core/mapping/mapping.h"

#define FAULT_TEXT (PATH_MAX + 64)

/* Whether the filesystem that holds this file has no room left. */
bool fault_is_full(const char *path);
/* Whether the status, as last read, has a fault. */
bool fault_is_shown(const struct mapping *mapping);
/* Its cause as a clause, or NULL if there is none. Call it while the volume is still open. */
const char *fault_cause(const struct mapping *mapping, char text[FAULT_TEXT]);

/*
 * Tells of trouble once the volume is closed or suspended, as @end says. @cause is that
 * of its fault, or NULL. Fails if that kept it from being @committed, or unless it is @sealed.
 */
struct error *fault_report_end(const struct mapping *mapping, const char *end, const char *cause,
			       bool committed, bool sealed);

#endif
