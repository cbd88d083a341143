// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>

#include "core/base/advice.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/mapping/devmapper.h"
#include "core/volume/loop.h"
#include "metadata/disk/rules.h"
#include "slots/bridge.h"
#include "slots/draft.h"
#include "slots/header.h"
#include "slots/keys.h"
#include "slots/rekey.h"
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

/* Also gives the passphrase, unless something else unlocked it, and finishes with a rekey. */
static struct error *unlock_for_change(struct volume *volume, const struct key_source *key,
				       struct passphrase *passphrase)
{
	struct key_source keeping = *key;
	struct error *err;

	keeping.keep = passphrase;
	err = unlock_volume(volume, &keeping);
	if (err)
		return err;
	return rekey_settle(volume);
}

/* That rekey would go on with a key that the slots have held, and so not shut out their copies. */
static struct error *need_no_rekey(const struct volume *volume)
{
	return bridge_stage(volume) == REKEY_PREPARED ? header_refuse_rekey(volume) : NULL;
}

/* The slots that open with the passphrase of @volume->slot. The error is for any that might. */
static struct error *find_all(const struct volume *volume, const struct passphrase *passphrase,
			      slot_set *found)
{
	slot_set others = keyslots_used(volume->keyslots) & ~SLOT_BIT(volume->slot);
	struct error *err = slots_opened_by(volume->keyslots, others, passphrase, found);

	*found |= SLOT_BIT(volume->slot);
	return err;
}

static struct error *advise_rekey(struct error *err, const struct drive *drive)
{
	dev_t beneath = drive_is_image(drive) ? loop_find(&drive->stat) : drive->stat.st_rdev;
	dev_t mapped = beneath ? devmapper_find_upon(beneath) : 0;
	char name[NAME_SIZE] = "rekeying";

	/* This command's key may be the one that has gone. */
	advice_forget();
	if (mapped)
		error_free(devmapper_get_name(mapped, name));
	else
		advise(err, "To open it for that", "strongbox open %s %s", drive->path, name);
	return advise(err, "To change the master key", "strongbox rekey %s --wait", name);
}

static void note_old_copies(const struct volume *volume)
{
	bool can_rekey = sbx_super_has_block_macs(&volume->super);
	struct error *note;

	note = fail(STATUS_OK,
		    "Old copies of the key slots, such as header backups, still open the volume with what\n"
		    "was removed, until %s.",
		    can_rekey ? "the master key is changed" :
				"its data is moved to a new volume: format 1 has no rekey");
	error_free(error_report(can_rekey ? advise_rekey(note, &volume->drive) : note));
}

/* Takes over @untried, from find_all(). */
static struct error *remove_passphrase(struct volume *volume, slot_set slots, struct error *untried)
{
	struct error *err;

	interrupt_defer();
	err = keyslots_remove(volume->keyslots, slots);
	return error_join(err, error_add(untried,
					 "The passphrase is removed, but may still open that slot."));
}

/* The old slot may be the only other way in, so it goes only once the new one has worked. */
static struct error *check_new_slot(struct volume *volume, unsigned int slot,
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
	return err;
}

static struct error *replace(struct volume *volume, unsigned int slot, const struct passphrase *old,
			     const struct passphrase *passphrase)
{
	struct error *err, *untried;
	slot_set slots;

	untried = find_all(volume, old, &slots);
	err = keyslots_add(volume->keyslots, slot, passphrase, volume->keys->master);
	if (!err) {
		interrupt_defer();
		err = check_new_slot(volume, slot, passphrase);
	}
	if (err) {
		error_free(untried);
		return err;
	}
	err = remove_passphrase(volume, slots, untried);
	if (!err && (old->size != passphrase->size ||
		     CRYPTO_memcmp(old->bytes, passphrase->bytes, old->size)))
		note_old_copies(volume);
	return err;
}

struct error *key_add(const struct key_addition *request)
{
	struct passphrase old = {}, passphrase = {};
	unsigned int slot = request->slot;
	struct volume volume;
	struct error *err;

