// SPDX-License-Identifier: GPL-2.0
/*
 * A counter in one block of an RPMB partition. The bus is not trusted: it may
 * drop, delay, replay or forge any frame. The key is all that tells the chip
 * from another, so no two chips may have the same.
 *
 * The chip takes a write only if it carries the current write count, which all
 * of the chip's users share. Two things follow. A write is conditional on all
 * that was read after that count. And once the count has moved, every write
 * frame made before is dead.
 *
 * The reply to a write carries no nonce, and does not say which of two frames
 * with the same count and block landed. So it proves a write only if no other
 * such frame was ever made: a block has one writing table at a time, so that is
 * while the counter is settled. A seal then takes one exchange. In every other
 * case success is what a fresh read shows.
 */

#include <linux/random.h>
#include <linux/slab.h>

#include "backend.h"
#include "chip.h"

/* How often an advance may lose its write count to firmware or the tool. */
#define ATTEMPTS 8

/* The block has this value for as long as the chip has this count. */
struct view {
	u32 writes;
	bool expired;
	u64 value;
};

struct rpmb_counter {
	struct sbx_counter counter;
	/* Allocated apart, for DMA. */
	struct sbx_rpmb_frame *request;
	struct sbx_rpmb_frame *reply;

	/* The rest is under counters_lock. */
	struct list_head link;
	struct sbx_chip chip;		/* only while it is locked */
	struct view view;
};

/* Held for the whole of a read or an advance, outside the chip's lock. */
static DEFINE_MUTEX(counters_lock);
static LIST_HEAD(counters);

static struct rpmb_counter *to_rpmb(struct sbx_counter *counter)
{
	return container_of(counter, struct rpmb_counter, counter);
}

static int rpmb_fail(struct rpmb_counter *rc, int err, char *why)
{
	return sbx_counter_fail(&rc->counter, err, why);
}

static void rpmb_begin_request(struct rpmb_counter *rc, enum sbx_rpmb_request type)
{
	memset(rc->request, 0, sizeof(*rc->request));
	rc->request->type = cpu_to_be16(type);
	if (type != SBX_RPMB_COUNT_WRITES)
		rc->request->block = cpu_to_be16(rc->counter.spec->location);
}

/* Anyone can forge a failure, so none is checked, and none is taken to prove anything. */
static int rpmb_exchange(struct rpmb_counter *rc)
{
	u16 type = SBX_RPMB_REPLY(be16_to_cpu(rc->request->type));

	memset(rc->reply, 0, sizeof(*rc->reply));
	if (sbx_chip_route(&rc->chip, rc->request, rc->reply))
		return rpmb_fail(rc, -EIO, "The RPMB chip does not answer");

	switch (be16_to_cpu(rc->reply->result) & ~SBX_RPMB_EXPIRED) {
	case SBX_RPMB_OK:
		if (be16_to_cpu(rc->reply->type) != type)
			return rpmb_fail(rc, -EBADMSG, "The RPMB chip answered another request");
		return 0;
	case SBX_RPMB_NO_KEY:
		/* The count is asked for first, so a blank chip gets no other request. */
		if (type == SBX_RPMB_REPLY(SBX_RPMB_COUNT_WRITES))
			return rpmb_fail(rc, -SBX_ECOUNTER,
					 "The RPMB chip is blank: it has no key");
		return rpmb_fail(rc, -EBADMSG,
				 "The RPMB chip denies the key that it has just used");
	case SBX_RPMB_BAD_BLOCK:
		/* One bit away from success, and the block is within the chip's capacity. */
		return rpmb_fail(rc, -EIO, "The RPMB chip reports that it has no such block");
	case SBX_RPMB_WRITE_FAILED:
		return rpmb_fail(rc, -EIO, "The RPMB chip failed to write");
	default:
		return rpmb_fail(rc, -EIO, "The RPMB chip reports a failure");
	}
}

/* Succeeds only with a reply that the chip made for this very request. */
static int rpmb_query(struct rpmb_counter *rc, enum sbx_rpmb_request type)
{
	struct sbx_rpmb_frame *request = rc->request, *reply = rc->reply;
	int err;

	rpmb_begin_request(rc, type);
	get_random_bytes(request->nonce, sizeof(request->nonce));
	/* An eMMC takes the length of a read from the command instead. */
	if (type == SBX_RPMB_READ && rc->chip.type != SBX_CHIP_EMMC)
		request->blocks = cpu_to_be16(1);
	err = rpmb_exchange(rc);
	if (err)
		return err;

	err = sbx_counter_verify(&rc->counter, rc->counter.keys.chip, reply->data,
				 SBX_RPMB_SIGNED_SIZE, reply->mac);
	/* A wrong key shows at the count, and looks no different from a bad bus. */
	if (err == -EBADMSG && type == SBX_RPMB_COUNT_WRITES)
		return rpmb_fail(rc, err,
				 "The RPMB chip holds another key, or its replies are garbled");
	if (err == -EBADMSG)
		return rpmb_fail(rc, err, "A reply from the RPMB chip was forged or garbled");
	if (err)
		return err;

	if (memcmp(reply->nonce, request->nonce, sizeof(reply->nonce)))
		return rpmb_fail(rc, -EBADMSG, "A reply from the RPMB chip was replayed");
	if (type == SBX_RPMB_READ && reply->block != request->block)
		return rpmb_fail(rc, -EBADMSG, "The RPMB chip read another block");
	return 0;
}

