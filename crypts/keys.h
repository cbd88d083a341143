/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A volume's keys: HKDF-SHA256 from the master key, the MACs over the superblock and
 * the commits, and the key for other blocks. metadata/disk/format.h lists the labels.
 *
 * Creation, destruction and derivation may sleep and allocate with GFP_KERNEL.
 * The MACs allocate nothing. Keys are constant once made, so calls need no lock.
 */
#ifndef SBX_KEYS_H
#define SBX_KEYS_H

#include "block-mac.h"

struct sbx_keys;

enum sbx_mac {
	SBX_MAC_SUPER,
	SBX_MAC_COMMIT,
};

struct sbx_keys *sbx_keys_create(const u8 master[SBX_KEY_SIZE], const u8 salt[SBX_SALT_SIZE]);
/* Wipes everything that was derived. NULL is allowed. */
void sbx_keys_destroy(struct sbx_keys *keys);

int sbx_keys_derive(const struct sbx_keys *keys, const char *label, const void *context,
		    size_t context_len, u8 *out, size_t out_len);

const struct sbx_block_key *sbx_keys_for_blocks(const struct sbx_keys *keys);

int sbx_keys_mac(const struct sbx_keys *keys, enum sbx_mac purpose, const void *data, size_t len,
		 u8 mac[SBX_HASH_SIZE]);
/* Compares in constant time: 0, or -EBADMSG for a wrong MAC. */
int sbx_keys_verify(const struct sbx_keys *keys, enum sbx_mac purpose, const void *data,
		    size_t len, const u8 mac[SBX_HASH_SIZE]);

#endif
