// SPDX-License-Identifier: GPL-2.0
/* Chooses between the assembly beside it and the portable cores. */

#include <linux/module.h>

#include "assembly.h"
#include "unit.h"
#include "vector.h"

bool sbx_use_vector = true;
module_param_named(vector, sbx_use_vector, bool, 0644);
MODULE_PARM_DESC(vector, "Use the module's own vector and AES instructions (default: yes)");

const char *sbx_vector_unit(void)
{
#if defined(SBX_VECTOR_AVX2)
	/* The kernel clears these bits if it does not save the registers. */
	return boot_cpu_has(X86_FEATURE_AVX) && boot_cpu_has(X86_FEATURE_AVX2) ? "avx2" : NULL;
#elif defined(SBX_VECTOR_NEON)
	return cpu_has_neon() ? "neon" : NULL;
#else
	return NULL;
#endif
}

static inline void dance_in_assembly(enum sbx_dance dance, const u32 *state, u8 *dst, const u8 *src,
				     unsigned int len, unsigned int rounds)
{
	if (dance == SBX_SALSA)
		sbx_salsa_xor_vector(state, dst, src, len, rounds);
	else
		sbx_chacha_xor_vector(state, dst, src, len, rounds);
}

bool sbx_vector_xor(enum sbx_dance dance, const u32 *state, u8 *dst, const u8 *src,
		    unsigned int len, unsigned int rounds)
{
	return sbx_vector_unit() &&
	       SBX_ON_VECTOR_UNIT(dance_in_assembly(dance, state, dst, src, len, rounds));
}

bool sbx_try_vector_xor(enum sbx_dance dance, const u32 *state, u8 *dst, const u8 *src,
			unsigned int len, unsigned int rounds)
{
	return READ_ONCE(sbx_use_vector) && sbx_vector_xor(dance, state, dst, src, len, rounds);
}

void sbx_dance_xor(enum sbx_dance dance, const u8 *key, u8 *dst, const u8 *src, unsigned int len,
		   unsigned int rounds)
{
	static const u8 nonce[SBX_DANCE_NONCE];
	u32 state[SBX_DANCE_WORDS];

	if (dance == SBX_SALSA)
		sbx_salsa_init(state, key, nonce);
	else
		sbx_chacha_init(state, key, nonce);

	if (!sbx_try_vector_xor(dance, state, dst, src, len, rounds)) {
		if (dance == SBX_SALSA)
			sbx_salsa_xor(state, dst, src, len, rounds);
		else
			sbx_chacha_xor(state, dst, src, len, rounds);
	}
	memzero_explicit(state, sizeof(state));
}

void sbx_dance_driver(const struct sbx_instance *instance, char *name, size_t size)
{
	const char *unit = READ_ONCE(sbx_use_vector) ? sbx_vector_unit() : NULL;

	strscpy(name, unit ?: "portable", size);
}

void sbx_nh_digest(const struct sbx_nh_key *key, const u8 *data, unsigned int len, u8 *digest)
{
	if (!READ_ONCE(sbx_use_vector) || !sbx_vector_unit() ||
	    !SBX_ON_VECTOR_UNIT(sbx_nh_all(sbx_nh_vector, key, data, len, digest)))
		sbx_nh_all(sbx_nh, key, data, len, digest);
}
