/* SPDX-License-Identifier: GPL-2.0 */
/* A LUKS1 or LUKS2 volume that is to be converted. Nothing here writes to it. */
#ifndef TOOLS_SLOTS_FOREIGN_LUKS_H
#define TOOLS_SLOTS_FOREIGN_LUKS_H

#include "core/unlock.h"

#define LUKS_KEY_MOST 64

struct luks {
	char cipher[64];	/* as in "aes-xts-plain64" */
	unsigned int key_size, sector_size;
	uint64_t first_iv;
	/* In bytes of the drive. */
	uint64_t data, slots_end;
	uint64_t second_header;	/* 0 in LUKS1 */
	unsigned int slots;
};

/* Refuses one whose data is not simply one run of sectors under one key. */
struct error *luks_describe(const char *path, struct luks *luks);
/* By a passphrase. One that was read from a file or asked for goes to @source->keep. */
struct error *luks_unlock(const char *path, const struct key_source *source,
			  uint8_t key[LUKS_KEY_MOST]);

#endif
