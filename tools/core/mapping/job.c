// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/advice.h"
#include "core/base/interrupt.h"
#include "core/base/text.h"
#include "core/mapping/fault.h"
#include "core/mapping/job.h"
#include "core/mapping/turn.h"
#include "core/system/wait.h"
#include "metadata/disk/refusal.h"

#define FIRST_PAUSE_US	5000
#define LAST_PAUSE_US	250000
/* The module tries again without end, but a command must not wait for that. */
#define MAX_ERRORS	3

struct watch {
	uint64_t errors;	/* before the wait */
	unsigned int pause;
	bool has_ended;
};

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

static struct error *explain(const struct mapping *mapping, const struct reason *reasons,
			     const char *message, int error)
{
	const struct reason *reason;
	char text[FAULT_TEXT];
	const char *cause;

	if (!error)
		return NULL;
	cause = error == EIO ? find_fault(mapping, text) : NULL;
	if (cause)
		return fail(STATUS_USAGE,
			    "%s refuses `%s`: the change could not be committed, as %s.",
			    mapping->name, message, cause);
	reason = find_reason(reasons, error) ?: find_reason(common_reasons, error);
	if (reason)
		return error_set_cause(fail(reason->status, "%s refuses `%s`: %s.", mapping->name,
					    message, reason->text),
				       error == EMSGSIZE ? CAUSE_NO_EXPANSION : CAUSE_OTHER);
	return fail_errno(error, "%s refuses `%s` (see dmesg)", mapping->name, message);
}

struct error *job_order(const struct mapping *mapping, const struct reason *reasons,
			const char *format, ...)
{
	char message[DEVMAPPER_LINE];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	return explain(mapping, reasons, message, mapping_send(mapping, NULL, "%s", message));
}

struct error *job_order_with_key(const struct mapping *mapping, const struct reason *reasons,
				 const char *message, const uint8_t key[SBX_KEY_SIZE])
{
	char hex[HEX_SIZE(SBX_KEY_SIZE)];
	int error = mapping_send(mapping, NULL, "%s %s", message, print_hex(hex, key, SBX_KEY_SIZE));

	explicit_bzero(hex, sizeof(hex));
	return explain(mapping, reasons, message, error);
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

static uint64_t sectors_done(const struct mapping *mapping)
{
	uint64_t done, total;

	job_progress(mapping, &done, &total);
	return done;
}

/* Time spent running does not count. */
static struct error *bear_suspension(const struct mapping *mapping, struct patience *patience)
{
	if (!mapping->status.suspended)
		*patience = (struct patience){ .seconds = WAIT_LOCK_SECONDS };
	else if (!wait_again(patience) && !interrupt_is_pending())
		return mapping_need_running(mapping, false);
	return NULL;
}

/* Returns once the job has moved on or ended. Only standing still is remarked on. */
static struct error *watch(struct mapping *mapping, bool (*busy)(const struct mapping *mapping),
			   bool writes, progress_fn *progress, struct watch *state)
{
	struct patience patience = { .seconds = WAIT_LOCK_SECONDS };
	uint64_t done = sectors_done(mapping);
	struct error *err;

	do {
		err = mapping_refresh(mapping);
		if (!err && writes && !mapping->status.suspended)
			err = mapping_need_running(mapping, true);
		if (!err)
			err = bear_suspension(mapping, &patience);
		state->has_ended = !mapping->status.suspended && !busy(mapping);
		if (err || state->has_ended)
			return err;
		if (mapping_number(mapping, "job_errors") >= state->errors + MAX_ERRORS)
			return give_up(mapping);
		if (progress)
			show_progress(mapping, progress);
		usleep(state->pause);
		if (progress)
			progress(NULL, 0, 0);
		if (state->pause < LAST_PAUSE_US)
			state->pause *= 2;
		if (interrupt_is_pending())
			return fail(STATUS_USAGE, "Interrupted.");
	} while (sectors_done(mapping) == done);
	return NULL;
}

struct error *job_wait(struct mapping *mapping, bool (*busy)(const struct mapping *mapping),
		       bool writes, progress_fn *progress)
{
	struct watch state = { mapping_number(mapping, "job_errors"), FIRST_PAUSE_US, false };
	struct error *err = NULL;

	turn_end();
	while (!err && !state.has_ended) {
		wait_begin("the background work on %s, which is suspended or held up", mapping->name);
		err = watch(mapping, busy, writes, progress, &state);
		wait_end();
	}
	return err;
}

struct error *job_wait_for_sweep(struct mapping *mapping,
				 bool (*busy)(const struct mapping *mapping), const char *fate,
				 progress_fn *progress)
{
	uint64_t skips = mapping_number(mapping, "job_skips");
	struct error *err = job_wait(mapping, busy, true, progress);

	if (err || mapping_number(mapping, "job_skips") == skips)
		return err;
	err = fail(STATUS_DAMAGED, "%s has damaged flakes, which may %s.", mapping->name, fate);
	warning_from(advise(err, "To list them", "strongbox verify %s", mapping->name));
	return NULL;
}
