// SPDX-License-Identifier: GPL-2.0
/* strongbox close. */
#include "interrupt.h"
#include "mapping.h"
#include "options.h"
#include "verbs.h"

/* The status goes with the device, so this is the last chance to hear of trouble. */
static void report_trouble(const struct mapping *mapping)
{
	char reason[FIELD_SIZE];

	if (mapping_field(mapping, "reason", reason) && !mapping->status.readonly)
		warning("%s had turned read-only (%s): what was not flushed by then is lost.",
			mapping->name, reason);
	else if (mapping_number(mapping, "seal_errors") && mapping_number(mapping, "unsealed"))
		warning("seals of %s have been failing: its latest state may be open to rollback.",
			mapping->name);
}

static int run(char **operands)
{
	struct mapping mapping;
	int status = mapping_find(&mapping, operands[0]);

	if (status)
		return status;
	interrupt_defer();
	status = mapper_remove(mapping.name, option(OPT_DEFERRED));
	if (status)
		return status;
	mapping_drop_key(&mapping);
	report_trouble(&mapping);
	inform("%s is closed%s.", mapping.name,
	       option(OPT_DEFERRED) ? " once its last user has gone" : "");
	return 0;
}

const struct verb verb_close = {
	.name = "close",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "seal the volume, unmap it and wipe its keys",
	.options = OPTIONS(OPT_DEFERRED),
	.run = run,
};
