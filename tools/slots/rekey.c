// SPDX-License-Identifier: GPL-2.0
/*
 * Each kept slot is replaced, in one step, by one with the same number, secret and cost that
 * holds the new key. So one free slot is room enough, no passphrase is ever in two places, and
 * tokens stay as they are. Until the volume has the new key, a bridge leads back to the old.
 * Both keys' slots are bound meanwhile, so that cryptsetup's erase destroys them all.
 */
#include <openssl/crypto.h>
#include <string.h>

#include "core/base/facts.h"
#include "core/base/secret.h"
#include "core/counter/chip_key.h"
#include "core/volume/super.h"
#include "slots/bridge.h"
#include "slots/device.h"
#include "slots/draft.h"
#include "slots/header.h"
#include "slots/rekey.h"
#include "slots/unlock.h"

/* In @loaded, which is in memory, adds a slot like @slot that holds @key, and tries it. */
static struct error *make_twin(struct slots_rekey *rekey, struct keyslots *loaded, unsigned int slot,
			       const uint8_t key[SBX_KEY_SIZE], unsigned int *twin)
{
	const struct slot_secret *secret = &rekey->secret[slot];
	struct error *err = keyslots_copy_cost(loaded, rekey->volume->keyslots, slot);

	if (err)
		return err;
	*twin = KEYSLOT_ANY;
	err = keyslots_add_secret(loaded, twin, secret->context, key, CRYPT_VOLUME_KEY_NO_SEGMENT);
	/* The library does not give out a token's passphrase. */
	if (err || secret->is_token)
		return err;
	err = slot_open(loaded, *twin, &secret->text, rekey->scratch);
	if (err || CRYPTO_memcmp(rekey->scratch, key, SBX_KEY_SIZE))
		return error_join(fail(STATUS_DAMAGED,
				       "The new key slot %u does not work, so the old one stays.", slot),
				  err);
	return NULL;
}

/* Gives @twin of @made the number and priority of @slot in @draft. */
static void transplant(struct json_object *draft, unsigned int slot, struct json_object *made,
		       unsigned int twin, unsigned int digest)
{
	struct json_object *record = json_object_get(draft_get(made, "keyslots", twin));
	struct json_object *priority = json_object_object_get(draft_get(draft, "keyslots", slot),
							      "priority");
	unsigned int number;

	if (priority)
		facts_add(record, "priority", json_object_get(priority));
	draft_set(draft, "keyslots", slot, record);
	for (number = 0; number < DIGESTS_MAX; number++) {
		record = draft_get(draft, "digests", number);
		if (record)
			draft_assign(record, draft_slots_of(record) & ~SLOT_BIT(slot));
	}
	record = json_object_get(draft_get(made, "digests", digest));
	draft_assign(record, draft_slots_of(draft_get(draft, "digests", digest)) | SLOT_BIT(slot));
	draft_set(draft, "digests", digest, record);
	draft_bind(draft, digest);
}

static struct error *add_bridge(struct slots_rekey *rekey, struct json_object *draft)
{
	struct json_object *token;
	struct error *err;
	int index = 0;

	memcpy(rekey->scratch, rekey->next.master, SBX_KEY_SIZE);
	if (bridge_cross(rekey->volume->keyslots, rekey->scratch))
		return NULL;
	while (index < TOKENS_MAX && draft_get(draft, "tokens", index))
		index++;
	if (index == TOKENS_MAX)
		return fail(STATUS_USAGE, "A rekey needs one free token: remove one first.");
	err = bridge_make(rekey->volume, rekey->next.master, &token);
	if (!err)
		draft_set(draft, "tokens", index, token);
	return err;
}

static struct error *replace_slot(struct slots_rekey *rekey, unsigned int slot,
				  const uint8_t key[SBX_KEY_SIZE])
{
	struct keyslots *keyslots = rekey->volume->keyslots, *loaded = NULL;
	struct json_object *draft, *made = NULL;
	struct error *err;
	unsigned int twin;
	int digest;

	err = draft_begin(keyslots, &draft);
	if (err)
		goto out;
	err = draft_load(keyslots, draft, &loaded);
	if (err)
		goto out;
	err = make_twin(rekey, loaded, slot, key, &twin);
	if (err)
		goto out;
	err = draft_begin(loaded, &made);
	if (err)
		goto out;
	for (digest = 0; digest < DIGESTS_MAX; digest++) {
		if (draft_slots_of(draft_get(made, "digests", digest)) & SLOT_BIT(twin))
			transplant(draft, slot, made, twin, digest);
	}
	err = add_bridge(rekey, draft);
	if (err)
		goto out;
	err = draft_copy_slot(keyslots, loaded, twin);
	if (err)
		goto out;
	err = draft_commit(keyslots, draft);
out:
	json_object_put(made);
	json_object_put(draft);
	keyslots_free(loaded);
	return err;
}

/* Slots that are given up stay until the switch, unless their room is needed or they outlive it. */
static struct error *drop_early(struct slots_rekey *rekey)
{
	struct keyslots *keyslots = rekey->volume->keyslots;
	struct json_object *draft;
	struct error *err = draft_begin(keyslots, &draft);
	char text[SLOTS_TEXT];
	slot_set doomed = 0;
	int digest;

