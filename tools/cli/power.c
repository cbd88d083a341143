// SPDX-License-Identifier: GPL-2.0
/* The command strongbox-power. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/notice.h"
#include "power/power.h"

static void print_notice(enum notice kind, const char *text)
{
	if (kind != NOTICE_SUCCESS)
		fprintf(stderr, "%s%s\n", kind == NOTICE_WARNING ? "Warning: " : "", text);
}

static void print_switch(const char *source, const char *name, const char *crypt)
{
	printf("On %s: %s writes with %s.\n", source, name, crypt);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	const struct power_request request = {
		.config = secure_getenv("STRONGBOX_POWER_CONF") ?: "/etc/strongbox-power.conf",
		.supplies = secure_getenv("STRONGBOX_POWER_SUPPLIES") ?: "/sys/class/power_supply",
		.only_check = argc == 2 && !strcmp(argv[1], "--check"),
		.switched = print_switch,
	};

	if (argc > 1 && !request.only_check) {
		fprintf(stderr, "Usage: %s [--check]. It reads %s.\n",
			basename(argv[0]), request.config);
		return EXIT_FAILURE;
	}
	notice_listen(print_notice);
	return failed(power_apply(&request)) ? EXIT_FAILURE : EXIT_SUCCESS;
}
