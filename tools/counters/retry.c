// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "counters/retry.h"

bool retry_again(struct sbx_retry *retry, struct error **err, unsigned long answer)
{
	unsigned int pause_ms = 0;

	if (*err || answer)
		pause_ms = sbx_retry_pause(retry, *err ? 0 : answer);
	if (pause_ms) {
		error_free(*err);
		*err = NULL;
		usleep(pause_ms * 1000);
		return true;
	}
	if (!*err && answer && retry->repeats < SBX_RETRY_REPEATS)
		*err = fail(STATUS_COUNTER, "The counter's answers keep changing.");
	return false;
}
