// SPDX-License-Identifier: GPL-2.0
/* strongbox switch: Forward switching. */
#include <errno.h>
#include <string.h>

#include "crypt.h"
#include "job.h"
#include "verbs.h"

static const struct reason reasons[] = {
	{ EMSGSIZE, STATUS_USAGE, NO_EXPANSION_ROOM },
	{}
};

static int check_options(void)
{
	const char *when = option(OPT_FORWARD) ?: "off";

	if (strcmp(when, "off") && strcmp(when, "write") && strcmp(when, "read") &&
	    strcmp(when, "reread"))
		return fail(STATUS_USAGE, "--forward takes off, write, read or reread.");
	if (option(OPT_WAIT) && !option(OPT_CONVERGE))
		return fail(STATUS_USAGE, "Without --converge there is nothing to --wait for.");
	return 0;
}

/* Converging ends with an erasure, and every job but a scrub may come before that. */
static bool is_converging(const struct mapping *mapping)
{
	return !mapping_field_is(mapping, "job", "none") &&
	       !mapping_field_is(mapping, "job", "scrub");
}

static int run(char **operands)
{
	struct mapping mapping;
	unsigned int id;
	int status;

	/* The crypt comes first: it may be refused, and then nothing has changed. */
	status = check_options() ?: find_crypt(operands[1], &id) ?:
		 mapping_find(&mapping, operands[0]) ?: mapping_need_running(&mapping, true) ?:
		 job_order(&mapping, reasons, "crypt %s", operands[1]);
	if (!status && option(OPT_FORWARD))
		status = job_order(&mapping, NULL, "forward %s", option(OPT_FORWARD));
	if (!status && option(OPT_CONVERGE))
		status = job_order(&mapping, NULL, "converge start");
	if (!status && option(OPT_WAIT))
		status = job_wait(&mapping, is_converging, true);
	if (!status)
		inform("New writes to %s use %s.", mapping.name, operands[1]);
	return status;
}

const struct verb verb_switch = {
	.name = "switch",
	.operands = "NAME CRYPT",
	.least = 2,
	.most = 2,
	.summary = "use another crypt from now on",
	.options = OPTIONS(OPT_FORWARD, OPT_CONVERGE, OPT_WAIT),
	.run = run,
};
