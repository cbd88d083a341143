// SPDX-License-Identifier: GPL-2.0
/* The Rabbit, Sosemanuk and HC crypts. A cipher with a short key takes its IV from the rest. */

#include "../cores/estream.h"
#include "crypt.h"

static const u8 zero_iv[32];

static void rabbit_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
		       const u8 *src, unsigned int len)
{
	sbx_rabbit_xor(scratch, key, key + 16, dst, src, len);
}

const struct sbx_crypt sbx_rabbit = {
	.scratch_size = sizeof(struct sbx_rabbit_state),
	.xor = rabbit_xor,
};

static void sosemanuk_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
			  const u8 *src, unsigned int len)
{
	sbx_sosemanuk_xor(scratch, key, zero_iv, dst, src, len);
}

const struct sbx_crypt sbx_sosemanuk = {
	.scratch_size = sizeof(struct sbx_sosemanuk_state),
	.xor = sosemanuk_xor,
};

static void hc128_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
		      const u8 *src, unsigned int len)
{
	sbx_hc128_xor(scratch, key, key + 16, dst, src, len);
}

const struct sbx_crypt sbx_hc128 = {
	.scratch_size = sizeof(struct sbx_hc128_state),
	.xor = hc128_xor,
};

static void hc256_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
		      const u8 *src, unsigned int len)
{
	sbx_hc256_xor(scratch, key, zero_iv, dst, src, len);
}

const struct sbx_crypt sbx_hc256 = {
	.scratch_size = sizeof(struct sbx_hc256_state),
	.xor = hc256_xor,
};
