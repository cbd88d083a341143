// SPDX-License-Identifier: GPL-2.0
/* The AES-CTR crypts. The key is fixed, so the one-time key gives the counter block. */

#include <linux/slab.h>

#include "../engine/engine.h"

/* The last byte counts a flake's blocks from zero, so no engine has to carry. */
#define IV_SIZE (AES_BLOCK_SIZE - 1)

static int ctr_open(struct sbx_instance *instance, const u8 *key)
{
	struct sbx_engine *engine = kzalloc(sizeof(*engine), GFP_KERNEL);
	int err;

	if (!engine)
		return -ENOMEM;
	err = sbx_engine_open(engine, "ctr(aes)", false, key, instance->crypt->fixed_key_size);
	if (err) {
		kfree(engine);
		return err;
	}
	sbx_engine_fit(engine, instance);
	/* On the CPU, a copy costs a good part of what the cipher does. */
	instance->direct = !engine->async;
	instance->context = engine;
	return 0;
}

static void ctr_close(struct sbx_instance *instance)
{
	sbx_engine_close(instance->context);
	kfree(instance->context);
}

static int ctr_encrypt(const struct sbx_instance *instance, void *scratch,
		       const struct sbx_piece *pieces, unsigned int count)
{
	return sbx_engine_crypt(instance->context, scratch, pieces, count, instance->flake_size,
				IV_SIZE, true);
}

static int ctr_decrypt(const struct sbx_instance *instance, void *scratch,
		       const struct sbx_piece *pieces, unsigned int count)
{
	return sbx_engine_crypt(instance->context, scratch, pieces, count, instance->flake_size,
				IV_SIZE, false);
}

static void ctr_driver(const struct sbx_instance *instance, char *name, size_t size)
{
	const struct sbx_engine *engine = instance->context;

	strscpy(name, crypto_skcipher_driver_name(engine->tfm), size);
}

#define AES_CTR(key_size) {		\
	.encrypt = ctr_encrypt,		\
	.decrypt = ctr_decrypt,		\
	.fixed_key_size = (key_size),	\
	.open = ctr_open,		\
	.close = ctr_close,		\
	.driver = ctr_driver,		\
}

const struct sbx_crypt sbx_aes128_ctr = AES_CTR(AES_KEYSIZE_128);
const struct sbx_crypt sbx_aes256_ctr = AES_CTR(AES_KEYSIZE_256);
