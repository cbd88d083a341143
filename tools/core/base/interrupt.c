// SPDX-License-Identifier: GPL-2.0
#include <signal.h>

#include "core/base/interrupt.h"
#include "core/base/util.h"

static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };

static sigset_t former_mask;
static bool is_deferring;

/* Blocked, not caught: a handler would make the kernel's waits return early. */
void interrupt_defer(void)
{
	sigset_t set;
	size_t i;

	if (is_deferring)
		return;
	sigemptyset(&set);
	for (i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&set, signals[i]);
	sigprocmask(SIG_BLOCK, &set, &former_mask);
	is_deferring = true;
}

void interrupt_allow(void)
{
	if (is_deferring)
		sigprocmask(SIG_SETMASK, &former_mask, NULL);
	is_deferring = false;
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
