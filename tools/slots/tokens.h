/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Opening key slots with LUKS2 tokens, such as those of systemd-cryptenroll. The library
 * loads a plugin for the token's type, which gets the slot's passphrase from the hardware.
 */
#ifndef TOOLS_SLOTS_TOKENS_H
#define TOOLS_SLOTS_TOKENS_H

#include "core/unlock.h"
#include "slots/keyslots.h"

struct crypt_keyslot_context;

/* What opened a slot, in the library's terms, with which it can make another such slot. */
struct slot_secret {
	struct crypt_keyslot_context *context;
	struct passphrase text;		/* the passphrase or PIN that the context points to */
	bool is_token;
};

/* Also takes a zeroed one. */
void slot_secret_free(struct slot_secret *secret);

/* Those that token @index may open. A recovery key's opens none, since that is typed. */
slot_set token_slots(const struct keyslots *keyslots, int index);

/*
 * Gives the key in the token's @slot. Asks for a PIN if it needs one and @source has a way to.
 * Call slot_secret_free() afterwards, even on failure.
 */
struct error *token_open(const struct volume *volume, int index, const struct key_source *source,
			 struct slot_secret *secret, unsigned int *slot, uint8_t key[SBX_KEY_SIZE]);

/*
 * Tries the tokens that @source allows until one gives the master key, and sets @volume->slot.
 * Says why each one failed, and then fails with CAUSE_WRONG_KEY and no message.
 */
struct error *tokens_unlock(struct volume *volume, const struct key_source *source,
			    uint8_t master[SBX_KEY_SIZE]);

/* A list of the tokens that may open slots, each with its number, type and slots. */
struct json_object *tokens_describe(const struct keyslots *keyslots);

#endif
