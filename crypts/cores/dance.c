// SPDX-License-Identifier: GPL-2.0
/* ChaCha and Salsa20, by Daniel J. Bernstein. */

#include "dance.h"

#define CHACHA_COUNTER	12
#define SALSA_COUNTER	8

static const u8 sigma[] = "expand 32-byte k";

void sbx_chacha_init(u32 state[SBX_DANCE_WORDS], const u8 *key, const u8 *nonce)
{
	sbx_load_words(&state[0], sigma, 4);
	sbx_load_words(&state[4], key, 8);
	state[CHACHA_COUNTER] = 0;
	state[CHACHA_COUNTER + 1] = 0;
	sbx_load_words(&state[14], nonce, 2);
}

void sbx_salsa_init(u32 state[SBX_DANCE_WORDS], const u8 *key, const u8 *nonce)
{
	for (unsigned int i = 0; i < 4; i++)
		state[5 * i] = get_unaligned_le32(sigma + 4 * i);
	sbx_load_words(&state[1], key, 4);
	sbx_load_words(&state[6], nonce, 2);
	state[SALSA_COUNTER] = 0;
	state[SALSA_COUNTER + 1] = 0;
	sbx_load_words(&state[11], key + 16, 4);
}

static __always_inline void salsa_quarter(u32 *x, int a, int b, int c, int d)
{
	x[b] ^= rol32(x[a] + x[d], 7);
	x[c] ^= rol32(x[b] + x[a], 9);
	x[d] ^= rol32(x[c] + x[b], 13);
	x[a] ^= rol32(x[d] + x[c], 18);
}

static __always_inline void salsa_double_round(u32 *x)
{
	salsa_quarter(x, 0, 4, 8, 12);
	salsa_quarter(x, 5, 9, 13, 1);
	salsa_quarter(x, 10, 14, 2, 6);
	salsa_quarter(x, 15, 3, 7, 11);
	salsa_quarter(x, 0, 1, 2, 3);
	salsa_quarter(x, 5, 6, 7, 4);
	salsa_quarter(x, 10, 11, 8, 9);
	salsa_quarter(x, 15, 12, 13, 14);
}

static __always_inline void dance_blocks(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
					 unsigned int rounds, bool salsa)
{
	u32 before[SBX_DANCE_WORDS], x[SBX_DANCE_WORDS];

	memcpy(before, state, sizeof(before));
	for (unsigned int done = 0; done < len; done += SBX_DANCE_BLOCK) {
		memcpy(x, before, sizeof(x));
		for (unsigned int round = 0; round < rounds; round += 2) {
			if (salsa) {
				salsa_double_round(x);
			} else {
				sbx_chacha_columns(x);
				sbx_chacha_diagonals(x);
			}
		}
		sbx_dance_output(dst + done, src + done, x, before);
		before[salsa ? SALSA_COUNTER : CHACHA_COUNTER]++;
	}
	memzero_explicit(x, sizeof(x));
	memzero_explicit(before, sizeof(before));
}

void sbx_chacha_xor(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
		    unsigned int rounds)
{
	dance_blocks(state, dst, src, len, rounds, false);
}

void sbx_salsa_xor(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
		   unsigned int rounds)
{
	dance_blocks(state, dst, src, len, rounds, true);
}

void sbx_hchacha20(const u32 *state, u32 key[8])
{
	u32 x[SBX_DANCE_WORDS];

	memcpy(x, state, sizeof(x));
	for (unsigned int round = 0; round < 20; round += 2) {
		sbx_chacha_columns(x);
		sbx_chacha_diagonals(x);
	}
	memcpy(key, x, 4 * sizeof(u32));
	memcpy(key + 4, x + 12, 4 * sizeof(u32));
	memzero_explicit(x, sizeof(x));
}
