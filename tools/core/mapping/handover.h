/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Formatting under a key that only the kernel can read. The tool makes the volume under a
 * random key that it never stores, and the module then rekeys it, while it is still empty.
 */
#ifndef TOOLS_CORE_MAPPING_HANDOVER_H
#define TOOLS_CORE_MAPPING_HANDOVER_H

#include "core/volume/commit.h"

/* Fails unless the module takes the key with this name. Touches no drive. */
struct error *handover_check(const char *key_name);
/* For a volume that has just been written, with @commit. On failure the drive holds none. */
struct error *handover_volume(struct volume *volume, const struct counter *counter,
			      const struct sbx_disk_commit *commit, const char *key_name);

#endif
