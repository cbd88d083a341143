// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/volume/keyslots.h"

#define SUBSYSTEM_OFFSET	208
#define LUKS_MAGIC		"LUKS\xba\xbe"

enum keyslots_signature keyslots_signature(const struct drive *drive)
{
	char block[SBX_BLOCK_SIZE];

	if (!drive_read(drive, 0, block, sizeof(block)) ||
	    memcmp(block, LUKS_MAGIC, strlen(LUKS_MAGIC)))
		return SIGNATURE_NONE;
	return memcmp(block + SUBSYSTEM_OFFSET, KEYSLOTS_SUBSYSTEM, sizeof(KEYSLOTS_SUBSYSTEM)) ?
	       SIGNATURE_LUKS : SIGNATURE_STRONGBOX;
}
