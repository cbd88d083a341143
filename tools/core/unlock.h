/* SPDX-License-Identifier: GPL-2.0 */
/* Giving a volume its keys. */
#ifndef TOOLS_CORE_UNLOCK_H
#define TOOLS_CORE_UNLOCK_H

#include "core/volume/volume.h"

enum token_use {
	TOKENS_NEVER,
	TOKENS_FIRST,	/* before a passphrase is asked for */
	TOKENS_ONLY,
};

/* Where the master key comes from: the first of these that is set. */
struct key_source {
	const char *master_file;	/* 32 bytes */
	const char *keyring_name;	/* [%TYPE:]DESCRIPTION */
	const struct passphrase *passphrase;
	struct key_file file;		/* a passphrase, if it has a path */
	enum token_use tokens;		/* the header's, which may fail and leave it to @ask */
	ask_fn *ask;			/* a passphrase */

	/* A token's PIN comes from the first of these that is set. Without, it is passed over. */
	const char *pin_program;
	ask_fn *ask_pin;
	bool has_token;			/* only @token is to be tried */
	unsigned int token;

	unsigned int slot;		/* the one to try, or KEYSLOT_ANY */
	unsigned int tries;		/* of a passphrase or PIN that is typed; at least 1 */
	struct passphrase *keep;	/* if not NULL, gets the passphrase that worked */
};

/* After CAUSE_WRONG_KEY or CAUSE_BAD_KEY_FILE, another source may do. */
struct error *unlock_volume(struct volume *volume, const struct key_source *source);

#endif
