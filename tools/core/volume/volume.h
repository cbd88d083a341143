/* SPDX-License-Identifier: GPL-2.0 */
/* A volume on a drive: finding it, and unlocking it as the options say. */
#ifndef TOOLS_CORE_VOLUME_VOLUME_H
#define TOOLS_CORE_VOLUME_VOLUME_H

#include "core/volume/derive.h"
#include "core/volume/drive.h"
#include "slots/keyslots.h"

struct volume {
	struct drive drive;
	struct keyslots *keyslots;	/* NULL if it has none, or has lost them */
	uint64_t offset;		/* of the first superblock, in bytes */
	struct sbx_disk_super super;	/* sound; authentic once there are keys */
	struct keys *keys;		/* NULL until it is unlocked */
	int slot;			/* the key slot that unlocked it, or -1 */
};

/* Joins enum drive_flags: the key slots may be changed. */
#define VOLUME_KEYSLOTS 0x100

/* Call volume_close() afterwards, even on failure. */
int volume_find(struct volume *volume, const char *name, unsigned int flags);
/* The same, but with no look at what the superblock holds. */
int volume_locate(struct volume *volume, const char *name, unsigned int flags);
void volume_close(struct volume *volume);

/* Fails unless there are key slots. */
int volume_need_keyslots(const struct volume *volume);
/* Whether an option names a passphrase or key. */
bool volume_key_is_given(void);
/* Takes OPTS_UNLOCK, and asks for a passphrase if they give no key. */
int volume_unlock(struct volume *volume);

bool volume_read_block(const struct volume *volume, uint64_t address, void *block);

#define UUID_TEXT 37
char *volume_uuid(const struct volume *volume, char text[UUID_TEXT]);

#endif
