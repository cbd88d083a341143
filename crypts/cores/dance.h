/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ChaCha and Salsa20 in portable C, with any even number of rounds. A "dance"
 * is either of the two.
 *
 * In every core, lengths are multiples of 64, @dst is @src or apart from it,
 * nothing blocks, and the caller wipes the state.
 */
#ifndef SBX_DANCE_H
#define SBX_DANCE_H

#include "portable.h"

#define SBX_DANCE_WORDS		16
#define SBX_DANCE_BLOCK		64
#define SBX_DANCE_NONCE		8

/* The original layouts: a 32-byte key, and the block counter at zero. */
void sbx_chacha_init(u32 state[SBX_DANCE_WORDS], const u8 *key, const u8 *nonce);
void sbx_salsa_init(u32 state[SBX_DANCE_WORDS], const u8 *key, const u8 *nonce);

/* These count blocks in the counter's low word alone. */
void sbx_chacha_xor(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
		    unsigned int rounds);
void sbx_salsa_xor(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
		   unsigned int rounds);

/* The key that XChaCha20 derives, from a state that ends with 16 bytes of its nonce. */
void sbx_hchacha20(const u32 *state, u32 key[8]);

/* Freestyle is built from ChaCha's parts. */
static __always_inline void sbx_chacha_mix(u32 *sum, u32 *rotated, u32 addend, unsigned int shift)
{
	*sum += addend;
	*rotated = rol32(*rotated ^ *sum, shift);
}

static __always_inline void sbx_chacha_quarter(u32 *x, int a, int b, int c, int d)
{
	sbx_chacha_mix(&x[a], &x[d], x[b], 16);
	sbx_chacha_mix(&x[c], &x[b], x[d], 12);
	sbx_chacha_mix(&x[a], &x[d], x[b], 8);
	sbx_chacha_mix(&x[c], &x[b], x[d], 7);
}

static __always_inline void sbx_chacha_columns(u32 *x)
{
	sbx_chacha_quarter(x, 0, 4, 8, 12);
	sbx_chacha_quarter(x, 1, 5, 9, 13);
	sbx_chacha_quarter(x, 2, 6, 10, 14);
	sbx_chacha_quarter(x, 3, 7, 11, 15);
}

static __always_inline void sbx_chacha_diagonals(u32 *x)
{
	sbx_chacha_quarter(x, 0, 5, 10, 15);
	sbx_chacha_quarter(x, 1, 6, 11, 12);
	sbx_chacha_quarter(x, 2, 7, 8, 13);
	sbx_chacha_quarter(x, 3, 4, 9, 14);
}

/* A block's keystream is its words after the rounds plus its words before them. */
static __always_inline void sbx_dance_output(u8 *dst, const u8 *src, const u32 *after,
					     const u32 *before)
{
#pragma GCC unroll 16
	for (unsigned int i = 0; i < SBX_DANCE_WORDS; i++)
		sbx_xor_word(dst + 4 * i, src + 4 * i, after[i] + before[i]);
}

#endif
