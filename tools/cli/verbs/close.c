// SPDX-License-Identifier: GPL-2.0
/* strongbox close, suspend and resume. */
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/close.h"

static struct error *run_close(char **operands)
{
	return close_volume(operands[0], option(OPT_DEFERRED));
}

static struct error *run_suspend(char **operands)
{
	return suspend_volume(operands[0], option(OPT_FORCE));
}

static struct error *run_resume(char **operands)
{
	const struct counter_access access = request_access();
	struct key_source key;
	struct error *err = request_key_source(&key);

	if (err)
		return err;
	return resume_volume(operands[0], &key, &access);
}

const struct verb verb_close = {
	.name = "close",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "seal the volume, unmap it and wipe its keys",
	.options = OPTIONS(OPT_DEFERRED),
	.run = run_close,
};

const struct verb verb_suspend = {
	.name = "suspend",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "freeze all I/O, and wipe the keys from memory",
	.options = OPTIONS(OPT_FORCE),
	.run = run_suspend,
};

const struct verb verb_resume = {
	.name = "resume",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "restore the keys, and let I/O go on",
	.options = OPTIONS(OPTS_UNLOCK, OPT_RPMB_KEY_FILE),
	.run = run_resume,
};
