/* SPDX-License-Identifier: GPL-2.0 */
/* ChaCha, Salsa20 and NH on the CPU's vector unit, or else in portable C. Nothing here blocks. */
#ifndef SBX_VECTOR_H
#define SBX_VECTOR_H

#include "../cores/dance.h"
#include "../cores/nh.h"
#include "../wrappers/crypt.h"

enum sbx_dance {
	SBX_CHACHA,
	SBX_SALSA,
};

/* "avx2" or "neon", or NULL if this CPU has no unit that we have code for. */
const char *sbx_vector_unit(void);

#define SBX_VECTOR_BYTES 512

/*
 * As sbx_chacha_xor() or sbx_salsa_xor(), for a positive multiple of so many bytes.
 * False, with nothing done, if the unit cannot be used. May disable preemption.
 */
bool sbx_vector_xor(enum sbx_dance dance, const u32 *state, u8 *dst, const u8 *src,
		    unsigned int len, unsigned int rounds);
/* The same, unless the module's parameter forbids it. */
bool sbx_try_vector_xor(enum sbx_dance dance, const u32 *state, u8 *dst, const u8 *src,
			unsigned int len, unsigned int rounds);

/* One flake with a zero nonce, by the best means allowed. */
void sbx_dance_xor(enum sbx_dance dance, const u8 *key, u8 *dst, const u8 *src, unsigned int len,
		   unsigned int rounds);
/* The driver hook of the crypts that use it. */
void sbx_dance_driver(const struct sbx_instance *instance, char *name, size_t size);

/* As sbx_nh_all(), for a positive multiple of 512 bytes, by the best means allowed. */
void sbx_nh_digest(const struct sbx_nh_key *key, const u8 *data, unsigned int len, u8 *digest);

#endif
