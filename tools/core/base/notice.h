/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How the core and the parts reach the user, since they neither print nor prompt.
 * Notices go to one listener, and questions to callbacks that an operation takes.
 */
#ifndef TOOLS_CORE_BASE_NOTICE_H
#define TOOLS_CORE_BASE_NOTICE_H

#include "core/base/error.h"

enum notice {
	NOTICE_WARNING,		/* its text goes on from "Warning: " */
	NOTICE_REMARK,		/* such as what the work is waiting for */
	NOTICE_SUCCESS,		/* for those who ask to hear of it */
};

/* Texts have no final newline. Until there is a listener, they are dropped. */
void notice_listen(void (*listener)(enum notice kind, const char *text));
void notify(enum notice kind, const char *text);

/* One for each kind. */
void warning(const char *format, ...) PRINTF(1);
void remark(const char *format, ...) PRINTF(1);
void inform(const char *format, ...) PRINTF(1);

/* Passes on the text of @err as a warning, and frees it: a warning with advice. */
void warning_from(struct error *err);

/* States a risk, and fails unless the user takes it. */
typedef struct error *(confirm_fn)(const char *format, ...) PRINTF(1);
/* How many bytes of a long job are done. A @job of NULL takes that word back. */
typedef void progress_fn(const char *job, uint64_t done, uint64_t total);

#endif
