/* SPDX-License-Identifier: GPL-2.0 */
/* Encrypting a key that a token keeps, under the master key. */
#ifndef TOOLS_SLOTS_WRAP_H
#define TOOLS_SLOTS_WRAP_H

#include "core/volume/keyslots.h"

bool wrap_key(const struct keys *keys, struct wrapped_key *copy, bool encrypt, const uint8_t *in,
	      uint8_t *out);

#endif
