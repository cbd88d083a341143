// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "core/base/interrupt.h"
#include "core/base/util.h"

static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };

static sigset_t former_mask;
static atomic_bool is_deferring;
/* A signal that was taken off the queue, so that another can be told from it. */
static atomic_int acknowledged;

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
	pthread_sigmask(SIG_BLOCK, &set, &former_mask);
	is_deferring = true;
}

void interrupt_allow(void)
{
	if (!is_deferring)
		return;
	is_deferring = false;
	if (acknowledged)
		kill(getpid(), acknowledged);
	pthread_sigmask(SIG_SETMASK, &former_mask, NULL);
}

/* Gives the first, or 0, and makes it the only one in @set. */
static int find_pending(sigset_t *set)
{
	struct sigaction action;
	size_t i;

	sigpending(set);
	for (i = 0; is_deferring && i < ARRAY_SIZE(signals); i++) {
		/* A blocked signal is queued even if it is ignored, as under nohup. */
		if (sigismember(set, signals[i]) && !sigaction(signals[i], NULL, &action) &&
		    action.sa_handler != SIG_IGN) {
			sigemptyset(set);
			sigaddset(set, signals[i]);
			return signals[i];
		}
	}
	return 0;
}

bool interrupt_is_pending(void)
{
	sigset_t set;

	return find_pending(&set) || acknowledged;
}

/* A message that met a closed pipe is nobody's wish to stop half-way. */
static int find_sent(sigset_t *set)
{
	int signal = find_pending(set);

	return signal == SIGPIPE ? 0 : signal;
}

bool interrupt_acknowledge(void)
{
	sigset_t set;
	int signal = find_sent(&set);

	if (!signal)
		return false;
	acknowledged = signal;
	sigtimedwait(&set, NULL, &(struct timespec){});
	return true;
}

void interrupt_heed_another(void)
{
	sigset_t set;

	if (!find_sent(&set))
		return;
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
}
