// SPDX-License-Identifier: GPL-2.0
/* What the back ends share: dispatch, keys and the authenticated record. */

#include <crypto/algapi.h>
#include <crypto/hash.h>
#include <linux/blkdev.h>
#include <linux/delay.h>
#include <linux/slab.h>

#include "backend.h"
#include "chip.h"

int sbx_counter_module_init(void)
{
	return SBX_HAS_CHIPS ? sbx_chips_init() : 0;
}

void sbx_counter_module_exit(void)
{
	if (SBX_HAS_CHIPS)
		sbx_chips_exit();
}

static const struct sbx_counter_ops *find_counter_ops(struct dm_target *ti,
						      enum sbx_counter_kind kind)
{
	switch (kind) {
	case SBX_COUNTER_RPMB:
		if (SBX_HAS_CHIPS)
			return &sbx_rpmb_ops;
		ti->error = "The module is built for no RPMB (CONFIG_RPMB, CONFIG_MMC_BLOCK)";
		return NULL;
	case SBX_COUNTER_TPM:
		if (IS_ENABLED(CONFIG_TCG_TPM))
			return &sbx_tpm_ops;
		ti->error = "This kernel has no TPM support (CONFIG_TCG_TPM)";
		return NULL;
	case SBX_COUNTER_DEV:
		return &sbx_dev_ops;
	case SBX_COUNTER_TEE:
		if (IS_ENABLED(CONFIG_OPTEE))
			return &sbx_tee_ops;
		ti->error = "This kernel has no OP-TEE support (CONFIG_OPTEE)";
		return NULL;
	default:
		ti->error = "Counter none has no hardware";
		return NULL;
	}
}

struct sbx_counter *sbx_counter_open(struct dm_target *ti, const struct sbx_counter_spec *spec)
{
	const struct sbx_counter_ops *ops = find_counter_ops(ti, spec->kind);
	struct sbx_counter *counter;
	int err;

	if (!ops)
		return ERR_PTR(-SBX_ECOUNTER);

	counter = kzalloc(ops->size, GFP_KERNEL);
	if (!counter) {
		ti->error = "Cannot allocate the counter";
		return ERR_PTR(-ENOMEM);
	}
	counter->ops = ops;
	counter->spec = spec;
	counter->ti = ti;
	counter->writable = sbx_table_is_writable(ti->table);
	counter->error = "The counter has not failed";

	counter->hmac = crypto_alloc_shash("hmac(sha256)", 0, 0);
	if (IS_ERR(counter->hmac)) {
		ti->error = "Cannot allocate hmac(sha256) for the counter";
		err = PTR_ERR(counter->hmac);
		goto free_counter;
	}

	err = ops->open(counter);
	if (err) {
		ti->error = counter->error;
		goto free_hmac;
	}
	return counter;

free_hmac:
	crypto_free_shash(counter->hmac);
free_counter:
	kfree(counter);
	return ERR_PTR(err);
}

int sbx_counter_check_drive(const struct sbx_counter *counter, struct dm_target *ti,
			    struct block_device *drive)
{
	if (!counter || !counter->ops->lies_on || !counter->ops->lies_on(counter, drive))
		return 0;
	ti->error = "The counter is on the volume's own drive, and would be rolled back with it";
	return -EINVAL;
}

void sbx_counter_close(struct sbx_counter *counter)
{
	if (!counter)
		return;
	counter->ops->close(counter);
	crypto_free_shash(counter->hmac);
	kfree_sensitive(counter);
}

void sbx_counter_set_keys(struct sbx_counter *counter, const struct sbx_counter_keys *keys)
{
	counter->keyed = keys;
	counter->settled = false;
	if (keys) {
		counter->keys = *keys;
		return;
	}
	memzero_explicit(&counter->keys, sizeof(counter->keys));
	/* The transform keeps the last key that it used. */
	WARN_ON_ONCE(crypto_shash_setkey(counter->hmac, counter->keys.counter, SBX_KEY_SIZE));
}

static int counter_check_keyed(struct sbx_counter *counter)
{
	return counter->keyed ? 0 : sbx_counter_fail(counter, -ENOKEY, "The counter has no keys");
}

void sbx_counter_expect(struct sbx_counter *counter, u64 value)
{
	counter->reached = value;
}

