// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <keyutils.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#include "core/base/secret.h"
#include "core/mapping/keyring.h"

#define LOGON_NAME	"%logon:"
#define USER_NAME	"%user:"
/* A description may be in several keyrings at once. */
#define MAX_COPIES	8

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

const char *keyring_logon_name(const char *name)
{
	return name && !strncmp(name, LOGON_NAME, strlen(LOGON_NAME)) ?
	       name + strlen(LOGON_NAME) : NULL;
}

struct error *keyring_read_named(const char *name, uint8_t key[SBX_KEY_SIZE])
{
	if (keyring_logon_name(name))
		return fail(STATUS_USAGE,
			    "Only the kernel can read a logon key, and this verb needs the key itself.");
	if (!strncmp(name, USER_NAME, strlen(USER_NAME)))
		name += strlen(USER_NAME);
	else if (name[0] == '%')
		return fail(STATUS_USAGE, "A key's type is %%user or %%logon.");
	if (!keyring_read(name, key))
		return fail(STATUS_DENIED, "The keyring has no user key `%s` of %d bytes.", name,
			    SBX_KEY_SIZE);
	return NULL;
}
