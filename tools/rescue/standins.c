// SPDX-License-Identifier: GPL-2.0
/*
 * Stand-ins for the module's crypts that need the kernel.
 * They take a piece at a time, with the portable cores, the assembly and libcrypto's AES.
 */

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "core/base/crypt.h"
#include "core/base/secret.h"
#include "crypts/cores/aegis.h"
#include "crypts/cores/dance.h"
#include "crypts/cores/nh.h"
#include "crypts/wrappers/crypt.h"

#define AES_BLOCK_SIZE 16

#if defined(__x86_64__) || defined(__AARCH64EL__)
typeof(sbx_aegis_stir) sbx_aegis_stir_aes;
typeof(sbx_aegis_encrypt) sbx_aegis_encrypt_aes;
typeof(sbx_aegis_decrypt) sbx_aegis_decrypt_aes;
#define AEGIS(key, step) ((key)->has_aes ? sbx_aegis_##step##_aes : sbx_aegis_##step)
#else
#define AEGIS(key, step) ((void)(key), sbx_aegis_##step)
#endif

#if defined(__x86_64__)
#define HAS_SIMD __builtin_cpu_supports("avx2")
#elif defined(__AARCH64EL__)
#define HAS_SIMD (getauxval(AT_HWCAP) & HWCAP_ASIMD)
#elif defined(__ARMEL__)
#define HAS_SIMD (getauxval(AT_HWCAP) & HWCAP_ARM_NEON)
#endif

/* These take whole flakes only. */
#ifdef HAS_SIMD
typeof(sbx_chacha_xor) sbx_chacha_xor_simd;
typeof(sbx_salsa_xor) sbx_salsa_xor_simd;
typeof(sbx_nh) sbx_nh_simd;
#define FASTEST(core) (HAS_SIMD ? core##_simd : core)
#else
#define FASTEST(core) core
#endif

struct aegis_key {
	u8 bytes[SBX_AEGIS_KEY_SIZE];
	bool has_aes;
};

static const u8 zero_nonce[SBX_DANCE_NONCE];

static void chacha_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
		       const u8 *src, unsigned int len)
{
	sbx_chacha_init(scratch, key, zero_nonce);
	FASTEST(sbx_chacha_xor)(scratch, dst, src, len, crypt->variant);
}

static void salsa_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
		      const u8 *src, unsigned int len)
{
	sbx_salsa_init(scratch, key, zero_nonce);
	FASTEST(sbx_salsa_xor)(scratch, dst, src, len, crypt->variant);
}

#define DANCE(hook, rounds) { .variant = (rounds), .scratch_size = SBX_DANCE_BLOCK, .xor = (hook) }

const struct sbx_crypt sbx_chacha20 = DANCE(chacha_xor, 20);
const struct sbx_crypt sbx_chacha12 = DANCE(chacha_xor, 12);
const struct sbx_crypt sbx_chacha8 = DANCE(chacha_xor, 8);
const struct sbx_crypt sbx_salsa20 = DANCE(salsa_xor, 20);
const struct sbx_crypt sbx_salsa12 = DANCE(salsa_xor, 12);
const struct sbx_crypt sbx_salsa8 = DANCE(salsa_xor, 8);

static int nh_open(struct sbx_instance *instance, const u8 *seed)
{
	instance->context = secret_alloc(sizeof(struct sbx_nh_key));
	if (!instance->context)
		return -ENOMEM;
	sbx_nh_set_key(instance->context, seed);
	return 0;
}

static void free_key(struct sbx_instance *instance)
{
	secret_free(instance->context);
}

static unsigned int nh_digest(const struct sbx_instance *instance, const u8 *data, u8 *digest)
{
	sbx_nh_all(FASTEST(sbx_nh), instance->context, data, instance->flake_size, digest);
	return sbx_nh_all_size(instance->flake_size);
}

const struct sbx_crypt sbx_chacha12_nh = {
	.variant = 12,
	.scratch_size = SBX_DANCE_BLOCK,
	.xor = chacha_xor,
	.digest = nh_digest,
	.fixed_key_size = SBX_NH_SEED_SIZE,
	.open = nh_open,
	.close = free_key,
};