static enum sbx_counter_health rpmb_health(const struct view *view)
{
	if (view->expired)
		return SBX_COUNTER_WORN_OUT;
	return view->writes >= SBX_RPMB_WORN ? SBX_COUNTER_WEARING_OUT : SBX_COUNTER_WELL;
}

/* From an authentic reply. */
static void rpmb_take_count(struct rpmb_counter *rc, struct view *view)
{
	view->writes = be32_to_cpu(rc->reply->writes);
	view->expired = view->writes == SBX_RPMB_LAST_WRITE ||
			(be16_to_cpu(rc->reply->result) & SBX_RPMB_EXPIRED);
	sbx_counter_set_health(&rc->counter, rpmb_health(view));
}

/* Renews all of the view or none. The count comes first, so the value is at least as recent. */
static int rpmb_observe(struct rpmb_counter *rc)
{
	struct sbx_counter_record record;
	struct view view;
	int err;

	err = rpmb_query(rc, SBX_RPMB_COUNT_WRITES);
	if (err)
		return err;
	rpmb_take_count(rc, &view);

	err = rpmb_query(rc, SBX_RPMB_READ);
	if (err)
		return err;
	memcpy(&record, rc->reply->data, sizeof(record));
	err = sbx_counter_decode(&rc->counter, &record, &view.value);
	if (!err)
		rc->view = view;
	return err;
}

static int rpmb_send_write(struct rpmb_counter *rc, u32 writes, u64 value)
{
	struct sbx_rpmb_frame *request = rc->request;
	struct sbx_counter_record record;
	int err;

	if (WARN_ON_ONCE(!rc->counter.writable))
		return rpmb_fail(rc, -EROFS, "A read-only table cannot seal");

	err = sbx_counter_encode(&rc->counter, &record, value);
	if (err)
		return err;
	rpmb_begin_request(rc, SBX_RPMB_WRITE);
	memcpy(request->data, &record, sizeof(record));
	request->writes = cpu_to_be32(writes);
	request->blocks = cpu_to_be16(1);
	err = sbx_counter_hmac(&rc->counter, rc->counter.keys.chip, request->data,
			       SBX_RPMB_SIGNED_SIZE, request->mac);
	if (err)
		return err;
	return rpmb_exchange(rc);
}

/* Whether the chip says that a frame with the view's count has landed in this block. */
static bool rpmb_write_is_confirmed(struct rpmb_counter *rc)
{
	const struct sbx_rpmb_frame *reply = rc->reply;

	return !sbx_counter_verify(&rc->counter, rc->counter.keys.chip, reply->data,
				   SBX_RPMB_SIGNED_SIZE, reply->mac) &&
	       reply->block == rc->request->block &&
	       be32_to_cpu(reply->writes) == rc->view.writes + 1ULL;
}

/* The other volumes on the chip learn that this write left their blocks alone. */
static void rpmb_follow_write(struct rpmb_counter *rc, u64 value)
{
	const struct sbx_counter_spec *ours = rc->counter.spec;
	u32 writes = rc->view.writes;
	struct rpmb_counter *other;

	rpmb_take_count(rc, &rc->view);
	rc->view.value = value;
	list_for_each_entry(other, &counters, link) {
		const struct sbx_counter_spec *theirs = other->counter.spec;

		if (other->view.writes == writes && theirs->location != ours->location &&
		    !strcmp(theirs->device, ours->device))
			other->view.writes = rc->view.writes;
	}
}

/*
 * Tries to write @value, and renews the view. Success means that the write count
 * has moved, through this write or another.
 */
static int rpmb_spend_write(struct rpmb_counter *rc, u64 value)
{
	bool was_settled = rc->counter.settled;
	u32 writes = rc->view.writes;
	int refusal, err;

	rc->counter.settled = false;
	refusal = rpmb_send_write(rc, writes, value);
	if (was_settled && !refusal && rpmb_write_is_confirmed(rc)) {
		rpmb_follow_write(rc, value);
	} else {
		err = rpmb_observe(rc);
		if (err)
			return err;
	}
	if (rc->view.writes <= writes) {
		if (refusal)
			return refusal;
		return rpmb_fail(rc, -EIO, "The RPMB chip confirmed a write and lost it");
	}
	rc->counter.settled = true;
	return 0;
}

