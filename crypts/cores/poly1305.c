// SPDX-License-Identifier: GPL-2.0
/* Poly1305, by Daniel J. Bernstein, as RFC 8439 has it. */

#include "poly1305.h"

#define CHUNK		16
#define LIMBS		5
#define LIMB_BITS	26
#define LIMB_MASK	((1U << LIMB_BITS) - 1)

/* Numbers modulo 2^130 - 5 have five limbs, so that sums of their products fit 64 bits. */
struct poly {
	u32 r[LIMBS];
	u32 sum[LIMBS];
	u8 chunk[CHUNK];	/* the start of one that is incomplete */
	unsigned int filled;
};

/* @top is bit 128. */
static __always_inline void split_into_limbs(u32 limb[LIMBS], const u8 *bytes, u32 top)
{
	limb[0] = get_unaligned_le32(bytes) & LIMB_MASK;
	limb[1] = get_unaligned_le32(bytes + 3) >> 2 & LIMB_MASK;
	limb[2] = get_unaligned_le32(bytes + 6) >> 4 & LIMB_MASK;
	limb[3] = get_unaligned_le32(bytes + 9) >> 6;
	limb[4] = get_unaligned_le32(bytes + 12) >> 8 | top << 24;
}

/* Adds the chunk, and multiplies by r. Limb 1 may be left a little over its size. */
static void absorb_chunk(struct poly *poly, const u8 *bytes, u32 top)
{
	u32 factor[LIMBS];
	u64 carry = 0;

	split_into_limbs(factor, bytes, top);
#pragma GCC unroll 5
	for (unsigned int i = 0; i < LIMBS; i++)
		factor[i] += poly->sum[i];
#pragma GCC unroll 5
	for (unsigned int i = 0; i < LIMBS; i++) {
		/* What would land beyond bit 130 comes round, times five. */
#pragma GCC unroll 5
		for (unsigned int j = 0; j < LIMBS; j++)
			carry += (u64)factor[j] *
				 (j <= i ? poly->r[i - j] : 5 * poly->r[LIMBS + i - j]);
		poly->sum[i] = carry & LIMB_MASK;
		carry >>= LIMB_BITS;
	}
	carry = 5 * carry + poly->sum[0];
	poly->sum[0] = carry & LIMB_MASK;
	poly->sum[1] += carry >> LIMB_BITS;
}

static void absorb_bytes(struct poly *poly, const u8 *data, unsigned int len)
{
	while (len) {
		unsigned int count = len < CHUNK - poly->filled ? len : CHUNK - poly->filled;

		if (count == CHUNK) {
			absorb_chunk(poly, data, 1);
		} else {
			memcpy(poly->chunk + poly->filled, data, count);
			poly->filled = (poly->filled + count) % CHUNK;
			if (!poly->filled)
				absorb_chunk(poly, poly->chunk, 1);
		}
		data += count;
		len -= count;
	}
}

static void emit_poly_tag(const struct poly *poly, const u8 *pad, u8 *tag)
{
	u32 wraps = 5;
	u64 bits;

	/* The sum is below twice the modulus. It reaches that if adding five reaches 2^130. */
	for (unsigned int i = 0; i < LIMBS; i++)
		wraps = (wraps + poly->sum[i]) >> LIMB_BITS;
	bits = 5 * wraps + poly->sum[0];
	for (unsigned int word = 0; word < 4; word++) {
		bits += (u64)poly->sum[word + 1] << (LIMB_BITS * (word + 1) - 32 * word);
		bits += get_unaligned_le32(pad + 4 * word);
		put_unaligned_le32(bits, tag + 4 * word);
		bits >>= 32;
	}
}

void sbx_poly1305(const u8 *key, const u8 *data, unsigned int len, const u8 *more,
		  unsigned int more_len, u8 *tag)
{
	struct poly poly = {};

	/* The bits of r that must be clear. */
	for (unsigned int i = 0; i < CHUNK; i += 4)
		put_unaligned_le32(get_unaligned_le32(key + i) & (i ? 0x0ffffffc : 0x0fffffff),
				   poly.chunk + i);
	split_into_limbs(poly.r, poly.chunk, 0);

	absorb_bytes(&poly, data, len);
	absorb_bytes(&poly, more, more_len);
	if (poly.filled) {
		memset(poly.chunk + poly.filled, 0, CHUNK - poly.filled);
		poly.chunk[poly.filled] = 1;
		absorb_chunk(&poly, poly.chunk, 0);
	}
	emit_poly_tag(&poly, key + CHUNK, tag);
	memzero_explicit(&poly, sizeof(poly));
}
