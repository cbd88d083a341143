/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The functions in assembly. Each does what its namesake in cores/ does, and its
 * caller holds the vector registers. A build has only those of its own CPU.
 */
#ifndef SBX_ASSEMBLY_H
#define SBX_ASSEMBLY_H

#include <linux/linkage.h>

#include "../cores/aegis.h"
#include "../cores/nh.h"

/* @len is a positive multiple of 512. */
asmlinkage void sbx_chacha_xor_vector(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
				      unsigned int rounds);
asmlinkage void sbx_salsa_xor_vector(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
				     unsigned int rounds);
asmlinkage void sbx_nh_vector(const struct sbx_nh_key *key, const u8 *message, unsigned int len,
			      u8 *hash);

asmlinkage void sbx_aegis_stir_vaes(struct sbx_aegis *aegis);
asmlinkage void sbx_aegis_encrypt_vaes(struct sbx_aegis *aegis, u8 *dst, const u8 *src,
				       unsigned int len);
asmlinkage void sbx_aegis_decrypt_vaes(struct sbx_aegis *aegis, u8 *dst, const u8 *src,
				       unsigned int len, unsigned long stride);

/* For two messages of one length. The last two of @src are only prefetched. */
asmlinkage void sbx_aegis_stir_pair(struct sbx_aegis aegis[2]);
asmlinkage void sbx_aegis_encrypt_pair(struct sbx_aegis aegis[2], u8 *const dst[2],
				       const u8 *const src[4], unsigned int len);
asmlinkage void sbx_aegis_decrypt_pair(struct sbx_aegis aegis[2], u8 *const dst[2],
				       const u8 *const src[4], unsigned int len,
				       unsigned long stride);

asmlinkage void sbx_aegis_stir_aesni(struct sbx_aegis *aegis);
asmlinkage void sbx_aegis_encrypt_aesni(struct sbx_aegis *aegis, u8 *dst, const u8 *src,
					unsigned int len);
asmlinkage void sbx_aegis_decrypt_aesni(struct sbx_aegis *aegis, u8 *dst, const u8 *src,
					unsigned int len, unsigned long stride);

asmlinkage void sbx_aegis_stir_armv8(struct sbx_aegis *aegis);
asmlinkage void sbx_aegis_encrypt_armv8(struct sbx_aegis *aegis, u8 *dst, const u8 *src,
					unsigned int len);
asmlinkage void sbx_aegis_decrypt_armv8(struct sbx_aegis *aegis, u8 *dst, const u8 *src,
					unsigned int len, unsigned long stride);

#endif
