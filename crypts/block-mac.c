// SPDX-License-Identifier: GPL-2.0
/* Making and checking the MACs of metadata blocks. */

#include <crypto/algapi.h>
#include <linux/slab.h>

#include "block-mac.h"
#include "flake/keycount.h"
#include "flake/secret.h"
#include "vector/vector.h"

struct sbx_block_key {
	u8 for_nonces[SBX_KEY_SIZE];
	struct sbx_nh_key nh;
};

struct sbx_block_key *sbx_block_key_create(const u8 seed[SBX_BLOCK_SEED_SIZE])
{
	struct sbx_block_key *key = kmalloc(sizeof(*key), GFP_KERNEL);

	if (!key)
		return NULL;
	memcpy(key->for_nonces, seed, SBX_KEY_SIZE);
	sbx_nh_set_key(&key->nh, seed + SBX_KEY_SIZE);
	return key;
}

static void tag_block(const struct sbx_block_key *key, const void *block, u64 address,
		      const u8 nonce[SBX_NONCE_SIZE], u8 tag[SBX_TAG_SIZE])
{
	struct {
		struct chacha_state state;
		struct sbx_secret secret;
		u8 message[SBX_BLOCK_SIZE / SBX_NH_MESSAGE_SIZE * SBX_NH_HASH_SIZE + sizeof(u64)];
	} work;

	sbx_chacha_lib_init(&work.state, key->for_nonces);
	sbx_load_words(&work.state.x[12], nonce, SBX_NONCE_SIZE / sizeof(u32));
	sbx_chacha20_lib_block(&work.state, (u8 *)&work.secret);

	sbx_nh_digest(&key->nh, block, SBX_BLOCK_SIZE, work.message);
	put_unaligned_le64(address, work.message + sizeof(work.message) - sizeof(address));
	sbx_secret_tag(&work.secret, work.message, sizeof(work.message), NULL, 0, tag);
	memzero_explicit(&work, sizeof(work));
}

void sbx_block_mac_make(const struct sbx_block_key *key, unsigned int parity, const void *block,
			u64 address, u8 mac[SBX_HASH_SIZE])
{
	sbx_keycount_draw(&sbx_module_history, mac, SBX_NONCE_SIZE);
	if (sbx_mac_parity(mac) != parity)
		mac[SBX_NONCE_SIZE - 1] ^= SBX_NONCE_PARITY;
	tag_block(key, block, address, mac, mac + SBX_NONCE_SIZE);
	sbx_history_add_tag(&sbx_module_history, mac + SBX_NONCE_SIZE);
}

bool sbx_block_mac_holds(const struct sbx_block_key *key, const void *block, u64 address,
			 const u8 mac[SBX_HASH_SIZE])
{
	u8 right[SBX_TAG_SIZE];
	bool holds;

	tag_block(key, block, address, mac, right);
	holds = !crypto_memneq(right, mac + SBX_NONCE_SIZE, sizeof(right));
	/* A second tag under a one-time key would give the key away. */
	memzero_explicit(right, sizeof(right));
	return holds;
}
