// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/interrupt.h"
#include "core/verify.h"

/* Every other job goes first, and the status shows only the one that is running. */
static bool has_job(const struct mapping *mapping)
{
	return !mapping_field_is(mapping, "job", "none");
}

static struct error *read_everything(struct mapping *mapping, progress_fn *progress)
{
	struct error *err;

	interrupt_defer();
	err = job_order(mapping, NULL, "scrub start");
	if (err)
		return err;
	err = job_wait(mapping, has_job, false, progress);
	if (err)
		mapping_send(mapping, NULL, "scrub stop");
	return err;
}

static struct error *collect(const struct mapping *mapping, struct findings *findings)
{
	struct json_object *range;
	uint64_t sector, sectors;
	char *list, *rest, *line;
	int error = mapping_send(mapping, &list, "scrub list");

	if (error)
		return fail_errno(error, "Cannot list the bad sectors of %s", mapping->name);
	for (rest = list; (line = strsep(&rest, "\n"));) {
		if (sscanf(line, "%" SCNu64 " %" SCNu64, &sector, &sectors) == 2) {
			range = facts_append(findings->ranges, facts_record());
			facts_number(range, "sector", sector);
			facts_number(range, "sectors", sectors);
			findings->sectors += sectors;
		} else if (!strcmp(line, "more")) {
			findings->overflowed = true;
		} else if (*line) {
			/* Whatever else the module has to say, it is not that all is well. */
			findings->unfinished = true;
		}
	}
	free(list);
	return NULL;
}

struct error *verify_volume(const char *name, struct findings *findings, progress_fn *progress)
{
	struct mapping *mapping = &findings->mapping;
	struct error *err;

	err = mapping_claim_running(mapping, name, false);
	if (err)
		return err;
	err = read_everything(mapping, progress);
	if (err)
		return err;
	return collect(mapping, findings);
}

struct error *verify_conclude(const struct findings *findings)
{
	uint64_t bad_copies = mapping_number(&findings->mapping, "bad_copies");
	const char *name = findings->mapping.name;
	struct error *err = NULL;

	if (bad_copies)
		warning("%" PRIu64 " times since it was opened, %s has lost one copy of a block.",
			bad_copies, name);
	if (findings->unfinished)
		err = fail(STATUS_USAGE, "The scrub of %s was stopped before its end.", name);
	if (findings->sectors) {
		err = error_join(err, fail(STATUS_DAMAGED,
					   "%s%" PRIu64 " sectors of %s cannot be read.\n"
					   "Rewriting or discarding them, in whole flakes, heals it.",
					   findings->overflowed ? "More than " : "",
					   findings->sectors, name));
		return error_set_status(err, STATUS_DAMAGED);
	}
	if (!err)
		inform("All of %s is authentic.", name);
	return err;
}
