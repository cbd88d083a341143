// SPDX-License-Identifier: GPL-2.0
/* strongbox key add, change, remove and test. */
#include <string.h>

#include "cli/confirm.h"
#include "cli/verbs.h"
#include "core/base/error.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/volume/volume.h"

static int find_slots(struct volume *volume, const char *name)
{
	return volume_find(volume, name, VOLUME_KEYSLOTS) ?: volume_need_keyslots(volume) ?:
	       keyslots_check(volume->keyslots);
}

static int choose_free_slot(const struct keyslots *keyslots, uint64_t *slot)
{
	int status;

	for (*slot = 0; keyslots_in_use(keyslots, *slot);)
		++*slot;
	status = option_number(OPT_NEW_KEY_SLOT, 0, KEYSLOTS_MAX - 1, slot);
	if (status)
		return status;
	if (keyslots_count(keyslots) >= KEYSLOTS_ROOM)
		return fail(STATUS_USAGE, "There is room for only %d key slots: remove one first.",
			    KEYSLOTS_ROOM);
	if (keyslots_in_use(keyslots, *slot))
		return fail(STATUS_BUSY, "Key slot %u is in use.", (unsigned int)*slot);
	return 0;
}

/* The old slot may be the only other way in, so it goes only once the new one has worked. */
static int replace_slot(struct volume *volume, unsigned int slot,
			const struct passphrase *passphrase)
{
	uint8_t *master = secret_alloc(SBX_KEY_SIZE);
	int opened, status;

	if (!master)
		return fail_memory();
	status = keyslots_unlock(volume->keyslots, slot, passphrase, master, &opened);
	if (status || memcmp(master, volume->keys->master, SBX_KEY_SIZE))
		status = fail(status ?: STATUS_DAMAGED,
			      "The new key slot does not work, so the old one stays.");
	secret_free(master);
	return status ?: keyslots_remove(volume->keyslots, volume->slot);
}

static int add_slot(char **operands, bool replace)
{
	struct passphrase passphrase = {};
	struct volume volume = {};
	uint64_t slot;
	int status;

	status = option_from_operand(OPT_NEW_KEYFILE, operands[1]) ?:
		 find_slots(&volume, operands[0]) ?: choose_free_slot(volume.keyslots, &slot) ?:
		 keyslots_set_cost(volume.keyslots) ?: volume_unlock(&volume) ?:
		 passphrase_choose(&passphrase, &new_key_file, volume.drive.path) ?:
		 keyslots_add(volume.keyslots, slot, &passphrase, volume.keys->master);
	if (!status && replace) {
		interrupt_defer();
		status = replace_slot(&volume, slot, &passphrase);
	}
	passphrase_free(&passphrase);
	volume_close(&volume);
	return status;
}

static int run_add(char **operands)
{
	return add_slot(operands, false);
}

static int run_change(char **operands)
{
	return add_slot(operands, true);
}

static int remove_slot(const struct volume *volume, unsigned int slot)
{
	int status = keyslots_need(volume->keyslots, slot);

	if (status || keyslots_count(volume->keyslots) > 1)
		return status ?: keyslots_remove(volume->keyslots, slot);
	if (!option(OPT_FORCE))
		return fail(STATUS_USAGE,
			    "Key slot %u is the last: without it no passphrase opens %s. Use --force.",
			    slot, volume->drive.path);
	return confirm("This removes the last key slot of %s.", volume->drive.path) ?:
	       keyslots_remove(volume->keyslots, slot);
}

static int run_remove(char **operands)
{
	uint64_t slot = KEYSLOT_ANY;
	struct volume volume;
	int status;

	if (operands[1] && (!parse_number(operands[1], &slot) || slot >= KEYSLOTS_MAX))
		return fail(STATUS_USAGE, "SLOT is a number from 0 to %d.", KEYSLOTS_MAX - 1);
	if (!operands[1] && (option(OPT_VOLUME_KEY_FILE) || option(OPT_VOLUME_KEY_KEYRING)))
		return fail(STATUS_USAGE, "With the master key, name the SLOT to remove.");
	status = find_slots(&volume, operands[0]) ?: keyslots_need(volume.keyslots, slot) ?:
		 volume_unlock(&volume) ?: remove_slot(&volume, operands[1] ? (int)slot : volume.slot);
	volume_close(&volume);
	return status;
}

static int run_test(char **operands)
{
	struct volume volume;
	int status = volume_find(&volume, operands[0], 0) ?: volume_unlock(&volume);

	if (!status && volume.slot >= 0)
		inform("Key slot %d unlocks %s.", volume.slot, volume.drive.path);
	else if (!status)
		inform("That is the master key of %s.", volume.drive.path);
	volume_close(&volume);
	return status;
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