	if (err)
		return err;
	digest = draft_find_digest(draft, rekey->next.master);
	if (digest >= 0)
		doomed = draft_slots_of(draft_get(draft, "digests", digest)) & rekey->dropped;
	json_object_put(draft);
	if (doomed)
		warning("key %s held the new key since a rekey was cut off. To shut out copies made\n"
			"since then, run another rekey after this one.", slots_text(doomed, text));
	else if (keyslots_count(keyslots) >= KEYSLOTS_ROOM)
		doomed = SLOT_BIT(slot_next(rekey->dropped, 0));
	return keyslots_remove(keyslots, doomed);
}

struct error *rekey_prepare(struct slots_rekey *rekey, const struct keys **next)
{
	struct volume *volume = rekey->volume;
	struct keyslots *keyslots = volume->keyslots;
	struct error *err = NULL;
	unsigned int slot;

	*next = &rekey->next;
	memcpy(rekey->next.salt, volume->keys->salt, SBX_SALT_SIZE);
	if (!rekey->has_next)
		err = random_fill(rekey->next.master, SBX_KEY_SIZE);
	rekey->has_next = !err;
	if (!err && !keyslots_are_bound(keyslots))
		err = draft_convert(keyslots, volume->keys->master);
	if (!err)
		err = drop_early(rekey);
	for (slot = 0; slot < KEYSLOTS_MAX && !err; slot++) {
		if (!(rekey->kept & ~rekey->ahead & SLOT_BIT(slot)))
			continue;
		err = replace_slot(rekey, slot, rekey->next.master);
		if (!err)
			rekey->ahead |= SLOT_BIT(slot);
	}
	if (err)
		return err;
	/* A slot that someone added from here on would hold the old key, and be lost. */
	err = keyslots_begin_change(keyslots);
	if (err)
		return err;
	keyslots_keep_turn(keyslots, true);
	return chip_key_renew(volume, &rekey->next);
}

/* The slots that are bound, but hold another key than @master. */
static slot_set find_stale(struct json_object *draft, int master_digest)
{
	struct json_object *digest;
	slot_set stale = 0;
	int number;

	for (number = 0; number < DIGESTS_MAX; number++) {
		digest = draft_get(draft, "digests", number);
		if (number != master_digest && draft_is_bound(digest))
			stale |= draft_slots_of(digest);
	}
	return stale;
}

static struct error *remove_stale_slots(struct volume *volume)
{
	struct json_object *draft;
	struct error *err = draft_begin(volume->keyslots, &draft);
	slot_set stale;
	int digest;

	if (err)
		return err;
	digest = draft_find_digest(draft, volume->keys->master);
	stale = find_stale(draft, digest);
	json_object_put(draft);
	if (digest < 0)
		return fail(STATUS_DAMAGED, "The key slots on %s are not this volume's.",
			    volume->drive.path);
	return keyslots_remove(volume->keyslots, stale);
}

/* Leaves the volume's master key the only one that the header knows. The bridges go last. */
static struct error *tidy(struct volume *volume)
{
	struct json_object *draft;
	struct error *err;
	int number, digest;

	err = remove_stale_slots(volume);
	if (err)
		return err;
	err = chip_key_renew(volume, NULL);
	if (err)
		return err;
	err = draft_wipe_unused(volume->keyslots);
	if (err)
		return err;
	err = draft_begin(volume->keyslots, &draft);
	if (err)
		return err;
	digest = draft_find_digest(draft, volume->keys->master);
	for (number = 0; number < DIGESTS_MAX; number++) {
		if (number != digest && draft_is_bound(draft_get(draft, "digests", number)))
			draft_set(draft, "digests", number, NULL);
	}
	header_renew_mark(volume, draft);
	bridge_remove_all(volume->keyslots, draft);
	err = draft_commit(volume->keyslots, draft);
	json_object_put(draft);
	return err;
}

struct error *rekey_settle(struct volume *volume)
{
	return bridge_stage(volume) == REKEY_SWITCHED ? tidy(volume) : NULL;
}

struct error *rekey_finish(struct slots_rekey *rekey)
{
	struct volume *volume = rekey->volume;
	struct sbx_disk_super super;
	struct error *err = super_read(&volume->drive, volume->offset, &rekey->next, &super);

	if (error_is(err, CAUSE_WRONG_KEY)) {
		error_free(err);
		return fail(STATUS_BUSY, "%s does not have the new master key yet.",
			    volume->drive.path);
	}
	if (err)
		return err;
	*volume->keys = rekey->next;
	volume->super = super;
	return tidy(volume);
}

struct error *rekey_undo(struct slots_rekey *rekey)
{
	struct volume *volume = rekey->volume;
	struct json_object *draft;
	struct error *err;
	unsigned int slot;
	slot_set others;

	/* A turn for memory is never awaited within that on the slots. */
	keyslots_keep_turn(volume->keyslots, false);
	err = super_read(&volume->drive, volume->offset, volume->keys, &volume->super);
	if (err || bridge_stage(volume) != REKEY_PREPARED)
		return err;
	for_each_slot(slot, rekey->ahead) {
		err = replace_slot(rekey, slot, volume->keys->master);
		if (err)
			return err;
		rekey->ahead &= ~SLOT_BIT(slot);
	}
	err = draft_begin(volume->keyslots, &draft);
	if (err)
		return err;
	/* A slot that was to be given up may hold a new key from an earlier try. It still works. */
	others = find_stale(draft, draft_find_digest(draft, volume->keys->master));
	json_object_put(draft);
	return others ? NULL : tidy(volume);
}
