/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Asking a counter again, by the module's rules. Of the tries that fail, only
 * the last one's error is kept.
 *
 *	struct sbx_retry retry = {};
 *
 *	do {
 *		err = ask(&answer);
 *	} while (retry_again(&retry, &err, answer));
 */
#ifndef TOOLS_COUNTERS_RETRY_H
#define TOOLS_COUNTERS_RETRY_H

#include "core/base/error.h"
#include "rpmb/retry.h"

/*
 * Waits, if there is to be another try. With no error, an @answer other than 0
 * is one that a garbled reply could have given. It stands if the loop ends with
 * still no error.
 */
bool retry_again(struct sbx_retry *retry, struct error **err, unsigned long answer);

#endif
