// SPDX-License-Identifier: GPL-2.0
/* strongbox verify. */
#include <inttypes.h>

#include "cli/output.h"
#include "cli/verbs.h"
#include "core/verify.h"

static void print_ranges(struct json_object *ranges)
{
	size_t i;

	for (i = 0; i < json_object_array_length(ranges); i++) {
		struct json_object *range = json_object_array_get_idx(ranges, i);

		printf("%" PRIu64 " %" PRIu64 "\n", facts_get_number(range, "sector"),
		       facts_get_number(range, "sectors"));
	}
}

static struct error *run_verify(char **operands)
{
	struct json_object *record = facts_record();
	struct findings findings = { .ranges = facts_add(record, "bad", facts_list()) };
	struct error *err;

	err = verify_volume(operands[0], &findings, output_progress);
	if (err)
		goto out;
	facts_flag(record, "complete", !findings.overflowed && !findings.unfinished);
	if (option(OPT_JSON))
		output_print(record);
	else
		print_ranges(findings.ranges);
	fflush(stdout);
	err = verify_conclude(&findings);
out:
	json_object_put(record);
	return err;
}

const struct verb verb_verify = {
	.name = "verify",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "read everything, and list the bad sectors",
	.options = OPTIONS(OPT_JSON),
	.run = run_verify,
};
