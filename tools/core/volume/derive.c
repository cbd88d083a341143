// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>
#include <string.h>

#include "core/base/crypto.h"
#include "core/base/error.h"
#include "core/base/secret.h"
#include "core/volume/derive.h"
#include "crypts/cores/dance.h"
#include "crypts/cores/nh.h"
#include "metadata/disk/rules.h"

#define MAX_INFO 128

static void require(bool success)
{
	if (!success)
		error_fatal(fail(STATUS_MEMORY, "Cannot compute a hash: libcrypto has failed."));
}

void hmac_bytes(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		uint8_t mac[SBX_HASH_SIZE])
{
	require(crypto_hmac(key, data, size, mac));
}

/* HKDF-SHA256. The info is the label with its NUL, and then the context. */
void derive_bytes(const struct keys *keys, const char *label, const void *context,
		  size_t context_size, uint8_t *key, size_t key_size)
{
	size_t label_size = strlen(label) + 1;
	uint8_t info[MAX_INFO];

	require(label_size + context_size <= sizeof(info));
	memcpy(info, label, label_size);
	if (context_size)
		memcpy(info + label_size, context, context_size);
	require(!key_size ||
		crypto_hkdf(keys->salt, keys->master, info, label_size + context_size, key, key_size));
}

void derive_key(const struct keys *keys, const char *label, const void *context,
		size_t context_size, uint8_t key[SBX_KEY_SIZE])
{
	derive_bytes(keys, label, context, context_size, key, SBX_KEY_SIZE);
}

void keys_inherit(struct keys *keys, const struct sbx_disk_super *super)
{
	struct sbx_disk_inherited *clear = &keys->inherited;
	uint8_t *pad = secret_alloc(2 * SBX_KEY_SIZE);
	size_t i;

	require(pad);
	keys->rekeyed = super->rekeys;
	keys->has_old_master = sbx_super_has_old_master(super);
	keys->parity = sbx_super_parity(super);
	*clear = super->inherited;
	derive_bytes(keys, SBX_LABEL_INHERITED, clear->nonce, sizeof(clear->nonce), pad,
		     2 * SBX_KEY_SIZE);
	for (i = 0; i < SBX_KEY_SIZE; i++) {
		clear->counter_key[i] ^= pad[i];
		clear->old_master[i] ^= pad[SBX_KEY_SIZE + i];
	}
	secret_free(pad);
}

bool keys_with_parity(const struct keys *keys, unsigned int parity, struct keys *under)
{
	bool current = parity == keys->parity;

	if (!current && !keys->has_old_master)
		return false;
	memcpy(under->master, current ? keys->master : keys->inherited.old_master, SBX_KEY_SIZE);
	memcpy(under->salt, keys->salt, SBX_SALT_SIZE);
	return true;
}

void derive_counter_key(const struct keys *keys, const uint8_t id[SBX_ID_SIZE],
			uint8_t key[SBX_KEY_SIZE])
{
	if (keys->rekeyed && !memcmp(id, keys->inherited.binding_id, SBX_ID_SIZE))
		memcpy(key, keys->inherited.counter_key, SBX_KEY_SIZE);
	else
		derive_key(keys, SBX_LABEL_COUNTER, id, SBX_ID_SIZE, key);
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
	require(crypto_sha256(data, size, hash));
}

bool block_has_hash(const void *block, uint64_t address, const uint8_t hash[SBX_HASH_SIZE])
{
	uint8_t message[SBX_BLOCK_SIZE + sizeof(address)], found[SBX_HASH_SIZE];

	address = htole64(address);
	memcpy(message, block, SBX_BLOCK_SIZE);
	memcpy(message + SBX_BLOCK_SIZE, &address, sizeof(address));
	hash_bytes(message, sizeof(message), found);
	return !memcmp(found, hash, sizeof(found));
}

/*
 * Gives the tag that belongs to the nonce with which @mac starts.
 * It runs for every leaf, and mapping secret memory would cost more than all the rest.
 */
static bool tag_block(const struct keys *keys, const void *block, uint64_t address,
		      const uint8_t mac[SBX_HASH_SIZE], uint8_t tag[SBX_TAG_SIZE])
{
	struct {
		uint8_t seed[SBX_BLOCK_SEED_SIZE], one_time[SBX_DANCE_BLOCK];
		uint32_t state[SBX_DANCE_WORDS];
		struct keys keys;
		struct sbx_nh_key nh;
		uint8_t message[SBX_BLOCK_SIZE / SBX_NH_MESSAGE_SIZE * SBX_NH_HASH_SIZE + 8];
	} work = {};

	if (!keys_with_parity(keys, sbx_mac_parity(mac), &work.keys))
		return false;
	derive_bytes(&work.keys, SBX_LABEL_BLOCKS, NULL, 0, work.seed, sizeof(work.seed));
	sbx_chacha_init(work.state, work.seed, mac);
	sbx_load_words(&work.state[12], mac, SBX_NONCE_SIZE / sizeof(uint32_t));
	sbx_chacha_xor(work.state, work.one_time, work.one_time, SBX_DANCE_BLOCK, 20);

	sbx_nh_set_key(&work.nh, work.seed + SBX_KEY_SIZE);
	sbx_nh_all(sbx_nh, &work.nh, block, SBX_BLOCK_SIZE, work.message);
	address = htole64(address);
	memcpy(work.message + sbx_nh_all_size(SBX_BLOCK_SIZE), &address, sizeof(address));
	require(crypto_poly1305(work.one_time, work.message, sizeof(work.message), tag));
	explicit_bzero(&work, sizeof(work));
	return true;
}

bool block_has_mac(const struct keys *keys, const void *block, uint64_t address,
		   const uint8_t mac[SBX_HASH_SIZE])
{
	uint8_t tag[SBX_TAG_SIZE];
	bool holds = tag_block(keys, block, address, mac, tag) &&
		     !CRYPTO_memcmp(tag, mac + SBX_NONCE_SIZE, SBX_TAG_SIZE);

	explicit_bzero(tag, sizeof(tag));
	return holds;
}

struct error *block_make_mac(const struct keys *keys, const void *block, uint64_t address,
			     uint8_t mac[SBX_HASH_SIZE])
{
	struct error *err = random_fill(mac, SBX_NONCE_SIZE);

	if (err)
		return err;
	mac[SBX_NONCE_SIZE - 1] &= ~SBX_NONCE_PARITY;
	mac[SBX_NONCE_SIZE - 1] |= keys->parity ? SBX_NONCE_PARITY : 0;
	require(tag_block(keys, block, address, mac, mac + SBX_NONCE_SIZE));
	return NULL;
}
