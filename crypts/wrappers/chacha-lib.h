/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's ChaCha library, whose state is an array in older kernels and a struct in newer. */
#ifndef SBX_CHACHA_LIB_H
#define SBX_CHACHA_LIB_H

#include <crypto/chacha.h>
#include <linux/string.h>

#ifdef SBX_HAVE_CHACHA_STATE
#define SBX_CHACHA_STATE(state) (state)
#else
struct chacha_state {
	u32 x[CHACHA_STATE_WORDS];
};

#define SBX_CHACHA_STATE(state) ((state)->x)
#endif

/* Sets the constants and the key, and clears the counter and the nonce. */
static inline void sbx_chacha_lib_init(struct chacha_state *state, const u8 *key)
{
	chacha_init_consts(SBX_CHACHA_STATE(state));
	for (unsigned int i = 0; i < 8; i++)
		state->x[4 + i] = get_unaligned_le32(key + 4 * i);
	memset(&state->x[12], 0, 4 * sizeof(u32));
}

#endif
