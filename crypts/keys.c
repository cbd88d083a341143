// SPDX-License-Identifier: GPL-2.0
/* HKDF-SHA256 (RFC 5869) from the master key, and the MACs that it keys. */

#include <crypto/algapi.h>
#include <crypto/hash.h>
#include <linux/slab.h>

#include "keys.h"

static const char *const mac_labels[] = {
	[SBX_MAC_SUPER] = SBX_LABEL_SUPER,
	[SBX_MAC_COMMIT] = SBX_LABEL_COMMIT,
};

/* The master key is not kept: only what HKDF extracts from it. */
struct sbx_keys {
	struct crypto_shash *expand;
	struct crypto_shash *mac[ARRAY_SIZE(mac_labels)];
	struct sbx_block_key *blocks;
};

static int create_hmac(struct crypto_shash **hmac, const u8 key[SBX_HASH_SIZE])
{
	struct crypto_shash *tfm = crypto_alloc_shash("hmac(sha256)", 0, 0);

	if (IS_ERR(tfm)) {
		DMERR("cannot use hmac(sha256): error %ld", PTR_ERR(tfm));
		return PTR_ERR(tfm) == -ENOENT ? -SBX_ENOCRYPT : PTR_ERR(tfm);
	}
	*hmac = tfm;
	return crypto_shash_setkey(tfm, key, SBX_HASH_SIZE);
}

static int hkdf_extract(struct sbx_keys *keys, const u8 master[SBX_KEY_SIZE],
			const u8 salt[SBX_SALT_SIZE])
{
	u8 key[SBX_HASH_SIZE];
	int err;

	err = create_hmac(&keys->expand, salt);
	if (err)
		return err;
	err = crypto_shash_tfm_digest(keys->expand, master, SBX_KEY_SIZE, key);
	if (!err)
		err = crypto_shash_setkey(keys->expand, key, sizeof(key));
	memzero_explicit(key, sizeof(key));
	return err;
}

static int derive_mac_key(struct sbx_keys *keys, enum sbx_mac purpose)
{
	u8 key[SBX_HASH_SIZE];
	int err;

	err = sbx_keys_derive(keys, mac_labels[purpose], NULL, 0, key, sizeof(key));
	if (!err)
		err = create_hmac(&keys->mac[purpose], key);
	memzero_explicit(key, sizeof(key));
	return err;
}

static int derive_block_key(struct sbx_keys *keys)
{
	u8 seed[SBX_BLOCK_SEED_SIZE];
	int err;

	err = sbx_keys_derive(keys, SBX_LABEL_BLOCKS, NULL, 0, seed, sizeof(seed));
	if (!err)
		keys->blocks = sbx_block_key_create(seed);
	memzero_explicit(seed, sizeof(seed));
	return err || keys->blocks ? err : -ENOMEM;
}

struct sbx_keys *sbx_keys_create(const u8 master[SBX_KEY_SIZE], const u8 salt[SBX_SALT_SIZE])
{
	struct sbx_keys *keys = kzalloc(sizeof(*keys), GFP_KERNEL);
	int err;

	if (!keys)
		return ERR_PTR(-ENOMEM);

	err = hkdf_extract(keys, master, salt);
	if (err)
		goto destroy;
	for (unsigned int i = 0; i < ARRAY_SIZE(mac_labels); i++) {
		err = derive_mac_key(keys, i);
		if (err)
			goto destroy;
	}
	err = derive_block_key(keys);
	if (err)
		goto destroy;
	return keys;

destroy:
	sbx_keys_destroy(keys);
	return ERR_PTR(err);
}

void sbx_keys_destroy(struct sbx_keys *keys)
{
	if (!keys)
		return;
	/* Freeing a transform wipes it. */
	for (unsigned int i = 0; i < ARRAY_SIZE(keys->mac); i++)
		crypto_free_shash(keys->mac[i]);
	crypto_free_shash(keys->expand);
	kfree_sensitive(keys->blocks);
	kfree(keys);
}

/* @block holds the one before, unless @counter is 1. */
static int hkdf_next_block(struct shash_desc *desc, const char *label, const void *context,
			   size_t context_len, u8 counter, u8 block[SBX_HASH_SIZE])
{
	int err;

	err = crypto_shash_init(desc);
	if (err)
		return err;
	err = crypto_shash_update(desc, block, counter > 1 ? SBX_HASH_SIZE : 0);
	if (err)
		return err;
	/* The label's NUL keeps it apart from the context. */
	err = crypto_shash_update(desc, label, strlen(label) + 1);
	if (err)
		return err;
	if (context_len) {
		err = crypto_shash_update(desc, context, context_len);
		if (err)
			return err;
	}
	return crypto_shash_finup(desc, &counter, 1, block);
}

int sbx_keys_derive(const struct sbx_keys *keys, const char *label, const void *context,
		    size_t context_len, u8 *out, size_t out_len)
{
	SHASH_DESC_ON_STACK(desc, keys->expand);
	u8 block[SBX_HASH_SIZE] = {};
	u8 counter = 1;
	int err = 0;

	if (out_len > U8_MAX * sizeof(block))
		return -EINVAL;

	desc->tfm = keys->expand;
	for (size_t done = 0; !err && done < out_len; done += sizeof(block), counter++) {
		err = hkdf_next_block(desc, label, context, context_len, counter, block);
		memcpy(out + done, block, min(out_len - done, sizeof(block)));
	}
	if (err)
		memzero_explicit(out, out_len);
	memzero_explicit(block, sizeof(block));
	shash_desc_zero(desc);
	return err;
}

const struct sbx_block_key *sbx_keys_for_blocks(const struct sbx_keys *keys)
{
	return keys->blocks;
}

int sbx_keys_mac(const struct sbx_keys *keys, enum sbx_mac purpose, const void *data, size_t len,
		 u8 mac[SBX_HASH_SIZE])
{
	return crypto_shash_tfm_digest(keys->mac[purpose], data, len, mac);
}

int sbx_keys_verify(const struct sbx_keys *keys, enum sbx_mac purpose, const void *data,
		    size_t len, const u8 mac[SBX_HASH_SIZE])
{
	u8 right[SBX_HASH_SIZE];
	int err = sbx_keys_mac(keys, purpose, data, len, right);

	if (!err && crypto_memneq(right, mac, sizeof(right)))
		err = -EBADMSG;
	/* The right MAC of a forged block is itself a forgery. */
	memzero_explicit(right, sizeof(right));
	return err;
}
