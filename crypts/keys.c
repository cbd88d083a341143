// SPDX-License-Identifier: GPL-2.0
/* HKDF-SHA256 (RFC 5869) from the master key, and the MACs that it keys. */

#include <crypto/algapi.h>
#include <crypto/hash.h>
#include <linux/rcupdate.h>
#include <linux/slab.h>

#include "block-mac.h"
#include "keys.h"

static const char *const mac_labels[] = {
	[SBX_MAC_SUPER] = SBX_LABEL_SUPER,
	[SBX_MAC_COMMIT] = SBX_LABEL_COMMIT,
};

/* The master key is not kept: only what HKDF extracts from it. */
struct lineage {
	struct crypto_shash *expand;
	struct crypto_shash *mac[ARRAY_SIZE(mac_labels)];
	struct sbx_block_key *blocks;
};

struct sbx_keys {
	/* RCU, since a lookup may still be walking a tree from before the rekey's end. */
	struct lineage __rcu *of[SBX_PARITIES];
	unsigned int parity;
};

/* For one that cannot be dropped meanwhile. */
static struct lineage *lineage_of(const struct sbx_keys *keys, unsigned int parity)
{
	return rcu_dereference_raw(keys->of[parity]);
}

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

static int hkdf_extract(struct lineage *lineage, const u8 master[SBX_KEY_SIZE],
			const u8 salt[SBX_SALT_SIZE])
{
	u8 key[SBX_HASH_SIZE];
	int err;

	err = create_hmac(&lineage->expand, salt);
	if (err)
		return err;
	err = crypto_shash_tfm_digest(lineage->expand, master, SBX_KEY_SIZE, key);
	if (!err)
		err = crypto_shash_setkey(lineage->expand, key, sizeof(key));
	memzero_explicit(key, sizeof(key));
	return err;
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

static int hkdf_expand(const struct lineage *lineage, const char *label, const void *context,
		       size_t context_len, u8 *out, size_t out_len)
{
	SHASH_DESC_ON_STACK(desc, lineage->expand);
	u8 block[SBX_HASH_SIZE] = {};
	u8 counter = 1;
	int err = 0;

	if (out_len > U8_MAX * sizeof(block))
		return -EINVAL;

	desc->tfm = lineage->expand;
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

static int derive_mac_key(struct lineage *lineage, enum sbx_mac purpose)
{
	u8 key[SBX_HASH_SIZE];
	int err;

	err = hkdf_expand(lineage, mac_labels[purpose], NULL, 0, key, sizeof(key));
	if (!err)
		err = create_hmac(&lineage->mac[purpose], key);
	memzero_explicit(key, sizeof(key));
	return err;
}

static int derive_block_key(struct lineage *lineage)
{
	u8 seed[SBX_BLOCK_SEED_SIZE];
	int err;

	err = hkdf_expand(lineage, SBX_LABEL_BLOCKS, NULL, 0, seed, sizeof(seed));
	if (!err)
		lineage->blocks = sbx_block_key_create(seed);
	memzero_explicit(seed, sizeof(seed));
	return err || lineage->blocks ? err : -ENOMEM;
}

static void destroy_lineage(struct lineage *lineage)
{
	if (!lineage)
		return;
	/* Freeing a transform wipes it. */
	for (unsigned int i = 0; i < ARRAY_SIZE(lineage->mac); i++)
		crypto_free_shash(lineage->mac[i]);
	crypto_free_shash(lineage->expand);
	kfree_sensitive(lineage->blocks);
	kfree(lineage);
}

static int add_lineage(struct sbx_keys *keys, unsigned int parity, const u8 master[SBX_KEY_SIZE],
		       const u8 salt[SBX_SALT_SIZE])
{
	struct lineage *lineage = kzalloc(sizeof(*lineage), GFP_KERNEL);
	int err;

	if (!lineage)
		return -ENOMEM;
	err = hkdf_extract(lineage, master, salt);
	for (unsigned int i = 0; !err && i < ARRAY_SIZE(mac_labels); i++)
		err = derive_mac_key(lineage, i);
	if (!err)
		err = derive_block_key(lineage);
	if (err)
		destroy_lineage(lineage);
	else
		rcu_assign_pointer(keys->of[parity], lineage);
	return err;
}

struct sbx_keys *sbx_keys_create(const u8 master[SBX_KEY_SIZE], const u8 salt[SBX_SALT_SIZE],
				 unsigned int parity)
{
	struct sbx_keys *keys = kzalloc(sizeof(*keys), GFP_KERNEL);
	int err;

	if (!keys)
		return ERR_PTR(-ENOMEM);
	keys->parity = parity;
	err = add_lineage(keys, parity, master, salt);
	if (!err)
		return keys;
	kfree(keys);
	return ERR_PTR(err);
}

void sbx_keys_destroy(struct sbx_keys *keys)
{
	if (!keys)
		return;
	for (unsigned int parity = 0; parity < SBX_PARITIES; parity++)
		destroy_lineage(lineage_of(keys, parity));
	kfree(keys);
}

int sbx_keys_add_other(struct sbx_keys *keys, const u8 master[SBX_KEY_SIZE],
		       const u8 salt[SBX_SALT_SIZE])
{
	if (WARN_ON_ONCE(sbx_keys_have(keys, !keys->parity)))
		return -EBUSY;
	return add_lineage(keys, !keys->parity, master, salt);
}

void sbx_keys_switch(struct sbx_keys *keys)
{
	/* Pairs with sbx_keys_parity(): whoever sees it also sees the ciphers under that key. */
	smp_store_release(&keys->parity, !keys->parity);
}

void sbx_keys_drop_other(struct sbx_keys *keys)
{
	struct lineage *other = lineage_of(keys, !keys->parity);

	if (!other)
		return;
	RCU_INIT_POINTER(keys->of[!keys->parity], NULL);
	synchronize_rcu();
	destroy_lineage(other);
}

unsigned int sbx_keys_parity(const struct sbx_keys *keys)
{
	/* Pairs with sbx_keys_switch(). */
	return smp_load_acquire(&keys->parity);
}

bool sbx_keys_have(const struct sbx_keys *keys, unsigned int parity)
{
	return rcu_access_pointer(keys->of[parity]);
}

int sbx_keys_derive_under(const struct sbx_keys *keys, unsigned int parity, const char *label,
			  const void *context, size_t context_len, u8 *out, size_t out_len)
{
	return hkdf_expand(lineage_of(keys, parity), label, context, context_len, out, out_len);
}

int sbx_keys_mac(const struct sbx_keys *keys, enum sbx_mac purpose, const void *data, size_t len,
		 u8 mac[SBX_HASH_SIZE])
{
	const struct lineage *lineage = lineage_of(keys, keys->parity);

	return crypto_shash_tfm_digest(lineage->mac[purpose], data, len, mac);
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

void sbx_keys_mac_block(const struct sbx_keys *keys, const void *block, u64 address,
			u8 mac[SBX_HASH_SIZE])
{
	sbx_block_mac_make(lineage_of(keys, keys->parity)->blocks, keys->parity, block, address,
			   mac);
}

bool sbx_keys_check_block(const struct sbx_keys *keys, const void *block, u64 address,
			  const u8 mac[SBX_HASH_SIZE])
{
	const struct lineage *lineage;
	bool holds;

	rcu_read_lock();
	lineage = rcu_dereference(keys->of[sbx_mac_parity(mac)]);
	holds = lineage && sbx_block_mac_holds(lineage->blocks, block, address, mac);
	rcu_read_unlock();
	return holds;
}
