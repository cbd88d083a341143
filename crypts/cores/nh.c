// SPDX-License-Identifier: GPL-2.0

#include "dance.h"
#include "nh.h"

void sbx_nh_set_key(struct sbx_nh_key *key, const u8 *seed)
{
	static const u8 nonce[SBX_DANCE_NONCE];
	u8 *bytes = (u8 *)key->words;
	u32 state[SBX_DANCE_WORDS];

	memset(key, 0, sizeof(*key));
	sbx_chacha_init(state, seed, nonce);
	sbx_chacha_xor(state, bytes, bytes, sizeof(*key), 20);
	memzero_explicit(state, sizeof(state));
	sbx_load_words(key->words, bytes, SBX_NH_KEY_WORDS);
}

void sbx_nh(const struct sbx_nh_key *key, const u8 *message, unsigned int len, u8 *hash)
{
	u64 sums[4] = {};

	for (unsigned int at = 0; at < len; at += 16) {
		const u8 *unit = message + at;
		u32 m0 = get_unaligned_le32(unit), m1 = get_unaligned_le32(unit + 4);
		u32 m2 = get_unaligned_le32(unit + 8), m3 = get_unaligned_le32(unit + 12);
		const u32 *k = &key->words[at / 4];

#pragma GCC unroll 4
		for (unsigned int pass = 0; pass < 4; pass++, k += 4)
			sums[pass] += (u64)(m0 + k[0]) * (m2 + k[2]) +
				      (u64)(m1 + k[1]) * (m3 + k[3]);
	}
#pragma GCC unroll 4
	for (unsigned int pass = 0; pass < 4; pass++) {
		put_unaligned_le32(sums[pass], hash + 8 * pass);
		put_unaligned_le32(sums[pass] >> 32, hash + 8 * pass + 4);
	}
}
