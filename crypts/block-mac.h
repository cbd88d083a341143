/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The MAC by which a parent names a block of metadata: NH, and then Poly1305 under a
 * key that a fresh nonce gives. Documentation/security.md has the argument.
 *
 * Only creation sleeps or allocates. Calls may run concurrently, but not from an interrupt.
 */
#ifndef SBX_BLOCK_MAC_H
#define SBX_BLOCK_MAC_H

#include "../dm-strongbox.h"

struct sbx_block_key;

/* NULL if there is no memory. Free it with kfree_sensitive(). */
struct sbx_block_key *sbx_block_key_create(const u8 seed[SBX_BLOCK_SEED_SIZE]);

/* Gives a new nonce with @parity, then the tag. sbx_keycounts_prepare() must have been called. */
void sbx_block_mac_make(const struct sbx_block_key *key, unsigned int parity, const void *block,
			u64 address, u8 mac[SBX_HASH_SIZE]);
/* Compares in constant time. */
bool sbx_block_mac_holds(const struct sbx_block_key *key, const void *block, u64 address,
			 const u8 mac[SBX_HASH_SIZE]);

#endif
