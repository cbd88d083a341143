/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Letting the machine sleep while a volume is suspended. Linux begins sleep with a sync of
 * every filesystem, and the module with a seal of every volume. Neither must wait for that one.
 */
#ifndef TOOLS_CORE_MAPPING_SLEEP_H
#define TOOLS_CORE_MAPPING_SLEEP_H

#include "core/mapping/mapping.h"

/* Before @mapping is suspended: leaves nothing above it to write. Blocks as their I/O does. */
void sleep_settle_above(const struct mapping *mapping);
/* Whether some volume is suspended with its keys wiped. */
bool sleep_has_locked_volume(void);
/* After one has been locked: turns Linux's sync off. */
void sleep_skip_sync(void);
/* After one has been resumed or closed: turns it on again, unless another is still locked. */
void sleep_restore_sync(void);

#endif
