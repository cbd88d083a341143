// SPDX-License-Identifier: GPL-2.0
/*
 * The state's twelve AES blocks are bitsliced, so no address or branch depends on a secret.
 *
 * A row is a word with one row of both lanes: byte 2c + l is column c of lane l. It is
 * split into eight planes, one for each bit of those bytes. Bit i of a plane's byte
 * belongs to the state's block i.
 */

#include "aegis.h"

#define LOW_BITS	0x0101010101010101ULL

struct sliced {
	u64 planes[4][8];
	u64 rounded[4][8];
	u64 text[4], pad[4];	/* rows */
	u8 block[SBX_AEGIS_RATE];
};

static unsigned int byte_of(unsigned int row, unsigned int field)
{
	return 16 * (field % 2) + 4 * (field / 2) + row;
}

static void load_rows(u64 rows[4], const void *block)
{
	for (unsigned int row = 0; row < 4; row++) {
		rows[row] = 0;
#pragma GCC unroll 8
		for (unsigned int field = 0; field < 8; field++)
			rows[row] |= (u64)((const u8 *)block)[byte_of(row, field)] << 8 * field;
	}
}

static void store_rows(void *block, const u64 rows[4])
{
	for (unsigned int row = 0; row < 4; row++) {
#pragma GCC unroll 8
		for (unsigned int field = 0; field < 8; field++)
			((u8 *)block)[byte_of(row, field)] = rows[row] >> 8 * field;
	}
}

static __always_inline void add_text(struct sliced *s, unsigned int block)
{
	for (unsigned int row = 0; row < 4; row++) {
#pragma GCC unroll 8
		for (unsigned int bit = 0; bit < 8; bit++)
			s->planes[row][bit] ^= (s->text[row] >> bit & LOW_BITS) << block;
	}
}

static void slice_state(struct sliced *s, const struct sbx_aegis *aegis)
{
	memset(s->planes, 0, sizeof(s->planes));
	for (unsigned int block = 0; block < 6; block++) {
		load_rows(s->text, aegis->state[block]);
		add_text(s, block);
	}
}

/* Also wipes @s. */
static void unslice_state(struct sbx_aegis *aegis, struct sliced *s)
{
	for (unsigned int block = 0; block < 6; block++) {
		for (unsigned int row = 0; row < 4; row++) {
			s->text[row] = 0;
			for (unsigned int bit = 0; bit < 8; bit++)
				s->text[row] |= (s->planes[row][bit] >> block & LOW_BITS) << bit;
		}
		store_rows(aegis->state[block], s->text);
	}
	memzero_explicit(s, sizeof(*s));
}

/* A linear map: @images has the image of each input bit. They are constants, and fold away. */
static __always_inline void map_planes(u64 *out, unsigned int out_bits, const u64 *in,
				       const u8 *images, unsigned int in_bits)
{
#pragma GCC unroll 8
	for (unsigned int i = 0; i < out_bits; i++) {
		out[i] = 0;
#pragma GCC unroll 8
		for (unsigned int j = 0; j < in_bits; j++)
			out[i] ^= images[j] >> i & 1 ? in[j] : 0;
	}
}

/* In GF(16), modulo x^4 + x + 1. */
static __always_inline void multiply_nibbles(u64 out[4], const u64 a[4], const u64 b[4])
{
	static const u8 reduced[7] = { 1, 2, 4, 8, 3, 6, 12 };
	u64 product[7] = {};

#pragma GCC unroll 8
	for (unsigned int i = 0; i < 4; i++) {
#pragma GCC unroll 8
		for (unsigned int j = 0; j < 4; j++)
			product[i + j] ^= a[i] & b[j];
	}
	map_planes(out, 4, product, reduced, 7);
}

/* The inverse of d is d^14, which is (d d^2)^4 d^2. */
static __always_inline void invert_nibbles(u64 d[4])
{
	static const u8 squares[4] = { 1, 4, 3, 12 }, fourths[4] = { 1, 3, 5, 15 };
	u64 square[4], cube[4], twelfth[4];

	map_planes(square, 4, d, squares, 4);
	multiply_nibbles(cube, d, square);
	map_planes(twelfth, 4, cube, fourths, 4);
	multiply_nibbles(d, twelfth, square);
}

