// SPDX-License-Identifier: GPL-2.0
/* strongbox verify: the module's scrub, and what it could not read. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output.h"
#include "cli/verbs.h"
#include "core/base/interrupt.h"
#include "core/base/text.h"
#include "core/mapping/job.h"

struct findings {
	struct json_object *ranges;
	uint64_t sectors;
	bool overflowed, unfinished;
};

/* Every other job goes first, and the status shows only the one that is running. */
static bool has_job(const struct mapping *mapping)
{
	return !mapping_field_is(mapping, "job", "none");
}

static int read_everything(struct mapping *mapping)
{
	int status;

	interrupt_defer();
	status = job_order(mapping, NULL, "scrub start");
	if (status)
		return status;
	status = job_wait(mapping, has_job, false);
	if (status)
		mapping_send(mapping, NULL, "scrub stop");
	return status;
}

static int collect(const struct mapping *mapping, struct findings *findings)
{
	struct json_object *range;
	uint64_t sector, sectors;
	char *list, *rest, *line;
	int error = mapping_send(mapping, &list, "scrub list");

	if (error)
		return fail_errno(error, "Cannot list the bad sectors of %s", mapping->name);
	for (rest = list; (line = strsep(&rest, "\n"));) {
		if (sscanf(line, "%" SCNu64 " %" SCNu64, &sector, &sectors) == 2) {
			range = output_append(findings->ranges, output_record());
			output_number(range, "sector", sector);
			output_number(range, "sectors", sectors);
			findings->sectors += sectors;
		} else if (!strcmp(line, "more")) {
			findings->overflowed = true;
		} else if (*line) {
			/* Whatever else the module has to say, it is not that all is well. */
			findings->unfinished = true;
		}
	}
	free(list);
	return 0;
}

static void print_ranges(struct json_object *ranges)
{
	size_t i;

	for (i = 0; i < json_object_array_length(ranges); i++) {
		struct json_object *range = json_object_array_get_idx(ranges, i);

		printf("%" PRIu64 " %" PRIu64 "\n", output_get_number(range, "sector"),
		       output_get_number(range, "sectors"));
	}
}

static int conclude(const struct mapping *mapping, const struct findings *findings)
{
	uint64_t bad_copies = mapping_number(mapping, "bad_copies");

	fflush(stdout);
	if (bad_copies)
		warning("%" PRIu64 " times since it was opened, %s has lost one copy of a block.",
			bad_copies, mapping->name);
	if (findings->unfinished)
		complain("The scrub of %s was stopped before its end.", mapping->name);
	if (findings->sectors)
		return fail(STATUS_DAMAGED,
			    "%s%" PRIu64 " sectors of %s cannot be read.\n"
			    "Rewriting them heals it, unless both copies of a tree node are lost.",
			    findings->overflowed ? "More than " : "", findings->sectors,
			    mapping->name);
	if (findings->unfinished)
		return STATUS_USAGE;
	inform("All of %s is authentic.", mapping->name);
	return 0;
}

static int run(char **operands)
{
	struct json_object *record = output_record();
	struct findings findings = { .ranges = output_add(record, "bad", output_list()) };
	struct mapping mapping;
	int status;

	status = mapping_claim(&mapping, operands[0]) ?: mapping_need_running(&mapping, false) ?:
		 read_everything(&mapping) ?: collect(&mapping, &findings);
	if (!status) {
		output_flag(record, "complete", !findings.overflowed && !findings.unfinished);
		if (option(OPT_JSON))
			output_print(record);
		else
			print_ranges(findings.ranges);
		status = conclude(&mapping, &findings);
	}
	json_object_put(record);
	return status;
}

const struct verb verb_verify = {
	.name = "verify",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "read everything, and list the bad sectors",
	.options = OPTIONS(OPT_JSON),
	.run = run,
};
