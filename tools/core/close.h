/* SPDX-License-Identifier: GPL-2.0 */
/* Taking an open volume's keys out of memory, for good or for a while. */
#ifndef TOOLS_CORE_CLOSE_H
#define TOOLS_CORE_CLOSE_H

#include "core/mapping/table.h"

/* Seals and unmaps. With @deferred, the device goes once its last user has. */
struct error *close_volume(const char *name, bool deferred);

/* suspend.c. No key stays in memory between the two. @force suspends this program's own volume. */
struct error *suspend_volume(const char *name, bool force);
struct error *resume_volume(const char *name, const struct key_source *key,
			    const struct counter_access *access);

#endif
