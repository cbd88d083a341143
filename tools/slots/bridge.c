// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/facts.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "slots/bridge.h"
#include "slots/draft.h"

#define TOKEN_TYPE	"strongbox-rekey"
#define LABEL_PAD	"strongbox bridge pad"
#define LABEL_TAG	"strongbox bridge tag"

/* Each nonce is the salt of keys that are used once. */
struct bridge {
	uint8_t nonce[SBX_SALT_SIZE];
	uint8_t key[SBX_KEY_SIZE];
	uint8_t tag[SBX_HASH_SIZE];	/* of the encrypted key */
};

struct secrets {
	struct keys keys;
	uint8_t pad[SBX_KEY_SIZE];
};

static struct secrets *derive_secrets(const uint8_t next[SBX_KEY_SIZE], const struct bridge *bridge)
{
	struct secrets *secrets = secret_alloc(sizeof(*secrets));

	if (!secrets)
		error_fatal(fail_memory());
	memcpy(secrets->keys.master, next, SBX_KEY_SIZE);
	memcpy(secrets->keys.salt, bridge->nonce, SBX_SALT_SIZE);
	derive_key(&secrets->keys, LABEL_PAD, NULL, 0, secrets->pad);
	return secrets;
}

static void apply_pad(const struct secrets *secrets, const uint8_t *in, uint8_t *out)
{
	size_t i;

	for (i = 0; i < SBX_KEY_SIZE; i++)
		out[i] = in[i] ^ secrets->pad[i];
}

struct error *bridge_make(const struct volume *volume, const uint8_t next[SBX_KEY_SIZE],
			  struct json_object **token)
{
	struct secrets *secrets;
	struct bridge bridge;
	struct error *err = random_fill(bridge.nonce, sizeof(bridge.nonce));

	if (err)
		return err;
	secrets = derive_secrets(next, &bridge);
	apply_pad(secrets, volume->keys->master, bridge.key);
	derive_mac(&secrets->keys, LABEL_TAG, bridge.key, sizeof(bridge.key), bridge.tag);
	secret_free(secrets);

	*token = facts_record();
	facts_text(*token, "type", TOKEN_TYPE);
	draft_assign(*token, 0);
	facts_hex(*token, "check", volume->super.key_check, sizeof(volume->super.key_check));
	facts_hex(*token, "nonce", bridge.nonce, sizeof(bridge.nonce));
	facts_hex(*token, "key", bridge.key, sizeof(bridge.key));
	facts_hex(*token, "tag", bridge.tag, sizeof(bridge.tag));
	return NULL;
}

static bool get_hex(struct json_object *token, const char *name, void *data, size_t size)
{
	return parse_hex(facts_get_text(token, name) ?: "", data, size);
}

static bool cross(struct json_object *token, uint8_t key[SBX_KEY_SIZE])
{
	struct secrets *secrets;
	struct bridge bridge;
	bool starts_here;

	if (!get_hex(token, "nonce", bridge.nonce, sizeof(bridge.nonce)) ||
	    !get_hex(token, "key", bridge.key, sizeof(bridge.key)) ||
	    !get_hex(token, "tag", bridge.tag, sizeof(bridge.tag)))
		return false;
	secrets = derive_secrets(key, &bridge);
	starts_here = mac_follows(&secrets->keys, LABEL_TAG, bridge.key, sizeof(bridge.key));
	if (starts_here)
		apply_pad(secrets, bridge.key, key);
	secret_free(secrets);
	return starts_here;
}

bool bridge_cross(const struct keyslots *keyslots, uint8_t key[SBX_KEY_SIZE])
{
	struct json_object *token;
	bool crossed = false;
	int index;

	for (index = 0; index < TOKENS_MAX && !crossed; index++) {
		token = keyslots_token(keyslots, index, TOKEN_TYPE);
		crossed = cross(token, key);
		json_object_put(token);
	}
	return crossed;
}

void bridge_remove_all(const struct keyslots *keyslots, struct json_object *draft)
{
	struct json_object *token;
	int index;

	for (index = 0; index < TOKENS_MAX; index++) {
		token = keyslots_token(keyslots, index, TOKEN_TYPE);
		if (token)
			draft_set(draft, "tokens", index, NULL);
		json_object_put(token);
	}
}

enum rekey_stage bridge_stage(const struct volume *volume)
{
	enum rekey_stage stage = REKEY_NONE;
	uint8_t check[SBX_HASH_SIZE];
	struct json_object *token;
	int index;

	for (index = 0; volume->keyslots && index < TOKENS_MAX && stage != REKEY_PREPARED; index++) {
		token = keyslots_token(volume->keyslots, index, TOKEN_TYPE);
		if (get_hex(token, "check", check, sizeof(check)))
			stage = memcmp(check, volume->super.key_check, sizeof(check)) ?
				REKEY_SWITCHED : REKEY_PREPARED;
		json_object_put(token);
	}
	return stage;
}
