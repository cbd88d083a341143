// SPDX-License-Identifier: GPL-2.0
/* Derives a region's keys, and readies its crypts. */

#include <linux/crypto.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "../table.h"
#include "cipher.h"
#include "keycount.h"
#include "secret.h"

/* A call holds one workspace and waits for no other, so one would ensure progress. */
#define WORKSPACE_RESERVE	2

struct sbx_cipher *sbx_cipher_create(const struct sbx_keys *keys, const u8 salt[SBX_SALT_SIZE],
				     unsigned int flake_shift)
{
	struct sbx_cipher *cipher = kzalloc(sizeof(*cipher), GFP_KERNEL);
	int err;

	if (!cipher)
		return ERR_PTR(-ENOMEM);
	cipher->keys = keys;
	cipher->flake_shift = flake_shift;
	memcpy(cipher->salt, salt, SBX_SALT_SIZE);
	err = sbx_keys_derive(keys, SBX_LABEL_REGION, salt, SBX_SALT_SIZE, cipher->region_key,
			      sizeof(cipher->region_key));
	if (err) {
		sbx_cipher_destroy(cipher);
		return ERR_PTR(err);
	}
	sbx_history_seed(&sbx_module_history);
	return cipher;
}

/* A read-only table does not wait for the generator, so its ciphers' seed may be weak. */
int sbx_keycounts_prepare(void)
{
	int err = wait_for_random_bytes();

	if (!err)
		sbx_history_seed(&sbx_module_history);
	return err;
}

void sbx_cipher_destroy(struct sbx_cipher *cipher)
{
	if (!cipher)
		return;
	for (unsigned int id = 0; id < SBX_MAX_CRYPTS; id++) {
		struct sbx_enabled_crypt *crypt = cipher->crypts[id];

		if (!crypt)
			continue;
		mempool_destroy(crypt->workspaces);
		sbx_instance_close(&crypt->instance);
		kfree(crypt);
	}
	kfree_sensitive(cipher);
}

static int open_crypt_instance(const struct sbx_cipher *cipher, unsigned int id,
			       struct sbx_instance *instance)
{
	const struct sbx_crypt *crypt = sbx_crypt_find(id);
	u8 context[SBX_SALT_SIZE + sizeof(__le16)];
	u8 key[SBX_MAX_FIXED_KEY_SIZE];
	int err;

	if (WARN_ON_ONCE(crypt->fixed_key_size > sizeof(key)))
		return -EINVAL;

	memcpy(context, cipher->salt, SBX_SALT_SIZE);
	put_unaligned_le16(id, context + SBX_SALT_SIZE);
	err = sbx_keys_derive(cipher->keys, SBX_LABEL_ENGINE, context, sizeof(context), key,
			      crypt->fixed_key_size);
	if (!err)
		err = sbx_instance_open(instance, crypt, cipher->flake_shift, key);
	memzero_explicit(key, sizeof(key));
	if (err != -ENOENT)
		return err;
	DMERR("this kernel lacks the cipher for crypt %s", sbx_crypt_name(id));
	return -SBX_ENOCRYPT;
}

static int reserve_workspaces(struct sbx_enabled_crypt *crypt)
{
	const struct sbx_instance *instance = &crypt->instance;
	size_t per_piece = sizeof(struct sbx_secret) + sizeof(struct sbx_piece);
	size_t size;

	if (instance->crypt->encrypt)
		crypt->scratch_offset = ALIGN(instance->batch * per_piece, CRYPTO_MINALIGN);
	size = crypt->scratch_offset + sbx_scratch_size(instance, instance->batch);
	if (!size)
		return 0;
	crypt->workspaces = mempool_create_kmalloc_pool(WORKSPACE_RESERVE, size);
	return crypt->workspaces ? 0 : -ENOMEM;
}

int sbx_cipher_enable(struct sbx_cipher *cipher, unsigned int id)
{
	struct sbx_enabled_crypt *crypt;
	int err;

	if (!sbx_crypt_find(id))
		return -SBX_ETOONEW;
	if (cipher->crypts[id])
		return 0;

	crypt = kzalloc(sizeof(*crypt), GFP_KERNEL);
	if (!crypt)
		return -ENOMEM;
	crypt->expansion = sbx_crypt_expansion(id, cipher->flake_shift);
	err = open_crypt_instance(cipher, id, &crypt->instance);
	if (err)
		goto free;
	err = reserve_workspaces(crypt);
	if (err)
		goto close;

	if (crypt->instance.async)
		WRITE_ONCE(cipher->async, true);
	/* Pairs with is_crypt_usable(). */
	smp_store_release(&cipher->crypts[id], crypt);
	if (!crypt->workspaces && !crypt->instance.slow)
		atomic64_or(BIT_ULL(id), &cipher->quick);
	return 0;

close:
	sbx_instance_close(&crypt->instance);
free:
	kfree(crypt);
	return err;
}

u64 sbx_cipher_enabled(const struct sbx_cipher *cipher)
{
	u64 ids = 0;

	for (unsigned int id = 0; id < SBX_MAX_CRYPTS; id++)
		ids |= cipher->crypts[id] ? BIT_ULL(id) : 0;
	return ids;
}

u64 sbx_cipher_quick_crypts(const struct sbx_cipher *cipher)
{
	return atomic64_read(&cipher->quick);
}

bool sbx_cipher_is_async(const struct sbx_cipher *cipher)
{
	return READ_ONCE(cipher->async);
}
