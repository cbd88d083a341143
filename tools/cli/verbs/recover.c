// SPDX-License-Identifier: GPL-2.0
/* strongbox recover. */
#include <stdio.h>

#include "cli/prompt.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/recover.h"

static struct error *run_recover(char **operands)
{
	struct recover_request request = {
		.drive = operands[0],
		.rebind = option(OPT_REBIND),
		.make_live = option(OPT_MAKE_LIVE),
		.confirm = prompt_confirm,
	};
	struct recover_result result;
	struct error *err;

	if (!!request.rebind + !!option(OPT_ACCEPT_ROLLBACK) + request.make_live != 1)
		return fail(STATUS_USAGE,
			    "Give either --accept-rollback or --rebind SPEC or --make-live.");
	err = request_table(&request.settings, &request.key);
	if (err)
		return err;
	err = recover_volume(&request, &result);
	if (result.was_current)
		printf("%s is not rolled back: there is nothing to accept.\n", result.drive);
	if (result.counter[0])
		printf("The volume's counter is %s\n", result.counter);
	return err;
}

const struct verb verb_recover = {
	.name = "recover",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "accept an older state or a copy, or bind to a new counter",
	.options = OPTIONS(OPT_ACCEPT_ROLLBACK, OPT_MAKE_LIVE, OPT_REBIND, OPT_COUNTER,
			   OPT_RPMB_KEY_FILE, OPT_NO_RPMB_KEY_COPY, OPT_TPM_OWNER_FILE, OPT_FORCE,
			   OPTS_UNLOCK),
	.run = run_recover,
};
