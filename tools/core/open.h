/* SPDX-License-Identifier: GPL-2.0 */
/* Opening a volume. */
#ifndef TOOLS_CORE_OPEN_H
#define TOOLS_CORE_OPEN_H

#include "core/mapping/table.h"

struct open_request {
	const char *drive;	/* a path, UUID=... or LABEL=... */
	struct table_settings settings;
	struct key_source key;
};

/*
 * Maps it as /dev/mapper/@name. Whatever the outcome, no key, lock or descriptor
 * stays with this process, so it may try again or open another.
 */
struct error *open_volume(const struct open_request *request, const char *name);

/* What dmsetup needs to do the same. The keys stay in the keyring for KEYRING_SECONDS. */
struct error *open_by_hand(const struct open_request *request, uint64_t *sectors,
			   char line[DEVMAPPER_LINE]);

#endif
