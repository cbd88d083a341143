/* SPDX-License-Identifier: GPL-2.0 */
/* What the rollback window of an open volume means for its user. */
#ifndef TOOLS_CORE_MAPPING_WINDOW_H
#define TOOLS_CORE_MAPPING_WINDOW_H

#include "core/mapping/mapping.h"

/* Warns if the volume that has just been opened as @name was not closed cleanly. */
void window_report_last_close(const char *name);

#endif
