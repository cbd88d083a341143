// SPDX-License-Identifier: GPL-2.0
/*
 * core/base/crypto.h with no library: SHA-256 after FIPS 180-4, HMAC after RFC 2104 and HKDF
 * after RFC 5869. No branch or address depends on the data.
 */
#include <openssl/crypto.h>
#include <string.h>

#include "core/base/crypto.h"
#include "crypts/cores/poly1305.h"

#define BLOCK		64
#define ROUNDS		64
#define WORDS		8
#define INNER_PAD	0x36
#define OUTER_PAD	0x5c
#define MAX_HKDF_BLOCKS	255

static_assert(SBX_SALT_SIZE == SBX_KEY_SIZE && SBX_HASH_SIZE == SBX_KEY_SIZE,
	      "HMAC takes keys of one size");

struct sha256 {
	uint32_t state[WORDS];
	uint8_t block[BLOCK];
	uint64_t size;
};

static const struct sha256 fresh = {
	.state = { 0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
		   0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19 },
};

static const uint32_t constants[ROUNDS] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
	0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
	0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
	0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
	0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
	0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
	0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static void compress(struct sha256 *sha)
{
	uint32_t w[ROUNDS], v[WORDS], t1, t2;
	unsigned int i;

	memcpy(w, sha->block, BLOCK);
	for (i = 0; i < 16; i++)
		w[i] = be32toh(w[i]);
	for (; i < ROUNDS; i++)
		w[i] = w[i - 16] + w[i - 7] +
		       (ror32(w[i - 15], 7) ^ ror32(w[i - 15], 18) ^ w[i - 15] >> 3) +
		       (ror32(w[i - 2], 17) ^ ror32(w[i - 2], 19) ^ w[i - 2] >> 10);

	/* The standard's a to h. */
	memcpy(v, sha->state, sizeof(v));
	for (i = 0; i < ROUNDS; i++) {
		t1 = v[7] + (ror32(v[4], 6) ^ ror32(v[4], 11) ^ ror32(v[4], 25)) +
		     ((v[4] & v[5]) ^ (~v[4] & v[6])) + constants[i] + w[i];
		t2 = (ror32(v[0], 2) ^ ror32(v[0], 13) ^ ror32(v[0], 22)) +
		     ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
		memmove(v + 1, v, sizeof(v) - sizeof(*v));
		v[4] += t1;
		v[0] = t1 + t2;
	}
	for (i = 0; i < WORDS; i++)
		sha->state[i] += v[i];
	explicit_bzero(w, sizeof(w));
	explicit_bzero(v, sizeof(v));
}

static void absorb(struct sha256 *sha, const void *data, size_t size)
{
	const uint8_t *byte = data;

	while (size--) {
		sha->block[sha->size++ % BLOCK] = *byte++;
		if (!(sha->size % BLOCK))
			compress(sha);
	}
}

/* Wipes @sha. */
static void finish(struct sha256 *sha, uint8_t hash[SBX_HASH_SIZE])
{
	uint64_t bits = htobe64(sha->size * 8);
	unsigned int i;

	absorb(sha, "\x80", 1);
	while (sha->size % BLOCK != BLOCK - sizeof(bits))
		absorb(sha, "", 1);
	absorb(sha, &bits, sizeof(bits));
	for (i = 0; i < WORDS; i++)
		sha->state[i] = htobe32(sha->state[i]);
	memcpy(hash, sha->state, SBX_HASH_SIZE);
	explicit_bzero(sha, sizeof(*sha));
}

bool crypto_sha256(const void *data, size_t size, uint8_t hash[SBX_HASH_SIZE])
{
	struct sha256 sha = fresh;

	absorb(&sha, data, size);
	finish(&sha, hash);
	return true;
}

static void start_keyed(struct sha256 *sha, const uint8_t key[SBX_KEY_SIZE], uint8_t pad)
{
	unsigned int i;

	*sha = fresh;
	for (i = 0; i < BLOCK; i++)
		sha->block[i] = pad ^ (i < SBX_KEY_SIZE ? key[i] : 0);
	sha->size = BLOCK;
	compress(sha);
}

static void finish_hmac(struct sha256 *sha, const uint8_t key[SBX_KEY_SIZE],
			uint8_t mac[SBX_HASH_SIZE])
{
	uint8_t inner[SBX_HASH_SIZE];

	finish(sha, inner);
	start_keyed(sha, key, OUTER_PAD);
	absorb(sha, inner, sizeof(inner));
	finish(sha, mac);
	explicit_bzero(inner, sizeof(inner));
}

bool crypto_hmac(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		 uint8_t mac[SBX_HASH_SIZE])
{
	struct sha256 sha;

	start_keyed(&sha, key, INNER_PAD);
	absorb(&sha, data, size);
	finish_hmac(&sha, key, mac);
	return true;
}

bool crypto_hkdf(const uint8_t salt[SBX_SALT_SIZE], const uint8_t key[SBX_KEY_SIZE],
		 const void *info, size_t info_size, uint8_t *out, size_t out_size)
{
	uint8_t extracted[SBX_HASH_SIZE], last[SBX_HASH_SIZE], number;
	struct sha256 sha;
	size_t part;

	if (out_size > MAX_HKDF_BLOCKS * sizeof(last))
		return false;
	crypto_hmac(salt, key, SBX_KEY_SIZE, extracted);
	for (number = 1; out_size; number++, out += part, out_size -= part) {
		start_keyed(&sha, extracted, INNER_PAD);
		if (number > 1)
			absorb(&sha, last, sizeof(last));
		absorb(&sha, info, info_size);
		absorb(&sha, &number, 1);
		finish_hmac(&sha, extracted, last);
		part = out_size < sizeof(last) ? out_size : sizeof(last);
		memcpy(out, last, part);
	}
	explicit_bzero(extracted, sizeof(extracted));
	explicit_bzero(last, sizeof(last));
	return true;
}

bool crypto_poly1305(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		     uint8_t tag[SBX_TAG_SIZE])
{
	sbx_poly1305(key, data, size, data, 0, tag);
	return true;
}

int CRYPTO_memcmp(const void *one, const void *other, size_t size)
{
	const volatile uint8_t *a = one, *b = other;
	uint8_t difference = 0;

	while (size--)
		difference |= a[size] ^ b[size];
	return difference;
}
