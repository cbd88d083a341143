// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/volume/keyslots.h"

#define LUKS_MAGIC		"LUKS\xba\xbe"

enum keyslots_signature keyslots_signature(const struct drive *drive)
{
	char block[SBX_BLOCK_SIZE];
	const char *subsystem = block + LUKS_SUBSYSTEM_OFFSET;

	if (!drive_read(drive, 0, block, sizeof(block)) ||
	    memcmp(block, LUKS_MAGIC, strlen(LUKS_MAGIC)))
		return SIGNATURE_NONE;
	if (!memcmp(subsystem, CONVERSION_SUBSYSTEM, sizeof(CONVERSION_SUBSYSTEM)))
		return SIGNATURE_CONVERSION;
	return memcmp(subsystem, KEYSLOTS_SUBSYSTEM, sizeof(KEYSLOTS_SUBSYSTEM)) ?
	       SIGNATURE_LUKS : SIGNATURE_STRONGBOX;
}
