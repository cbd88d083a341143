// SPDX-License-Identifier: GPL-2.0
/* The AES-XTS crypt. The key is fixed, so the one-time key gives the tweak. */

#include <linux/module.h>
#include <linux/slab.h>

#include "../engine/xts.h"

static const char *const mode_names[] = {
	[SBX_XTS_AUTO] = "auto",
	[SBX_XTS_STANDARD] = "standard",
	[SBX_XTS_EXTENDED] = "extended",
};

static enum sbx_xts_mode mode;

static int xts_mode_set(const char *text, const struct kernel_param *param)
{
	int index = sysfs_match_string(mode_names, text);

	if (index < 0)
		return index;
	WRITE_ONCE(mode, index);
	return 0;
}

static int xts_mode_get(char *text, const struct kernel_param *param)
{
	return sysfs_emit(text, "%s\n", mode_names[READ_ONCE(mode)]);
}

static const struct kernel_param_ops mode_ops = { .set = xts_mode_set, .get = xts_mode_get };
module_param_cb(xts_requests, &mode_ops, NULL, 0644);
MODULE_PARM_DESC(xts_requests, "Requests of aes256-xts: auto (default), standard or extended");

static int xts_open(struct sbx_instance *instance, const u8 *key)
{
	struct sbx_xts *xts = kzalloc(sizeof(*xts), GFP_KERNEL);
	int err;

	if (!xts)
		return -ENOMEM;
	err = sbx_xts_open(xts, READ_ONCE(mode), key, instance);
	if (err)
		kfree(xts);
	else
		instance->context = xts;
	return err;
}

static void xts_close(struct sbx_instance *instance)
{
	sbx_xts_close(instance->context);
	kfree(instance->context);
}

static int xts_encrypt(const struct sbx_instance *instance, void *scratch,
		       const struct sbx_piece *pieces, unsigned int count)
{
	return sbx_xts_crypt(instance->context, scratch, pieces, count, instance->flake_size, true);
}

static int xts_decrypt(const struct sbx_instance *instance, void *scratch,
		       const struct sbx_piece *pieces, unsigned int count)
{
	return sbx_xts_crypt(instance->context, scratch, pieces, count, instance->flake_size,
			     false);
}

static void xts_driver(const struct sbx_instance *instance, char *name, size_t size)
{
	const struct sbx_xts *xts = instance->context;

	snprintf(name, size, "%s%s", sbx_xts_is_extended(xts) ? "extended:" : "",
		 crypto_skcipher_driver_name(xts->data.tfm));
}

const struct sbx_crypt sbx_aes256_xts = {
	.encrypt = xts_encrypt,
	.decrypt = xts_decrypt,
	.fixed_key_size = SBX_XTS_KEY_SIZE,
	.open = xts_open,
	.close = xts_close,
	.driver = xts_driver,
};
