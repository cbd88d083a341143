// SPDX-License-Identifier: GPL-2.0
/* strongbox key add, change, remove and test. */
#include "cli/prompt.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/base/values.h"
#include "slots/keys.h"

static struct error *choose_passphrase(struct passphrase *passphrase, const char *drive)
{
	return prompt_new_passphrase(passphrase, &new_key_file_options, drive);
}

static struct error *add_slot(char **operands, bool replace)
{
	struct key_addition request = {
		.drive = operands[0],
		.slot = KEYSLOT_ANY,
		.choose_passphrase = choose_passphrase,
		.replace = replace,
	};
	struct error *err;

	err = option_from_operand(OPT_NEW_KEYFILE, operands[1]);
	if (err)
		return err;
	err = request_slot(OPT_NEW_KEY_SLOT, &request.slot);
	if (err)
		return err;
	err = request_cost(&request.cost);
	if (err)
		return err;
	err = request_key_source(&request.key);
	if (err)
		return err;
	return key_add(&request);
}

static struct error *run_add(char **operands)
{
	return add_slot(operands, false);
}

static struct error *run_change(char **operands)
{
	return add_slot(operands, true);
}

static struct error *run_remove(char **operands)
{
	struct key_removal request = {
		.drive = operands[0],
		.force = option(OPT_FORCE),
		.confirm = prompt_confirm,
	};
	uint64_t slot = KEYSLOT_ANY;
	struct error *err;

	if (operands[1] && !value_parse(&rule_key_slot, operands[1], &slot))
		return fail(STATUS_USAGE, "SLOT is %s.", rule_key_slot.takes);
	request.slot = slot;
	err = request_key_source(&request.key);
	if (err)
		return err;
	return key_remove(&request);
}

static struct error *run_test(char **operands)
{
	struct key_source key;
	struct volume volume;
	struct error *err;

	err = volume_find(&volume, operands[0], 0);
	if (err)
		goto out;
	err = request_key_source(&key);
	if (err)
		goto out;
	err = unlock_volume(&volume, &key);
	if (err)
		goto out;
	if (volume.slot >= 0)
		inform("Key slot %d unlocks %s.", volume.slot, volume.drive.path);
	else
		inform("That is the master key of %s.", volume.drive.path);
out:
	volume_close(&volume);
	return err;
}

const struct verb verb_key_add = {
	.name = "key add",
	.operands = "DEV [KEYFILE]",
	.least = 1,
	.most = 2,
	.summary = "add a passphrase",
	.options = OPTIONS(OPTS_UNLOCK, OPTS_NEW_KEY),
	.run = run_add,
};

const struct verb verb_key_change = {
	.name = "key change",
	.operands = "DEV [KEYFILE]",
	.least = 1,
	.most = 2,
	.summary = "replace a passphrase",
	.options = OPTIONS(OPTS_PASSPHRASE, OPT_TRIES, OPTS_NEW_KEY),
	.run = run_change,
};

const struct verb verb_key_remove = {
	.name = "key remove",
	.operands = "DEV [SLOT]",
	.least = 1,
	.most = 2,
	.summary = "remove the passphrase that is given, or else SLOT",
	.options = OPTIONS(OPTS_UNLOCK, OPT_FORCE),
	.run = run_remove,
};

const struct verb verb_key_test = {
	.name = "key test",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "check a passphrase or key",
	.options = OPTIONS(OPTS_UNLOCK),
	.run = run_test,
};
