// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sys/param.h>

#include "core/base/error.h"
#include "core/base/secret.h"
#include "crypts/cores/dance.h"
#include "crypts/list.h"
#include "crypts/wrappers/crypt.h"
#include "rescue/cipher.h"

#define XCHACHA_ROUNDS 20

/* Under one master key. All of it is secret memory. */
struct keyed_cipher {
	unsigned int flake_shift;
	EVP_MAC_CTX *poly1305;
	struct sbx_instance instances[SBX_MAX_CRYPTS];	/* no crypt: unknown */
	void *scratch;

	uint8_t region_key[SBX_KEY_SIZE], fixed_key[SBX_MAX_FIXED_KEY_SIZE];
	uint32_t state[SBX_DANCE_WORDS];
	struct {
		uint8_t tag_key[SBX_KEY_SIZE], crypt_key[SBX_ONE_TIME_KEY_SIZE];
	} secret;
	uint8_t digest[SBX_MAX_DIGEST_SIZE], tag[SBX_TAG_SIZE];
};

/* Secret memory too. */
struct cipher {
	struct keys keys;
	struct keyed_cipher under[SBX_PARITIES];	/* with no crypts, if that key is unknown */
};

static struct error *open_crypts(struct keyed_cipher *cipher, const struct keys *keys,
				 const uint8_t *salt)
{
	uint8_t context[SBX_SALT_SIZE + sizeof(uint16_t)];
	size_t scratch_size = 0, i;

	memcpy(context, salt, SBX_SALT_SIZE);
	for (i = 0; i < SBX_NR_CRYPTS; i++) {
		unsigned int id = sbx_crypt_list[i].id;
		const struct sbx_crypt *crypt = sbx_crypt_find(id);
		struct sbx_instance instance;
		int r;

		put_unaligned_le16(id, context + SBX_SALT_SIZE);
		derive_bytes(keys, SBX_LABEL_ENGINE, context, sizeof(context), cipher->fixed_key,
			     crypt->fixed_key_size);
		r = sbx_instance_open(&instance, crypt, cipher->flake_shift, cipher->fixed_key);
		if (r == -ENOMEM)
			return fail_memory();
		if (r)
			return fail(STATUS_USAGE, "libcrypto lacks the cipher for %s.",
				    sbx_crypt_list[i].name);
		cipher->instances[id] = instance;
		scratch_size = MAX(scratch_size, instance.scratch_size);
	}
	cipher->scratch = secret_alloc(scratch_size);
	if (!cipher->scratch)
		return fail_memory();
	return NULL;
}

static struct error *open_keyed(struct keyed_cipher *cipher, const struct keys *keys,
				const uint8_t *salt)
{
	EVP_MAC *mac = EVP_MAC_fetch(NULL, "POLY1305", NULL);

	cipher->poly1305 = mac ? EVP_MAC_CTX_new(mac) : NULL;
	EVP_MAC_free(mac);
	if (!cipher->poly1305)
		return fail(STATUS_USAGE, "libcrypto lacks Poly1305.");
	derive_key(keys, SBX_LABEL_REGION, salt, SBX_SALT_SIZE, cipher->region_key);
	return open_crypts(cipher, keys, salt);
}

struct error *cipher_open(struct cipher **result, const struct volume *volume,
			  const struct sbx_disk_region *region)
{
	struct cipher *cipher = secret_alloc(sizeof(*cipher));
	struct error *err = NULL;
	unsigned int parity;

	*result = cipher;
	if (!cipher)
		return fail_memory();
	for (parity = 0; !err && parity < SBX_PARITIES; parity++) {
		cipher->under[parity].flake_shift = volume->super.flake_shift;
		if (keys_with_parity(volume->keys, parity, &cipher->keys))
			err = open_keyed(&cipher->under[parity], &cipher->keys, region->salt);
	}
	return err;
}

static void close_keyed(struct keyed_cipher *cipher)
{
	unsigned int id;

	for (id = 0; id < SBX_MAX_CRYPTS; id++) {
		if (cipher->instances[id].crypt)
			sbx_instance_close(&cipher->instances[id]);
	}
	EVP_MAC_CTX_free(cipher->poly1305);
	secret_free(cipher->scratch);
}

void cipher_close(struct cipher *cipher)
{
	unsigned int parity;

	for (parity = 0; cipher && parity < SBX_PARITIES; parity++)
		close_keyed(&cipher->under[parity]);
	secret_free(cipher);
}

