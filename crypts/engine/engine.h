/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Requests to one of the kernel's skciphers, which may run on the CPU or on an
 * asynchronous engine. Opening and waiting sleep. Only opening allocates.
 */
#ifndef SBX_ENGINE_H
#define SBX_ENGINE_H

#include <crypto/aes.h>
#include <crypto/skcipher.h>
#include <linux/scatterlist.h>

#include "../wrappers/crypt.h"

/* On the CPU, a batch is small enough to be still in the cache when it is tagged. */
#define SBX_CPU_BATCH 8

struct sbx_engine {
	struct crypto_skcipher *tfm;
	size_t request_size;	/* of a struct sbx_request with the driver's context, aligned */
	bool async;
};

struct sbx_request {
	struct crypto_wait wait;
	int status;
	struct scatterlist sg;
	struct scatterlist plain;
	u8 iv[AES_BLOCK_SIZE] __aligned(8);
	struct skcipher_request request;	/* last: the driver's context follows */
};

/* With @cpu_only, takes no asynchronous driver. -ENOENT if the kernel has none that fits. */
int sbx_engine_open(struct sbx_engine *engine, const char *algorithm, bool cpu_only, const u8 *key,
		    unsigned int key_size);
/* Wipes the key. Harmless on an engine that is zeroed, closed or failed to open. */
void sbx_engine_close(struct sbx_engine *engine);

/* With the request's IV. The lists may be the same. Always follow it with sbx_request_wait(). */
void sbx_request_start(const struct sbx_engine *engine, struct sbx_request *request,
		       struct scatterlist *plain, struct scatterlist *cipher, unsigned int len,
		       bool encrypt);
/* 0 or -EIO. */
int sbx_request_wait(struct sbx_request *request);

/* Sizes @instance for sbx_engine_crypt(). */
void sbx_engine_fit(const struct sbx_engine *engine, struct sbx_instance *instance);
/* A request for each piece, all in flight at once. The IV is @iv_size bytes of its key, then 0. */
int sbx_engine_crypt(const struct sbx_engine *engine, void *scratch, const struct sbx_piece *pieces,
		     unsigned int count, unsigned int len, unsigned int iv_size, bool encrypt);

#endif
