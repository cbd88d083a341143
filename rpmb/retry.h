/* SPDX-License-Identifier: GPL-2.0 */
/*
 * When to ask a counter again, shared by the module and the tool. Nothing here
 * blocks: the caller does the waiting, and owns the state, which starts zeroed.
 */
#ifndef SBX_RETRY_H
#define SBX_RETRY_H

#include <linux/types.h>

/*
 * An answer such as "there is no such counter" is not authenticated, and one
 * flipped bit can make it. It counts once it has come this often in a row.
 */
#define SBX_RETRY_REPEATS	5
#define SBX_RETRY_FAILURES	5
#define SBX_RETRY_TRIES		10
/* Pauses double up to the last: 150 ms for five tries, and 550 ms for ten. */
#define SBX_RETRY_FIRST_MS	10
#define SBX_RETRY_LAST_MS	80

struct sbx_retry {
	unsigned int tries, failures, repeats;
	unsigned long answer;
};

/*
 * Notes a try that did not succeed. @answer tells one definite answer from
 * another, and is 0 for any other failure. Gives the milliseconds until the
 * next try, or 0 if there is none.
 */
static inline unsigned int sbx_retry_pause(struct sbx_retry *retry, unsigned long answer)
{
	unsigned int ms = SBX_RETRY_FIRST_MS << retry->tries++;

	if (answer != retry->answer)
		retry->repeats = 0;
	retry->answer = answer;
	if (answer)
		retry->repeats++;
	else
		retry->failures++;

	if (retry->repeats == SBX_RETRY_REPEATS || retry->failures == SBX_RETRY_FAILURES ||
	    retry->tries == SBX_RETRY_TRIES)
		return 0;
	return ms < SBX_RETRY_LAST_MS ? ms : SBX_RETRY_LAST_MS;
}

/* A busy TPM gets about three seconds in all, and the time that it asks for. */
#define SBX_TPM_PAUSES		6
#define SBX_TPM_FIRST_MS	50
/* Whoever is on the bus can ask for any time. */
#define SBX_TPM_MAX_RECOVERY_MS	30000

struct sbx_tpm_wait {
	unsigned int pauses, recovery_ms;
};

/*
 * Gives the milliseconds to wait for a busy TPM, or 0 to give up. @recovery_ms
 * is its TPM_PT_NV_WRITE_RECOVERY, or 0. One that is too long may be garbled,
 * so it earns a short pause and another question.
 */
static inline unsigned int sbx_tpm_pause(struct sbx_tpm_wait *wait, __u32 recovery_ms)
{
	if (wait->pauses == SBX_TPM_PAUSES)
		return 0;
	if (recovery_ms > SBX_TPM_MAX_RECOVERY_MS - wait->recovery_ms)
		recovery_ms = 0;
	wait->recovery_ms += recovery_ms;
	return recovery_ms + (SBX_TPM_FIRST_MS << wait->pauses++);
}

#endif