/*
 * AES's S-box inverts in GF(256). Write that field as h y + l, with h and l in
 * GF(16) and y^2 = y + 14. Then the inverse is (h y + h + l) / (14 h^2 + h l + l^2).
 */
static void substitute_row(u64 out[8], const u64 in[8])
{
	/* The powers of 0x39, which is a root there of AES's polynomial. */
	static const u8 to_nibbles[8] = { 0x01, 0x39, 0x5e, 0x52, 0x24, 0xb0, 0x2b, 0x9e };
	/* The way back, followed by the S-box's own linear map. */
	static const u8 to_bytes[8] = { 0x1f, 0xad, 0xb4, 0x30, 0x54, 0x45, 0x01, 0xf2 };
	static const u8 both_squares[8] = { 1, 4, 3, 12, 14, 13, 1, 4 };
	u64 x[8], inverse[8], divisor[4], cross[4], *low = x, *high = x + 4;

	map_planes(x, 8, in, to_nibbles, 8);
	map_planes(divisor, 4, x, both_squares, 8);
	multiply_nibbles(cross, high, low);
#pragma GCC unroll 8
	for (unsigned int i = 0; i < 4; i++) {
		divisor[i] ^= cross[i];
		low[i] ^= high[i];
	}
	invert_nibbles(divisor);
	multiply_nibbles(inverse, low, divisor);
	multiply_nibbles(inverse + 4, high, divisor);
	map_planes(out, 8, inverse, to_bytes, 8);
#pragma GCC unroll 8
	for (unsigned int i = 0; i < 8; i++)
		out[i] ^= 0x63 >> i & 1 ? ~0ULL : 0;
}

/* Adds an AES round of each block to the next, and the text to block 0. */
static void update_sliced(struct sliced *s)
{
	for (unsigned int row = 0; row < 4; row++) {
		u64 *planes = s->rounded[row];

		substitute_row(planes, s->planes[row]);
		/* ShiftRows. */
		for (unsigned int bit = 0; row && bit < 8; bit++)
			planes[bit] = planes[bit] >> 16 * row | planes[bit] << (64 - 16 * row);
	}
	for (unsigned int row = 0; row < 4; row++) {
		const u64 *a = s->rounded[row], *b = s->rounded[(row + 1) % 4];
		const u64 *c = s->rounded[(row + 2) % 4], *d = s->rounded[(row + 3) % 4];

		/* MixColumns gives 2 (a + b) + b + c + d. */
#pragma GCC unroll 8
		for (unsigned int bit = 0; bit < 8; bit++) {
			u64 mixed = b[bit] ^ c[bit] ^ d[bit];

			if (bit)
				mixed ^= a[bit - 1] ^ b[bit - 1];
			if (0x1b >> bit & 1)
				mixed ^= a[7] ^ b[7];
			s->planes[row][bit] ^= (mixed << 1 & 0x3e * LOW_BITS) |
					       (mixed >> 5 & LOW_BITS);
		}
	}
	add_text(s, 0);
}

/* Sets the pad to the text plus the keystream. */
static void apply_keystream(struct sliced *s)
{
	for (unsigned int row = 0; row < 4; row++) {
		s->pad[row] = s->text[row];
#pragma GCC unroll 8
		for (unsigned int bit = 0; bit < 8; bit++) {
			u64 x = s->planes[row][bit];

			x = x >> 1 ^ x >> 4 ^ x >> 5 ^ (x >> 2 & x >> 3);
			s->pad[row] ^= (x & LOW_BITS) << bit;
		}
	}
}

void sbx_aegis_stir(struct sbx_aegis *aegis)
{
	struct sliced s;

	slice_state(&s, aegis);
	for (unsigned int i = 0; i < aegis->updates; i++) {
		load_rows(s.text, aegis->context);
		add_text(&s, 3);
		add_text(&s, 5);
		load_rows(s.text, aegis->input[i % 4]);
		update_sliced(&s);
	}
	unslice_state(aegis, &s);
}

