/* SPDX-License-Identifier: GPL-2.0 */
/* Giving a volume its keys. */
#ifndef TOOLS_CORE_UNLOCK_H
#define TOOLS_CORE_UNLOCK_H

#include "core/volume/volume.h"

/* Where the master key comes from: the first of these that is set. */
struct key_source {
	const char *master_file;	/* 32 bytes */
	const char *keyring_name;	/* [%user:|%logon:]DESCRIPTION */
	struct key_file file;		/* a passphrase, if it has a path */
	ask_fn *ask;			/* a passphrase */

	unsigned int slot;		/* the one to try, or KEYSLOT_ANY */
	unsigned int tries;		/* of a passphrase that is typed; at least 1 */
};

/* After CAUSE_WRONG_KEY or CAUSE_BAD_KEY_FILE, another source may do. */
struct error *unlock_volume(struct volume *volume, const struct key_source *source);

#endif
