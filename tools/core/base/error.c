// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/notice.h"

/* Stands in for an error that there is no memory for. Never changed or freed. */
static struct error no_memory = { .status = STATUS_MEMORY, .message = "Out of memory." };

static bool is_changeable(const struct error *err)
{
	return err && err != &no_memory;
}

static struct error *new_error(enum status status, const char *format, va_list args)
{
	struct error *err = calloc(1, sizeof(*err));

	if (!err || vasprintf(&err->message, format, args) < 0) {
		free(err);
		return &no_memory;
	}
	err->status = status;
	return err;
}

struct error *fail(enum status status, const char *format, ...)
{
	struct error *err;
	va_list args;

	va_start(args, format);
	err = new_error(status, format, args);
	va_end(args);
	return err;
}

static enum status status_of_errno(int error)
{
	switch (error) {
	case EACCES:
	case EPERM:
		return STATUS_DENIED;
	case ENOMEM:
		return STATUS_MEMORY;
	case EBUSY:
	case EEXIST:
	case ETXTBSY:
		return STATUS_BUSY;
	default:
		return STATUS_USAGE;
	}
}

struct error *fail_errno(int error, const char *format, ...)
{
	struct error *start, *err;
	va_list args;

	va_start(args, format);
	start = new_error(status_of_errno(error), format, args);
	va_end(args);
	if (!is_changeable(start))
		return start;
	err = fail(start->status, "%s: %s.", start->message, strerror(error));
	error_free(start);
	return err;
}

struct error *fail_memory(void)
{
	return &no_memory;
}

struct error *error_join(struct error *first, struct error *second)
{
	char *both;

	if (!first)
		return second;
	if (is_changeable(first) && second && *second->message &&
	    asprintf(&both, "%s%s%s", first->message, *first->message ? "\n" : "",
		     second->message) >= 0) {
		free(first->message);
		first->message = both;
	}
	error_free(second);
	return first;
}

struct error *error_add(struct error *err, const char *format, ...)
{
	va_list args;

	if (!err)
		return NULL;
	va_start(args, format);
	err = error_join(err, new_error(err->status, format, args));
	va_end(args);
	return err;
}

struct error *error_set_status(struct error *err, enum status status)
{
	if (is_changeable(err))
		err->status = status;
	return err;
}

struct error *error_set_cause(struct error *err, enum cause cause)
{
	if (is_changeable(err))
		err->cause = cause;
	return err;
}

struct error *error_report(struct error *err)
{
	if (err && *err->message)
		notify(NOTICE_REMARK, err->message);
	if (is_changeable(err))
		*err->message = '\0';
	return err;
}

void error_free(struct error *err)
{
	if (!is_changeable(err))
		return;
	free(err->message);
	free(err);
}

bool failed(struct error *err)
{
	bool was_error = err;

	error_free(err);
	return was_error;
}

void error_fatal(struct error *err)
{
	exit(error_report(err)->status);
}
