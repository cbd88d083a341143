// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/facts.h"
#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/chip_key.h"
#include "core/mapping/keyring.h"

#define TOKEN_TYPE "strongbox-rpmb"

/* Only a volume with key slots has a copy. */
static bool transform(const struct keys *keys, struct wrapped_key *copy, bool encrypt,
		      const uint8_t *in, uint8_t *out)
{
	return parts.slots->wrap(keys, copy, encrypt, in, out);
}

static bool get_hex(struct json_object *token, const char *name, void *data, size_t size)
{
	return parse_hex(facts_get_text(token, name) ?: "", data, size);
}

static bool read_copy(const struct volume *volume, int index, struct wrapped_key *copy)
{
	struct json_object *token;
	bool whole;

	token = volume->keyslots ? parts.slots->token(volume->keyslots, index, TOKEN_TYPE) : NULL;
	whole = token && get_hex(token, "binding", copy->id, sizeof(copy->id)) &&
		get_hex(token, "nonce", copy->nonce, sizeof(copy->nonce)) &&
		get_hex(token, "key", copy->key, sizeof(copy->key)) &&
		get_hex(token, "tag", copy->tag, sizeof(copy->tag));
	json_object_put(token);
	return whole;
}

static bool recall(const struct volume *volume, struct counter *counter, bool any_binding)
{
	struct wrapped_key copy;
	int index;

	for (index = 0; volume->keys && index < TOKENS_MAX; index++) {
		if (read_copy(volume, index, &copy) &&
		    (any_binding || !memcmp(copy.id, counter->id, SBX_ID_SIZE)) &&
		    transform(volume->keys, &copy, false, copy.key, counter->chip))
			return true;
	}
	return false;
}

bool chip_key_recall(const struct volume *volume, struct counter *counter)
{
	return recall(volume, counter, false);
}

bool chip_key_has_copy(const struct volume *volume)
{
	struct wrapped_key copy;
	int index;

	for (index = 0; index < TOKENS_MAX; index++) {
		if (read_copy(volume, index, &copy))
			return true;
	}
	return false;
}

void chip_key_give(struct counter *counter, const uint8_t key[SBX_KEY_SIZE])
{
	memcpy(counter->chip, key, SBX_KEY_SIZE);
	counter->is_chip_given = true;
}

struct error *chip_key_find(const struct volume *volume, struct counter *counter)
{
	const char *description = counter->spec.key_description;

	if (counter->spec.kind != SBX_COUNTER_RPMB || counter->is_chip_given)
		return NULL;
	if (counter->access->rpmb_key_file)
		return key_file_read(counter->access->rpmb_key_file, "RPMB key", counter->chip);
	if (recall(volume, counter, false) || keyring_read(description, counter->chip) ||
	    recall(volume, counter, true))
		return NULL;
	return fail(STATUS_DENIED,
		    "The RPMB chip's key is needed: give --rpmb-key-file, or add the user key `%s`\n"
		    "to the keyring. For a blank chip, see `strongbox counter provision --help`.",
		    description);
}

static struct error *add_copy(const struct volume *volume, const struct keys *keys,
			      const uint8_t id[SBX_ID_SIZE], const uint8_t chip[SBX_KEY_SIZE])
{
	struct json_object *fields;
	struct wrapped_key copy;
	struct error *err;

	memcpy(copy.id, id, SBX_ID_SIZE);
	err = random_fill(copy.nonce, sizeof(copy.nonce));
	if (err)
		return err;
	if (!transform(keys, &copy, true, chip, copy.key))
		return fail(STATUS_USAGE, "Cannot encrypt the RPMB key: libcrypto has failed.");

	fields = facts_record();
	facts_hex(fields, "binding", copy.id, sizeof(copy.id));
	facts_hex(fields, "nonce", copy.nonce, sizeof(copy.nonce));
	facts_hex(fields, "key", copy.key, sizeof(copy.key));
	facts_hex(fields, "tag", copy.tag, sizeof(copy.tag));
	return parts.slots->add_token(volume->keyslots, TOKEN_TYPE, fields);
}

struct error *chip_key_store(const struct volume *volume, const struct counter *counter)
{
	if (counter->spec.kind != SBX_COUNTER_RPMB || !volume->keyslots ||
	    counter->access->no_rpmb_key_copy)
		return NULL;
	return add_copy(volume, volume->keys, counter->id, counter->chip);
}

/* @scratch is overwritten. */
static bool has_copy(const struct volume *volume, const struct keys *keys,
		     const uint8_t id[SBX_ID_SIZE], uint8_t scratch[SBX_KEY_SIZE])
{
	struct wrapped_key copy;
	int index;

	for (index = 0; index < TOKENS_MAX; index++) {
		if (read_copy(volume, index, &copy) && !memcmp(copy.id, id, SBX_ID_SIZE) &&
		    transform(keys, &copy, false, copy.key, scratch))
			return true;
	}
	return false;
}

struct error *chip_key_renew(const struct volume *volume, const struct keys *next)
{
	uint8_t *chip = secret_alloc(SBX_KEY_SIZE);
	struct error *err = chip ? NULL : fail_memory();
	struct wrapped_key copy;
	int index;

	for (index = 0; index < TOKENS_MAX && !err; index++) {
		if (!read_copy(volume, index, &copy) || (next && has_copy(volume, next, copy.id, chip)))
			continue;
		if (!transform(volume->keys, &copy, false, copy.key, chip))
			err = next ? NULL : parts.slots->remove_token(volume->keyslots, index);
		else if (next)
			err = add_copy(volume, next, copy.id, chip);
	}
	secret_free(chip);
	return err;
}

struct error *chip_key_forget(const struct volume *volume, const uint8_t id[SBX_ID_SIZE], bool others)
{
	struct error *err = NULL;
	int index;
	struct wrapped_key copy;

	for (index = 0; index < TOKENS_MAX && !err; index++) {
		if (read_copy(volume, index, &copy) && others == !!memcmp(copy.id, id, SBX_ID_SIZE))
			err = parts.slots->remove_token(volume->keyslots, index);
	}
	return err;
}
