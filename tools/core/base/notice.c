// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/notice.h"

static void (*the_listener)(enum notice kind, const char *text);

void notice_listen(void (*listener)(enum notice kind, const char *text))
{
	the_listener = listener;
}

void notify(enum notice kind, const char *text)
{
	if (the_listener)
		the_listener(kind, text);
}

static void notify_formatted(enum notice kind, const char *format, va_list args)
{
	char *text;

	if (vasprintf(&text, format, args) < 0) {
		notify(NOTICE_REMARK, fail_memory()->message);
		return;
	}
	notify(kind, text);
	free(text);
}

void warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	notify_formatted(NOTICE_WARNING, format, args);
	va_end(args);
}

void warning_from(struct error *err)
{
	if (err)
		notify(NOTICE_WARNING, err->message);
	error_free(err);
}

void remark(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	notify_formatted(NOTICE_REMARK, format, args);
	va_end(args);
}

void inform(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	notify_formatted(NOTICE_SUCCESS, format, args);
	va_end(args);
}
