// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "cli/confirm.h"
#include "cli/options.h"

int confirm(const char *format, ...)
{
	char answer[8];
	size_t length = 0;
	va_list args;
	char letter;

	if (option(OPT_BATCH_MODE) || !isatty(STDIN_FILENO))
		return 0;
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputs("\nAre you sure? (Type YES in capital letters): ", stderr);
	while (read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n') {
		if (length < sizeof(answer) - 1)
			answer[length++] = letter;
	}
	answer[length] = '\0';
	return strcmp(answer, "YES") ? fail(STATUS_USAGE, "Nothing was changed.") : 0;
}
