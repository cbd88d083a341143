/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Messages and exit codes. Throughout the tool, a function that returns int
 * gives 0 or an exit code, and whoever first meets a failure explains it.
 */
#ifndef TOOLS_CORE_BASE_ERROR_H
#define TOOLS_CORE_BASE_ERROR_H

#include <stdbool.h>
#include <stdio.h>

/* 0 to 5 are cryptsetup's. */
enum status {
	STATUS_OK,
	STATUS_USAGE,		/* wrong parameters, or any other error */
	STATUS_DENIED,		/* no permission, or a wrong passphrase or key */
	STATUS_MEMORY,
	STATUS_DEVICE,
	STATUS_BUSY,		/* already exists, or in use */
	STATUS_ROLLBACK,
	STATUS_COUNTER,		/* missing or reset */
	STATUS_DAMAGED,
	STATUS_TOO_NEW,
};

#define PRINTF(index) __attribute__((format(printf, index, index + 1)))

/* Messages are whole sentences with no final newline. These go to stderr. */
void complain(const char *format, ...) PRINTF(1);
void warning(const char *format, ...) PRINTF(1);
/* To stdout, and only with --verbose. */
void inform(const char *format, ...) PRINTF(1);

/* A macro, so that the compiler sees that the result is not 0. */
#define fail(status, ...) (complain(__VA_ARGS__), (int)(status))
/* Adds ": <the errno's text>." and picks the exit code from @error, which is positive. */
int fail_errno(int error, const char *format, ...) PRINTF(2);
int fail_memory(void);

void report_set_verbose(bool verbose);
/* Silences complain() around an attempt that may fail. Returns the former setting. */
bool report_mute(bool mute);

#endif
