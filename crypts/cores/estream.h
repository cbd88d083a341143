/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Rabbit, Sosemanuk, HC-128 and HC-256, as tests/vectors/ describes them. Each
 * call sets up the state afresh and starts at the keystream's first byte.
 * The rules of dance.h apply.
 */
#ifndef SBX_ESTREAM_H
#define SBX_ESTREAM_H

#include "portable.h"

struct sbx_rabbit_state {
	u32 x[8];
	u32 counter[8];
	u32 g[8];
	u32 carry;
};

/* A 16-byte key and an 8-byte IV. */
void sbx_rabbit_xor(struct sbx_rabbit_state *state, const u8 *key, const u8 *iv, u8 *dst,
		    const u8 *src, unsigned int len);

struct sbx_sosemanuk_state {
	u32 times_alpha[256];
	u32 over_alpha[256];
	u32 prekey[8 + 100];
	u32 subkey[4];
	u32 block[4];
	u32 lfsr[10 + 16];	/* the register, and room to slide for 64 bytes */
	u32 r1, r2;
};

/* A 32-byte key and a 16-byte IV. */
void sbx_sosemanuk_xor(struct sbx_sosemanuk_state *state, const u8 *key, const u8 *iv, u8 *dst,
		       const u8 *src, unsigned int len);

struct sbx_hc128_state {
	u32 window[16];
	u32 table[2 * 512];
};

struct sbx_hc256_state {
	u32 window[16];
	u32 table[2 * 1024];
};

/* Key and IV have 16 bytes each. */
void sbx_hc128_xor(struct sbx_hc128_state *state, const u8 *key, const u8 *iv, u8 *dst,
		   const u8 *src, unsigned int len);
/* Key and IV have 32 bytes each. */
void sbx_hc256_xor(struct sbx_hc256_state *state, const u8 *key, const u8 *iv, u8 *dst,
		   const u8 *src, unsigned int len);

#endif
