// SPDX-License-Identifier: GPL-2.0
/* Before a rekey: finds out what opens each key slot, and which slots the user gives up. */
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#include "core/base/secret.h"
#include "core/volume/super.h"
#include "slots/bridge.h"
#include "slots/device.h"
#include "slots/key_file.h"
#include "slots/rekey.h"
#include "slots/unlock.h"

struct gathering {
	struct slots_rekey *rekey;
	const struct slots_rekey_request *request;
	slot_set left;		/* neither kept nor given up yet */
};

/* Takes over @secret, with which @slot has just given the key in the scratch space. */
static struct error *keep(struct gathering *gathering, unsigned int slot, struct slot_secret *secret)
{
	struct slots_rekey *rekey = gathering->rekey;
	struct volume *volume = rekey->volume;
	struct keys *keys = secret_alloc(sizeof(*keys));
	struct error *err;

	if (!keys)
		return fail_memory();
	memcpy(keys->master, rekey->scratch, SBX_KEY_SIZE);
	err = slot_accept(volume, slot, keys->master);
	if (!err)
		err = super_read(&volume->drive, volume->offset, keys, &volume->super);
	if (err) {
		secret_free(keys);
		return err;
	}
	secret_free(volume->keys);
	volume->keys = keys;

	/* A rekey that was cut off keeps its key, which the module may have been given. */
	if (!rekey->has_next && CRYPTO_memcmp(rekey->scratch, keys->master, SBX_KEY_SIZE)) {
		memcpy(rekey->next.master, rekey->scratch, SBX_KEY_SIZE);
		rekey->has_next = true;
	}
	if (rekey->has_next && !CRYPTO_memcmp(rekey->scratch, rekey->next.master, SBX_KEY_SIZE))
		rekey->ahead |= SLOT_BIT(slot);
	rekey->secret[slot] = *secret;
	*secret = (struct slot_secret){};
	rekey->kept |= SLOT_BIT(slot);
	gathering->left &= ~SLOT_BIT(slot);
	return NULL;
}

static struct error *keep_passphrase(struct gathering *gathering, unsigned int slot,
				     const struct passphrase *passphrase)
{
	struct slot_secret secret = { .text.size = passphrase->size };
	struct error *err;

	secret.text.bytes = secret_alloc(passphrase->size + 1);
	if (!secret.text.bytes)
		return fail_memory();
	memcpy(secret.text.bytes, passphrase->bytes, passphrase->size);
	if (crypt_keyslot_context_init_by_passphrase(gathering->rekey->volume->keyslots->device,
						     secret.text.bytes, secret.text.size,
						     &secret.context))
		err = fail_memory();
	else
		err = keep(gathering, slot, &secret);
	slot_secret_free(&secret);
	return err;
}

/* One passphrase may be in several slots. One that was given twice is no mistake. */
static struct error *try_passphrase(struct gathering *gathering, const struct passphrase *passphrase)
{
	struct slots_rekey *rekey = gathering->rekey;
	const slot_set left = gathering->left;
	struct error *kept = NULL, *err;
	bool is_known = false;
	unsigned int slot;

	for_each_slot(slot, rekey->kept) {
		const struct passphrase *known = &rekey->secret[slot].text;

		is_known |= !rekey->secret[slot].is_token && known->size == passphrase->size &&
			    !CRYPTO_memcmp(known->bytes, passphrase->bytes, known->size);
	}
	for_each_slot(slot, is_known ? 0 : left) {
		err = slot_open(rekey->volume->keyslots, slot, passphrase, rekey->scratch);
		if (!err)
			err = keep_passphrase(gathering, slot, passphrase);
		if (err)
			kept = slot_better_error(kept, err);
	}
	if (gathering->left == left)
		return kept;
	error_free(kept);
	return NULL;
}

static struct error *try_file(struct gathering *gathering, const struct key_file *file)
{
	struct passphrase passphrase = {};
	struct error *err = key_file_read_part(&passphrase, file);

	if (!err)
		err = error_add(try_passphrase(gathering, &passphrase), "That is the key file %s.",
				file->path);
	passphrase_free(&passphrase);
	return err;
}

static void try_tokens(struct gathering *gathering)
{
	struct slots_rekey *rekey = gathering->rekey;
	struct slot_secret secret;
	unsigned int slot = 0;
	struct error *err;
	int index;

	for (index = 0; index < TOKENS_MAX; index++) {
		if (!(token_slots(rekey->volume->keyslots, index) & gathering->left))
			continue;
		err = token_open(rekey->volume, index, gathering->request->key, &secret, &slot,
				 rekey->scratch);
		if (!err && (gathering->left & SLOT_BIT(slot)))
			err = keep(gathering, slot, &secret);
		slot_secret_free(&secret);
		error_free(error_report(err));
	}
}

