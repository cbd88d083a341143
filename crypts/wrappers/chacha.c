// SPDX-License-Identifier: GPL-2.0
/* The ChaCha crypts. The kernel's library runs 12 or 20 rounds, and no other number. */

#include "../vector/vector.h"
#include "chacha-lib.h"

static void chacha_library_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
			       const u8 *src, unsigned int len)
{
	struct chacha_state state;

	sbx_chacha_lib_init(&state, key);
	chacha_crypt(SBX_CHACHA_STATE(&state), dst, src, len, crypt->variant);
	memzero_explicit(&state, sizeof(state));
}

static void chacha_library_driver(const struct sbx_instance *instance, char *name, size_t size)
{
	strscpy(name, "kernel", size);
}

static void chacha_own_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
			   const u8 *src, unsigned int len)
{
	sbx_dance_xor(SBX_CHACHA, key, dst, src, len, crypt->variant);
}

const struct sbx_crypt sbx_chacha20 = {
	.variant = 20,
	.xor = chacha_library_xor,
	.driver = chacha_library_driver,
};

const struct sbx_crypt sbx_chacha12 = {
	.variant = 12,
	.xor = chacha_library_xor,
	.driver = chacha_library_driver,
};

const struct sbx_crypt sbx_chacha8 = {
	.variant = 8,
	.xor = chacha_own_xor,
	.driver = sbx_dance_driver,
};
