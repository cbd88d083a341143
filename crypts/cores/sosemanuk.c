// SPDX-License-Identifier: GPL-2.0
/* Sosemanuk, by Berbain and others. */

#include "estream.h"

#define SERPENT_ROUNDS	24
#define LFSR_WORDS	10
#define STRIDE		16	/* steps between two slides of the register */

/* Serpent's S-boxes across the bits of four words, in algebraic normal form. */
static __always_inline void serpent_substitute(u32 x[4], unsigned int box)
{
	u32 a = x[0], b = x[1], c = x[2], d = x[3];
	u32 ab = a & b, ac = a & c, ad = a & d, bc = b & c, bd = b & d, cd = c & d;
	u32 abc = ab & c, abd = ab & d, acd = ac & d, bcd = bc & d;

	switch (box % 8) {
	case 0:
		x[0] = ~(a ^ c ^ d ^ ab ^ ac ^ bc ^ abc ^ acd ^ bcd);
		x[1] = ~(a ^ ac ^ bc ^ bd ^ abc ^ acd ^ bcd);
		x[2] = b ^ d ^ ab ^ ac ^ bd ^ abc ^ bcd;
		x[3] = a ^ b ^ c ^ d ^ ad;
		break;
	case 1:
		x[0] = ~(a ^ b ^ ad ^ bc ^ cd ^ acd ^ bcd);
		x[1] = ~(a ^ c ^ d ^ ab ^ ac ^ bd ^ abd ^ acd ^ bcd);
		x[2] = ~(b ^ c ^ d ^ ab);
		x[3] = ~(b ^ d ^ ac ^ ad ^ abd ^ acd ^ bcd);
		break;
	case 2:
		x[0] = b ^ c ^ d ^ ac;
		x[1] = a ^ b ^ c ^ ad ^ bc ^ cd ^ abc ^ abd ^ acd;
		x[2] = a ^ b ^ d ^ bc ^ bd ^ cd ^ abd ^ acd;
		x[3] = ~(a ^ b ^ c ^ bd ^ abc);
		break;
	case 3:
		x[0] = a ^ b ^ d ^ ad ^ bc ^ cd ^ acd ^ bcd;
		x[1] = a ^ b ^ ac ^ ad ^ cd ^ abd ^ acd;
		x[2] = a ^ c ^ d ^ ab ^ bd ^ abc ^ abd;
		x[3] = a ^ b ^ c ^ d ^ ab ^ ac ^ cd ^ abc ^ acd;
		break;
	case 4:
		x[0] = ~(b ^ c ^ d ^ ab ^ ad ^ bd);
		x[1] = a ^ d ^ ac ^ bc ^ bd ^ cd ^ acd ^ bcd;
		x[2] = a ^ c ^ ab ^ bc ^ bd ^ cd ^ abc ^ abd ^ bcd;
		x[3] = a ^ b ^ c ^ ad ^ bc ^ bd ^ abd;
		break;
	case 5:
		x[0] = ~(b ^ c ^ d ^ ab ^ ad ^ bd);
		x[1] = ~(a ^ c ^ d ^ ab ^ bd ^ cd ^ abd);
		x[2] = ~(b ^ d ^ ac ^ cd ^ abd ^ acd ^ bcd);
		x[3] = ~(a ^ b ^ c ^ d ^ ad ^ abc ^ acd);
		break;
	case 6:
		x[0] = ~(a ^ b ^ c ^ d ^ ac ^ bc ^ abc ^ abd ^ bcd);
		x[1] = ~(b ^ c ^ ad);
		x[2] = ~(a ^ c ^ ab ^ bc ^ bd ^ cd ^ abc ^ abd ^ bcd);
		x[3] = b ^ c ^ d ^ ab ^ ac ^ cd ^ abc ^ bcd;
		break;
	case 7:
		x[0] = ~(c ^ ab ^ ad ^ bd ^ cd ^ acd ^ bcd);
		x[1] = b ^ c ^ d ^ ab ^ ac ^ ad ^ bc ^ abd ^ acd;
		x[2] = a ^ b ^ c ^ d ^ ad ^ bd ^ abc ^ abd ^ bcd;
		x[3] = a ^ b ^ c ^ ac ^ ad ^ abc;
		break;
	}
}