/* An empty answer or the end of the input ends the questions. */
static struct error *ask_for_the_rest(struct gathering *gathering, bool *has_declined)
{
	const struct key_source *key = gathering->request->key;
	const char *path = gathering->rekey->volume->drive.path;
	char what[PATH_MAX + 2 * SLOTS_TEXT], slots[SLOTS_TEXT];
	struct passphrase passphrase = {};
	unsigned int tries = key->tries;
	struct error *err = NULL;

	while (gathering->left && !err) {
		snprintf(what, sizeof(what), "key %s of %s%s", slots_text(gathering->left, slots),
			 path, gathering->rekey->kept ? ", or nothing to give up the rest" : "");
		passphrase_free(&passphrase);
		err = key->ask(&passphrase, what);
		if (gathering->rekey->kept && (error_is(err, CAUSE_NO_INPUT) ||
					       (!err && !passphrase.size))) {
			*has_declined = !err && passphrase.source == PASSPHRASE_TERMINAL;
			error_free(err);
			err = NULL;
			break;
		}
		if (!err)
			err = try_passphrase(gathering, &passphrase);
		if (!err)
			tries = key->tries;
		if (error_is(err, CAUSE_WRONG_KEY) && passphrase.source == PASSPHRASE_TERMINAL &&
		    --tries) {
			error_free(error_report(err));
			err = NULL;
		}
	}
	passphrase_free(&passphrase);
	return err;
}

static struct error *give_up_the_rest(struct gathering *gathering, bool has_declined)
{
	struct slots_rekey *rekey = gathering->rekey;
	const char *path = rekey->volume->drive.path;
	char slots[SLOTS_TEXT];

	if (!rekey->kept)
		return fail(STATUS_DENIED, "A rekey needs a key slot of %s that opens, for the new key.",
			    path);
	rekey->dropped |= gathering->left;
	if (!rekey->dropped && keyslots_count(rekey->volume->keyslots) >= KEYSLOTS_ROOM)
		return fail(STATUS_USAGE, "A rekey needs one free key slot: remove one of the %d first.",
			    KEYSLOTS_ROOM);
	if (!rekey->dropped)
		return NULL;
	slots_text(rekey->dropped, slots);
	if (!gathering->request->may_drop && (!has_declined || rekey->dropped != gathering->left))
		return fail(STATUS_DENIED,
			    "Nothing that was given opens key %s of %s, which a rekey would destroy.\n"
			    "Give every passphrase and key file, or --force to do without them.",
			    slots, path);
	return gathering->request->confirm("This destroys key %s of %s.", slots, path);
}

static struct error *gather(struct gathering *gathering)
{
	const struct slots_rekey_request *request = gathering->request;
	const struct key_source *key = request->key;
	bool has_declined = false, has_file = key->passphrase || key->file.path || request->file_count;
	struct error *err = NULL;
	size_t i;

	if (key->passphrase)
		err = try_passphrase(gathering, key->passphrase);
	else if (key->file.path)
		err = try_file(gathering, &key->file);
	for (i = 0; i < request->file_count && !err; i++)
		err = try_file(gathering, &(struct key_file){ .path = request->files[i] });
	if (err)
		return err;
	if (key->tokens != TOKENS_NEVER)
		try_tokens(gathering);
	if (key->tokens != TOKENS_ONLY && !(has_file && request->may_drop))
		err = ask_for_the_rest(gathering, &has_declined);
	if (err)
		return err;
	return give_up_the_rest(gathering, has_declined);
}

struct error *rekey_gather(struct volume *volume, const struct slots_rekey_request *request,
			   struct slots_rekey **rekey)
{
	struct gathering gathering = { .request = request };
	unsigned int only = request->key->slot;
	struct error *err;

	*rekey = NULL;
	err = volume_need_keyslots(volume);
	if (err)
		return err;
	err = keyslots_need_usable(volume->keyslots, only);
	if (err)
		return err;
	if (bridge_stage(volume) == REKEY_SWITCHED)
		return fail(STATUS_BUSY, "The last rekey has not finished with the key slots of %s.",
			    volume->drive.path);
	*rekey = secret_alloc(sizeof(**rekey));
	if (!*rekey)
		return fail_memory();
	(*rekey)->volume = volume;
	gathering.rekey = *rekey;
	gathering.left = keyslots_of_volume(volume->keyslots);
	if (only != KEYSLOT_ANY) {
		(*rekey)->dropped = gathering.left & ~SLOT_BIT(only);
		gathering.left &= SLOT_BIT(only);
	}
	return gather(&gathering);
}

void rekey_free(struct slots_rekey *rekey)
{
	unsigned int slot;

	if (!rekey)
		return;
	for_each_slot(slot, rekey->kept)
		slot_secret_free(&rekey->secret[slot]);
	keyslots_keep_turn(rekey->volume->keyslots, false);
	secret_free(rekey);
}
