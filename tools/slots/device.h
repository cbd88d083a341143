/* SPDX-License-Identifier: GPL-2.0 */
/* Inside a struct keyslots: the library's handle, and how changes to it take turns. */
#ifndef TOOLS_SLOTS_DEVICE_H
#define TOOLS_SLOTS_DEVICE_H

#include "core/system/scratch.h"
#include "slots/keyslots.h"
#include "slots/library.h"

#define HEADER_COPY_SIZE	(16 * KIB)
#define HEADER_COPIES		2

/*
 * Where the header says that its data starts, in sectors. No drive is that large,
 * so cryptsetup can neither map nor re-encrypt anything.
 */
#define SEGMENT_OFFSET		((uint64_t)1 << 52)

/* The first block of each copy of the header, with a checksum of all of that copy. */
struct stamp {
	char block[HEADER_COPIES][SBX_BLOCK_SIZE];
};

struct keyslots {
	struct crypt_device *device;
	struct scratch memory;		/* holds a header that is on no drive */
	const struct drive *drive;	/* NULL unless the header is changed in place */
	struct stamp stamp;		/* as this command last saw the drive */
	bool keeps_turn;		/* a change does not end the turn on the drive */
	struct crypt_pbkdf_type cost;	/* of the slots that are added next */
	bool may_lower_cost;
};

/* Gives a handle on a new, empty file in memory. Free @keyslots, even on failure. */
struct error *keyslots_in_memory(struct keyslots **keyslots);

/* Takes the turn, and fails if another command has changed the header since the load. */
struct error *keyslots_begin_change(const struct keyslots *keyslots);
void keyslots_end_change(struct keyslots *keyslots);
/* Within a change, has the turn outlast this and later ones. False ends that turn. */
void keyslots_keep_turn(struct keyslots *keyslots, bool keep);

/* Why @slot must not be tried, or NULL. */
const char *keyslots_flaw(const struct keyslots *keyslots, unsigned int slot);
/* The memory that trying @slot takes. */
uint32_t keyslots_memory_kib(const struct keyslots *keyslots, unsigned int slot);

/* The slots that are added next get the cost of @slot in @from, which must not change meanwhile. */
struct error *keyslots_copy_cost(struct keyslots *keyslots, const struct keyslots *from,
				 unsigned int slot);
/* Adds a slot, with libcryptsetup's @flags. @secret gives its passphrase. Says nothing. */
struct error *keyslots_add_secret(struct keyslots *keyslots, unsigned int *slot,
				  struct crypt_keyslot_context *secret,
				  const uint8_t master[SBX_KEY_SIZE], uint32_t flags);

#endif
