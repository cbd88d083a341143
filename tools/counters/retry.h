/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Asking a counter again, by the module's rules. Of the tries that fail, only
 * the last says why.
 *
 *	retry_start(&retry);
 *	do {
 *		status = ask(&answer);
 *	} while (retry_again(&retry, &status, answer));
 */
#ifndef TOOLS_COUNTERS_RETRY_H
#define TOOLS_COUNTERS_RETRY_H

#include "core/base/util.h"
#include "rpmb/retry.h"

struct retry {
	struct sbx_retry so_far;
	bool muted;	/* before the first try */
};

void retry_start(struct retry *retry);
/*
 * Waits, if there is to be another try. With a @status of 0, an @answer other
 * than 0 is one that a garbled reply could have given. It stands if the loop
 * ends with that status still 0.
 */
bool retry_again(struct retry *retry, int *status, unsigned long answer);

#endif
