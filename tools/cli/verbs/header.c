// SPDX-License-Identifier: GPL-2.0
/* strongbox header backup, header restore and erase. */
#include <stdio.h>

#include "cli/prompt.h"
#include "cli/verbs.h"
#include "core/trust/erasure.h"
#include "slots/header.h"

static struct error *run_backup(char **operands)
{
	struct error *err = header_backup(operands[0], operands[1]);

	if (!err && !option(OPT_BATCH_MODE))
		printf("%s holds the key slots and the superblock: no data, tree or counter.\n"
		       "With it, today's passphrases open the volume even after a change or an erase.\n",
		       operands[1]);
	return err;
}

static struct error *run_restore(char **operands)
{
	struct error *err = header_restore(operands[0], operands[1], option(OPT_FORCE),
					   prompt_confirm);

	if (!err)
		erasure_undo(operands[0]);
	return err;
}

static struct error *erase_slots(const char *drive)
{
	return header_erase(drive, option(OPT_FORCE), prompt_confirm);
}

static struct error *run_erase(char **operands)
{
	struct erasure_request request = {
		.drive = operands[0],
		.counter = option(OPT_COUNTER),
		.access = request_access(),
		.erase_slots = erase_slots,
	};
	struct error *err = request_key_source(&request.key);

	if (err)
		return err;
	request.key.tries = 1;
	if (!prompt_is_possible())
		request.key.ask = NULL;
	return erasure_run(&request);
}

const struct verb verb_header_backup = {
	.name = "header backup",
	.operands = "DEV FILE",
	.least = 2,
	.most = 2,
	.summary = "save the key slots and the superblock to a new file",
	.run = run_backup,
};

const struct verb verb_header_restore = {
	.name = "header restore",
	.operands = "DEV FILE",
	.least = 2,
	.most = 2,
	.summary = "put saved key slots back, and a lost superblock",
	.options = OPTIONS(OPT_FORCE),
	.run = run_restore,
};

const struct verb verb_erase = {
	.name = "erase",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "destroy every key slot, and retire the counter",
	.options = OPTIONS(OPT_COUNTER, OPT_RPMB_KEY_FILE, OPT_TPM_OWNER_FILE, OPT_KEY_FILE,
			   OPT_VOLUME_KEY_FILE, OPT_FORCE),
	.run = run_erase,
};
