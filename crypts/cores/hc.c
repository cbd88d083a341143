// SPDX-License-Identifier: GPL-2.0
/* HC-128 and HC-256, by Hongjun Wu. The table holds P, then Q. */

#include "estream.h"

#define WINDOW		16
#define HC128_WORDS	512
#define HC256_WORDS	1024

/* The tables follow @words / 2 words of the expansion. Only the latest 16 are ever read. */
static void hc_expand(u32 *window, u32 *table, unsigned int words)
{
	for (unsigned int base = WINDOW; base < words / 2 + 2 * words; base += WINDOW) {
#pragma GCC unroll 16
		for (unsigned int i = 0; i < WINDOW; i++) {
			u32 near = window[(i - 2) % WINDOW], far = window[(i - 15) % WINDOW];

			window[i] += (ror32(near, 17) ^ ror32(near, 19) ^ near >> 10) +
				     (ror32(far, 7) ^ ror32(far, 18) ^ far >> 3) +
				     window[(i - 7) % WINDOW] + base + i;
		}
		if (base >= words / 2)
			memcpy(&table[base - words / 2], window, WINDOW * sizeof(u32));
	}
}

/* Updates entry @j of P or Q, and returns the step's word. */
static __always_inline u32 hc128_step(u32 *table, bool in_q, unsigned int j)
{
	u32 *own = table + (in_q ? HC128_WORDS : 0), *other = table + (in_q ? 0 : HC128_WORDS);
	u32 x = own[(j - 3) % HC128_WORDS], y = own[(j + 1) % HC128_WORDS];
	u32 w = own[(j - 10) % HC128_WORDS], z = own[(j - 12) % HC128_WORDS];

	if (in_q)
		own[j] += (rol32(x, 10) ^ rol32(y, 23)) + rol32(w, 8);
	else
		own[j] += (ror32(x, 10) ^ ror32(y, 23)) + ror32(w, 8);
	return (other[(u8)z] + other[256 + (u8)(z >> 16)]) ^ own[j];
}

void sbx_hc128_xor(struct sbx_hc128_state *state, const u8 *key, const u8 *iv, u8 *dst,
		   const u8 *src, unsigned int len)
{
	u32 *table = state->table;
	unsigned int j;

	for (j = 0; j < 8; j += 4) {
		sbx_load_words(&state->window[j], key, 4);
		sbx_load_words(&state->window[8 + j], iv, 4);
	}
	hc_expand(state->window, table, HC128_WORDS);
	for (j = 0; j < HC128_WORDS; j++)
		table[j] = hc128_step(table, false, j);
	for (j = 0; j < HC128_WORDS; j++)
		table[HC128_WORDS + j] = hc128_step(table, true, j);

	while (len) {
		for (j = 0; len && j < HC128_WORDS; j++, len -= 4, dst += 4, src += 4)
			sbx_xor_word(dst, src, hc128_step(table, false, j));
		for (j = 0; len && j < HC128_WORDS; j++, len -= 4, dst += 4, src += 4)
			sbx_xor_word(dst, src, hc128_step(table, true, j));
	}
}

static __always_inline u32 hc256_step(u32 *table, bool in_q, unsigned int j)
{
	u32 *own = table + (in_q ? HC256_WORDS : 0), *other = table + (in_q ? 0 : HC256_WORDS);
	u32 x = own[(j - 3) % HC256_WORDS], y = own[(j + 1) % HC256_WORDS];
	u32 w = own[(j - 10) % HC256_WORDS], z = own[(j - 12) % HC256_WORDS];

	own[j] += w + (ror32(x, 10) ^ ror32(y, 23)) + other[(x ^ y) % HC256_WORDS];
	return (other[(u8)z] + other[256 + (u8)(z >> 8)] + other[512 + (u8)(z >> 16)] +
		other[768 + (z >> 24)]) ^ own[j];
}

void sbx_hc256_xor(struct sbx_hc256_state *state, const u8 *key, const u8 *iv, u8 *dst,
		   const u8 *src, unsigned int len)
{
	u32 *table = state->table;
	unsigned int j;

	sbx_load_words(&state->window[0], key, 8);
	sbx_load_words(&state->window[8], iv, 8);
	hc_expand(state->window, table, HC256_WORDS);
	for (unsigned int lap = 0; lap < 2; lap++) {
		for (j = 0; j < HC256_WORDS; j++)
			hc256_step(table, false, j);
		for (j = 0; j < HC256_WORDS; j++)
			hc256_step(table, true, j);
	}

	while (len) {
		for (j = 0; len && j < HC256_WORDS; j++, len -= 4, dst += 4, src += 4)
			sbx_xor_word(dst, src, hc256_step(table, false, j));
		for (j = 0; len && j < HC256_WORDS; j++, len -= 4, dst += 4, src += 4)
			sbx_xor_word(dst, src, hc256_step(table, true, j));
	}
}
