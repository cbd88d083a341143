// SPDX-License-Identifier: GPL-2.0
/* Takes the master key and the RPMB key from the table and the keyring, and gives them up. */

#include <keys/encrypted-type.h>
#include <keys/trusted-type.h>
#include <keys/user-type.h>
#include <linux/ctype.h>
#include <linux/key-type.h>

#include "internal.h"

/* keys/trusted-type.h sets its own. */
#undef pr_fmt
#define pr_fmt(format) format

#define KEYRING_PREFIX ":32:"

static const struct {
	const char *prefix;
	struct key_type *type;
} key_types[] = {
#ifdef CONFIG_KEYS
	{ "logon:", &key_type_logon },
#endif
#if defined(CONFIG_KEYS) && sbx_kernel_exports(key_type_user)
	{ "user:", &key_type_user },
#endif
#ifdef CONFIG_ENCRYPTED_KEYS
	{ "encrypted:", &key_type_encrypted },
#endif
#ifdef CONFIG_TRUSTED_KEYS
	{ "trusted:", &key_type_trusted },
#endif
};

#ifdef CONFIG_KEYS
static const void *key_payload_of(const struct key *key, size_t *size)
{
	const void *payload = dereference_key_locked(key);

	if (!payload)
		return NULL;
	if (!strcmp(key->type->name, "encrypted")) {
		const struct encrypted_key_payload *encrypted = payload;

		*size = encrypted->decrypted_datalen;
		return encrypted->decrypted_data;
	}
	if (!strcmp(key->type->name, "trusted")) {
		const struct trusted_key_payload *trusted = payload;

		*size = trusted->key_len;
		return trusted->key;
	}
	*size = user_key_payload_locked(key)->datalen;
	return user_key_payload_locked(key)->data;
}

/* -ENOKEY, or -EINVAL if it has another size. */
static int read_keyring_key(struct key_type *type, const char *description, u8 out[SBX_KEY_SIZE])
{
	struct key *key = request_key(type, description, NULL);
	const void *payload;
	size_t size;
	int r = -ENOKEY;

	if (IS_ERR(key))
		return r;
	down_read(&key->sem);
	payload = key_payload_of(key, &size);
	if (payload)
		r = size == SBX_KEY_SIZE ? 0 : -EINVAL;
	if (!r)
		memcpy(out, payload, SBX_KEY_SIZE);
	up_read(&key->sem);
	key_put(key);
	return r;
}
#else
static int read_keyring_key(struct key_type *type, const char *description, u8 out[SBX_KEY_SIZE])
{
	return -ENOKEY;
}
#endif

static int load_hex_key(char *text, struct sbx_given_keys *given, char **error)
{
	size_t length = strlen(text);
	bool good = length == 2 * SBX_KEY_SIZE && !hex2bin(given->master, text, SBX_KEY_SIZE);

	memzero_explicit(text, length);
	*error = "The key must be 64 hex digits, or :32:<key type>:<description>";
	return good ? 0 : -EINVAL;
}

static int load_from_keyring(struct sbx_volume *volume, const char *text,
			     struct sbx_given_keys *given, char **error)
{
	const char *description = NULL, *at;
	unsigned int i;
	int r;

	*error = "A keyring key must have 32 bytes";
	if (!str_has_prefix(text, KEYRING_PREFIX))
		return -EINVAL;
	at = text + strlen(KEYRING_PREFIX);
	for (i = 0; i < ARRAY_SIZE(key_types); i++) {
		if (str_has_prefix(at, key_types[i].prefix)) {
			description = at + strlen(key_types[i].prefix);
			break;
		}
	}
	*error = "Unknown key type, or one that is not built into this kernel";
	if (!description)
		return -EINVAL;
	/* The table is printed back with no escapes. */
	*error = "The key's description is empty, or holds a space or a backslash";
	for (at = description; *at && isgraph(*at) && *at != '\\'; at++)
		;
	if (*at || at == description)
		return -EINVAL;

