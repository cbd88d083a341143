// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "core/base/error.h"
#include "counters/retry.h"

void retry_start(struct retry *retry)
{
	*retry = (struct retry){ .muted = report_mute(true) };
}

static bool is_last_chance(struct sbx_retry so_far)
{
	return !sbx_retry_pause(&so_far, 0);
}

bool retry_again(struct retry *retry, int *status, unsigned long answer)
{
	unsigned int pause_ms = 0;

	if (*status || answer)
		pause_ms = sbx_retry_pause(&retry->so_far, *status ? 0 : answer);
	if (pause_ms) {
		report_mute(retry->muted || !is_last_chance(retry->so_far));
		usleep(pause_ms * 1000);
		return true;
	}
	report_mute(retry->muted);
	if (!*status && answer && retry->so_far.repeats < SBX_RETRY_REPEATS)
		*status = fail(STATUS_COUNTER, "The counter's answers keep changing.");
	return false;
}
