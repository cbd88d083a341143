// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>

#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "slots/draft.h"
#include "slots/keys.h"
#include "slots/unlock.h"

static struct error *find_slots(struct volume *volume, const char *name)
{
	struct error *err;

	err = volume_find(volume, name, VOLUME_KEYSLOTS);
	if (err)
		return err;
	err = volume_need_keyslots(volume);
	if (err)
		return err;
	return keyslots_check(volume->keyslots);
}

static struct error *choose_free_slot(const struct keyslots *keyslots, unsigned int *slot)
{
	if (keyslots_count(keyslots) >= KEYSLOTS_ROOM)
		return fail(STATUS_USAGE, "There is room for only %d key slots: remove one first.",
			    KEYSLOTS_ROOM);
	if (*slot == KEYSLOT_ANY) {
		for (*slot = 0; keyslots_in_use(keyslots, *slot);)
			++*slot;
	}
	if (keyslots_in_use(keyslots, *slot))
		return fail(STATUS_BUSY, "Key slot %u is in use.", *slot);
	return NULL;
}

/* The old slot may be the only other way in, so it goes only once the new one has worked. */
static struct error *replace_slot(struct volume *volume, unsigned int slot,
				  const struct passphrase *passphrase)
{
	uint8_t *master = secret_alloc(SBX_KEY_SIZE);
	struct error *err;

	if (!master)
		return fail_memory();
	err = slot_open(volume->keyslots, slot, passphrase, master);
	if (err || CRYPTO_memcmp(master, volume->keys->master, SBX_KEY_SIZE))
		err = error_join(err, fail(STATUS_DAMAGED,
					   "The new key slot does not work, so the old one stays."));
	secret_free(master);
	if (err)
		return err;
	return keyslots_remove(volume->keyslots, volume->slot);
}

struct error *key_add(const struct key_addition *request)
{
	struct passphrase passphrase = {};
	unsigned int slot = request->slot;
	struct volume volume;
	struct error *err;

	err = find_slots(&volume, request->drive);
	if (err)
		goto out;
	err = choose_free_slot(volume.keyslots, &slot);
	if (err)
		goto out;
	err = keyslots_set_cost(volume.keyslots, &request->cost);
	if (err)
		goto out;
	err = unlock_volume(&volume, &request->key);
	if (err)
		goto out;
	err = request->choose_passphrase(&passphrase, volume.drive.path);
	if (err)
		goto out;
	err = keyslots_add(volume.keyslots, slot, &passphrase, volume.keys->master);
	if (err)
		goto out;
	if (request->replace) {
		interrupt_defer();
		err = replace_slot(&volume, slot, &passphrase);
	}
out:
	passphrase_free(&passphrase);
	volume_close(&volume);
	return err;
}

static struct error *confirm_if_last(const struct volume *volume, unsigned int slot,
				     const struct key_removal *request)
{
	if (keyslots_count(volume->keyslots) > 1)
		return NULL;
	if (!request->force)
		return fail(STATUS_USAGE,
			    "Key slot %u is the last: without it no passphrase opens %s. Use --force.",
			    slot, volume->drive.path);
	return request->confirm("This removes the last key slot of %s.", volume->drive.path);
}

struct error *key_remove(const struct key_removal *request)
{
	unsigned int slot = request->slot;
	struct volume volume;
	struct error *err;

	if (slot == KEYSLOT_ANY && (request->key.master_file || request->key.keyring_name))
		return fail(STATUS_USAGE, "With the master key, name the SLOT to remove.");
	err = find_slots(&volume, request->drive);
	if (err)
		goto out;
	err = keyslots_need(volume.keyslots, slot);
	if (err)
		goto out;
	err = unlock_volume(&volume, &request->key);
	if (err)
		goto out;
	if (slot == KEYSLOT_ANY)
		slot = volume.slot;
	err = confirm_if_last(&volume, slot, request);
	if (err)
		goto out;
	err = keyslots_remove(volume.keyslots, slot);
out:
	volume_close(&volume);
	return err;
}

struct error *key_convert(const char *drive, const struct key_source *key)
{
	struct volume volume;
	struct error *err;

	err = find_slots(&volume, drive);
	if (err)
		goto out;
	if (keyslots_are_bound(volume.keyslots)) {
		inform("%s has ordinary key slots already.", volume.drive.path);
		goto out;
	}
	err = unlock_volume(&volume, key);
	if (err)
		goto out;
	interrupt_defer();
	err = draft_convert(volume.keyslots, volume.keys->master);
	if (!err)
		inform("%s has ordinary key slots now.", volume.drive.path);
out:
	volume_close(&volume);
	return err;
}
