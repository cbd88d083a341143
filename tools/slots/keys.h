/* SPDX-License-Identifier: GPL-2.0 */
/* Adding, changing and removing a volume's passphrases. */
#ifndef TOOLS_SLOTS_KEYS_H
#define TOOLS_SLOTS_KEYS_H

#include "core/base/notice.h"
#include "core/unlock.h"

struct key_addition {
	const char *drive;
	struct key_source key;
	unsigned int slot;	/* for the new passphrase; KEYSLOT_ANY takes the first free one */
	struct slot_cost cost;
	ask_fn *choose_passphrase;
	bool replace;		/* removes every slot that @key opens */
};

struct key_removal {
	const char *drive;
	struct key_source key;
	unsigned int slot;	/* KEYSLOT_ANY takes all that @key opens, as a passphrase */
	bool force;		/* although it is the last */
	confirm_fn *confirm;
};

struct error *key_add(const struct key_addition *request);
struct error *key_remove(const struct key_removal *request);
/* Turns the unbound slots of older releases into ordinary ones. Every passphrase is kept. */
struct error *key_convert(const char *drive, const struct key_source *key);

#endif
