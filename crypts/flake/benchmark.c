// SPDX-License-Identifier: GPL-2.0
/*
 * Writing "<crypt> <flake size>" to the parameter times whole nuggets through
 * pass.c, tags included, under a throwaway key. Reading it gives the result.
 */

#include <linux/math64.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "../flake.h"
#include "../table.h"
#include "benchmark.h"

#define RUN_NS		(100 * NSEC_PER_MSEC)
#define MIN_ROUNDS	3

/* Speeds are in bytes a second. */
struct result {
	unsigned int crypt;
	unsigned int flake_size;
	u64 encrypt;
	u64 decrypt;
	char driver[SBX_DRIVER_NAME_SIZE];
};

/* The module's parameter lock protects both. */
static struct result latest;
static bool allowed;

static void benchmark_free_buffer(struct sbx_buffer *buffer)
{
	while (buffer->nr_pages)
		__free_page(buffer->pages[--buffer->nr_pages]);
	kfree(buffer);
}

static struct sbx_buffer *benchmark_alloc_buffer(unsigned int flake_shift, bool expanded)
{
	struct sbx_buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);

	if (!buffer)
		return NULL;
	buffer->count = SBX_MAX_FLAKES;
	buffer->flake_shift = flake_shift;
	buffer->expanded = expanded;
	while (buffer->nr_pages < SBX_BUFFER_PAGES) {
		struct page *page = alloc_page(GFP_KERNEL | __GFP_ZERO);

		if (!page) {
			benchmark_free_buffer(buffer);
			return NULL;
		}
		buffer->pages[buffer->nr_pages++] = page;
	}
	return buffer;
}

/* Takes the fastest round, since whatever else runs can only slow one down. */
static int benchmark_rounds(struct sbx_cipher *cipher, struct sbx_buffer *buffer,
			    struct result *result)
{
	struct sbx_flakes flakes = { .mask = sbx_mask_below(buffer->count), .buffer = buffer };
	u64 work = (u64)buffer->count * result->flake_size * NSEC_PER_SEC;
	u64 encrypt_ns = U64_MAX, decrypt_ns = U64_MAX;
	u64 deadline = ktime_get_ns() + RUN_NS;

	for (unsigned int round = 0; round < MIN_ROUNDS || ktime_get_ns() < deadline; round++) {
		struct sbx_mask bad = SBX_NO_FLAKES;
		u64 start = ktime_get_ns(), middle;
		int err;

		err = sbx_flakes_encrypt(cipher, result->crypt, &flakes);
		middle = ktime_get_ns();
		if (!err)
			err = sbx_flakes_decrypt(cipher, &flakes, &bad);
		decrypt_ns = min(decrypt_ns, ktime_get_ns() - middle);
		encrypt_ns = min(encrypt_ns, middle - start);
		if (err)
			return err;
		if (sbx_mask_any(bad))
			return -EIO;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	/* A clock that only ticks can miss a whole round. */
	if (!encrypt_ns || !decrypt_ns)
		return -ERANGE;
	result->encrypt = div64_u64(work, encrypt_ns);
	result->decrypt = div64_u64(work, decrypt_ns);
	return 0;
}

static int benchmark_cipher(struct sbx_cipher *cipher, struct result *result)
{
	unsigned int flake_shift = ilog2(result->flake_size);
	struct sbx_buffer *buffer;
	int err;

	err = sbx_cipher_enable(cipher, result->crypt);
	if (err)
		return err;
	buffer = benchmark_alloc_buffer(flake_shift,
					sbx_crypt_expansion(result->crypt, flake_shift));
	if (!buffer)
		return -ENOMEM;
	err = benchmark_rounds(cipher, buffer, result);
	benchmark_free_buffer(buffer);
	sbx_crypt_driver(result->crypt, result->driver);
	return err;
}

static int benchmark_crypt(struct result *result)
{
	struct sbx_cipher *cipher;
	struct sbx_keys *keys;
	u8 noise[SBX_KEY_SIZE];
	int err;

	get_random_bytes(noise, sizeof(noise));
	keys = sbx_keys_create(noise, noise, 0);
	if (IS_ERR(keys))
		return PTR_ERR(keys);
	cipher = sbx_cipher_create(keys, noise, ilog2(result->flake_size));
	err = PTR_ERR_OR_ZERO(cipher);
	if (!err) {
		err = benchmark_cipher(cipher, result);
		sbx_cipher_destroy(cipher);
	}
	sbx_keys_destroy(keys);
	return err;
}

static int benchmark_param_set(const char *text, const struct kernel_param *param)
{
	struct result result = {};
	char name[32], excess;
	int err;

	/* At boot, parameters are set before there is a crypto API to call. */
	if (!allowed)
		return -EBUSY;
	if (sscanf(text, "%31s %u %c", name, &result.flake_size, &excess) != 2 ||
	    !is_power_of_2(result.flake_size) || result.flake_size < BIT(SBX_MIN_FLAKE_SHIFT) ||
	    result.flake_size > BIT(SBX_MAX_FLAKE_SHIFT))
		return -EINVAL;
	result.crypt = sbx_crypt_id(name);
	err = benchmark_crypt(&result);
	latest = err ? (struct result){} : result;
	return err;
}

static int benchmark_param_get(char *text, const struct kernel_param *param)
{
	if (!latest.crypt)
		return sysfs_emit(text, "none\n");
	return sysfs_emit(text, "%s flake_size=%u encrypt=%llu decrypt=%llu driver=%s\n",
			  sbx_crypt_name(latest.crypt), latest.flake_size, latest.encrypt,
			  latest.decrypt, latest.driver);
}

static const struct kernel_param_ops benchmark_ops = {
	.set = benchmark_param_set,
	.get = benchmark_param_get,
};
module_param_cb(benchmark, &benchmark_ops, NULL, 0600);
MODULE_PARM_DESC(benchmark, "Write \"<crypt> <flake size>\", then read its bytes a second");

void sbx_benchmark_allow(bool allow)
{
	kernel_param_lock(THIS_MODULE);
	allowed = allow;
	kernel_param_unlock(THIS_MODULE);
}
