// SPDX-License-Identifier: GPL-2.0
/* Chooses between the assembly beside it and the portable cores. */

#include <linux/linkage.h>
#include <linux/module.h>

#include "vector.h"

static bool use_vector = true;
module_param_named(vector, use_vector, bool, 0644);
MODULE_PARM_DESC(vector, "Run chacha8 and the Salsa crypts on AVX2 or NEON (default: yes)");

#if defined(SBX_VECTOR_AVX2)

#include <asm/cpufeature.h>
#include <asm/fpu/api.h>
#include <asm/simd.h>

#define vector_begin kernel_fpu_begin
#define vector_end kernel_fpu_end

const char *sbx_vector_unit(void)
{
	/* The kernel clears these bits if it does not save the registers. */
	return boot_cpu_has(X86_FEATURE_AVX) && boot_cpu_has(X86_FEATURE_AVX2) ? "avx2" : NULL;
}

#elif defined(SBX_VECTOR_NEON)

#include <asm/neon.h>
#include <asm/simd.h>

#define vector_begin kernel_neon_begin
#define vector_end kernel_neon_end

const char *sbx_vector_unit(void)
{
	return cpu_has_neon() ? "neon" : NULL;
}

#else

const char *sbx_vector_unit(void)
{
	return NULL;
}

#endif

asmlinkage void sbx_chacha_xor_vector(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
				      unsigned int rounds);
asmlinkage void sbx_salsa_xor_vector(const u32 *state, u8 *dst, const u8 *src, unsigned int len,
				     unsigned int rounds);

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
#ifdef vector_begin
	if (sbx_vector_unit() && may_use_simd()) {
#ifdef scoped_ksimd
		scoped_ksimd()
			dance_in_assembly(dance, state, dst, src, len, rounds);
#else
		vector_begin();
		dance_in_assembly(dance, state, dst, src, len, rounds);
		vector_end();
#endif
		return true;
	}
#endif
	return false;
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

	if (!READ_ONCE(use_vector) || !sbx_vector_xor(dance, state, dst, src, len, rounds)) {
		if (dance == SBX_SALSA)
			sbx_salsa_xor(state, dst, src, len, rounds);
		else
			sbx_chacha_xor(state, dst, src, len, rounds);
	}
	memzero_explicit(state, sizeof(state));
}

void sbx_dance_driver(const struct sbx_instance *instance, char *name, size_t size)
{
	const char *unit = READ_ONCE(use_vector) ? sbx_vector_unit() : NULL;

	strscpy(name, unit ?: "portable", size);
}