static int rpmb_read_locked(struct rpmb_counter *rc, u64 *value)
{
	int err = rpmb_observe(rc);

	/* A frame may be held back, even from before a power cut: use up its write count. */
	if (!err && !rc->counter.settled && rc->counter.writable && !rc->view.expired) {
		err = rpmb_spend_write(rc, rc->view.value);
		rc->counter.unsettled_read = err;
	}
	if (!err)
		*value = rc->view.value;
	return err;
}

static int rpmb_advance_locked(struct rpmb_counter *rc, u64 value)
{
	unsigned int attempt;
	int err;

	/* An old view will do: if the count has moved, the chip refuses the write. */
	if (!rc->counter.settled || rc->view.value != value) {
		err = rpmb_observe(rc);
		if (err)
			return err;
	}

	for (attempt = 0; attempt < ATTEMPTS; attempt++) {
		if (rc->view.value != value)
			return sbx_counter_moved(&rc->counter);
		if (rc->view.expired)
			return rpmb_fail(rc, -EROFS, "The RPMB chip's write counter has expired");
		err = rpmb_spend_write(rc, value + 1);
		if (err || rc->view.value == value + 1)
			return err;
	}
	return rpmb_fail(rc, -EAGAIN, "Other users keep the RPMB chip busy");
}

static int rpmb_lock_chip(struct rpmb_counter *rc)
{
	char *why;

	mutex_lock(&counters_lock);
	why = sbx_chip_lock(&rc->chip, rc->counter.spec->device);
	if (!why)
		return 0;
	mutex_unlock(&counters_lock);
	return rpmb_fail(rc, -ENODEV, why);
}

static void rpmb_unlock_chip(struct rpmb_counter *rc)
{
	sbx_chip_unlock(&rc->chip);
	mutex_unlock(&counters_lock);
}

static int rpmb_read(struct sbx_counter *counter, unsigned int tries, u64 *value)
{
	struct rpmb_counter *rc = to_rpmb(counter);
	int err = rpmb_lock_chip(rc);

	if (err)
		return err;
	err = rpmb_read_locked(rc, value);
	rpmb_unlock_chip(rc);
	return err;
}

static int rpmb_advance(struct sbx_counter *counter, u64 value)
{
	struct rpmb_counter *rc = to_rpmb(counter);
	int err = rpmb_lock_chip(rc);

	if (err)
		return err;
	err = rpmb_advance_locked(rc, value);
	rpmb_unlock_chip(rc);
	return err;
}

static int rpmb_join_chip(struct rpmb_counter *rc)
{
	int err = 0;

	if (rpmb_lock_chip(rc))
		return -SBX_ECOUNTER;
	if (rc->chip.type == SBX_CHIP_NVME)
		err = rpmb_fail(rc, -EINVAL, "NVMe's RPMB has other frames, and is not supported");
	else if (rc->counter.spec->location >= rc->chip.blocks)
		err = rpmb_fail(rc, -EINVAL, "The counter's block is beyond the RPMB partition");
	else
		list_add(&rc->link, &counters);
	rpmb_unlock_chip(rc);
	return err;
}

static void rpmb_free_frames(struct rpmb_counter *rc)
{
	kfree(rc->request);
	kfree(rc->reply);
}

static void rpmb_close(struct sbx_counter *counter)
{
	struct rpmb_counter *rc = to_rpmb(counter);

	mutex_lock(&counters_lock);
	list_del(&rc->link);
	mutex_unlock(&counters_lock);
	rpmb_free_frames(rc);
}

static int rpmb_open(struct sbx_counter *counter)
{
	struct rpmb_counter *rc = to_rpmb(counter);
	int err;

	/* Nonces must not repeat from one boot to the next. */
	err = wait_for_random_bytes();
	if (err)
		return rpmb_fail(rc, err, "Cannot start the RPMB counter");

	rc->request = kmalloc(sizeof(*rc->request), GFP_KERNEL);
	rc->reply = kmalloc(sizeof(*rc->reply), GFP_KERNEL);
	if (rc->request && rc->reply)
		err = rpmb_join_chip(rc);
	else
		err = rpmb_fail(rc, -ENOMEM, "Cannot allocate the RPMB frames");
	if (err)
		rpmb_free_frames(rc);
	return err;
}

const struct sbx_counter_ops sbx_rpmb_ops = {
	.size = sizeof(struct rpmb_counter),
	.open = rpmb_open,
	.close = rpmb_close,
	.read = rpmb_read,
	.advance = rpmb_advance,
};
