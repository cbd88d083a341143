/* SPDX-License-Identifier: GPL-2.0 */
/* Lets the kernel's arch/x86/crypto glue build for User-Mode Linux. */
#ifndef __ASSEMBLY__
#include <linux/module.h>
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>
#define XFEATURE_MASK_SSE 2
#define XFEATURE_MASK_YMM 4
#define XFEATURE_MASK_AVX512 0xe0
#define cpu_has_xfeatures(...) 1
#undef MODULE_DEVICE_TABLE
#define MODULE_DEVICE_TABLE(...)
/* UML knows no CPU model, and /proc/cpuinfo does not list OSXSAVE. */
#define x86_vfm cache_alignment
#define INTEL_SKYLAKE_X (-1)
#undef X86_FEATURE_OSXSAVE
#define X86_FEATURE_OSXSAVE X86_FEATURE_XSAVE
#endif