	err = find_slots(&volume, request->drive);
	if (!err && request->replace)
		err = need_no_rekey(&volume);
	if (err)
		goto out;
	err = choose_free_slot(volume.keyslots, &slot);
	if (err)
		goto out;
	err = keyslots_set_cost(volume.keyslots, &request->cost);
	if (err)
		goto out;
	err = unlock_for_change(&volume, &request->key, &old);
	if (err)
		goto out;
	err = request->choose_passphrase(&passphrase, volume.drive.path);
	if (err)
		goto out;
	if (request->replace)
		err = replace(&volume, slot, &old, &passphrase);
	else
		err = keyslots_add(volume.keyslots, slot, &passphrase, volume.keys->master);
out:
	passphrase_free(&passphrase);
	passphrase_free(&old);
	volume_close(&volume);
	return err;
}

static struct error *confirm_if_last(const struct volume *volume, slot_set slots,
				     const struct key_removal *request)
{
	bool is_one = !(slots & (slots - 1));
	char text[SLOTS_TEXT];

	if (keyslots_of_volume(volume->keyslots) & ~slots)
		return NULL;
	if (!request->force)
		return fail(STATUS_USAGE,
			    "Key %s %s the last: without %s no passphrase opens %s. Use --force.",
			    slots_text(slots, text), is_one ? "is" : "are", is_one ? "it" : "them",
			    volume->drive.path);
	return request->confirm("This removes the last key slot of %s.", volume->drive.path);
}

static struct error *remove_by_passphrase(struct volume *volume, const struct passphrase *passphrase,
					  const struct key_removal *request)
{
	slot_set slots;
	struct error *untried = find_all(volume, passphrase, &slots);
	struct error *err = confirm_if_last(volume, slots, request);

	if (!err)
		return remove_passphrase(volume, slots, untried);
	error_free(untried);
	return err;
}

/* One of two slots with the same passphrase may be meant, such as the costlier. */
static struct error *remove_by_number(struct volume *volume, const struct passphrase *passphrase,
				      const struct key_removal *request)
{
	const slot_set doomed = SLOT_BIT(request->slot);
	struct error *err = confirm_if_last(volume, doomed, request);
	char text[SLOTS_TEXT];
	slot_set slots = 0;

	if (err)
		return err;
	if (passphrase->bytes && volume->slot != (int)request->slot)
		error_free(slots_opened_by(volume->keyslots, doomed, passphrase, &slots));
	if (passphrase->bytes && volume->slot == (int)request->slot)
		error_free(find_all(volume, passphrase, &slots));
	else if (slots)
		slots |= SLOT_BIT(volume->slot);
	err = remove_passphrase(volume, doomed, NULL);
	if (!err && (slots & ~doomed))
		warning("the passphrase of key slot %u still opens key %s.", request->slot,
			slots_text(slots & ~doomed, text));
	return err;
}

struct error *key_remove(const struct key_removal *request)
{
	const struct key_source *key = &request->key;
	struct passphrase passphrase = {};
	struct volume volume;
	struct error *err;

	if (request->slot == KEYSLOT_ANY && (key->master_file || key->keyring_name))
		return fail(STATUS_USAGE, "With the master key, name the SLOT to remove.");
	if (request->slot == KEYSLOT_ANY && key->tokens != TOKENS_NEVER)
		return fail(STATUS_USAGE, "With a token, name the SLOT to remove.");
	err = find_slots(&volume, request->drive);
	if (err)
		goto out;
	err = need_no_rekey(&volume);
	if (err)
		goto out;
	err = keyslots_need(volume.keyslots, request->slot);
	if (err)
		goto out;
	err = unlock_for_change(&volume, key, &passphrase);
	if (err)
		goto out;
	if (request->slot == KEYSLOT_ANY)
		err = remove_by_passphrase(&volume, &passphrase, request);
	else
		err = remove_by_number(&volume, &passphrase, request);
	if (!err)
		note_old_copies(&volume);
out:
	passphrase_free(&passphrase);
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
