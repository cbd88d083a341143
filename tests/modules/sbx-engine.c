// SPDX-License-Identifier: GPL-2.0
/*
 * An asynchronous AES engine for tests. It serves one request at a time from a
 * short queue, and is busy for a set time with each. The kernel's software AES
 * does the work within that time.
 */

#include <crypto/aes.h>
#include <crypto/internal/skcipher.h>
#include <linux/math64.h>
#include <linux/module.h>
#include <linux/workqueue.h>

#define QUEUE_LENGTH	16
#define PRIORITY	10000

static char *modes = "ecb";
module_param(modes, charp, 0444);
MODULE_PARM_DESC(modes, "Which of ecb, ctr and xts the engine offers");

static unsigned int request_ns;
module_param(request_ns, uint, 0644);
MODULE_PARM_DESC(request_ns, "The fixed cost of a request");

static unsigned int kib_ns;
module_param(kib_ns, uint, 0644);
MODULE_PARM_DESC(kib_ns, "The further cost of each KiB");

static bool dry;
module_param(dry, bool, 0444);
MODULE_PARM_DESC(dry, "Leave the data as it is, so that slow software AES adds nothing to the cost");

static unsigned int failures;
module_param(failures, uint, 0644);
MODULE_PARM_DESC(failures, "How many of the next requests fail");

static bool absent;
module_param(absent, bool, 0644);
MODULE_PARM_DESC(absent, "Make the offered modes look missing from the kernel");

static unsigned long requests;
module_param(requests, ulong, 0644);
MODULE_PARM_DESC(requests, "Requests taken");

static unsigned int most_queued;
module_param(most_queued, uint, 0644);
MODULE_PARM_DESC(most_queued, "The most requests that have waited at once");

struct job {
	struct list_head link;
	struct skcipher_request *request;
	bool encrypt;
	bool backlogged;
};

/* Protects the queue and the counters. */
static DEFINE_SPINLOCK(lock);
static LIST_HEAD(queue);
static unsigned int queued;
static struct workqueue_struct *worker;

static struct crypto_sync_skcipher **software_of(struct crypto_skcipher *tfm)
{
	return crypto_skcipher_ctx(tfm);
}

static int compute(const struct job *job, struct crypto_sync_skcipher *software)
{
	SYNC_SKCIPHER_REQUEST_ON_STACK(inner, software);
	struct skcipher_request *request = job->request;

	skcipher_request_set_sync_tfm(inner, software);
	skcipher_request_set_callback(inner, 0, NULL, NULL);
	skcipher_request_set_crypt(inner, request->src, request->dst, request->cryptlen,
				   request->iv);
	return job->encrypt ? crypto_skcipher_encrypt(inner) : crypto_skcipher_decrypt(inner);
}

static struct job *next_job(bool *fail)
{
	struct job *job;

	spin_lock_bh(&lock);
	job = list_first_entry_or_null(&queue, struct job, link);
	if (job) {
		list_del(&job->link);
		queued--;
		*fail = failures;
		failures -= *fail;
	}
	spin_unlock_bh(&lock);
	return job;
}

/* Drivers complete from a softirq. */
static void notify(struct skcipher_request *request, int status)
{
	local_bh_disable();
	skcipher_request_complete(request, status);
	local_bh_enable();
}

static void serve(struct work_struct *work)
{
	struct job *job;
	bool fail;

	while ((job = next_job(&fail))) {
		u64 done = ktime_get_ns() + READ_ONCE(request_ns) +
			   ((u64)READ_ONCE(kib_ns) * job->request->cryptlen >> 10);
		struct crypto_skcipher *tfm = crypto_skcipher_reqtfm(job->request);
		int status;

		if (job->backlogged)
			notify(job->request, -EINPROGRESS);
		status = fail ? -ETIMEDOUT : dry ? 0 : compute(job, *software_of(tfm));
		/* Spins, since a guest's timers are coarser than the cost. */
		while (ktime_get_ns() < done)
			cpu_relax();
		notify(job->request, status);
		cond_resched();
	}
}

static DECLARE_WORK(serving, serve);

