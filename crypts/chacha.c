// SPDX-License-Identifier: GPL-2.0
/* The ChaCha crypts. */

#include "chacha-lib.h"
#include "crypt.h"

/* The library runs 12 or 20 rounds, and no other number. */
static void library_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
			const u8 *src, unsigned int len)
{
	struct chacha_state state;

	sbx_chacha_lib_init(&state, key);
	chacha_crypt(SBX_CHACHA_STATE(&state), dst, src, len, crypt->variant);
	memzero_explicit(&state, sizeof(state));
}

const struct sbx_crypt sbx_chacha20 = { .variant = 20, .xor = library_xor };
const struct sbx_crypt sbx_chacha12 = { .variant = 12, .xor = library_xor };
