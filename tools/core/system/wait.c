// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/system/wait.h"

#define TICK_US		250000
#define SILENT_TICKS	20
#define WATCHER_STACK	(256 * KIB)

#define FIRST_PAUSE_US	500
#define LAST_PAUSE_US	20000
/* What ends this soon is worth finishing, even after a signal. */
#define GRACE_MS	1000

/* The lock protects all of it. */
static struct {
	pthread_mutex_t lock;
	bool is_watched;
	unsigned int depth, ticks;
	bool has_answered;	/* a signal */
	char what[PATH_MAX];
} now = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void tick(void)
{
	char text[sizeof(now.what) + 32];

	if (++now.ticks == SILENT_TICKS) {
		snprintf(text, sizeof(text), "Waiting for %s.", now.what);
		notify(NOTICE_REMARK, text);
	}
	if (now.ticks < SILENT_TICKS)
		return;
	if (now.has_answered) {
		interrupt_heed_another();
	} else if (interrupt_acknowledge()) {
		notify(NOTICE_REMARK,
		       "Stopping once that has ended. Another signal stops this half-way.");
		now.has_answered = true;
	}
}

static void *watch(void *unused)
{
	for (;;) {
		usleep(TICK_US);
		pthread_mutex_lock(&now.lock);
		if (now.depth)
			tick();
		pthread_mutex_unlock(&now.lock);
	}
	return unused;
}

/* It starts with every signal blocked, so that none goes to it. */
static bool start_watcher(void)
{
	pthread_attr_t attributes;
	sigset_t all, former;
	pthread_t thread;
	int error;

	if (pthread_attr_init(&attributes))
		return false;
	pthread_attr_setstacksize(&attributes, WATCHER_STACK);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &former);
	error = pthread_create(&thread, &attributes, watch, NULL);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	pthread_attr_destroy(&attributes);
	return !error;
}

void wait_begin(const char *format, ...)
{
	va_list args;

	pthread_mutex_lock(&now.lock);
	if (!now.depth++) {
		va_start(args, format);
		vsnprintf(now.what, sizeof(now.what), format, args);
		va_end(args);
		now.ticks = 0;
	}
	if (!now.is_watched)
		now.is_watched = start_watcher();
	pthread_mutex_unlock(&now.lock);
}

void wait_end(void)
{
	pthread_mutex_lock(&now.lock);
	now.depth--;
	pthread_mutex_unlock(&now.lock);
}

static uint64_t clock_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000ULL + time.tv_nsec / 1000000;
}

bool wait_again(struct patience *patience)
{
	if (!patience->pause_us)
		patience->start_ms = clock_ms();
	patience->waited_ms = clock_ms() - patience->start_ms;
	if (patience->waited_ms >= patience->seconds * 1000ULL ||
	    (patience->waited_ms >= GRACE_MS && interrupt_is_pending()))
		return false;
	patience->pause_us = MIN(2 * patience->pause_us ?: FIRST_PAUSE_US, LAST_PAUSE_US);
	usleep(patience->pause_us);
	return true;
}
