/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Errors. Throughout the tool, a function that can fail returns NULL or an error,
 * which the caller then owns: it returns, reports or frees it. Whoever first
 * meets a failure words it, and callers may add advice. Nothing here prints.
 */
#ifndef TOOLS_CORE_BASE_ERROR_H
#define TOOLS_CORE_BASE_ERROR_H

#include <stdbool.h>

#include "core/base/util.h"

/* The exit code. 0 to 5 are cryptsetup's. */
enum status {
	STATUS_OK,
	STATUS_USAGE,		/* wrong parameters, or any other error */
	STATUS_DENIED,		/* no permission, or a wrong passphrase or key */
	STATUS_MEMORY,
	STATUS_DEVICE,		/* scripts format on this: never for a fault that may hide a volume */
	STATUS_BUSY,		/* already exists, or in use */
	STATUS_ROLLBACK,
	STATUS_COUNTER,		/* missing or reset */
	STATUS_DAMAGED,
	STATUS_TOO_NEW,
	STATUS_READ_ONLY,	/* these two only from `health` */
	STATUS_DRIVE_FAILING,
};

/* What a caller must be able to tell from other errors of the same status. */
enum cause {
	CAUSE_OTHER,
	CAUSE_WRONG_KEY, /* the passphrase or master key was tried, and is not the volume's */
	CAUSE_BAD_KEY_FILE, /* it could not be tried: its file is missing, or of a wrong size */
	CAUSE_NEEDS_PIN, /* a token could not be tried without one */
	CAUSE_NO_INPUT, /* the input ended before a passphrase */
	CAUSE_COUNTER_GONE, /* the hardware keeps saying that it has no such counter */
	CAUSE_SILENT, /* the hardware has had its time to answer, and has not */
	CAUSE_UNUSED, /* it shows no counters, as it would before the first is made */
	CAUSE_BAD_METADATA, /* the module cannot load the commit that it chose */
	CAUSE_FOREIGN, /* the drive has the signature of something else */
	CAUSE_UNREADABLE, /* the drive has failed a read, so what it holds is not known */
	CAUSE_NO_LOCKS, /* the file cannot be locked, and waiting would not help */
	CAUSE_NO_KEYRING, /* the kernel has none, or keeps this process from it */
	CAUSE_NO_DEVMAPPER, /* device-mapper is not loaded, or is out of this process's reach */
	CAUSE_AMBIGUOUS, /* two drives have that UUID or label */
	CAUSE_NO_LEDGER, /* there is nowhere to remember volumes; see trust/ledger.h */
	CAUSE_NO_EXPANSION, /* the volume's records have no room for the crypt's expansion bytes */
	CAUSE_NO_PART, /* this build leaves out a part; see parts.h */
};

struct error {
	enum status status;
	enum cause cause;
	char *message;		/* lines of whole sentences, with no final newline */
};

#define NEW_ERROR __attribute__((warn_unused_result, returns_nonnull))

struct error *fail(enum status status, const char *format, ...) PRINTF(2) NEW_ERROR;
/* Adds ": <the errno's text>." and picks the status from @error, which is positive. */
struct error *fail_errno(int error, const char *format, ...) PRINTF(2) NEW_ERROR;
struct error *fail_memory(void) NEW_ERROR;

/* These change @err and return it. NULL stays NULL. */
struct error *error_add(struct error *err, const char *format, ...) PRINTF(2);	/* a line */
struct error *error_set_status(struct error *err, enum status status);
struct error *error_set_cause(struct error *err, enum cause cause);
/* Passes the message on as a remark now, and leaves it empty. For work that goes on. */
struct error *error_report(struct error *err);

/* The lines of both, with the status and cause of the first that is not NULL. */
struct error *error_join(struct error *first, struct error *second);

static inline bool error_is(const struct error *err, enum cause cause)
{
	return err && err->cause == cause;
}

/* NULL is allowed. */
void error_free(struct error *err);
/* Frees @err, for a caller who wants to know only whether there was one. */
bool failed(struct error *err);
/* Reports @err and exits. Only for want of memory, or a broken libcrypto. */
_Noreturn void error_fatal(struct error *err);

#endif
