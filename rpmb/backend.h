/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Between counter.c and the back ends. A back end's state starts with a
 * struct sbx_counter, and the rules of counter.h protect all of it.
 *
 * No back end takes a value that it remembers to be current: during a table
 * reload, and while the tool runs, the hardware has another user.
 */
#ifndef SBX_BACKEND_H
#define SBX_BACKEND_H

#include "counter.h"
#include "retry.h"

struct sbx_counter_ops {
	size_t size;	/* of the state, which starts zeroed and is wiped at the end */
	/* On failure it leaves nothing for close() to do. */
	int (*open)(struct sbx_counter *counter);
	void (*close)(struct sbx_counter *counter);
	/*
	 * One try, after @tries that failed. -SBX_ECOUNTER is for a well-formed
	 * answer that there is no such counter. -EAGAIN says that it has waited
	 * for busy hardware already.
	 */
	int (*read)(struct sbx_counter *counter, unsigned int tries, u64 *value);
	int (*advance)(struct sbx_counter *counter, u64 value);
	/* Optional. */
	bool (*lies_on)(const struct sbx_counter *counter, struct block_device *drive);
};

enum sbx_counter_health {
	SBX_COUNTER_WELL,
	SBX_COUNTER_RATE_LIMITED,
	SBX_COUNTER_WEARING_OUT,
	SBX_COUNTER_WORN_OUT,
};

struct sbx_counter {
	const struct sbx_counter_ops *ops;
	const struct sbx_counter_spec *spec;
	struct dm_target *ti;
	struct crypto_shash *hmac;
	struct sbx_counter_keys keys;
	bool keyed;
	bool settled;		/* no write for these keys can still land */
	bool writable;
	bool unsettled_read;	/* the last read had its value, but could not store it again */
	u64 reached;		/* the counter has been at least this high */
	char *error;
	enum sbx_counter_health health;	/* READ_ONCE() and WRITE_ONCE() */
};

extern const struct sbx_counter_ops sbx_rpmb_ops, sbx_tpm_ops, sbx_dev_ops, sbx_tee_ops;

static inline int sbx_counter_fail(struct sbx_counter *counter, int err, char *why)
{
	counter->error = why;
	return err;
}

/* For an advance that finds neither the value it starts from nor the next. */
static inline int sbx_counter_moved(struct sbx_counter *counter)
{
	return sbx_counter_fail(counter, -EIO, "Something else has moved the counter");
}

/* Logs each change for the worse. */
void sbx_counter_set_health(struct sbx_counter *counter, enum sbx_counter_health health);

/* None of these allocates. */
int sbx_counter_hmac(struct sbx_counter *counter, const u8 key[SBX_KEY_SIZE], const void *data,
		     size_t len, u8 mac[SBX_HASH_SIZE]);
/* Compares in constant time: 0, or -EBADMSG for a wrong MAC. */
int sbx_counter_verify(struct sbx_counter *counter, const u8 key[SBX_KEY_SIZE], const void *data,
		       size_t len, const u8 mac[SBX_HASH_SIZE]);
int sbx_counter_encode(struct sbx_counter *counter, struct sbx_counter_record *record, u64 value);
/* -SBX_ECOUNTER unless @record is this counter's, and intact. */
int sbx_counter_decode(struct sbx_counter *counter, const struct sbx_counter_record *record,
		       u64 *value);

#endif
