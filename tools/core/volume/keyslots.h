/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the core knows of key slots: where they lie, and the calls that it needs
 * of the part `slots`. slots/keyslots.h describes those.
 */
#ifndef TOOLS_CORE_VOLUME_KEYSLOTS_H
#define TOOLS_CORE_VOLUME_KEYSLOTS_H

#include "core/base/passphrase.h"
#include "core/volume/drive.h"

#define KEYSLOTS_SUBSYSTEM "strongbox"

#define KEYSLOTS_SIZE	(2 * MIB)
/* The range of the slots' numbers, and of the tokens'. */
#define KEYSLOTS_MAX	32
#define KEYSLOT_ANY	KEYSLOTS_MAX
#define TOKENS_MAX	32

enum keyslots_signature {
	SIGNATURE_NONE,
	SIGNATURE_LUKS,
	SIGNATURE_STRONGBOX,
};

/* From the first block alone, so any build can tell. */
enum keyslots_signature keyslots_signature(const struct drive *drive);

/* What a new slot's passphrase costs to try. NULL and 0 leave the choice open. */
struct slot_cost {
	const char *pbkdf;
	uint64_t time_ms, memory_kib, threads, iterations;
};

struct json_object;
struct keyslots;
struct volume;

struct keyslots_backend {
	struct keyslots *(*load)(const struct drive *drive, bool writable);
	void (*free)(struct keyslots *keyslots);
	struct json_object *(*describe)(const struct keyslots *keyslots);

	struct error *(*need_usable)(const struct keyslots *keyslots, unsigned int slot);
	struct error *(*read_key_file)(struct passphrase *passphrase, const struct key_file *file);
	struct error *(*read_line)(struct passphrase *passphrase);
	struct error *(*unlock)(struct volume *volume, unsigned int slot,
				const struct passphrase *passphrase, uint8_t master[SBX_KEY_SIZE]);

	struct error *(*create)(struct volume *volume);
	struct error *(*set_cost)(struct keyslots *keyslots, const struct slot_cost *cost);
	struct error *(*add)(struct keyslots *keyslots, unsigned int slot,
			     const struct passphrase *passphrase,
			     const uint8_t master[SBX_KEY_SIZE]);
	struct error *(*install)(const struct keyslots *keyslots, const struct drive *drive);

	struct json_object *(*token)(const struct keyslots *keyslots, int index, const char *type);
	struct error *(*add_token)(struct keyslots *keyslots, const char *type,
				   struct json_object *fields);
	struct error *(*remove_token)(struct keyslots *keyslots, int index);
};

#endif
