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
	err = sbx_cipher_follow_keys(cipher);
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

void sbx_draw_unique(u8 bytes[SBX_NONCE_SIZE])
{
	sbx_keycount_draw(&sbx_module_history, bytes, SBX_NONCE_SIZE);
}

void sbx_keycounts_diverge(const u8 nonce[SBX_NONCE_SIZE])
{
	sbx_history_diverge(&sbx_module_history, nonce);
}

static void close_keyed_cipher(struct sbx_keyed_cipher *keyed)
{
	for (unsigned int id = 0; id < SBX_MAX_CRYPTS; id++) {
		struct sbx_enabled_crypt *crypt = keyed->crypts[id];

		if (!crypt)
			continue;
		WRITE_ONCE(keyed->crypts[id], NULL);
		mempool_destroy(crypt->workspaces);
		sbx_instance_close(&crypt->instance);
		kfree(crypt);
	}
	memzero_explicit(keyed->region_key, sizeof(keyed->region_key));
}

void sbx_cipher_destroy(struct sbx_cipher *cipher)
{
	if (!cipher)
		return;
	for (unsigned int parity = 0; parity < SBX_PARITIES; parity++)
		close_keyed_cipher(&cipher->under[parity]);
	kfree_sensitive(cipher);
}

static int open_crypt_instance(const struct sbx_cipher *cipher, unsigned int parity,
			       unsigned int id, struct sbx_instance *instance)
{
	const struct sbx_crypt *crypt = sbx_crypt_find(id);
	u8 context[SBX_SALT_SIZE + sizeof(__le16)];
	u8 key[SBX_MAX_FIXED_KEY_SIZE];
	int err;

	if (WARN_ON_ONCE(crypt->fixed_key_size > sizeof(key)))
		return -EINVAL;

	memcpy(context, cipher->salt, SBX_SALT_SIZE);
	put_unaligned_le16(id, context + SBX_SALT_SIZE);
	err = sbx_keys_derive_under(cipher->keys, parity, SBX_LABEL_ENGINE, context,
				    sizeof(context), key, crypt->fixed_key_size);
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

static bool is_crypt_quick(const struct sbx_enabled_crypt *crypt)
{
	return !crypt->workspaces && !crypt->instance.slow;
}

static int enable_under(struct sbx_cipher *cipher, unsigned int parity, unsigned int id)
{
	struct sbx_enabled_crypt *crypt;
	int err;

	if (!sbx_keys_have(cipher->keys, parity) || cipher->under[parity].crypts[id])
		return 0;
	crypt = kzalloc(sizeof(*crypt), GFP_KERNEL);
	if (!crypt)
		return -ENOMEM;
	crypt->expansion = sbx_crypt_expansion(id, cipher->flake_shift);
	err = open_crypt_instance(cipher, parity, id, &crypt->instance);
	if (err)
		goto free;
	err = reserve_workspaces(crypt);
	if (err)
		goto close;

	if (crypt->instance.async)
		WRITE_ONCE(cipher->async, true);
	/* Pairs with is_crypt_usable(). */
	smp_store_release(&cipher->under[parity].crypts[id], crypt);
	return 0;

close:
	sbx_instance_close(&crypt->instance);
free:
	kfree(crypt);
	return err;
}

int sbx_cipher_enable(struct sbx_cipher *cipher, unsigned int id)
{
	bool quick = true;

	if (!sbx_crypt_find(id))
		return -SBX_ETOONEW;
	for (unsigned int parity = 0; parity < SBX_PARITIES; parity++) {
		int err = enable_under(cipher, parity, id);

		if (err)
			return err;
		if (cipher->under[parity].crypts[id])
			quick &= is_crypt_quick(cipher->under[parity].crypts[id]);
	}
	cipher->enabled |= BIT_ULL(id);
	if (quick)
		atomic64_or(BIT_ULL(id), &cipher->quick);
	else
		atomic64_andnot(BIT_ULL(id), &cipher->quick);
	return 0;
}

int sbx_cipher_follow_keys(struct sbx_cipher *cipher)
{
	int err = 0;

	for (unsigned int parity = 0; !err && parity < SBX_PARITIES; parity++) {
		struct sbx_keyed_cipher *keyed = &cipher->under[parity];

		if (!sbx_keys_have(cipher->keys, parity))
			close_keyed_cipher(keyed);
		else if (!memchr_inv(keyed->crypts, 0, sizeof(keyed->crypts)))
			err = sbx_keys_derive_under(cipher->keys, parity, SBX_LABEL_REGION,
						    cipher->salt, SBX_SALT_SIZE, keyed->region_key,
						    sizeof(keyed->region_key));
	}
	for (u64 left = cipher->enabled; !err && left; left &= left - 1)
		err = sbx_cipher_enable(cipher, __ffs64(left));
	return err;
}

u64 sbx_cipher_enabled(const struct sbx_cipher *cipher)
{
	return cipher->enabled;
}

u64 sbx_cipher_quick_crypts(const struct sbx_cipher *cipher)
{
	return atomic64_read(&cipher->quick);
}

bool sbx_cipher_is_async(const struct sbx_cipher *cipher)
{
	return READ_ONCE(cipher->async);
}
