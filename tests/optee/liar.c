// SPDX-License-Identifier: GPL-2.0
/*
 * The trusted application behind a hostile channel, which spoils its replies.
 * tests/guest/counters/optee.py says how, through a second function.
 */

#include <tee_internal_api.h>

static TEE_Result honest_invoke(void *session, uint32_t function, uint32_t types,
				TEE_Param parameters[TEE_NUM_PARAMS]);

#define TA_InvokeCommandEntryPoint honest_invoke
#include "honest.c"
#undef TA_InvokeCommandEntryPoint

#define SET_LIE 2

enum lie {
	TRUTH,		/* and keep the reply */
	FLIP,		/* a bit of the byte at @where */
	REPLAY,		/* the reply that was kept */
	FORGE,		/* the same, with the request's nonce */
	ECHO,		/* the request */
	DENY,
	LOSE,		/* the reply, after the request has had its effect */
	WITHHOLD,	/* an advance, and confirm it */
};

static uint32_t lie, where, after, count;
static struct sbx_tee_message kept;

TEE_Result TA_InvokeCommandEntryPoint(void *session, uint32_t function, uint32_t types,
				      TEE_Param parameters[TEE_NUM_PARAMS])
{
	struct sbx_tee_message *message = parameters[0].memref.buffer, request;
	enum lie now = after || !count ? TRUTH : lie;
	TEE_Result result;

	if (function == SET_LIE) {
		const uint32_t *words = (void *)message;

		lie = words[0];
		where = words[1];
		after = words[2];
		count = words[3];
		return TEE_SUCCESS;
	}
	if (after)
		after--;
	else if (count)
		count--;

	request = *message;
	if (now == WITHHOLD && request.code == SBX_TEE_ADVANCE) {
		message->code = SBX_TEE_ADVANCED;
		message->value++;
		return TEE_SUCCESS;
	}
	result = honest_invoke(session, function, types, parameters);
	if (now == TRUTH && lie == TRUTH && count)
		kept = *message;
	if (now == FLIP)
		((uint8_t *)message)[where] ^= 1;
	if (now == REPLAY || now == FORGE)
		*message = kept;
	if (now == FORGE)
		memcpy(message->nonce, request.nonce, sizeof(request.nonce));
	if (now == ECHO)
		*message = request;
	if (now == DENY)
		message->code = SBX_TEE_EMPTY;
	return now == LOSE ? TEE_ERROR_COMMUNICATION : result;
}