void sbx_aegis_encrypt(struct sbx_aegis *aegis, u8 *dst, const u8 *src, unsigned int len)
{
	struct sliced s;

	slice_state(&s, aegis);
	for (unsigned int at = 0; at < len; at += SBX_AEGIS_RATE) {
		memcpy(s.block, src + at, SBX_AEGIS_RATE);
		/* The compiler must not go back to @src. */
		barrier_data(s.block);
		load_rows(s.text, s.block);
		apply_keystream(&s);
		store_rows(dst + at, s.pad);
		update_sliced(&s);
	}
	unslice_state(aegis, &s);
}

void sbx_aegis_decrypt(struct sbx_aegis *aegis, u8 *dst, const u8 *src, unsigned int len,
		       unsigned long stride)
{
	struct sliced s;

	slice_state(&s, aegis);
	for (unsigned int at = 0; at < len; at += SBX_AEGIS_RATE, dst += stride) {
		load_rows(s.text, src + at);
		apply_keystream(&s);
		store_rows(dst, s.pad);
		memcpy(s.text, s.pad, sizeof(s.text));
		update_sliced(&s);
	}
	unslice_state(aegis, &s);
}

/* Gives both lanes @a plus @b. */
static __always_inline void set_lanes(u64 block[4], const u8 *a, const u8 *b)
{
	for (unsigned int i = 0; i < 2; i++) {
		u64 x, y;

		__builtin_memcpy(&x, a + 8 * i, 8);
		__builtin_memcpy(&y, b + 8 * i, 8);
		block[i] = x ^ y;
		block[i + 2] = x ^ y;
	}
}

void sbx_aegis_begin(struct sbx_aegis *aegis, const u8 *key, const u8 *nonce)
{
	/* Fibonacci's numbers, modulo 256. */
	static const u8 constants[32] = {
		0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 121, 98,
		219, 61, 24, 85, 109, 194, 47, 241, 32, 17, 49, 66, 115, 181, 40, 221,
	};
	/* Each lane's number, and the last one's. */
	static const u8 context[SBX_AEGIS_RATE] = { 0, 1, [16] = 1, 1 };
	static const u8 zeros[16];

#pragma GCC unroll 8
	for (unsigned int half = 0; half < 2; half++) {
		const u8 *k = key + 16 * half, *n = nonce + 16 * half, *c = constants + 16 * half;

		set_lanes(aegis->state[half], k, n);
		set_lanes(aegis->state[3 - half], c, zeros);
		set_lanes(aegis->state[4 + half], k, c);
		set_lanes(aegis->input[half], k, zeros);
		set_lanes(aegis->input[2 + half], k, n);
	}
	memcpy(aegis->context, context, sizeof(context));
	aegis->updates = 16;
}

void sbx_aegis_end(struct sbx_aegis *aegis, u32 associated_len, u32 len)
{
	union {
		u8 bytes[16];
		u64 words[2];
	} bits = {};

	put_unaligned_le32(8 * associated_len, bits.bytes);
	put_unaligned_le32(8 * len, bits.bytes + 8);
#pragma GCC unroll 8
	for (unsigned int i = 0; i < 4; i++) {
		u64 word = aegis->state[3][i] ^ bits.words[i % 2];

#pragma GCC unroll 8
		for (unsigned int turn = 0; turn < 4; turn++)
			aegis->input[turn][i] = word;
		aegis->context[i] = 0;
	}
	aegis->updates = 7;
}

void sbx_aegis_tag(const struct sbx_aegis *aegis, u8 *tag)
{
	for (unsigned int i = 0; i < 2; i++) {
		u64 sum = 0;

#pragma GCC unroll 8
		for (unsigned int block = 0; block < 6; block++)
			sum ^= aegis->state[block][i] ^ aegis->state[block][i + 2];
		__builtin_memcpy(tag + 8 * i, &sum, 8);
	}
}
