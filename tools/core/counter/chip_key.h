/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The RPMB chip's key: where it comes from, and the volume's own copy, which
 * is a token of the key slot header, encrypted under the master key.
 * A locked volume has no copy to give. For other counters nothing is needed.
 */
#ifndef TOOLS_CORE_COUNTER_CHIP_KEY_H
#define TOOLS_CORE_COUNTER_CHIP_KEY_H

#include "core/counter/counter.h"
#include "core/volume/volume.h"

/*
 * Fills in @counter->chip: from the user's key file, the copy made for this
 * binding, a `user` key in the keyring, or a copy made for another binding.
 */
struct error *chip_key_find(const struct volume *volume, struct counter *counter);
/* Whether it has one for any binding. It may be locked. */
bool chip_key_has_copy(const struct volume *volume);
/* In place of all those. */
void chip_key_give(struct counter *counter, const uint8_t key[SBX_KEY_SIZE]);
/* The copy made for this binding, and nothing else. */
bool chip_key_recall(const struct volume *volume, struct counter *counter);

/* Adds a copy, unless there are no key slots or the user wants none. */
struct error *chip_key_store(const struct volume *volume, const struct counter *counter);
/* For a rekey. Gives each copy a twin under @next or, with NULL, removes those under other keys. */
struct error *chip_key_renew(const struct volume *volume, const struct keys *next);
/* Removes the copies made for @id or, with @others, for every binding but that. */
struct error *chip_key_forget(const struct volume *volume, const uint8_t id[SBX_ID_SIZE],
			      bool others);

#endif
