// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/error.h"
#include "core/base/secret.h"
#include "core/volume/derive.h"

#define MAX_INFO 128

static void require(bool success)
{
	if (!success)
		exit(fail(STATUS_MEMORY, "Cannot compute SHA-256: libcrypto has failed."));
}

void hmac_bytes(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		uint8_t mac[SBX_HASH_SIZE])
{
	require(HMAC(EVP_sha256(), key, SBX_KEY_SIZE, data, size, mac, NULL));
}

/* HKDF. Each block of output is the MAC of the one before, the info and its own number. */
void derive_bytes(const struct keys *keys, const char *label, const void *context,
		  size_t context_size, uint8_t *key, size_t key_size)
{
	struct {
		uint8_t extracted[SBX_HASH_SIZE], block[SBX_HASH_SIZE];
		uint8_t message[SBX_HASH_SIZE + MAX_INFO];
	} *work = secret_alloc(sizeof(*work));
	size_t size = strlen(label) + 1, done, skip;
	uint8_t *info;

	require(work && size + context_size < MAX_INFO);
	info = work->message + SBX_HASH_SIZE;
	memcpy(info, label, size);
	if (context_size)
		memcpy(info + size, context, context_size);
	size += context_size + 1;
	hmac_bytes(keys->salt, keys->master, SBX_KEY_SIZE, work->extracted);
	for (done = 0; done < key_size; done += SBX_HASH_SIZE) {
		info[size - 1]++;
		skip = done ? 0 : SBX_HASH_SIZE;
		hmac_bytes(work->extracted, work->message + skip, SBX_HASH_SIZE - skip + size,
			   work->block);
		memcpy(work->message, work->block, SBX_HASH_SIZE);
		memcpy(key + done, work->block, MIN(key_size - done, SBX_HASH_SIZE));
	}
	secret_free(work);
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
