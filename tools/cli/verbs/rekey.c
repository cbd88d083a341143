// SPDX-License-Identifier: GPL-2.0
/* strongbox rekey. */
#include "cli/prompt.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/rekey.h"

static struct error *run_rekey(char **operands)
{
	struct key_source key;
	struct rekey_request request = {
		.name = operands[0],
		.slots = {
			.key = &key,
			.files = operands + 1,
			.may_drop = option(OPT_FORCE),
			.confirm = prompt_confirm,
		},
		.master_file = option(OPT_NEW_VOLUME_KEY_FILE),
		.progress = request_wait(),
	};
	struct error *err = request_key_source(&key);

	if (err)
		return err;
	while (request.slots.files[request.slots.file_count])
		request.slots.file_count++;
	return rekey_volume(&request);
}

const struct verb verb_rekey = {
	.name = "rekey",
	.operands = "NAME [KEYFILE...]",
	.least = 1,
	.most = 1 + KEYSLOTS_MAX,
	.summary = "give an open volume a new master key",
	.options = OPTIONS(OPTS_PASSPHRASE, OPT_TRIES, OPT_TOKEN_ONLY, OPT_NO_TOKENS, OPT_FORCE,
			   OPT_NEW_VOLUME_KEY_FILE, OPT_WAIT),
	.run = run_rekey,
};
