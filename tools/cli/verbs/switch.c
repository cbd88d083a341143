// SPDX-License-Identifier: GPL-2.0
/* strongbox switch: Forward switching. */
#include <errno.h>
#include <string.h>

#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "core/base/interrupt.h"
#include "core/base/util.h"
#include "core/mapping/job.h"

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
	return options_exclude(OPT_CONVERGE, OPT_NO_CONVERGE);
}

/* The status shows the most urgent job, so any of these may hide the sweep or its erasure. */
static bool is_converging(const struct mapping *mapping)
{
	static const char *const jobs[] = { "pin", "drop", "fill", "converge", "erase" };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		if (mapping_field_is(mapping, "job", jobs[i]))
			return true;
	return false;
}

static int set_policy(const struct mapping *mapping, const char *crypt)
{
	const char *when = option(OPT_FORWARD);
	bool off = when && !strcmp(when, "off");
	char before[FIELD_SIZE];
	int status;

	/* Off comes first, or I/O between the two messages could re-cipher data after all. */
	mapping_field(mapping, "forward", before);
	status = off ? job_order(mapping, NULL, "forward off") : 0;
	if (status)
		return status;
	status = job_order(mapping, reasons, "crypt %s", crypt);
	if (status && off)
		job_order(mapping, NULL, "forward %s", before);
	if (!status && when && !off)
		status = job_order(mapping, NULL, "forward %s", when);
	return status;
}

static int run(char **operands)
{
	struct mapping mapping;
	unsigned int id;
	int status;

	status = check_options() ?: find_crypt(operands[1], &id) ?:
		 mapping_claim(&mapping, operands[0]) ?: mapping_need_running(&mapping, true);
	if (status)
		return status;
	interrupt_defer();
	/* A sweep follows the active crypt, so it must have stopped before that changes. */
	status = option(OPT_NO_CONVERGE) ? job_order(&mapping, NULL, "converge stop") : 0;
	status = status ?: set_policy(&mapping, operands[1]);
	if (!status && option(OPT_CONVERGE))
		status = job_order(&mapping, NULL, "converge start");
	if (!status && option(OPT_WAIT))
		status = job_wait_for_sweep(&mapping, is_converging, "keep their old crypt");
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
	.options = OPTIONS(OPT_FORWARD, OPT_CONVERGE, OPT_NO_CONVERGE, OPT_WAIT),
	.run = run,
};
