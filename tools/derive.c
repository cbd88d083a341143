// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>

#include "derive.h"
#include "report.h"
#include "secret.h"

#define MAX_INFO 128

static void require(bool success)
{
	if (!success)
		exit(fail(STATUS_MEMORY, "Cannot compute SHA-256: libcrypto has failed."));
}

static void hmac(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		 uint8_t mac[SBX_HASH_SIZE])
{
	require(HMAC(EVP_sha256(), key, SBX_KEY_SIZE, data, size, mac, NULL));
}

/* HKDF with one block of output. */
void derive_key(const struct keys *keys, const char *label, const void *context,
		size_t context_size, uint8_t key[SBX_KEY_SIZE])
{
	uint8_t *extracted = secret_alloc(SBX_HASH_SIZE);
	size_t size = strlen(label) + 1;
	uint8_t info[MAX_INFO];

	require(extracted && size + context_size < sizeof(info));
	memcpy(info, label, size);
	if (context_size)
		memcpy(info + size, context, context_size);
	size += context_size;
	info[size++] = 1;
	hmac(keys->salt, keys->master, SBX_KEY_SIZE, extracted);
	hmac(extracted, info, size, key);
	secret_free(extracted);
}

void derive_mac(const struct keys *keys, const char *label, const void *data, size_t size,
		uint8_t mac[SBX_HASH_SIZE])
{
	uint8_t *key = secret_alloc(SBX_KEY_SIZE);

	require(key);
	derive_key(keys, label, NULL, 0, key);
	hmac(key, data, size, mac);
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
