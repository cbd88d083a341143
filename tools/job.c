// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <unistd.h>

#include "interrupt.h"
#include "job.h"
#include "options.h"
#include "text.h"

#define FIRST_PAUSE_US	5000
#define LAST_PAUSE_US	250000

void job_progress(const struct mapping *mapping, uint64_t *done, uint64_t *total)
{
	char text[FIELD_SIZE];

	mapping_field(mapping, "progress", text);
	if (sscanf(text, "%" SCNu64 "/%" SCNu64, done, total) != 2)
		*done = *total = 0;
}

static void show_progress(const struct mapping *mapping)
{
	char job[FIELD_SIZE], done_text[SIZE_TEXT], total_text[SIZE_TEXT];
	uint64_t done, total;

	mapping_field(mapping, "job", job);
	job_progress(mapping, &done, &total);
	fprintf(stderr, "\r\033[K%s: %.1f%%, %s of %s", job, total ? 100.0 * done / total : 0,
		print_size(done_text, done * SECTOR_SIZE), print_size(total_text, total * SECTOR_SIZE));
}

static bool is_running(const struct mapping *mapping, const char *job)
{
	return job ? mapping_field_is(mapping, "job", job) : !mapping_field_is(mapping, "job", "none");
}

int job_wait(struct mapping *mapping, const char *job)
{
	bool terminal = isatty(STDERR_FILENO) && !option(OPT_BATCH_MODE);
	unsigned int pause = FIRST_PAUSE_US;
	int status = mapping_refresh(mapping);

	while (!status && is_running(mapping, job)) {
		/* A job that writes stays listed, but never ends, once the volume has failed. */
		if (!job && !mapping->status.suspended)
			status = mapping_need_running(mapping, true);
		if (status)
			break;
		if (terminal)
			show_progress(mapping);
		usleep(pause);
		if (terminal)
			fputs("\r\033[K", stderr);
		if (pause < LAST_PAUSE_US)
			pause *= 2;
		status = interrupt_is_pending() ? fail(STATUS_USAGE, "Interrupted.") :
						  mapping_refresh(mapping);
	}
	return status;
}
