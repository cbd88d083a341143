// SPDX-License-Identifier: GPL-2.0
/* Keeps many skcipher requests in flight. */

#include <linux/slab.h>

#include "../../dm-strongbox.h"
#include "engine.h"

/* Requests in flight for each caller. The driver puts what it cannot queue in its backlog. */
#define ENGINE_BATCH	32
/* Some engines leave short requests to the CPU. */
#define TRIAL_SIZE	4096

void sbx_request_start(const struct sbx_engine *engine, struct sbx_request *request,
		       struct scatterlist *plain, struct scatterlist *cipher, unsigned int len,
		       bool encrypt)
{
	struct skcipher_request *req = &request->request;

	crypto_init_wait(&request->wait);
	skcipher_request_set_tfm(req, engine->tfm);
	/* Not MAY_SLEEP, which would let the driver allocate with GFP_KERNEL. */
	skcipher_request_set_callback(req, CRYPTO_TFM_REQ_MAY_BACKLOG, crypto_req_done,
				      &request->wait);
	skcipher_request_set_crypt(req, encrypt ? plain : cipher, encrypt ? cipher : plain, len,
				   request->iv);
	request->status = encrypt ? crypto_skcipher_encrypt(req) : crypto_skcipher_decrypt(req);
}

int sbx_request_wait(struct sbx_request *request)
{
	/* A driver's own -EBADMSG must not read as a verdict on the data. */
	return crypto_wait_req(request->status, &request->wait) ? -EIO : 0;
}

/* The ASYNC flag does not tell: SIMD drivers set it too, and then work in the caller. */
static int engine_detect_async(struct sbx_engine *engine)
{
	struct sbx_request *request = kzalloc(engine->request_size, GFP_KERNEL);
	u8 *data = kzalloc(TRIAL_SIZE, GFP_KERNEL);
	int err = -ENOMEM;

	if (request && data) {
		sg_init_one(&request->sg, data, TRIAL_SIZE);
		sbx_request_start(engine, request, &request->sg, &request->sg, TRIAL_SIZE, true);
		engine->async = request->status == -EINPROGRESS || request->status == -EBUSY;
		err = sbx_request_wait(request);
	}
	kfree_sensitive(data);
	kfree_sensitive(request);
	return err;
}

int sbx_engine_open(struct sbx_engine *engine, const char *algorithm, bool cpu_only, const u8 *key,
		    unsigned int key_size)
{
	/* A driver that allocates for each request could deadlock writeback. */
	u32 unwanted = CRYPTO_ALG_ALLOCATES_MEMORY | (cpu_only ? CRYPTO_ALG_ASYNC : 0);
	struct crypto_skcipher *tfm = crypto_alloc_skcipher(algorithm, 0, unwanted);
	int err;

	if (IS_ERR(tfm))
		return PTR_ERR(tfm);
	engine->tfm = tfm;
	engine->request_size = ALIGN(sizeof(struct sbx_request) + crypto_skcipher_reqsize(tfm),
				     CRYPTO_MINALIGN);
	err = crypto_skcipher_setkey(tfm, key, key_size);
	if (!err)
		err = engine_detect_async(engine);
	if (err)
		sbx_engine_close(engine);
	return err;
}

void sbx_engine_close(struct sbx_engine *engine)
{
	crypto_free_skcipher(engine->tfm);
	*engine = (struct sbx_engine){};
}

void sbx_engine_fit(const struct sbx_engine *engine, struct sbx_instance *instance)
{
	instance->async = engine->async;
	instance->batch = engine->async ? ENGINE_BATCH : SBX_CPU_BATCH;
	instance->scratch_per_piece = engine->request_size;
}

int sbx_engine_crypt(const struct sbx_engine *engine, void *scratch, const struct sbx_piece *pieces,
		     unsigned int count, unsigned int len, unsigned int iv_size, bool encrypt)
{
	int err = 0;

	for (unsigned int i = 0; i < count; i++) {
		struct sbx_request *request = scratch + i * engine->request_size;
		struct scatterlist *plain = &request->sg;

		memcpy(request->iv, pieces[i].key, sizeof(request->iv));
		memset(request->iv + iv_size, 0, sizeof(request->iv) - iv_size);
		sg_init_one(&request->sg, pieces[i].data, len);
		if (pieces[i].plain) {
			plain = &request->plain;
			sg_init_one(plain, pieces[i].plain, len);
		}
		sbx_request_start(engine, request, plain, &request->sg, len, encrypt);
	}
	/* All of them, even after a failure. From the last, so that one wake-up may do. */
	while (count--)
		if (sbx_request_wait(scratch + count * engine->request_size))
			err = -EIO;
	return err;
}
