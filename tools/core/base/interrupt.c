// SPDX-License-Identifier: GPL-2.0
#include <signal.h>

#include "core/base/interrupt.h"
#include "core/base/util.h"

static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };

/* Blocked, not caught: a handler would make the kernel's waits return early. */
void interrupt_defer(void)
{
	sigset_t set;
	size_t i;

	sigemptyset(&set);
	for (i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&set, signals[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

bool interrupt_is_pending(void)
{
	struct sigaction action;
	sigset_t set;
	size_t i;

	sigpending(&set);
	for (i = 0; i < ARRAY_SIZE(signals); i++) {
		/* A blocked signal is queued even if it is ignored, as under nohup. */
		if (sigismember(&set, signals[i]) && !sigaction(signals[i], NULL, &action) &&
		    action.sa_handler != SIG_IGN)
			return true;
	}
	return false;
}
