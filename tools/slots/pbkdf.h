/* SPDX-License-Identifier: GPL-2.0 */
/* What turning a passphrase into a key costs, and whether this machine can pay it. */
#ifndef TOOLS_SLOTS_PBKDF_H
#define TOOLS_SLOTS_PBKDF_H

#include <libcryptsetup.h>

#include "core/volume/keyslots.h"

struct error *pbkdf_choose(struct crypt_pbkdf_type *cost, const struct slot_cost *wanted);
/* Within the turn. Fails if @cost does not fit, even once it is lowered if it may be. */
struct error *pbkdf_fit(struct crypt_pbkdf_type *cost, bool may_lower);

/* Linux grants memory that it does not have, and then kills: so ask first. */
bool pbkdf_fits(uint32_t memory_kib);

/* Makes the uses of Argon2 run one at a time, as several at boot might not fit. */
int pbkdf_take_turn(uint32_t memory_kib);
void pbkdf_end_turn(int turn);

#endif
