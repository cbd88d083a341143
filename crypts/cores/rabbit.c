// SPDX-License-Identifier: GPL-2.0
/* Rabbit (RFC 4503), by Boesgaard and others. */

#include "estream.h"

static void rabbit_iterate(struct sbx_rabbit_state *state)
{
	static const u32 increment[3] = { 0x4d34d34d, 0xd34d34d3, 0x34d34d34 };
	u32 *g = state->g;
	u64 sum = state->carry;

#pragma GCC unroll 8
	for (unsigned int j = 0; j < 8; j++) {
		u32 root;
		u64 square;

		sum += (u64)state->counter[j] + increment[j % 3];
		state->counter[j] = sum;
		sum >>= 32;
		root = state->x[j] + state->counter[j];
		square = (u64)root * root;
		g[j] = square ^ square >> 32;
	}
	state->carry = sum;

#pragma GCC unroll 4
	for (unsigned int j = 0; j < 8; j += 2) {
		u32 previous = g[(j + 7) % 8];

		state->x[j] = g[j] + rol32(previous, 16) + rol32(g[(j + 6) % 8], 16);
		state->x[j + 1] = g[j + 1] + rol32(g[j], 8) + previous;
	}
}

static void rabbit_stir(struct sbx_rabbit_state *state)
{
	for (unsigned int i = 0; i < 4; i++)
		rabbit_iterate(state);
}

/* A word from two 16-bit pieces of a key or an IV. */
static u32 rabbit_join(const u8 *bytes, unsigned int high, unsigned int low)
{
	return (u32)get_unaligned_le16(bytes + high % 8 * 2) << 16 |
	       get_unaligned_le16(bytes + low % 8 * 2);
}

static void rabbit_set_up(struct sbx_rabbit_state *state, const u8 *key, const u8 *iv)
{
	for (unsigned int j = 0; j < 8; j++) {
		state->x[j] = j % 2 ? rabbit_join(key, j + 5, j + 4) : rabbit_join(key, j + 1, j);
		state->counter[j] = j % 2 ? rabbit_join(key, j, j + 1) :
					    rabbit_join(key, j + 4, j + 5);
	}
	state->carry = 0;
	rabbit_stir(state);
	for (unsigned int j = 0; j < 8; j++)
		state->counter[j] ^= state->x[(j + 4) % 8];

	for (unsigned int j = 0; j < 8; j += 4) {
		state->counter[j] ^= rabbit_join(iv, 1, 0);
		state->counter[j + 1] ^= rabbit_join(iv, 3, 1);
		state->counter[j + 2] ^= rabbit_join(iv, 3, 2);
		state->counter[j + 3] ^= rabbit_join(iv, 2, 0);
	}
	rabbit_stir(state);
}

void sbx_rabbit_xor(struct sbx_rabbit_state *state, const u8 *key, const u8 *iv, u8 *dst,
		    const u8 *src, unsigned int len)
{
	const u32 *x = state->x;

	rabbit_set_up(state, key, iv);
	for (; len; len -= 16, dst += 16, src += 16) {
		rabbit_iterate(state);
#pragma GCC unroll 4
		for (unsigned int j = 0; j < 8; j += 2)
			sbx_xor_word(dst + 2 * j, src + 2 * j,
				     x[j] ^ x[(j + 5) % 8] >> 16 ^ x[(j + 3) % 8] << 16);
	}
}
