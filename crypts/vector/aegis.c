// SPDX-License-Identifier: GPL-2.0
/* Chooses between AEGIS's assembly and its portable core. */

#include <linux/build_bug.h>

#include "aegis.h"
#include "assembly.h"
#include "unit.h"

static_assert(offsetof(struct sbx_aegis, input) == 192);
static_assert(offsetof(struct sbx_aegis, context) == 320);
static_assert(offsetof(struct sbx_aegis, updates) == 352);
static_assert(sizeof(struct sbx_aegis) == 360);

/* The calls are direct: an indirect one costs a retpoline, and needs a type under CFI. */
#if defined(SBX_VECTOR_AVX2)

#define STEP(unit, step, ...)						\
	((unit) == SBX_AES_VAES ? step##_vaes(__VA_ARGS__) :		\
	 (unit) == SBX_AES_AESNI ? step##_aesni(__VA_ARGS__) : step(__VA_ARGS__))

bool sbx_has_aes_unit(enum sbx_aes_unit unit)
{
	/* CPUs that slow their clock for 512-bit registers have either VAES or BF16, not both. */
	if (unit == SBX_AES_AVX512)
		return boot_cpu_has(X86_FEATURE_VAES) && boot_cpu_has(X86_FEATURE_AVX512F) &&
		       boot_cpu_has(X86_FEATURE_AVX512_BF16);
	if (unit == SBX_AES_VAES)
		return boot_cpu_has(X86_FEATURE_VAES) && boot_cpu_has(X86_FEATURE_AVX) &&
		       boot_cpu_has(X86_FEATURE_AVX2);
	return unit == SBX_AES_AESNI ? boot_cpu_has(X86_FEATURE_AES) : unit == SBX_AES_PORTABLE;
}

#elif defined(SBX_VECTOR_NEON) && defined(CONFIG_ARM64)

#define STEP(unit, step, ...) \
	((unit) == SBX_AES_ARMV8 ? step##_armv8(__VA_ARGS__) : step(__VA_ARGS__))

bool sbx_has_aes_unit(enum sbx_aes_unit unit)
{
	return unit == SBX_AES_ARMV8 ? cpu_have_named_feature(AES) : unit == SBX_AES_PORTABLE;
}

#else

#define STEP(unit, step, ...) ((void)(unit), step(__VA_ARGS__))

bool sbx_has_aes_unit(enum sbx_aes_unit unit)
{
	return unit == SBX_AES_PORTABLE;
}

#endif

enum sbx_aes_unit sbx_best_aes_unit(void)
{
	enum sbx_aes_unit unit = READ_ONCE(sbx_use_vector) ? SBX_AES_UNITS - 1 : SBX_AES_PORTABLE;

	while (!sbx_has_aes_unit(unit))
		unit--;
	return unit;
}

const char *sbx_aes_unit_name(enum sbx_aes_unit unit)
{
	static const char *const names[] = { "portable", "armv8", "aesni", "vaes", "avx512" };

	return names[unit];
}

void sbx_aegis_stir_on(enum sbx_aes_unit unit, struct sbx_aegis *aegis)
{
	if (sbx_aes_unit_width(unit) == 2)
		sbx_aegis_stir_pair(aegis);
	else
		STEP(unit, sbx_aegis_stir, aegis);
}

static inline void crypt_aegis_pair(struct sbx_aegis *aegis, const struct sbx_aead_job *job,
				    unsigned int len)
{
	u8 *nowhere[] = { (u8 *)aegis[0].input, (u8 *)aegis[1].input };
	const u8 *src[] = { job[0].src, job[1].src, job[0].soon ? job[0].soon : job[0].src,
			    job[1].soon ? job[1].soon : job[1].src };
	u8 *dst[] = { job[0].dst, job[1].dst };

	if (job->encrypt)
		sbx_aegis_encrypt_pair(aegis, dst, src, len);
	else if (job->dst)
		sbx_aegis_decrypt_pair(aegis, dst, src, len, SBX_AEGIS_RATE);
	else
		sbx_aegis_decrypt_pair(aegis, nowhere, src, len, 0);
}

void sbx_aegis_crypt_on(enum sbx_aes_unit unit, struct sbx_aegis *aegis,
			const struct sbx_aead_job *job, unsigned int len)
{
	if (sbx_aes_unit_width(unit) == 2)
		crypt_aegis_pair(aegis, job, len);
	else if (job->encrypt)
		STEP(unit, sbx_aegis_encrypt, aegis, job->dst, job->src, len);
	else if (job->dst)
		STEP(unit, sbx_aegis_decrypt, aegis, job->dst, job->src, len, SBX_AEGIS_RATE);
	else
		STEP(unit, sbx_aegis_decrypt, aegis, (u8 *)aegis->input, job->src, len, 0);
}

static void run_aegis_steps(enum sbx_aes_unit unit, const u8 *key, const struct sbx_aead_job *job,
			    unsigned int count, unsigned int len)
{
	unsigned int width = sbx_aes_unit_width(unit), i;
	struct sbx_aegis aegis[__is_defined(SBX_VECTOR_AVX2) ? 2 : 1];

	for (; count; count -= width, job += width) {
		for (i = 0; i < width; i++)
			sbx_aegis_begin(&aegis[i], key, job[i].nonce);
		sbx_aegis_stir_on(unit, aegis);
		sbx_aegis_crypt_on(unit, aegis, job, len);
		for (i = 0; i < width; i++)
			sbx_aegis_end(&aegis[i], 0, len);
		sbx_aegis_stir_on(unit, aegis);
		for (i = 0; i < width; i++)
			sbx_aegis_tag(&aegis[i], job[i].tag);
	}
	memzero_explicit(aegis, width * sizeof(*aegis));
}

void sbx_aegis_run(enum sbx_aes_unit unit, const u8 *key, const struct sbx_aead_job *jobs,
		   unsigned int count, unsigned int len)
{
	if (count < sbx_aes_unit_width(unit))
		unit = SBX_AES_VAES;
	if (unit == SBX_AES_PORTABLE ||
	    !SBX_ON_VECTOR_UNIT(run_aegis_steps(unit, key, jobs, count, len)))
		run_aegis_steps(SBX_AES_PORTABLE, key, jobs, count, len);
}
