// SPDX-License-Identifier: GPL-2.0
/* The crypt that encrypts and authenticates in one pass. */

#include <linux/slab.h>

#include "../vector/aegis.h"

static_assert(SBX_AEGIS_NONCE_SIZE == SBX_AEAD_NONCE_SIZE);

static int aegis_open(struct sbx_instance *instance, const u8 *key)
{
	instance->slow = sbx_best_aes_unit() == SBX_AES_PORTABLE;
	instance->prefetches = sbx_aes_unit_width(sbx_best_aes_unit()) > 1;
	instance->context = kmemdup(key, SBX_AEGIS_KEY_SIZE, GFP_KERNEL);
	return instance->context ? 0 : -ENOMEM;
}

static void aegis_close(struct sbx_instance *instance)
{
	kfree_sensitive(instance->context);
}

static void aegis_aead(const struct sbx_instance *instance, const struct sbx_aead_job *jobs,
		       unsigned int count)
{
	sbx_aegis_run(sbx_best_aes_unit(), instance->context, jobs, count, instance->flake_size);
}

static void aegis_driver(const struct sbx_instance *instance, char *name, size_t size)
{
	strscpy(name, sbx_aes_unit_name(sbx_best_aes_unit()), size);
}

const struct sbx_crypt sbx_aegis256x2 = {
	.aead = aegis_aead,
	.fixed_key_size = SBX_AEGIS_KEY_SIZE,
	.open = aegis_open,
	.close = aegis_close,
	.driver = aegis_driver,
};