	r = read_keyring_key(key_types[i].type, description, given->master);
	if (r == -ENOKEY && sbx_inherit_master(volume, text, given->master))
		r = 0;
	*error = r == -ENOKEY ? "The key is not in the keyring" :
				"The key in the keyring does not have 32 bytes";
	if (r)
		return r;
	*error = "Cannot allocate the key's description";
	given->text = kstrdup(text, GFP_KERNEL);
	return given->text ? 0 : -ENOMEM;
}

static int load_chip_key(struct sbx_volume *volume, struct sbx_given_keys *given, char **error)
{
	const struct sbx_options *options = &volume->table.options;
	unsigned int i;
	int r = -ENOKEY;

	if (options->counter.kind != SBX_COUNTER_RPMB ||
	    options->meta.override == SBX_OVERRIDE_IGNORE)
		return 0;
	for (i = 0; r == -ENOKEY && i < ARRAY_SIZE(key_types); i++)
		r = read_keyring_key(key_types[i].type, options->counter.key_description,
				     given->chip);
	if (r == -ENOKEY && sbx_inherit_chip_key(volume, given->chip))
		r = 0;
	*error = r == -ENOKEY ? "The RPMB key is not in the keyring" :
				"The RPMB key in the keyring does not have 32 bytes";
	return r;
}

int sbx_given_keys_load(struct sbx_volume *volume, char *text, struct sbx_given_keys *given,
			char **error)
{
	int r;

	if (text[0] == ':')
		r = load_from_keyring(volume, text, given, error);
	else
		r = load_hex_key(text, given, error);
	/* The table prints zeros for a hex key, and must reload as it prints. */
	if (!r && !given->text && !memchr_inv(given->master, 0, SBX_KEY_SIZE))
		sbx_inherit_master(volume, "", given->master);
	if (!r)
		r = load_chip_key(volume, given, error);
	given->present = !r;
	return r;
}

void sbx_given_keys_free(struct sbx_given_keys *given)
{
	kfree(given->text);
	memzero_explicit(given, sizeof(*given));
}

static void drop_derived_keys(struct sbx_volume *volume)
{
	sbx_assert_control(&volume->table);
	if (volume->table.meta)
		sbx_meta_set_keys(volume->table.meta, NULL, NULL);
	sbx_ciphers_drop(volume->parts.policy);
	sbx_keys_destroy(volume->keys);
	volume->keys = NULL;
}

void sbx_key_wipe(struct sbx_volume *volume)
{
	struct sbx_given_keys none = {};

	drop_derived_keys(volume);
	sbx_swap_given_keys(volume, &none);
	sbx_given_keys_free(&none);
	sbx_raise_event(&volume->table);
}

static int derive_keys(struct sbx_volume *volume, const struct sbx_given_keys *given)
{
	struct sbx_keys *keys = sbx_super_unlock(volume->table.super.disk, given->master);
	int r;

	if (IS_ERR(keys))
		return PTR_ERR(keys);
	drop_derived_keys(volume);
	volume->keys = keys;
	if (!volume->table.meta)
		return 0;
	r = sbx_meta_set_keys(volume->table.meta, keys, given->chip);
	if (!r)
		r = sbx_ciphers_load(volume->parts.policy, volume->table.meta, keys, NULL);
	if (r)
		sbx_key_wipe(volume);
	return r;
}

int sbx_key_set(struct sbx_volume *volume, char *text)
{
	struct sbx_given_keys given = {};
	char *error;
	int r = sbx_given_keys_load(volume, text, &given, &error);

	if (!r) {
		r = derive_keys(volume, &given);
		error = r == -SBX_EWRONGKEY ? "Wrong key for this volume" :
					      "Cannot derive the keys";
	}
	if (r) {
		DMERR("%s: %s", volume->table.name, error);
	} else {
		sbx_swap_given_keys(volume, &given);
		sbx_raise_event(&volume->table);
	}
	sbx_given_keys_free(&given);
	return r;
}
