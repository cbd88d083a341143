// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "core/base/text.h"
#include "slots/library.h"

static char complaint[256];

static void keep_complaint(int level, const char *message, void *unused)
{
	(void)unused;
	if (level == CRYPT_LOG_ERROR)
		snprintf(complaint, sizeof(complaint), "%.*s", (int)strcspn(message, "\n"), message);
}

void library_listen(void)
{
	crypt_set_log_callback(NULL, keep_complaint, NULL);
	complaint[0] = '\0';
}

const char *library_complaint(void)
{
	return complaint;
}

struct error *library_fail(int result, const char *what)
{
	char shown[ESCAPED_SIZE(sizeof(complaint))];

	if (!complaint[0])
		return fail_errno(-result, "%s", what);
	print_escaped(shown, complaint, sizeof(complaint));
	complaint[0] = '\0';
	return fail(result == -ENOMEM ? STATUS_MEMORY : STATUS_USAGE, "%s: %s", what, shown);
}
