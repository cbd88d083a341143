// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <string.h>

#include "core/base/advice.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/volume/super.h"
#include "slots/bridge.h"
#include "slots/device.h"
#include "slots/pbkdf.h"
#include "slots/unlock.h"

struct error *slot_refuse_passphrase(const struct passphrase *passphrase)
{
	struct error *err = fail(STATUS_DENIED, "No key slot takes this passphrase.");
	enum passphrase_source source = passphrase->source;

	if (source == PASSPHRASE_FILE && passphrase_ends_with(passphrase, "\n"))
		error_add(err, "The key file ends in a newline%s, which counts, unlike a typed one.",
			  passphrase_ends_with(passphrase, "\r\n") ? " (CRLF)" : "");
	else if (source == PASSPHRASE_PIPE && passphrase_ends_with(passphrase, "\r"))
		error_add(err, "The line ends in CRLF: the newline is dropped, but the CR counts.");
	else if (source == PASSPHRASE_PIPE)
		error_add(err,
			  "Piped input stops before the first newline; --key-file - takes it all.");
	return error_set_cause(err, CAUSE_WRONG_KEY);
}

struct error *slot_open(const struct keyslots *keyslots, unsigned int slot,
			const struct passphrase *passphrase, uint8_t key[SBX_KEY_SIZE])
{
	uint32_t memory_kib = keyslots_memory_kib(keyslots, slot);
	const char *flaw = keyslots_flaw(keyslots, slot);
	int turn, result = -ENOMEM;
	size_t size = SBX_KEY_SIZE;
	char text[SIZE_TEXT];

	if (flaw)
		return fail(STATUS_DAMAGED, "The key slot numbered %u cannot be used: %s.", slot,
			    flaw);
	turn = pbkdf_take_turn(memory_kib);
	if (pbkdf_fits(memory_kib))
		result = crypt_volume_key_get(keyslots->device, slot, (char *)key, &size,
					      passphrase->bytes, passphrase->size);
	pbkdf_end_turn(turn);
	library_listen();
	if (result >= 0)
		return NULL;
	if (result == -EPERM)
		return slot_refuse_passphrase(passphrase);
	if (result == -ENOMEM)
		return advise(fail(STATUS_MEMORY,
				   "Key slot %u needs %s of memory, which is not available here.",
				   slot, print_size(text, memory_kib * KIB)),
			      "To add a cheaper slot, on a larger machine",
			      "strongbox key add %s --pbkdf-memory 32768",
			      crypt_get_device_name(keyslots->device));
	if (result != -EINVAL)
		return fail_errno(-result, "Cannot read key slot %u", slot);
	/* The library has one errno for both. */
	if (memory_kib)
		return fail(STATUS_USAGE,
			    "Argon2 has failed on key slot %u: it cannot start its threads here, or the\n"
			    "slot's settings have been edited.", slot);
	return fail(STATUS_DAMAGED, "Key slot %u is damaged.", slot);
}

/* A slot that was not tried may be this passphrase's, so that says more than a refusal. */
struct error *slot_better_error(struct error *kept, struct error *err)
{
	if (kept && !error_is(kept, CAUSE_WRONG_KEY) &&
	    (kept->status == STATUS_MEMORY || err->status != STATUS_MEMORY)) {
		error_free(err);
		return kept;
	}
	error_free(kept);
	return err;
}

struct error *slots_opened_by(const struct keyslots *keyslots, slot_set among,
			      const struct passphrase *passphrase, slot_set *opened)
{
	uint8_t *key = secret_alloc(SBX_KEY_SIZE);
	struct error *untried = NULL, *err;
	unsigned int slot;

	*opened = 0;
	if (!key)
		return fail_memory();
	for_each_slot(slot, among) {
		/* No passphrase opens the volume through such a slot. */
		if (keyslots_flaw(keyslots, slot))
			continue;
		err = slot_open(keyslots, slot, passphrase, key);
		if (!err)
			*opened |= SLOT_BIT(slot);
		else if (error_is(err, CAUSE_WRONG_KEY))
			error_free(err);
		else
			untried = error_join(untried, err);
	}
	secret_free(key);
	return untried;
}

/* Whatever else is wrong with the superblock, the caller finds out. */
static bool is_refused(const struct volume *volume, struct keys *keys)
{
	struct sbx_disk_super super;
	struct error *err = super_read(&volume->drive, volume->offset, keys, &super);
	bool refused = error_is(err, CAUSE_WRONG_KEY);

	error_free(err);
	return refused;
}

struct error *slot_accept(struct volume *volume, unsigned int slot,
			  uint8_t key[SBX_KEY_SIZE])
{
	struct keys *keys = secret_alloc(sizeof(*keys));
	bool refused;

	if (!keys)
		return fail_memory();
	memcpy(keys->master, key, SBX_KEY_SIZE);
	refused = is_refused(volume, keys);
	if (refused && bridge_cross(volume->keyslots, keys->master)) {
		refused = is_refused(volume, keys);
		volume->next_master = volume->next_master ?: secret_alloc(SBX_KEY_SIZE);
		if (volume->next_master)
			memcpy(volume->next_master, key, SBX_KEY_SIZE);
		memcpy(key, keys->master, SBX_KEY_SIZE);
	}
	secret_free(keys);
	if (refused)
		return fail(STATUS_DAMAGED,
			    "Key slot %u opens, but it is another volume's, or from before a rekey.",
			    slot);
	return NULL;
}

struct error *slots_unlock(struct volume *volume, unsigned int slot,
			   const struct passphrase *passphrase, uint8_t master[SBX_KEY_SIZE])
{
	slot_set among = slot == KEYSLOT_ANY ? keyslots_used(volume->keyslots) : SLOT_BIT(slot);
	struct error *kept = NULL, *err;

	for_each_slot(slot, among) {
		err = slot_open(volume->keyslots, slot, passphrase, master);
		if (!err)
			err = slot_accept(volume, slot, master);
		if (!err) {
			error_free(kept);
			volume->slot = slot;
			return NULL;
		}
		kept = slot_better_error(kept, err);
	}
	if (kept && !error_is(kept, CAUSE_WRONG_KEY) && among & (among - 1))
		return error_add(kept, "No other slot opens the volume with this passphrase.");
	return kept ?: slot_refuse_passphrase(passphrase);
}
