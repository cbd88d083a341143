/* SPDX-License-Identifier: GPL-2.0 */
/* AEGIS-256X2 on the CPU's AES instructions, or else in portable C. Nothing here blocks. */
#ifndef SBX_VECTOR_AEGIS_H
#define SBX_VECTOR_AEGIS_H

#include "../cores/aegis.h"
#include "../wrappers/crypt.h"

/* A CPU's best is the last that it has. */
enum sbx_aes_unit {
	SBX_AES_PORTABLE,
	SBX_AES_ARMV8,
	SBX_AES_AESNI,
	SBX_AES_VAES,
	SBX_AES_AVX512,
	SBX_AES_UNITS,
};

bool sbx_has_aes_unit(enum sbx_aes_unit unit);
/* The best that is allowed. */
enum sbx_aes_unit sbx_best_aes_unit(void);
const char *sbx_aes_unit_name(enum sbx_aes_unit unit);

/* How many messages it takes at once. */
static inline unsigned int sbx_aes_unit_width(enum sbx_aes_unit unit)
{
	return __is_defined(SBX_VECTOR_AVX2) && unit == SBX_AES_AVX512 ? 2 : 1;
}

/*
 * The steps of cores/aegis.h, on arrays of the unit's width. For any unit but the
 * portable one, hold the vector registers.
 */
void sbx_aegis_stir_on(enum sbx_aes_unit unit, struct sbx_aegis *aegis);
void sbx_aegis_crypt_on(enum sbx_aes_unit unit, struct sbx_aegis *aegis,
			const struct sbx_aead_job *job, unsigned int len);

/* Whole messages, at most SBX_AEAD_BATCH of them. May disable preemption. */
void sbx_aegis_run(enum sbx_aes_unit unit, const u8 *key, const struct sbx_aead_job *jobs,
		   unsigned int count, unsigned int len);

#endif
