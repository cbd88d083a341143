// SPDX-License-Identifier: GPL-2.0
/* strongbox adopt. */
#include "cli/output.h"
#include "cli/prompt.h"
#include "cli/verbs.h"
#include "core/trust/adopt.h"

static struct error *run_adopt(char **operands)
{
	struct adopt_request request = {
		.drive = operands[0],
		.counter = option(OPT_COUNTER),
		.access = request_access(),
		.master_file = option(OPT_NEW_VOLUME_KEY_FILE),
		.choose_passphrase = prompt_added_passphrase,
		.new_key_file = option(OPT_NEW_KEYFILE),
		.progress = output_progress,
	};
	struct recover_result result;
	struct error *err;

	err = request_key_source(&request.key) ?: request_cost(&request.cost) ?:
	      adopt_volume(&request, &result);
	if (!err && result.counter[0])
		printf("The volume's counter is %s\n", result.counter);
	return err;
}

const struct verb verb_adopt = {
	.name = "adopt",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "give a copy of an image its own keys and counter",
	.options = OPTIONS(OPT_COUNTER, OPT_RPMB_KEY_FILE, OPT_NO_RPMB_KEY_COPY, OPT_TPM_OWNER_FILE,
			   OPT_KEY_FILE, OPT_KEYFILE_OFFSET, OPT_KEYFILE_SIZE, OPT_VOLUME_KEY_FILE,
			   OPT_NEW_KEYFILE, OPT_NEW_KEYFILE_OFFSET, OPT_NEW_KEYFILE_SIZE, OPTS_PBKDF,
			   OPT_NEW_VOLUME_KEY_FILE, OPT_FORCE),
	.run = run_adopt,
};
