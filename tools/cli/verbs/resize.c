// SPDX-License-Identifier: GPL-2.0
/* strongbox resize. */
#include <inttypes.h>

#include "cli/output.h"
#include "cli/prompt.h"
#include "cli/verbs.h"
#include "core/base/text.h"
#include "core/resize.h"

static void print_room(const char *name, const struct resize_result *result)
{
	char needed[SIZE_TEXT], free[SIZE_TEXT];

	printf("%s needs the first %" PRIu64 " bytes (%s) of %s.\n"
	       "The %" PRIu64 " bytes (%s) after those are free.\n",
	       name, result->needed, print_size(needed, result->needed), result->drive,
	       result->free, print_size(free, result->free));
	if (result->has_mirror)
		puts("That leaves out any room between the sides of its mirror, which stay where they are.");
}

static struct error *run_resize(char **operands)
{
	struct resize_request request = {
		.name = operands[0],
		.has_size = option(OPT_SIZE),
		.may_cut_unknown = option(OPT_FORCE),
		.confirm = prompt_confirm,
		.progress = output_progress,
	};
	struct resize_result result;
	struct error *err = option_size(OPT_SIZE, &request.size);

	if (err)
		return err;
	err = resize_volume(&request, &result);
	if (!err && result.needed)
		print_room(request.name, &result);
	return err;
}

const struct verb verb_resize = {
	.name = "resize",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "grow an open volume, or shrink it",
	.options = OPTIONS(OPT_SIZE, OPT_FORCE),
	.run = run_resize,
};
