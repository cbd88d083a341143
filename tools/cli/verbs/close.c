// SPDX-License-Identifier: GPL-2.0
/* strongbox close. */
#include "cli/options.h"
#include "cli/verbs.h"
#include "core/base/interrupt.h"
#include "core/mapping/fault.h"

/* Removal seals too, but cannot report a failure. */
static bool seal(const struct mapping *mapping)
{
	if (mapping_is(mapping, "rw") && !mapping->status.suspended)
		return !mapping_send(mapping, NULL, "seal");
	return !mapping_number(mapping, "unsealed") && !fault_is_shown(mapping);
}

static int run(char **operands)
{
	struct mapping mapping;
	int status = mapping_claim(&mapping, operands[0]);
	char text[FAULT_TEXT];
	const char *cause;
	bool sealed;

	if (status)
		return status;
	interrupt_defer();
	sealed = seal(&mapping);
	/* The status goes with the device, so this is the last chance to hear of trouble. */
	status = mapping_refresh(&mapping);
	cause = status ? NULL : fault_cause(&mapping, text);
	status = status ?: mapper_remove(mapping.name, option(OPT_DEFERRED));
	if (status)
		return status;
	mapping_drop_key(&mapping);
	status = fault_report_end(&mapping, "closed", cause, sealed, sealed);
	if (status)
		return status;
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
