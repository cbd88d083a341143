/* SPDX-License-Identifier: GPL-2.0 */
/* The module's ChaCha, Salsa20 and NH on the vector unit, as sbx_chacha_xor_simd() and so on. */

#include "include/prelude.S"

#if defined(__x86_64__)
#define DANCE	"crypts/vector/avx2.S"
#define NH	"crypts/vector/nh-avx2.S"
#elif defined(__AARCH64EL__)
#define DANCE	"crypts/vector/neon64.S"
#define NH	"crypts/vector/nh-neon64.S"
#elif defined(__ARMEL__)
#define DANCE	"crypts/vector/neon32.S"
#define NH	"crypts/vector/nh-neon32.S"
#endif

#ifdef DANCE

#include DANCE
#undef LEN
#include NH

	offer	sbx_chacha_xor_simd, sbx_chacha_xor_vector
	offer	sbx_salsa_xor_simd, sbx_salsa_xor_vector
	offer	sbx_nh_simd, sbx_nh_vector

#endif
