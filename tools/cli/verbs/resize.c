// SPDX-License-Identifier: GPL-2.0
/* strongbox resize. */
#include "cli/prompt.h"
#include "cli/verbs.h"
#include "core/resize.h"

static struct error *run_resize(char **operands)
{
	struct resize_request request = {
		.name = operands[0],
		.has_size = option(OPT_SIZE),
		.confirm = prompt_confirm,
	};
	struct error *err = option_size(OPT_SIZE, &request.size);

	if (err)
		return err;
	return resize_volume(&request);
}

const struct verb verb_resize = {
	.name = "resize",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "grow an open volume into the drive's free space",
	.options = OPTIONS(OPT_SIZE),
	.run = run_resize,
};
