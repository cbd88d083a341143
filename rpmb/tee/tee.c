// SPDX-License-Identifier: GPL-2.0
/*
 * A counter that the trusted application in ta/ keeps, in OP-TEE.
 *
 * OP-TEE may reach its storage through tee-supplicant, a process. With none, a
 * call fails at once. With one that is stopped, it blocks and cannot be taken
 * back, so a worker makes it: one that takes too long has failed, and no other
 * is made until it has ended.
 */

#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/tee_drv.h>
#include <linux/workqueue.h>

#include "../backend.h"
#include "message.h"

#define CALL_TIMEOUT	(30 * HZ)
/* The tool's reads, or another table's, may use up a challenge. */
#define ATTEMPTS	8

static_assert(SBX_TEE_SLOTS - SBX_TEE_LAST_SLOT == 1);

struct tee_counter {
	struct sbx_counter counter;
	struct tee_context *context;
	struct workqueue_struct *queue;
	struct work_struct work;
	struct completion ended;
	bool abandoned;			/* @work has timed out, and owns the next three */
	struct tee_shm *shm;
	struct sbx_tee_message *shared;	/* in @shm */
	char *failure;			/* of the last call, or NULL */
	struct sbx_tee_message reply;	/* the last authentic one */
};

static struct tee_counter *to_tee_counter(struct sbx_counter *counter)
{
	return container_of(counter, struct tee_counter, counter);
}

/* A session lasts for one call, since OP-TEE ends them all when its storage fails. */
static char *tee_counter_invoke(struct tee_counter *tc)
{
	struct tee_ioctl_open_session_arg session = {
		.uuid = SBX_TEE_UUID,
		.clnt_login = TEE_IOCTL_LOGIN_REE_KERNEL,
	};
	struct tee_ioctl_invoke_arg call = { .func = SBX_TEE_FUNCTION, .num_params = 1 };
	struct tee_param parameter = {
		.attr = TEE_IOCTL_PARAM_ATTR_TYPE_MEMREF_INOUT,
		.u.memref = { .shm = tc->shm, .size = sizeof(*tc->shared) },
	};
	int err;

	if (tee_client_open_session(tc->context, &session, NULL) || session.ret)
		return session.ret == SBX_TEE_NOT_FOUND ?
		       "OP-TEE lacks StrongBox's trusted application" :
		       "OP-TEE cannot start the trusted application: see that tee-supplicant runs";
	call.session = session.session;
	err = tee_client_invoke_func(tc->context, &call, &parameter);
	tee_client_close_session(tc->context, session.session);
	if (err || call.ret)
		return "OP-TEE cannot reach its RPMB: see that tee-supplicant runs";
	return NULL;
}

static void tee_counter_work(struct work_struct *work)
{
	struct tee_counter *tc = container_of(work, struct tee_counter, work);
	unsigned int flags = memalloc_noio_save();

	tc->failure = tee_counter_invoke(tc);
	memalloc_noio_restore(flags);
	complete(&tc->ended);
}

static int tee_counter_call(struct tee_counter *tc, const struct sbx_tee_message *request,
			    struct sbx_tee_message *reply)
{
	if (!tc->abandoned || try_wait_for_completion(&tc->ended)) {
		*tc->shared = *request;
		queue_work(tc->queue, &tc->work);
		tc->abandoned = !wait_for_completion_timeout(&tc->ended, CALL_TIMEOUT);
	}
	if (tc->abandoned)
		return sbx_counter_fail(&tc->counter, -EAGAIN,
					"OP-TEE does not answer: tee-supplicant may be stopped");
	if (tc->failure)
		return sbx_counter_fail(&tc->counter, -EIO, tc->failure);
	*reply = *tc->shared;
	return 0;
}

static char *tee_counter_denial(enum sbx_tee_code code)
{
	if (code == SBX_TEE_EMPTY)
		return "The counter's slot in OP-TEE is empty: erased, released or new";
	if (code == SBX_TEE_OTHER_ID)
		return "The counter's slot in OP-TEE belongs to another volume or binding";
	return "OP-TEE refuses the counter key";
}

