// SPDX-License-Identifier: GPL-2.0
#include <openssl/evp.h>
#include <string.h>

#include "cli/output.h"
#include "core/base/error.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/chip_key.h"
#include "core/mapping/keyring.h"

#define TOKEN_TYPE "strongbox-rpmb"

/* ChaCha20-Poly1305, with the binding's id as associated data. */
struct copy {
	uint8_t id[SBX_ID_SIZE];
	uint8_t nonce[12];
	uint8_t key[SBX_KEY_SIZE];
	uint8_t tag[16];
};

static bool transform(const struct keys *keys, struct copy *copy, bool encrypt, const uint8_t *in,
		      uint8_t *out)
{
	uint8_t *wrapping_key = secret_alloc(SBX_KEY_SIZE);
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	bool done = wrapping_key && cipher;
	int size;

	if (done)
		derive_key(keys, SBX_LABEL_WRAP, NULL, 0, wrapping_key);
	done = done &&
	       EVP_CipherInit_ex(cipher, EVP_chacha20_poly1305(), NULL, wrapping_key, copy->nonce,
				 encrypt) &&
	       (encrypt ||
		EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, sizeof(copy->tag), copy->tag)) &&
	       EVP_CipherUpdate(cipher, NULL, &size, copy->id, sizeof(copy->id)) &&
	       EVP_CipherUpdate(cipher, out, &size, in, SBX_KEY_SIZE) &&
	       EVP_CipherFinal_ex(cipher, out, &size) &&
	       (!encrypt ||
		EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, sizeof(copy->tag), copy->tag));
	EVP_CIPHER_CTX_free(cipher);
	secret_free(wrapping_key);
	if (!done)
		explicit_bzero(out, SBX_KEY_SIZE);
	return done;
}

static bool get_hex(struct json_object *token, const char *name, void *data, size_t size)
{
	return parse_hex(output_get_text(token, name) ?: "", data, size);
}

static bool read_copy(const struct volume *volume, int index, struct copy *copy)
{
	struct json_object *token;
	bool whole;

	token = volume->keyslots ? keyslots_token(volume->keyslots, index, TOKEN_TYPE) : NULL;
	whole = token && get_hex(token, "binding", copy->id, sizeof(copy->id)) &&
		get_hex(token, "nonce", copy->nonce, sizeof(copy->nonce)) &&
		get_hex(token, "key", copy->key, sizeof(copy->key)) &&
		get_hex(token, "tag", copy->tag, sizeof(copy->tag));
	json_object_put(token);
	return whole;
}

static bool recall(const struct volume *volume, struct counter *counter, bool any_binding)
{
	struct copy copy;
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

int chip_key_find(const struct volume *volume, struct counter *counter)
{
	const char *description = counter->spec.key_description;

	if (counter->spec.kind != SBX_COUNTER_RPMB)
		return 0;
	if (option(OPT_RPMB_KEY_FILE))
		return key_file_read(option(OPT_RPMB_KEY_FILE), "RPMB key", counter->chip);
	if (recall(volume, counter, false) || keyring_read(description, counter->chip) ||
	    recall(volume, counter, true))
		return 0;
	return fail(STATUS_DENIED,
		    "The RPMB chip's key is needed: give --rpmb-key-file, or add the user key `%s`\n"
		    "to the keyring. For a blank chip, see `strongbox counter provision`.",
		    description);
}

int chip_key_store(const struct volume *volume, const struct counter *counter)
{
	struct json_object *fields;
	struct copy copy;
	int status;

	if (counter->spec.kind != SBX_COUNTER_RPMB || !volume->keyslots ||
	    option(OPT_NO_RPMB_KEY_COPY))
		return 0;
	memcpy(copy.id, counter->id, SBX_ID_SIZE);
	status = random_fill(copy.nonce, sizeof(copy.nonce));
	if (status)
		return status;
	if (!transform(volume->keys, &copy, true, counter->chip, copy.key))
		return fail(STATUS_USAGE, "Cannot encrypt the RPMB key: libcrypto has failed.");

	fields = output_record();
	output_hex(fields, "binding", copy.id, sizeof(copy.id));
	output_hex(fields, "nonce", copy.nonce, sizeof(copy.nonce));
	output_hex(fields, "key", copy.key, sizeof(copy.key));
	output_hex(fields, "tag", copy.tag, sizeof(copy.tag));
	return keyslots_add_token(volume->keyslots, TOKEN_TYPE, fields);
}

int chip_key_forget(const struct volume *volume, const uint8_t id[SBX_ID_SIZE], bool others)
{
	int index, status = 0;
	struct copy copy;

	for (index = 0; index < TOKENS_MAX && !status; index++) {
		if (read_copy(volume, index, &copy) && others == !!memcmp(copy.id, id, SBX_ID_SIZE))
			status = keyslots_remove_token(volume->keyslots, index);
	}
	return status;
}
