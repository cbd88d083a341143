/* SPDX-License-Identifier: GPL-2.0 */
/* Waiting for something outside the tool. No wait is silent, or deaf to signals. */
#ifndef TOOLS_CORE_SYSTEM_WAIT_H
#define TOOLS_CORE_SYSTEM_WAIT_H

#include "core/base/error.h"

/* Longer than the two minutes for which a volume may wait for its counter. */
#define WAIT_LOCK_SECONDS 180

/*
 * Around a call that may block. If it lasts, a thread remarks "Waiting for <text>.", and
 * answers a signal that interrupt_defer() holds back: a second one then ends the process.
 * Pairs may nest, and the outermost is the one that is named.
 */
void wait_begin(const char *format, ...) PRINTF(1);
void wait_end(void);

/* For a loop that polls. Start with only @seconds set. */
struct patience {
	unsigned int seconds;
	unsigned int pause_us;
	uint64_t start_ms, waited_ms;
};

/* Sleeps a little. False once the time is up, or a signal has come and a second has passed. */
bool wait_again(struct patience *patience);

#endif
