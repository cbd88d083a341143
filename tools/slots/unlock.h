/* SPDX-License-Identifier: GPL-2.0 */
/* Opening key slots with a passphrase. Each try may wait its turn for memory. */
#ifndef TOOLS_SLOTS_UNLOCK_H
#define TOOLS_SLOTS_UNLOCK_H

#include "core/volume/volume.h"
#include "slots/keyslots.h"

/* With CAUSE_WRONG_KEY. Points out a line ending that may be the cause. */
struct error *slot_refuse_passphrase(const struct passphrase *passphrase) NEW_ERROR;

/* Gives the key in this one slot, whichever that is. CAUSE_WRONG_KEY if it stays shut. */
struct error *slot_open(const struct keyslots *keyslots, unsigned int slot,
			const struct passphrase *passphrase, uint8_t key[SBX_KEY_SIZE]);

/* Of two slots' errors, gives the one that says more, and frees the other. @kept may be NULL. */
struct error *slot_better_error(struct error *kept, struct error *err);

/*
 * Gives those of @among that @passphrase opens. After an error, @opened is
 * still right for the slots that could be tried.
 */
struct error *slots_opened_by(const struct keyslots *keyslots, slot_set among,
			      const struct passphrase *passphrase, slot_set *opened);

/* Turns @key, which came from @slot, into the master key that the superblock accepts. */
struct error *slot_accept(struct volume *volume, unsigned int slot,
			  uint8_t key[SBX_KEY_SIZE]);

/* Tries @slot, or all for KEYSLOT_ANY, until one gives the master key. Sets @volume->slot. */
struct error *slots_unlock(struct volume *volume, unsigned int slot,
			   const struct passphrase *passphrase, uint8_t master[SBX_KEY_SIZE]);

#endif