/* Block @index of XChaCha20. HChaCha20 of the nonce's first 16 bytes gives ChaCha20's key. */
static void derive_secret(struct keyed_cipher *cipher, const uint8_t keycount[SBX_KEYCOUNT_SIZE],
			  unsigned int id, uint32_t nugget, unsigned int index)
{
	uint8_t nonce[SBX_KEYCOUNT_SIZE + sizeof(uint16_t) + SBX_DANCE_NONCE] = {};
	uint8_t *secret = (uint8_t *)&cipher->secret;
	uint32_t *state = cipher->state;
	unsigned int i;

	memcpy(nonce, keycount, SBX_KEYCOUNT_SIZE);
	put_unaligned_le16(id, nonce + SBX_KEYCOUNT_SIZE);
	put_unaligned_le32(nugget, nonce + 16);

	sbx_chacha_init(state, cipher->region_key, nonce);
	sbx_load_words(&state[12], nonce, 4);
	sbx_hchacha20(state, state);
	for (i = 0; i < 8; i++)
		put_unaligned_le32(state[i], secret + 4 * i);

	sbx_chacha_init(state, secret, nonce + 16);
	state[12] = index;
	memset(secret, 0, sizeof(cipher->secret));
	sbx_chacha_xor(state, secret, secret, sizeof(cipher->secret), XCHACHA_ROUNDS);
}

static bool make_tag(struct keyed_cipher *cipher, unsigned int id, const struct flake *flake,
		     const uint8_t *data)
{
	size_t size = sbx_facts_expansion(sbx_facts_by_id(id), cipher->flake_shift);
	const struct sbx_instance *instance = &cipher->instances[id];
	unsigned int len = instance->flake_size;

	if (instance->crypt->digest) {
		len = instance->crypt->digest(instance, data, cipher->digest);
		data = cipher->digest;
	}
	return EVP_MAC_init(cipher->poly1305, cipher->secret.tag_key, SBX_KEY_SIZE, NULL) &&
	       EVP_MAC_update(cipher->poly1305, data, len) &&
	       EVP_MAC_update(cipher->poly1305, flake->expansion, size) &&
	       EVP_MAC_final(cipher->poly1305, cipher->tag, &size, SBX_TAG_SIZE);
}

static bool has_tag(const struct keyed_cipher *cipher, const struct flake *flake)
{
	return !CRYPTO_memcmp(cipher->tag, flake->record.tag, SBX_TAG_SIZE);
}

/* Leaves the tag that the flake should have in @cipher. */
static bool transform(struct keyed_cipher *cipher, uint32_t nugget, unsigned int index,
		      struct flake *flake, uint8_t *data, bool encrypt)
{
	unsigned int id = le16toh(flake->record.info) & SBX_RECORD_CRYPT;
	const struct sbx_instance *instance = &cipher->instances[id];
	const struct sbx_crypt *crypt = instance->crypt;
	struct sbx_piece piece = { cipher->secret.crypt_key, data, flake->expansion, NULL };
	struct sbx_aead_job job = { .encrypt = encrypt, .src = data, .dst = data, .tag = cipher->tag };

	if (!crypt)
		return false;
	if (crypt->aead) {
		sbx_aead_nonce(job.nonce, flake->record.keycount, id, nugget, index);
		crypt->aead(instance, &job, 1);
		return encrypt || has_tag(cipher, flake);
	}
	derive_secret(cipher, flake->record.keycount, id, nugget, index);
	if (!encrypt && !(make_tag(cipher, id, flake, data) && has_tag(cipher, flake)))
		return false;
	if (crypt->xor)
		crypt->xor(crypt, cipher->scratch, piece.key, data, data, instance->flake_size);
	else if ((encrypt ? crypt->encrypt : crypt->decrypt)(instance, cipher->scratch, &piece, 1))
		return false;
	return !encrypt || make_tag(cipher, id, flake, data);
}

bool cipher_decrypt(struct cipher *both, uint32_t nugget, unsigned int index,
		    struct flake *flake, uint8_t *data)
{
	struct keyed_cipher *cipher = &both->under[sbx_record_parity(&flake->record)];

	if (transform(cipher, nugget, index, flake, data, false))
		return true;
	/* With AEGIS, the plaintext of a forgery would give the cipher's state away. */
	explicit_bzero(data, 1U << cipher->flake_shift);
	return false;
}

bool cipher_encrypt(struct cipher *both, uint32_t nugget, unsigned int index,
		    struct flake *flake, uint8_t *data)
{
	struct keyed_cipher *cipher = &both->under[sbx_record_parity(&flake->record)];

	if (!transform(cipher, nugget, index, flake, data, true))
		return false;
	memcpy(flake->record.tag, cipher->tag, SBX_TAG_SIZE);
	return true;
}
