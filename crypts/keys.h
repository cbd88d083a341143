/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A volume's keys: HKDF-SHA256 from the master key, and the MACs over the superblock,
 * the commits and other blocks. metadata/disk/format.h lists the labels. Around a rekey
 * they come from two master keys, of different parities: the current one and the *other*.
 *
 * The MACs allocate nothing, and need no lock. The other calls may sleep and allocate
 * with GFP_KERNEL, and the caller keeps them apart from those that change the keys.
 */
#ifndef SBX_KEYS_H
#define SBX_KEYS_H

#include "../dm-strongbox.h"

struct sbx_keys;

enum sbx_mac {
	SBX_MAC_SUPER,
	SBX_MAC_COMMIT,
};

struct sbx_keys *sbx_keys_create(const u8 master[SBX_KEY_SIZE], const u8 salt[SBX_SALT_SIZE],
				 unsigned int parity);
/* Wipes everything that was derived. NULL is allowed. */
void sbx_keys_destroy(struct sbx_keys *keys);

/* There must be no other yet. */
int sbx_keys_add_other(struct sbx_keys *keys, const u8 master[SBX_KEY_SIZE],
		       const u8 salt[SBX_SALT_SIZE]);
/* The other becomes the current one. No MAC may be in the making. Never sleeps. */
void sbx_keys_switch(struct sbx_keys *keys);
/* Wipes the other, if there is one. */
void sbx_keys_drop_other(struct sbx_keys *keys);

/* These two need no lock, and never sleep. */
unsigned int sbx_keys_parity(const struct sbx_keys *keys);
bool sbx_keys_have(const struct sbx_keys *keys, unsigned int parity);

int sbx_keys_derive_under(const struct sbx_keys *keys, unsigned int parity, const char *label,
			  const void *context, size_t context_len, u8 *out, size_t out_len);

static inline int sbx_keys_derive(const struct sbx_keys *keys, const char *label,
				  const void *context, size_t context_len, u8 *out, size_t out_len)
{
	return sbx_keys_derive_under(keys, sbx_keys_parity(keys), label, context, context_len, out,
				     out_len);
}

int sbx_keys_mac(const struct sbx_keys *keys, enum sbx_mac purpose, const void *data, size_t len,
		 u8 mac[SBX_HASH_SIZE]);
/* Compares in constant time: 0, or -EBADMSG for a wrong MAC. */
int sbx_keys_verify(const struct sbx_keys *keys, enum sbx_mac purpose, const void *data,
		    size_t len, const u8 mac[SBX_HASH_SIZE]);

/* See block-mac.h. A check takes the key whose parity the MAC has. */
void sbx_keys_mac_block(const struct sbx_keys *keys, const void *block, u64 address,
			u8 mac[SBX_HASH_SIZE]);
bool sbx_keys_check_block(const struct sbx_keys *keys, const void *block, u64 address,
			  const u8 mac[SBX_HASH_SIZE]);

#endif
