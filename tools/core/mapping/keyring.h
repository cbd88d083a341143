/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's keyring, by which keys reach the module wherever it may be used. */
#ifndef TOOLS_CORE_MAPPING_KEYRING_H
#define TOOLS_CORE_MAPPING_KEYRING_H

#include "core/base/error.h"
#include "metadata/disk/format.h"

/* Starts the description of every master key that the tool loads. */
#define KEYRING_PREFIX		"strongbox:volume:"
#define KEYRING_SECONDS		300

#define KEYRING_DESCRIPTION	64
#define KEYRING_WORD		512

void keyring_describe(char description[KEYRING_DESCRIPTION], const char *uuid);

enum key_life {
	KEY_FOR_PROCESS,	/* goes with this process, however that ends */
	KEY_FOR_SESSION,	/* stays for KEYRING_SECONDS, for dmsetup to use */
};

/* Adds a logon key, which user space cannot read back. */
struct error *keyring_load(const char *description, const uint8_t key[SBX_KEY_SIZE],
			   enum key_life life);
/* Destroys the logon keys with this description. */
void keyring_drop(const char *description);
/* Drops every key that was loaded with KEY_FOR_PROCESS. */
void keyring_drop_own(void);
bool keyring_has_logon(const char *description);
/* A hidden key is one that only the kernel can read: `logon`, `encrypted` or `trusted`. */
bool keyring_has_hidden(const char *description);
/* Reads a `user` key, if there is one of the right size. */
bool keyring_read(const char *description, uint8_t key[SBX_KEY_SIZE]);
/* Whether a `user` key has just this content. */
bool keyring_holds(const char *description, const uint8_t key[SBX_KEY_SIZE]);

/* @name is [%TYPE:]DESCRIPTION, and the type is `user` unless it says so. */
struct error *keyring_read_named(const char *name, uint8_t key[SBX_KEY_SIZE]);
/* Goes by the name alone, which may be NULL. The next two take only such names. */
bool keyring_is_hidden(const char *name);
struct error *keyring_need_hidden(const char *name);
/* As a table or a message gives that key. */
char *keyring_table_word(const char *name, char word[KEYRING_WORD]);

#endif
