// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <keyutils.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/mapping/keyring.h"

#define USER_NAME	"%user:"
/* A description may be in several keyrings at once. */
#define MAX_COPIES	8

/* The types whose content only the kernel can read. */
static const char *const hidden_types[] = { "logon", "encrypted", "trusted" };

void keyring_describe(char description[KEYRING_DESCRIPTION], const char *uuid)
{
	snprintf(description, KEYRING_DESCRIPTION, KEYRING_PREFIX "%s", uuid);
}

static key_serial_t find(const char *type, const char *description)
{
	return request_key(type, description, NULL, 0);
}

static int load_for_session(const char *description, const uint8_t key[SBX_KEY_SIZE])
{
	/* By number: a process with no session keyring would get one that ends with it. */
	key_serial_t session = keyctl_get_keyring_ID(KEY_SPEC_SESSION_KEYRING, 0);
	key_serial_t id = session < 0 ? -1 : add_key("logon", description, key, SBX_KEY_SIZE,
						     session);

	if (id < 0 || keyctl_set_timeout(id, KEYRING_SECONDS))
		return -1;
	/* Each sudo has a session of its own, but they share the user's keyring. */
	keyctl_link(id, KEY_SPEC_USER_KEYRING);
	return id;
}

struct error *keyring_load(const char *description, const uint8_t key[SBX_KEY_SIZE],
			   enum key_life life)
{
	key_serial_t id;
	bool is_barred;

	if (life == KEY_FOR_SESSION)
		id = load_for_session(description, key);
	else
		id = add_key("logon", description, key, SBX_KEY_SIZE, KEY_SPEC_THREAD_KEYRING);
	if (id < 0 && errno == EINVAL)
		return fail(STATUS_USAGE, "The key description `%s` needs a prefix, as in `a:b`.",
			    description);
	if (id >= 0)
		return NULL;
	is_barred = errno == ENOSYS || errno == EPERM || errno == EACCES || errno == EDQUOT;
	return error_set_cause(fail_errno(errno, "Cannot put the key %s in the keyring", description),
			       is_barred ? CAUSE_NO_KEYRING : CAUSE_OTHER);
}

void keyring_drop(const char *description)
{
	key_serial_t id;
	int copies;

	for (copies = 0; copies < MAX_COPIES; copies++) {
		id = find("logon", description);
		if (id < 0)
			id = keyctl_search(KEY_SPEC_USER_KEYRING, "logon", description, 0);
		if (id < 0 || keyctl_invalidate(id))
			return;
	}
}

void keyring_drop_own(void)
{
	keyctl_clear(KEY_SPEC_THREAD_KEYRING);
}

bool keyring_has_logon(const char *description)
{
	return find("logon", description) >= 0;
}

bool keyring_has_hidden(const char *description)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(hidden_types); i++) {
		if (find(hidden_types[i], description) >= 0)
			return true;
	}
	return false;
}

bool keyring_read(const char *description, uint8_t key[SBX_KEY_SIZE])
{
	key_serial_t id = find("user", description);

	return id >= 0 && keyctl_read(id, (char *)key, SBX_KEY_SIZE) == SBX_KEY_SIZE;
}

bool keyring_holds(const char *description, const uint8_t key[SBX_KEY_SIZE])
{
	uint8_t *content = secret_alloc(SBX_KEY_SIZE);
	bool same = content && keyring_read(description, content) &&
		    !CRYPTO_memcmp(content, key, SBX_KEY_SIZE);

	secret_free(content);
	return same;
}

static const char *hidden_type(const char *name)
{
	size_t i, length;

	for (i = 0; name && name[0] == '%' && i < ARRAY_SIZE(hidden_types); i++) {
		length = strlen(hidden_types[i]);
		if (!strncmp(name + 1, hidden_types[i], length) && name[1 + length] == ':')
			return hidden_types[i];
	}
	return NULL;
}

bool keyring_is_hidden(const char *name)
{
	return hidden_type(name);
}

struct error *keyring_need_hidden(const char *name)
{
	const char *description = strchr(name, ':') + 1;

	if (!is_table_word(description) || strlen(description) >= SBX_COUNTER_TEXT)
		return fail(STATUS_USAGE, "A key's description is one short word of ASCII.");
	if (find(hidden_type(name), description) < 0)
		return fail(STATUS_DENIED, "The keyring has no %s key `%s`.", hidden_type(name),
			    description);
	return NULL;
}

char *keyring_table_word(const char *name, char word[KEYRING_WORD])
{
	snprintf(word, KEYRING_WORD, ":%d:%s", SBX_KEY_SIZE, name + 1);
	return word;
}

struct error *keyring_read_named(const char *name, uint8_t key[SBX_KEY_SIZE])
{
	if (keyring_is_hidden(name))
		return fail(STATUS_USAGE,
			    "Only the kernel can read %s %s key, and this verb needs the key itself.",
			    name[1] == 'e' ? "an" : "a", hidden_type(name));
	if (!strncmp(name, USER_NAME, strlen(USER_NAME)))
		name += strlen(USER_NAME);
	else if (name[0] == '%')
		return fail(STATUS_USAGE, "A key's type is %%user, %%logon, %%encrypted or %%trusted.");
	if (!keyring_read(name, key))
		return fail(STATUS_DENIED, "The keyring has no user key `%s` of %d bytes.", name,
			    SBX_KEY_SIZE);
	return NULL;
}
