// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "core/base/error.h"

static bool is_verbose, is_muted;

void report_set_verbose(bool verbose)
{
	is_verbose = verbose;
}

bool report_mute(bool mute)
{
	bool former = is_muted;

	is_muted = mute;
	return former;
}

void complain(const char *format, ...)
{
	va_list args;

	if (is_muted)
		return;
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
}

void warning(const char *format, ...)
{
	va_list args;

	fputs("Warning: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
}

void inform(const char *format, ...)
{
	va_list args;

	if (!is_verbose)
		return;
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

int fail_errno(int error, const char *format, ...)
{
	va_list args;

	if (!is_muted) {
		va_start(args, format);
		vfprintf(stderr, format, args);
		va_end(args);
		fprintf(stderr, ": %s.\n", strerror(error));
	}
	switch (error) {
	case EACCES:
	case EPERM:
		return STATUS_DENIED;
	case ENOMEM:
		return STATUS_MEMORY;
	case ENODEV:
	case ENXIO:
	case ENOTBLK:
		return STATUS_DEVICE;
	case EBUSY:
	case EEXIST:
	case ETXTBSY:
		return STATUS_BUSY;
	default:
		return STATUS_USAGE;
	}
}

int fail_memory(void)
{
	return fail(STATUS_MEMORY, "Out of memory.");
}
