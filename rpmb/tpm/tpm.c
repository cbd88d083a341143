// SPDX-License-Identifier: GPL-2.0
/*
 * A counter in a TPM 2.0 NV index. The bus is not trusted: it may drop, delay,
 * replay or forge any command or reply.
 *
 * An increment that landed late, on top of its own repeat, would leave the
 * counter ahead of every commit. Flushing its session cannot rule that out,
 * since a flush is not authenticated. So an increment is valid only as the
 * very next command after the read in its session. Any read that verifies has
 * therefore killed all earlier increments, even those of an earlier boot.
 */

#include <linux/delay.h>
#include <linux/random.h>
#include <linux/tpm.h>

#include "session.h"

struct tpm_counter {
	struct sbx_counter counter;
	struct sbx_session *session;
};

static struct tpm_counter *to_tpm(struct sbx_counter *counter)
{
	return container_of(counter, struct tpm_counter, counter);
}

static bool tpm_counter_wait(struct tpm_counter *tc, int err, struct sbx_tpm_wait *wait)
{
	unsigned int pause_ms;

	if (err != -EAGAIN)
		return false;
	pause_ms = sbx_tpm_pause(wait, sbx_session_recovery_ms(tc->session));
	if (pause_ms)
		msleep(pause_ms);
	return pause_ms;
}

static int tpm_counter_read_once(struct tpm_counter *tc, u64 *value)
{
	int err = sbx_session_begin(tc->session);

	if (err)
		return err;
	err = sbx_session_read(tc->session, value);
	sbx_session_end(tc->session);
	return err;
}

static int tpm_counter_read(struct sbx_counter *counter, unsigned int tries, u64 *value)
{
	struct tpm_counter *tc = to_tpm(counter);
	struct sbx_tpm_wait wait = {};
	int err;

	do {
		err = tpm_counter_read_once(tc, value);
	} while (tpm_counter_wait(tc, err, &wait));
	return err;
}

/* A refusal may be forged, so once an increment was @sent it may have landed. */
static int tpm_counter_advance_once(struct tpm_counter *tc, u64 value, bool *sent)
{
	int err = sbx_session_begin(tc->session);
	u64 now;

	if (err)
		return err;

	err = sbx_session_read(tc->session, &now);
	if (!err && now == value) {
		*sent = true;
		err = sbx_session_increment(tc->session);
	} else if (!err && !(*sent && now == value + 1)) {
		err = sbx_counter_moved(&tc->counter);
	}
	sbx_session_end(tc->session);
	return err;
}

static int tpm_counter_advance(struct sbx_counter *counter, u64 value)
{
	struct tpm_counter *tc = to_tpm(counter);
	struct sbx_tpm_wait wait = {};
	bool sent = false;
	int err;

	do {
		err = tpm_counter_advance_once(tc, value, &sent);
	} while (tpm_counter_wait(tc, err, &wait));

	/* The warning stays until an advance has not had to wait. */
	if (!err && !wait.pauses)
		sbx_counter_set_health(counter, SBX_COUNTER_WELL);
	return err;
}

static int tpm_counter_open(struct sbx_counter *counter)
{
	struct tpm_counter *tc = to_tpm(counter);
	struct tpm_chip *chip = tpm_default_chip();
	bool tpm2;
	int err;

	if (!chip)
		return sbx_counter_fail(counter, -SBX_ECOUNTER, "The TPM is missing");
	tpm2 = chip->flags & TPM_CHIP_FLAG_TPM2;
	put_device(&chip->dev);
	if (!tpm2)
		return sbx_counter_fail(counter, -SBX_ECOUNTER, "The TPM is older than TPM 2.0");

	/* Nonces must not repeat from one boot to the next. */
	err = wait_for_random_bytes();
	if (err)
		return sbx_counter_fail(counter, err, "Cannot start the TPM counter");

	tc->session = sbx_session_create(counter);
	if (!tc->session)
		return sbx_counter_fail(counter, -ENOMEM, "Cannot allocate the TPM's buffer");
	return 0;
}

static void tpm_counter_close(struct sbx_counter *counter)
{
	sbx_session_destroy(to_tpm(counter)->session);
}

const struct sbx_counter_ops sbx_tpm_ops = {
	.size = sizeof(struct tpm_counter),
	.open = tpm_counter_open,
	.close = tpm_counter_close,
	.read = tpm_counter_read,
	.advance = tpm_counter_advance,
};
