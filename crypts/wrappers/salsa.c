// SPDX-License-Identifier: GPL-2.0
/* The Salsa20 crypts. */

#include "../vector/vector.h"

static void salsa_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
		      const u8 *src, unsigned int len)
{
	sbx_dance_xor(SBX_SALSA, key, dst, src, len, crypt->variant);
}

#define SALSA(rounds) { .variant = (rounds), .xor = salsa_xor, .driver = sbx_dance_driver }

const struct sbx_crypt sbx_salsa20 = SALSA(20);
const struct sbx_crypt sbx_salsa12 = SALSA(12);
const struct sbx_crypt sbx_salsa8 = SALSA(8);
