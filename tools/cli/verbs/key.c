// SPDX-License-Identifier: GPL-2.0
/* strongbox key add, change, remove, test, convert and export. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/prompt.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/base/secret.h"
#include "core/base/values.h"
#include "slots/key_file.h"
#include "slots/keys.h"

/* These verbs are about the passphrase that is given, so no token stands in for it unasked. */
static struct error *request_key(struct key_source *key)
{
	struct error *err = request_key_source(key);

	if (key->tokens == TOKENS_FIRST && !key->has_token)
		key->tokens = TOKENS_NEVER;
	return err;
}

static struct error *add_slot(char **operands, bool replace)
{
	struct key_addition request = {
		.drive = operands[0],
		.slot = KEYSLOT_ANY,
		.choose_passphrase = prompt_added_passphrase,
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
	err = request_key(&request.key);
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
	err = request_key(&request.key);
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
	err = request_key(&key);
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

static struct error *run_convert(char **operands)
{
	struct key_source key;
	struct error *err = request_key(&key);

	if (err)
		return err;
	return key_convert(operands[0], &key);
}

/* Not through stdio, whose buffer would keep a copy that nobody wipes. */
static struct error *print_master_key(const uint8_t master[SBX_KEY_SIZE])
{
	const size_t length = 2 * SBX_KEY_SIZE + 1;
	char *text = secret_alloc(length + 1);
	struct error *err = NULL;
	ssize_t written;
	size_t i;

	if (!text)
		return fail_memory();
	for (i = 0; i < SBX_KEY_SIZE; i++)
		sprintf(text + 2 * i, "%02x\n", master[i]);
	for (i = 0; i < length && !err; i += written) {
		written = write(STDOUT_FILENO, text + i, length - i);
		if (written < 0)
			err = fail_errno(errno, "Cannot write the output");
	}
	secret_free(text);
	return err;
}

static struct error *run_export(char **operands)
{
	struct key_source key;
	struct volume volume;
	struct error *err;

	err = volume_find(&volume, operands[0], 0);
	if (err)
		goto out;
	err = request_key(&key);
	if (err)
		goto out;
	err = prompt_confirm("This gives out the master key of %s.\n"
			     "Until a rekey, it opens the volume whatever the passphrases are.",
			     volume.drive.path);
	if (err)
		goto out;
	err = unlock_volume(&volume, &key);
	if (err)
		goto out;
	if (operands[1])
		err = key_file_write(operands[1], volume.keys->master);
	else
		err = print_master_key(volume.keys->master);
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

const struct verb verb_key_convert = {
	.name = "key convert",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "make an older volume's key slots ones that cryptsetup can manage",
	.options = OPTIONS(OPTS_UNLOCK),
	.run = run_convert,
};

const struct verb verb_key_export = {
	.name = "key export",
	.operands = "DEV [FILE]",
	.least = 1,
	.most = 2,
	.summary = "print the master key for escrow, or save it to a new file",
	.options = OPTIONS(OPTS_UNLOCK),
	.run = run_export,
};
