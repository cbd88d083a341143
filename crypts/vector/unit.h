/* SPDX-License-Identifier: GPL-2.0 */
/* Borrowing the CPU's vector registers. objects.mk says which assembly there is. */
#ifndef SBX_UNIT_H
#define SBX_UNIT_H

#include <linux/types.h>

#if defined(SBX_VECTOR_AVX2)
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>
#include <asm/simd.h>
#define sbx_vector_begin kernel_fpu_begin
#define sbx_vector_end kernel_fpu_end
#elif defined(SBX_VECTOR_NEON)
#include <linux/cpufeature.h>
#include <asm/neon.h>
#include <asm/simd.h>
#define sbx_vector_begin kernel_neon_begin
#define sbx_vector_end kernel_neon_end
#endif

/* Makes a call that must not sleep. False, with nothing done, if the registers cannot be had. */
#if !defined(sbx_vector_begin)
#define SBX_ON_VECTOR_UNIT(call) (false && ((call), true))
#elif defined(scoped_ksimd)
#define SBX_ON_VECTOR_UNIT(call) (may_use_simd() && ({ scoped_ksimd() (call); true; }))
#else
#define SBX_ON_VECTOR_UNIT(call) \
	(may_use_simd() && (sbx_vector_begin(), (call), sbx_vector_end(), true))
#endif

/* The module's parameter. Use READ_ONCE(). */
extern bool sbx_use_vector;

#endif
