/* SPDX-License-Identifier: GPL-2.0 */
/* The format's hashes, MACs and derived keys. Documentation/format.md defines each. */
#ifndef TOOLS_CORE_VOLUME_DERIVE_H
#define TOOLS_CORE_VOLUME_DERIVE_H

#include "core/base/error.h"
#include "metadata/disk/format.h"

/* Allocate it with secret_alloc(). */
struct keys {
	uint8_t master[SBX_KEY_SIZE];
	uint8_t salt[SBX_SALT_SIZE];

	/* From the superblock of a volume that was ever rekeyed. */
	bool rekeyed;
	bool has_old_master;
	unsigned int parity;
	struct sbx_disk_inherited inherited;	/* with its keys in the clear */
};

/* Sets all that follows the salt, once @super is known to be authentic. */
void keys_inherit(struct keys *keys, const struct sbx_disk_super *super);
/* Sets @under to derive from the master key that has @parity. False if there is none. */
bool keys_with_parity(const struct keys *keys, unsigned int parity, struct keys *under);

/* These cannot fail unless libcrypto is broken or out of memory, and then they exit. */
void derive_bytes(const struct keys *keys, const char *label, const void *context,
		  size_t context_size, uint8_t *key, size_t key_size);
void derive_key(const struct keys *keys, const char *label, const void *context,
		size_t context_size, uint8_t key[SBX_KEY_SIZE]);
/* A binding keeps its key through a rekey. */
void derive_counter_key(const struct keys *keys, const uint8_t id[SBX_ID_SIZE],
			uint8_t key[SBX_KEY_SIZE]);
void derive_mac(const struct keys *keys, const char *label, const void *data, size_t size,
		uint8_t mac[SBX_HASH_SIZE]);
/* Whether the @size bytes at @data are followed by their MAC. */
bool mac_follows(const struct keys *keys, const char *label, const void *data, size_t size);
void hmac_bytes(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		uint8_t mac[SBX_HASH_SIZE]);
void hash_bytes(const void *data, size_t size, uint8_t hash[SBX_HASH_SIZE]);
/* The two ways in which a parent names a block. */
bool block_has_hash(const void *block, uint64_t address, const uint8_t hash[SBX_HASH_SIZE]);
bool block_has_mac(const struct keys *keys, const void *block, uint64_t address,
		   const uint8_t mac[SBX_HASH_SIZE]);
/* With a fresh nonce, under the current master key. */
struct error *block_make_mac(const struct keys *keys, const void *block, uint64_t address,
			     uint8_t mac[SBX_HASH_SIZE]);

#endif
