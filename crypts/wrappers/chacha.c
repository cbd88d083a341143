// SPDX-License-Identifier: GPL-2.0
/* The ChaCha crypts. The kernel's library runs 12 or 20 rounds, and no other number. */

#include <linux/slab.h>

#include "library.h"

static void chacha_library_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
			       const u8 *src, unsigned int len)
{
	struct chacha_state state;

	sbx_chacha_lib_init(&state, key);
	sbx_chacha_lib_xor(&state, dst, src, len, crypt->variant);
	memzero_explicit(&state, sizeof(state));
}

static void chacha_library_driver(const struct sbx_instance *instance, char *name, size_t size)
{
	if (__is_defined(SBX_HAVE_CHACHA_LIBRARY))
		strscpy(name, "kernel", size);
	else
		sbx_dance_driver(instance, name, size);
}

static void chacha_own_xor(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
			   const u8 *src, unsigned int len)
{
	sbx_dance_xor(SBX_CHACHA, key, dst, src, len, crypt->variant);
}

static int chacha_nh_open(struct sbx_instance *instance, const u8 *seed)
{
	struct sbx_nh_key *key = kmalloc(sizeof(*key), GFP_KERNEL);

	if (!key)
		return -ENOMEM;
	sbx_nh_set_key(key, seed);
	instance->context = key;
	return 0;
}

static void chacha_nh_close(struct sbx_instance *instance)
{
	kfree_sensitive(instance->context);
}

static unsigned int chacha_nh_digest(const struct sbx_instance *instance, const u8 *data,
				     u8 *digest)
{
	sbx_nh_digest(instance->context, data, instance->flake_size, digest);
	return sbx_nh_all_size(instance->flake_size);
}

const struct sbx_crypt sbx_chacha20 = {
	.variant = 20,
	.xor = chacha_library_xor,
	.driver = chacha_library_driver,
};

const struct sbx_crypt sbx_chacha12 = {
	.variant = 12,
	.xor = chacha_library_xor,
	.driver = chacha_library_driver,
};

const struct sbx_crypt sbx_chacha12_nh = {
	.variant = 12,
	.xor = chacha_library_xor,
	.digest = chacha_nh_digest,
	.fixed_key_size = SBX_NH_SEED_SIZE,
	.open = chacha_nh_open,
	.close = chacha_nh_close,
	.driver = chacha_library_driver,
};

const struct sbx_crypt sbx_chacha8 = {
	.variant = 8,
	.xor = chacha_own_xor,
	.driver = sbx_dance_driver,
};
