/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The calls of flake.h, for a crypt that makes its own tags. @mask has the flakes
 * whose records name that crypt. They may sleep, and need no lock and no memory.
 */
#ifndef SBX_AEAD_H
#define SBX_AEAD_H

#include "../flake.h"
#include "../wrappers/crypt.h"

void sbx_aead_encrypt(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		      struct sbx_mask mask);
void sbx_aead_decrypt(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		      struct sbx_mask mask, struct sbx_mask *bad);
void sbx_aead_verify(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		     struct sbx_mask mask, struct sbx_mask *bad);

#endif
