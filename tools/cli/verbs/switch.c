// SPDX-License-Identifier: GPL-2.0
/* strongbox switch: Forward switching. */
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/switching/switching.h"

static struct error *run_switch(char **operands)
{
	const struct switch_request request = {
		.name = operands[0],
		.crypt = operands[1],
		.forward = option(OPT_FORWARD),
		.stop_converge = option(OPT_NO_CONVERGE),
		.start_converge = option(OPT_CONVERGE),
		.progress = request_wait(),
	};
	struct error *err;

	if (request.forward && !switch_is_forward_mode(request.forward))
		return fail(STATUS_USAGE, "--forward takes off, write, read or reread.");
	if (option(OPT_WAIT) && !option(OPT_CONVERGE))
		return fail(STATUS_USAGE, "Without --converge there is nothing to --wait for.");
	err = options_exclude(OPT_CONVERGE, OPT_NO_CONVERGE);
	if (err)
		return err;
	return switch_crypt(&request);
}

const struct verb verb_switch = {
	.name = "switch",
	.operands = "NAME CRYPT",
	.least = 2,
	.most = 2,
	.summary = "use another crypt from now on",
	.options = OPTIONS(OPT_FORWARD, OPT_CONVERGE, OPT_NO_CONVERGE, OPT_WAIT),
	.run = run_switch,
};
