// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/interrupt.h"
#include "core/mapping/fault.h"
#include "core/mapping/job.h"
#include "core/mapping/turn.h"
#include "metadata/disk/refusal.h"

#define FIRST_PAUSE_US	5000
#define LAST_PAUSE_US	250000
/* The module tries again without end, but a command must not wait for that. */
#define MAX_ERRORS	3

static const struct reason common_reasons[] = {
	{ SBX_ENOCRYPT, STATUS_USAGE, "this kernel lacks that cipher" },
	{ EIO, STATUS_USAGE, "the change could not be committed and sealed (see dmesg)" },
	{}
};

static const struct reason *find_reason(const struct reason *reason, int error)
{
	while (reason && reason->error && reason->error != error)
		reason++;
	return reason && reason->error ? reason : NULL;
}

/* The module gives EIO for any trouble with its drive or its counter. */
static const char *find_fault(const struct mapping *mapping, char text[FAULT_TEXT])
{
	struct mapping now = *mapping;

	return failed(mapping_refresh(&now)) ? NULL : fault_cause(&now, text);
}

struct error *job_order(const struct mapping *mapping, const struct reason *reasons,
			const char *format, ...)
{
	const struct reason *reason;
	char message[128], text[FAULT_TEXT];
	const char *cause;
	va_list args;
	int error;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	error = mapping_send(mapping, NULL, "%s", message);
	if (!error)
		return NULL;
	cause = error == EIO ? find_fault(mapping, text) : NULL;
	if (cause)
		return fail(STATUS_USAGE,
			    "%s refuses `%s`: the change could not be committed, as %s.",
			    mapping->name, message, cause);
	reason = find_reason(reasons, error) ?: find_reason(common_reasons, error);
	if (reason)
		return fail(reason->status, "%s refuses `%s`: %s.", mapping->name, message,
			    reason->text);
	return fail_errno(error, "%s refuses `%s` (see dmesg)", mapping->name, message);
}

void job_progress(const struct mapping *mapping, uint64_t *done, uint64_t *total)
{
	char text[FIELD_SIZE];

	mapping_field(mapping, "progress", text);
	if (sscanf(text, "%" SCNu64 "/%" SCNu64, done, total) != 2)
		*done = *total = 0;
}

static void show_progress(const struct mapping *mapping, progress_fn *progress)
{
	char job[FIELD_SIZE];
	uint64_t done, total;

	mapping_field(mapping, "job", job);
	job_progress(mapping, &done, &total);
	progress(job, done * SECTOR_SIZE, total * SECTOR_SIZE);
}

static struct error *give_up(const struct mapping *mapping)
{
	char text[FAULT_TEXT];
	const char *cause = fault_cause(mapping, text);

	return fail(STATUS_DEVICE,
		    "The background work on %s keeps failing%s%s. It will go on trying.",
		    mapping->name, cause ? ", as " : " ", cause ?: "(see dmesg)");
}

struct error *job_wait(struct mapping *mapping, bool (*busy)(const struct mapping *mapping),
		       bool writes, progress_fn *progress)
{
	uint64_t errors = mapping_number(mapping, "job_errors");
	unsigned int pause = FIRST_PAUSE_US;
	struct error *err;

	turn_end();
	for (;;) {
		err = mapping_refresh(mapping);
		if (!err && writes && !mapping->status.suspended)
			err = mapping_need_running(mapping, true);
		if (err || (!mapping->status.suspended && !busy(mapping)))
			return err;
		if (mapping_number(mapping, "job_errors") >= errors + MAX_ERRORS)
			return give_up(mapping);
		show_progress(mapping, progress);
		usleep(pause);
		progress(NULL, 0, 0);
		if (pause < LAST_PAUSE_US)
			pause *= 2;
		if (interrupt_is_pending())
			return fail(STATUS_USAGE, "Interrupted.");
	}
}

struct error *job_wait_for_sweep(struct mapping *mapping,
				 bool (*busy)(const struct mapping *mapping), const char *fate,
				 progress_fn *progress)
{
	uint64_t skips = mapping_number(mapping, "job_skips");
	struct error *err = job_wait(mapping, busy, true, progress);

	if (!err && mapping_number(mapping, "job_skips") != skips)
		warning("%s has damaged flakes, which may %s. See `strongbox verify`.",
			mapping->name, fate);
	return err;
}