static int submit(struct skcipher_request *request, bool encrypt)
{
	struct job *job = skcipher_request_ctx(request);
	int status = -EINPROGRESS;

	spin_lock_bh(&lock);
	if (queued >= QUEUE_LENGTH)
		status = request->base.flags & CRYPTO_TFM_REQ_MAY_BACKLOG ? -EBUSY : -ENOSPC;
	if (status != -ENOSPC) {
		job->request = request;
		job->encrypt = encrypt;
		job->backlogged = status == -EBUSY;
		list_add_tail(&job->link, &queue);
		queued++;
		requests++;
		most_queued = max(most_queued, queued);
	}
	spin_unlock_bh(&lock);
	queue_work(worker, &serving);
	return status;
}

static int engine_encrypt(struct skcipher_request *request)
{
	return submit(request, true);
}

static int engine_decrypt(struct skcipher_request *request)
{
	return submit(request, false);
}

static int engine_setkey(struct crypto_skcipher *tfm, const u8 *key, unsigned int size)
{
	return crypto_sync_skcipher_setkey(*software_of(tfm), key, size);
}

static int engine_init_tfm(struct crypto_skcipher *tfm)
{
	const char *name = crypto_tfm_alg_name(crypto_skcipher_tfm(tfm));

	if (READ_ONCE(absent))
		return -ENOENT;
	crypto_skcipher_set_reqsize(tfm, sizeof(struct job));
	*software_of(tfm) = crypto_alloc_sync_skcipher(name, 0, 0);
	return PTR_ERR_OR_ZERO(*software_of(tfm));
}

static void engine_exit_tfm(struct crypto_skcipher *tfm)
{
	crypto_free_sync_skcipher(*software_of(tfm));
}

static const struct mode {
	const char *name;
	unsigned int block_size, iv_size, keys;
} known_modes[] = {
	{ "ecb", AES_BLOCK_SIZE, 0, 1 },
	{ "ctr", 1, AES_BLOCK_SIZE, 1 },
	{ "xts", AES_BLOCK_SIZE, AES_BLOCK_SIZE, 2 },
};

static struct skcipher_alg algorithms[ARRAY_SIZE(known_modes)];
static unsigned int nr_algorithms;

static void offer(const struct mode *mode)
{
	struct skcipher_alg *alg = &algorithms[nr_algorithms++];

	snprintf(alg->base.cra_name, CRYPTO_MAX_ALG_NAME, "%s(aes)", mode->name);
	snprintf(alg->base.cra_driver_name, CRYPTO_MAX_ALG_NAME, "%s-aes-sbx-engine", mode->name);
	alg->base.cra_priority = PRIORITY;
	alg->base.cra_flags = CRYPTO_ALG_ASYNC | CRYPTO_ALG_KERN_DRIVER_ONLY;
	alg->base.cra_blocksize = mode->block_size;
	alg->base.cra_ctxsize = sizeof(struct crypto_sync_skcipher *);
	alg->base.cra_module = THIS_MODULE;
	alg->min_keysize = mode->keys * AES_MIN_KEY_SIZE;
	alg->max_keysize = mode->keys * AES_MAX_KEY_SIZE;
	alg->ivsize = mode->iv_size;
	alg->chunksize = AES_BLOCK_SIZE;
	alg->init = engine_init_tfm;
	alg->exit = engine_exit_tfm;
	alg->setkey = engine_setkey;
	alg->encrypt = engine_encrypt;
	alg->decrypt = engine_decrypt;
}

static int __init engine_init(void)
{
	int err;

	for (unsigned int i = 0; i < ARRAY_SIZE(known_modes); i++)
		if (strstr(modes, known_modes[i].name))
			offer(&known_modes[i]);
	if (!nr_algorithms)
		return -EINVAL;

	worker = alloc_ordered_workqueue("sbx-engine", WQ_MEM_RECLAIM);
	if (!worker)
		return -ENOMEM;
	err = crypto_register_skciphers(algorithms, nr_algorithms);
	if (err)
		destroy_workqueue(worker);
	return err;
}

static void __exit engine_exit(void)
{
	crypto_unregister_skciphers(algorithms, nr_algorithms);
	destroy_workqueue(worker);
}

module_init(engine_init);
module_exit(engine_exit);
MODULE_DESCRIPTION("Asynchronous AES engine for dm-strongbox's tests");
MODULE_LICENSE("GPL");