int sbx_counter_read(struct sbx_counter *counter, u64 *value)
{
	struct sbx_retry retry = {};
	int err = counter_check_keyed(counter);
	unsigned int pause_ms;

	if (err)
		return err;
	for (;;) {
		counter->unsettled_read = false;
		err = counter->ops->read(counter, retry.tries, value);
		if (!err || err == -EAGAIN)
			return err;
		/* Each definite answer has a sentence of its own. */
		pause_ms = sbx_retry_pause(&retry,
					   err == -SBX_ECOUNTER ? (uintptr_t)counter->error : 0);
		if (!pause_ms)
			break;
		msleep(pause_ms);
	}
	if (err == -SBX_ECOUNTER && retry.repeats < SBX_RETRY_REPEATS)
		return sbx_counter_fail(counter, -EIO, "The counter's answers keep changing");
	return err;
}

int sbx_counter_advance(struct sbx_counter *counter, u64 value)
{
	int err;

	if (!counter->writable)
		return sbx_counter_fail(counter, -EROFS, "A read-only table cannot seal");
	if (value == U64_MAX)
		return sbx_counter_fail(counter, -EOVERFLOW, "The counter is at its last value");
	counter->reached = value;
	err = counter_check_keyed(counter);
	if (err)
		return err;
	err = counter->ops->advance(counter, value);
	return err == -SBX_ECOUNTER ? -EIO : err;
}

const char *sbx_counter_error(const struct sbx_counter *counter)
{
	return counter->error;
}

static const struct {
	const char *word, *advice;
} warnings[] = {
	[SBX_COUNTER_WELL] = {},
	[SBX_COUNTER_RATE_LIMITED] = { "rate_limited", "limits its writes: seal less often" },
	[SBX_COUNTER_WEARING_OUT] = { "wearing_out", "is wearing out: seal less often, or rebind" },
	[SBX_COUNTER_WORN_OUT] = { "worn_out", "is worn out: rebind the volume to another" },
};

const char *sbx_counter_warning(const struct sbx_counter *counter)
{
	return warnings[READ_ONCE(counter->health)].word;
}

bool sbx_counter_read_failed_to_store(const struct sbx_counter *counter)
{
	return counter->unsettled_read;
}

bool sbx_counter_is_worn_out(const struct sbx_counter *counter)
{
	return counter->health == SBX_COUNTER_WORN_OUT;
}

void sbx_counter_set_health(struct sbx_counter *counter, enum sbx_counter_health health)
{
	if (health > counter->health)
		DMWARN("%s: the counter %s", dm_table_device_name(counter->ti->table),
		       warnings[health].advice);
	WRITE_ONCE(counter->health, health);
}

int sbx_counter_hmac(struct sbx_counter *counter, const u8 key[SBX_KEY_SIZE], const void *data,
		     size_t len, u8 mac[SBX_HASH_SIZE])
{
	int err = crypto_shash_setkey(counter->hmac, key, SBX_KEY_SIZE);

	if (!err)
		err = crypto_shash_tfm_digest(counter->hmac, data, len, mac);
	return err ? sbx_counter_fail(counter, err, "Cannot compute the counter's HMAC") : 0;
}

int sbx_counter_verify(struct sbx_counter *counter, const u8 key[SBX_KEY_SIZE], const void *data,
		       size_t len, const u8 mac[SBX_HASH_SIZE])
{
	u8 right[SBX_HASH_SIZE];
	int err = sbx_counter_hmac(counter, key, data, len, right);

	if (!err && crypto_memneq(right, mac, sizeof(right)))
		err = -EBADMSG;
	memzero_explicit(right, sizeof(right));
	return err;
}

int sbx_counter_encode(struct sbx_counter *counter, struct sbx_counter_record *record, u64 value)
{
	sbx_counter_record_init(record, counter->spec, counter->keys.id, value);
	return sbx_counter_hmac(counter, counter->keys.counter, record, SBX_COUNTER_SIGNED_SIZE,
				record->mac);
}

int sbx_counter_decode(struct sbx_counter *counter, const struct sbx_counter_record *record,
		       u64 *value)
{
	int err = sbx_counter_verify(counter, counter->keys.counter, record,
				     SBX_COUNTER_SIGNED_SIZE, record->mac);

	if (err && err != -EBADMSG)
		return err;

	switch (sbx_counter_examine(record, sizeof(*record), counter->spec, counter->keys.id,
				    !err)) {
	case SBX_HOLDS_OURS:
		*value = le64_to_cpu(record->value);
		return 0;
	case SBX_HOLDS_NOTHING:
	case SBX_HOLDS_DATA:
		return sbx_counter_fail(counter, -SBX_ECOUNTER,
					"The counter's place is empty: erased, released or new");
	default:
		if (!sbx_counter_record_names(record, counter->spec, counter->keys.id))
			return sbx_counter_fail(counter, -SBX_ECOUNTER,
						"The counter belongs to another volume or binding");
		return sbx_counter_fail(counter, -SBX_ECOUNTER,
					"The counter's record is damaged or forged");
	}
}