static void serpent_diffuse(u32 x[4])
{
	x[0] = rol32(x[0], 13);
	x[2] = rol32(x[2], 3);
	x[1] = rol32(x[1] ^ x[0] ^ x[2], 1);
	x[3] = rol32(x[3] ^ x[2] ^ x[0] << 3, 7);
	x[0] = rol32(x[0] ^ x[1] ^ x[3], 5);
	x[2] = rol32(x[2] ^ x[3] ^ x[1] << 7, 22);
}

static void serpent_add_subkey(struct sbx_sosemanuk_state *state, unsigned int round)
{
	memcpy(state->subkey, &state->prekey[8 + 4 * round], sizeof(state->subkey));
	serpent_substitute(state->subkey, 3 - round);
	for (unsigned int i = 0; i < 4; i++)
		state->block[i] ^= state->subkey[i];
}

static void sosemanuk_tap_backwards(u32 *lfsr, const u32 block[4])
{
	for (unsigned int i = 0; i < 4; i++)
		lfsr[3 - i] = block[i];
}

/* Encrypts the IV with a short Serpent, and takes the state from three of its rounds. */
static void sosemanuk_set_up(struct sbx_sosemanuk_state *state, const u8 *key, const u8 *iv)
{
	u32 *w = state->prekey, *block = state->block;

	sbx_load_words(w, key, 8);
	for (unsigned int i = 0; i < 4 * (SERPENT_ROUNDS + 1); i++)
		w[i + 8] = rol32(w[i] ^ w[i + 3] ^ w[i + 5] ^ w[i + 7] ^ 0x9e3779b9 ^ i, 11);

	sbx_load_words(block, iv, 4);
	for (unsigned int round = 0; round < SERPENT_ROUNDS; round++) {
		serpent_add_subkey(state, round);
		serpent_substitute(block, round);
		serpent_diffuse(block);
		if (round == 11) {
			sosemanuk_tap_backwards(&state->lfsr[6], block);
		} else if (round == 17) {
			state->r1 = block[0];
			state->lfsr[4] = block[1];
			state->r2 = block[2];
			state->lfsr[5] = block[3];
		}
	}
	serpent_add_subkey(state, SERPENT_ROUNDS);
	sosemanuk_tap_backwards(&state->lfsr[0], block);
}

/* Entry i is each byte of @factors times i, in GF(2^8) modulo 0x1a9. It is linear in i. */
static void sosemanuk_fill_products(u32 table[256], u32 factors)
{
	table[0] = 0;
	for (unsigned int bit = 1; bit < 256; bit *= 2) {
		for (unsigned int i = 0; i < bit; i++)
			table[bit + i] = table[i] ^ factors;
		factors = (factors & 0x7f7f7f7f) << 1 ^ (factors >> 7 & 0x01010101) * 0xa9;
	}
}

/* One step of the state machine and of the register that starts at @s. */
static __always_inline u32 sosemanuk_step(struct sbx_sosemanuk_state *state, u32 *s)
{
	u32 r1 = state->r1;

	state->r1 = state->r2 + (s[1] ^ (s[8] & -(r1 & 1)));
	state->r2 = rol32(r1 * 0x54655307, 7);
	s[LFSR_WORDS] = s[9] ^ s[3] >> 8 ^ state->over_alpha[(u8)s[3]] ^
			s[0] << 8 ^ state->times_alpha[s[0] >> 24];
	return (s[9] + state->r1) ^ state->r2;
}

void sbx_sosemanuk_xor(struct sbx_sosemanuk_state *state, const u8 *key, const u8 *iv, u8 *dst,
		       const u8 *src, unsigned int len)
{
	u32 *lfsr = state->lfsr, *block = state->block;

	sosemanuk_fill_products(state->times_alpha, 0xe19fcf13);
	sosemanuk_fill_products(state->over_alpha, 0x180f40cd);
	sosemanuk_set_up(state, key, iv);

	for (; len; len -= 4 * STRIDE) {
		for (u32 *s = lfsr; s < lfsr + STRIDE; s += 4, dst += 16, src += 16) {
#pragma GCC unroll 4
			for (unsigned int i = 0; i < 4; i++)
				block[i] = sosemanuk_step(state, s + i);
			serpent_substitute(block, 2);
#pragma GCC unroll 4
			for (unsigned int i = 0; i < 4; i++)
				sbx_xor_word(dst + 4 * i, src + 4 * i, block[i] ^ s[i]);
		}
		memcpy(lfsr, lfsr + STRIDE, LFSR_WORDS * sizeof(u32));
	}
}