/* On success, @tc->reply answers this very request. */
static int tee_counter_ask(struct tee_counter *tc, enum sbx_tee_code code, u64 value)
{
	struct sbx_counter *counter = &tc->counter;
	struct sbx_tee_message request = {
		.code = code,
		.slot = counter->spec->location,
		.value = value,
	};
	struct sbx_tee_message reply;
	int err;

	memcpy(request.id, counter->keys.id, sizeof(request.id));
	memcpy(request.challenge, tc->reply.challenge, sizeof(request.challenge));
	get_random_bytes(request.nonce, sizeof(request.nonce));
	err = sbx_counter_hmac(counter, counter->keys.counter, &request, SBX_TEE_SIGNED_SIZE,
			       request.mac);
	if (!err)
		err = tee_counter_call(tc, &request, &reply);
	if (err)
		return err;

	if (!sbx_tee_answers(&reply, &request))
		return sbx_counter_fail(counter, -EBADMSG, "OP-TEE's reply is stale or malformed");
	if (reply.code == SBX_TEE_NO_SLOTS)
		return sbx_counter_fail(counter, -EIO,
					"OP-TEE finds no counters: its RPMB is away, or is new");
	if (!sbx_tee_is_signed(&reply))
		return sbx_counter_fail(counter, -SBX_ECOUNTER, tee_counter_denial(reply.code));
	if (sbx_counter_verify(counter, counter->keys.counter, &reply, SBX_TEE_SIGNED_SIZE,
			       reply.mac))
		return sbx_counter_fail(counter, -EBADMSG, "OP-TEE's reply has a wrong HMAC");
	tc->reply = reply;
	return 0;
}

/* The reply has a new challenge, which voids every advance that was held back. */
static int tee_counter_read(struct sbx_counter *counter, unsigned int tries, u64 *value)
{
	struct tee_counter *tc = to_tee_counter(counter);
	int err = tee_counter_ask(tc, SBX_TEE_READ, 0);

	if (!err)
		*value = tc->reply.value;
	return err;
}

static int tee_counter_advance(struct sbx_counter *counter, u64 value)
{
	struct tee_counter *tc = to_tee_counter(counter);
	unsigned int attempt;
	int err;

	for (attempt = 0; attempt < ATTEMPTS; attempt++) {
		err = tee_counter_ask(tc, SBX_TEE_ADVANCE, value);
		if (err || tc->reply.code == SBX_TEE_ADVANCED)
			return err;
		if (tc->reply.value != value)
			return sbx_counter_moved(counter);
	}
	return sbx_counter_fail(counter, -EAGAIN, "Other users keep the counter busy");
}

static int tee_counter_match(struct tee_ioctl_version_data *version, const void *unused)
{
	return version->impl_id == TEE_IMPL_ID_OPTEE &&
	       !(version->gen_caps & TEE_GEN_CAP_PRIVILEGED);
}

static int tee_counter_open(struct sbx_counter *counter)
{
	struct tee_counter *tc = to_tee_counter(counter);
	/* Nonces must not repeat from one boot to the next. */
	int err = wait_for_random_bytes();

	if (err)
		return sbx_counter_fail(counter, err, "Cannot start the TEE counter");
	tc->context = tee_client_open_context(NULL, tee_counter_match, NULL, NULL);
	if (IS_ERR(tc->context))
		return sbx_counter_fail(counter, -SBX_ECOUNTER,
					"OP-TEE is missing, or its driver is not loaded");

	tc->shm = tee_shm_alloc_kernel_buf(tc->context, sizeof(*tc->shared));
	if (IS_ERR(tc->shm))
		goto close_context;
	tc->shared = tee_shm_get_va(tc->shm, 0);
	if (IS_ERR(tc->shared))
		goto free_shm;
	tc->queue = alloc_ordered_workqueue("strongbox_tee", WQ_MEM_RECLAIM);
	if (!tc->queue)
		goto free_shm;
	INIT_WORK(&tc->work, tee_counter_work);
	init_completion(&tc->ended);
	return 0;

free_shm:
	tee_shm_free(tc->shm);
close_context:
	tee_client_close_context(tc->context);
	return sbx_counter_fail(counter, -ENOMEM, "Cannot allocate memory for OP-TEE");
}

static void tee_counter_close(struct sbx_counter *counter)
{
	struct tee_counter *tc = to_tee_counter(counter);

	destroy_workqueue(tc->queue);
	tee_shm_free(tc->shm);
	tee_client_close_context(tc->context);
}

const struct sbx_counter_ops sbx_tee_ops = {
	.size = sizeof(struct tee_counter),
	.open = tee_counter_open,
	.close = tee_counter_close,
	.read = tee_counter_read,
	.advance = tee_counter_advance,
};
