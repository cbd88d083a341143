// SPDX-License-Identifier: GPL-2.0
/* strongbox mirror add, use and drop: Mirrored switching. */
#include "cli/prompt.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/switching/switching.h"

static struct error *run_add(char **operands)
{
	return mirror_add(operands[0], operands[1], request_wait());
}

static struct error *run_use(char **operands)
{
	return mirror_use(operands[0], operands[1]);
}

static struct error *run_drop(char **operands)
{
	return mirror_drop(operands[0], operands[1], prompt_confirm, request_wait());
}

const struct verb verb_mirror_add = {
	.name = "mirror add",
	.operands = "NAME CRYPT",
	.least = 2,
	.most = 2,
	.summary = "keep a second copy under this crypt",
	.options = OPTIONS(OPT_WAIT),
	.run = run_add,
};

const struct verb verb_mirror_use = {
	.name = "mirror use",
	.operands = "NAME SIDE",
	.least = 2,
	.most = 2,
	.summary = "read from this side",
	.run = run_use,
};

const struct verb verb_mirror_drop = {
	.name = "mirror drop",
	.operands = "NAME SIDE",
	.least = 2,
	.most = 2,
	.summary = "give this side up, and erase it",
	.options = OPTIONS(OPT_WAIT),
	.run = run_drop,
};
