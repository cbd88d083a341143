/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ChaCha and Poly1305: the kernel's where it exports them, and otherwise the project's own.
 * Nothing here blocks. Lengths of ChaCha are multiples of its block.
 */
#ifndef SBX_LIBRARY_H
#define SBX_LIBRARY_H

#include <crypto/poly1305.h>

#include "../cores/poly1305.h"
#include "../vector/vector.h"

/* Sets the constants and the key, and clears the counter and the nonce. */
static inline void sbx_chacha_lib_init(struct chacha_state *state, const u8 *key)
{
	sbx_load_words(&state->x[0], (const u8 *)"expand 32-byte k", 4);
	sbx_load_words(&state->x[4], key, 8);
	memset(&state->x[12], 0, 4 * sizeof(u32));
}

#ifdef SBX_HAVE_CHACHA_LIBRARY
/* 12 or 20 rounds. Leaves the counter undefined, as does the next. */
static inline void sbx_chacha_lib_xor(struct chacha_state *state, u8 *dst, const u8 *src,
				      unsigned int len, unsigned int rounds)
{
	chacha_crypt(state, dst, src, len, rounds);
}

static inline void sbx_chacha20_lib_block(struct chacha_state *state, u8 *out)
{
	chacha20_block(state, out);
}

static inline void sbx_hchacha20_lib(const struct chacha_state *state, u32 out[8])
{
	hchacha_block(state, out, 20);
}
#else
static inline void sbx_chacha_lib_xor(struct chacha_state *state, u8 *dst, const u8 *src,
				      unsigned int len, unsigned int rounds)
{
	if (len % SBX_VECTOR_BYTES ||
	    !sbx_try_vector_xor(SBX_CHACHA, state->x, dst, src, len, rounds))
		sbx_chacha_xor(state->x, dst, src, len, rounds);
}

static inline void sbx_chacha20_lib_block(struct chacha_state *state, u8 *out)
{
	memset(out, 0, SBX_DANCE_BLOCK);
	sbx_chacha_xor(state->x, out, out, SBX_DANCE_BLOCK, 20);
}

static inline void sbx_hchacha20_lib(const struct chacha_state *state, u32 out[8])
{
	sbx_hchacha20(state->x, out);
}
#endif

/* Of two pieces, one after the other. Leaves nothing of the key behind. */
static inline void sbx_poly1305_lib(const u8 *key, const u8 *data, unsigned int len, const u8 *more,
				    unsigned int more_len, u8 tag[POLY1305_DIGEST_SIZE])
{
#ifdef SBX_HAVE_POLY1305_LIBRARY
	struct poly1305_desc_ctx poly;

	poly1305_init(&poly, key);
	poly1305_update(&poly, data, len);
	if (more_len)
		poly1305_update(&poly, more, more_len);
	poly1305_final(&poly, tag);
#else
	sbx_poly1305(key, data, len, more, more_len, tag);
#endif
}

#endif
