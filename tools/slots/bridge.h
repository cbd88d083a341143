/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A bridge is a token that keeps the present master key encrypted under the one that a rekey
 * is about to bring in. A slot that holds the new key already thus opens the volume both
 * before and after the switch. Nothing ever leads from an old key to a new one.
 */
#ifndef TOOLS_SLOTS_BRIDGE_H
#define TOOLS_SLOTS_BRIDGE_H

#include "core/volume/volume.h"
#include "slots/keyslots.h"

/* Gives the token from @next to the master key of @volume, which is unlocked. */
struct error *bridge_make(const struct volume *volume, const uint8_t next[SBX_KEY_SIZE],
			  struct json_object **token);
/* If a bridge starts at @key, replaces it with the key at the other end. */
bool bridge_cross(const struct keyslots *keyslots, uint8_t key[SBX_KEY_SIZE]);
void bridge_remove_all(const struct keyslots *keyslots, struct json_object *draft);

/* By the bridges and @volume->super. It needs no key. */
enum rekey_stage bridge_stage(const struct volume *volume);

#endif
