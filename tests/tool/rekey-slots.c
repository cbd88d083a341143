// SPDX-License-Identifier: GPL-2.0
/*
 * The key slots' half of a rekey, with no module: rekey-slots IMAGE STEP [--force] [KEYFILE...]
 * A new superblock stands in for the module's switch. STEP is the last: prepare, switch,
 * finish or undo. `chip` stores an RPMB key of all ones, and `recall` checks it.
 */
#include <stdio.h>
#include <string.h>

#include "core/base/parts.h"
#include "core/counter/chip_key.h"
#include "core/unlock.h"
#include "core/volume/super.h"
#include "slots/keyslots.h"

static struct error *ask(struct passphrase *passphrase, const char *what)
{
	(void)what;
	return parts.slots->read_line(passphrase);
}

static struct error *agree(const char *format, ...)
{
	(void)format;
	return NULL;
}

static void show(enum notice kind, const char *text)
{
	(void)kind;
	fprintf(stderr, "%s\n", text);
}

static const struct key_source key = {
	.tokens = TOKENS_FIRST, .ask = ask, .ask_pin = ask, .slot = KEYSLOT_ANY, .tries = 1,
};

static struct error *switch_keys(const struct volume *volume, const struct keys *next)
{
	struct sbx_disk_super super = volume->super;

	derive_key(next, SBX_LABEL_CHECK, NULL, 0, super.key_check);
	derive_mac(next, SBX_LABEL_SUPER, &super, offsetof(struct sbx_disk_super, mac), super.mac);
	hash_bytes(&super, offsetof(struct sbx_disk_super, checksum), super.checksum);
	return super_write(&volume->drive, volume->offset, &super);
}

static struct error *use_chip(struct volume *volume, bool store)
{
	struct counter counter = { .spec.kind = SBX_COUNTER_RPMB, .access = &(struct counter_access){} };
	uint8_t ones[SBX_KEY_SIZE];
	struct error *err = unlock_volume(volume, &key);

	if (err)
		return err;
	memset(ones, 0xff, sizeof(ones));
	if (store) {
		memcpy(counter.chip, ones, sizeof(ones));
		return chip_key_store(volume, &counter);
	}
	if (!chip_key_recall(volume, &counter) || memcmp(counter.chip, ones, sizeof(ones)))
		return fail(STATUS_DAMAGED, "The RPMB key is lost.");
	return NULL;
}

static struct error *rekey(struct volume *volume, const char *step, char **words, int count)
{
	const struct slots_rekey_backend *slots = &parts.slots->rekey;
	bool force = count && !strcmp(*words, "--force");
	struct slots_rekey_request request = { &key, words + force, count - force, force, agree };
	struct slots_rekey *state;
	const struct keys *next;
	struct error *err;

	if (slots->stage(volume) == REKEY_SWITCHED)
		return unlock_volume(volume, &key) ?: slots->settle(volume);
	err = slots->gather(volume, &request, &state) ?: slots->prepare(state, &next);
	if (!err && !strcmp(step, "undo"))
		err = slots->undo(state);
	else if (!err && strcmp(step, "prepare"))
		err = switch_keys(volume, next);
	if (!err && !strcmp(step, "finish"))
		err = slots->finish(state);
	slots->free(state);
	return err;
}

int main(int argc, char **argv)
{
	struct volume volume;
	struct error *err;

	if (argc < 3)
		return STATUS_USAGE;
	parts.slots = &keyslots_luks2;
	notice_listen(show);
	err = volume_find(&volume, argv[1], VOLUME_KEYSLOTS);
	if (!err && (!strcmp(argv[2], "chip") || !strcmp(argv[2], "recall")))
		err = use_chip(&volume, !strcmp(argv[2], "chip"));
	else if (!err)
		err = rekey(&volume, argv[2], argv + 3, argc - 3);
	volume_close(&volume);
	return error_report(err) ? err->status : 0;
}