static int aegis_open(struct sbx_instance *instance, const u8 *bytes)
{
	struct aegis_key *key = secret_alloc(sizeof(*key));

	if (!key)
		return -ENOMEM;
	memcpy(key->bytes, bytes, SBX_AEGIS_KEY_SIZE);
	key->has_aes = module_has_aes();
	instance->context = key;
	return 0;
}

static void aegis_run(const struct sbx_instance *instance, const struct sbx_aead_job *job,
		      unsigned int count)
{
	const struct aegis_key *key = instance->context;
	struct sbx_aegis aegis;

	sbx_aegis_begin(&aegis, key->bytes, job->nonce);
	AEGIS(key, stir)(&aegis);
	if (job->encrypt)
		AEGIS(key, encrypt)(&aegis, job->dst, job->src, instance->flake_size);
	else
		AEGIS(key, decrypt)(&aegis, job->dst, job->src, instance->flake_size, SBX_AEGIS_RATE);
	sbx_aegis_end(&aegis, 0, instance->flake_size);
	AEGIS(key, stir)(&aegis);
	sbx_aegis_tag(&aegis, job->tag);
	memzero_explicit(&aegis, sizeof(aegis));
}

const struct sbx_crypt sbx_aegis256x2 = {
	.aead = aegis_run,
	.fixed_key_size = SBX_AEGIS_KEY_SIZE,
	.open = aegis_open,
	.close = free_key,
};

/* The context is one of libcrypto's for decrypting, and then one for encrypting. */
static void aes_close(struct sbx_instance *instance)
{
	EVP_CIPHER_CTX **ways = instance->context;

	EVP_CIPHER_CTX_free(ways[false]);
	EVP_CIPHER_CTX_free(ways[true]);
	free(ways);
}

static int aes_open(struct sbx_instance *instance, const u8 *key)
{
	const EVP_CIPHER *cipher = instance->crypt == &sbx_aes128_ctr ? EVP_aes_128_ctr() :
				   instance->crypt == &sbx_aes256_ctr ? EVP_aes_256_ctr() :
				   EVP_aes_256_xts();
	EVP_CIPHER_CTX **ways = calloc(2, sizeof(*ways));
	int way;

	if (!ways)
		return -ENOMEM;
	instance->context = ways;
	for (way = 0; way < 2; way++) {
		ways[way] = EVP_CIPHER_CTX_new();
		if (!ways[way] || !EVP_CipherInit_ex(ways[way], cipher, NULL, key, NULL, way)) {
			aes_close(instance);
			return -ENOENT;
		}
	}
	return 0;
}

static int aes_run(const struct sbx_instance *instance, u8 *iv, const struct sbx_piece *piece,
		   bool encrypt)
{
	EVP_CIPHER_CTX *way = ((EVP_CIPHER_CTX **)instance->context)[encrypt];
	int len;

	memset(iv, 0, AES_BLOCK_SIZE);
	memcpy(iv, piece->key, instance->crypt->variant);
	if (!EVP_CipherInit_ex(way, NULL, NULL, NULL, iv, encrypt) ||
	    !EVP_CipherUpdate(way, piece->data, &len, piece->data, instance->flake_size))
		return -EIO;
	return 0;
}

static int aes_encrypt(const struct sbx_instance *instance, void *scratch,
		       const struct sbx_piece *piece, unsigned int count)
{
	return aes_run(instance, scratch, piece, true);
}

static int aes_decrypt(const struct sbx_instance *instance, void *scratch,
		       const struct sbx_piece *piece, unsigned int count)
{
	return aes_run(instance, scratch, piece, false);
}

#define AES(key_size, iv_size) {	\
	.variant = (iv_size),		\
	.scratch_size = AES_BLOCK_SIZE,	\
	.encrypt = aes_encrypt,		\
	.decrypt = aes_decrypt,		\
	.fixed_key_size = (key_size),	\
	.open = aes_open,		\
	.close = aes_close,		\
}

const struct sbx_crypt sbx_aes128_ctr = AES(16, AES_BLOCK_SIZE - 1);
const struct sbx_crypt sbx_aes256_ctr = AES(32, AES_BLOCK_SIZE - 1);
const struct sbx_crypt sbx_aes256_xts = AES(64, AES_BLOCK_SIZE);
