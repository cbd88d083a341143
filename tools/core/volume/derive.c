// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/kdf.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/secret.h"
#include "core/volume/derive.h"

#define MAX_INFO 128

static void require(bool success)
{
	if (!success)
		error_fatal(fail(STATUS_MEMORY, "Cannot compute SHA-256: libcrypto has failed."));
}

void hmac_bytes(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		uint8_t mac[SBX_HASH_SIZE])
{
	require(HMAC(EVP_sha256(), key, SBX_KEY_SIZE, data, size, mac, NULL));
}

/* HKDF-SHA256. The info is the label with its NUL, and then the context. */
void derive_bytes(const struct keys *keys, const char *label, const void *context,
		  size_t context_size, uint8_t *key, size_t key_size)
{
	size_t label_size = strlen(label) + 1;
	uint8_t info[MAX_INFO];
	const OSSL_PARAM inputs[] = {
		OSSL_PARAM_utf8_string("digest", "SHA256", strlen("SHA256")),
		OSSL_PARAM_octet_string("salt", (void *)keys->salt, SBX_SALT_SIZE),
		OSSL_PARAM_octet_string("key", (void *)keys->master, SBX_KEY_SIZE),
		OSSL_PARAM_octet_string("info", info, label_size + context_size),
		OSSL_PARAM_END
	};
	EVP_KDF *hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
	EVP_KDF_CTX *work = EVP_KDF_CTX_new(hkdf);

	require(work && label_size + context_size <= sizeof(info));
	memcpy(info, label, label_size);
	if (context_size)
		memcpy(info + label_size, context, context_size);
	require(!key_size || EVP_KDF_derive(work, key, key_size, inputs) > 0);
	EVP_KDF_CTX_free(work);
	EVP_KDF_free(hkdf);
}

void derive_key(const struct keys *keys, const char *label, const void *context,
		size_t context_size, uint8_t key[SBX_KEY_SIZE])
{
	derive_bytes(keys, label, context, context_size, key, SBX_KEY_SIZE);
}

void derive_mac(const struct keys *keys, const char *label, const void *data, size_t size,
		uint8_t mac[SBX_HASH_SIZE])
{
	uint8_t *key = secret_alloc(SBX_KEY_SIZE);

	require(key);
	derive_key(keys, label, NULL, 0, key);
	hmac_bytes(key, data, size, mac);
	secret_free(key);
}

bool mac_follows(const struct keys *keys, const char *label, const void *data, size_t size)
{
	uint8_t mac[SBX_HASH_SIZE];

	derive_mac(keys, label, data, size, mac);
	return !CRYPTO_memcmp(mac, (const uint8_t *)data + size, sizeof(mac));
}

void hash_bytes(const void *data, size_t size, uint8_t hash[SBX_HASH_SIZE])
{
	require(EVP_Digest(data, size, hash, NULL, EVP_sha256(), NULL));
}

void hash_block(const void *block, uint64_t address, uint8_t hash[SBX_HASH_SIZE])
{
	uint8_t message[SBX_BLOCK_SIZE + sizeof(address)];

	address = htole64(address);
	memcpy(message, block, SBX_BLOCK_SIZE);
	memcpy(message + SBX_BLOCK_SIZE, &address, sizeof(address));
	hash_bytes(message, sizeof(message), hash);
}
