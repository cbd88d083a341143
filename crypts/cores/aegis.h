/* SPDX-License-Identifier: GPL-2.0 */
/*
 * AEGIS-256X2 with a 128-bit tag (draft-irtf-cfrg-aegis-aead), in portable C
 * that runs in constant time. A message goes:
 *
 *	begin, stir; encrypt or decrypt; end, stir; tag
 *
 * Only stir, encrypt and decrypt run AES rounds, so assembly replaces just those.
 * Nothing blocks, and the caller wipes the state.
 */
#ifndef SBX_AEGIS_H
#define SBX_AEGIS_H

#include "portable.h"

#define SBX_AEGIS_KEY_SIZE	32
#define SBX_AEGIS_NONCE_SIZE	32
#define SBX_AEGIS_TAG_SIZE	16
/* An AES block for each of the two lanes. */
#define SBX_AEGIS_RATE		32

/* The words hold bytes in the order of memory, on any CPU. The assembly knows this layout. */
struct sbx_aegis {
	u64 state[6][4];
	u64 input[4][4];	/* stir absorbs these in turn, round and round */
	u64 context[4];		/* and adds this to blocks 3 and 5 before each */
	u64 updates;		/* how many times; never 0 */
};

void sbx_aegis_begin(struct sbx_aegis *aegis, const u8 *key, const u8 *nonce);
/* Lengths are in bytes. */
void sbx_aegis_end(struct sbx_aegis *aegis, u32 associated_len, u32 len);
void sbx_aegis_tag(const struct sbx_aegis *aegis, u8 *tag);

void sbx_aegis_stir(struct sbx_aegis *aegis);
/*
 * @len is a positive multiple of 64, and @dst is @src or apart from it. Each byte of
 * @src is read once, so the tag fits the ciphertext even if others change @src.
 */
void sbx_aegis_encrypt(struct sbx_aegis *aegis, u8 *dst, const u8 *src, unsigned int len);
/* @dst moves on by @stride for each SBX_AEGIS_RATE bytes: that many, or 0 to keep only the last. */
void sbx_aegis_decrypt(struct sbx_aegis *aegis, u8 *dst, const u8 *src, unsigned int len,
		       unsigned long stride);

#endif
