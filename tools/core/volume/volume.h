/* SPDX-License-Identifier: GPL-2.0 */
/* A volume on a drive: finding it. core/unlock.h gives it its keys. */
#ifndef TOOLS_CORE_VOLUME_VOLUME_H
#define TOOLS_CORE_VOLUME_VOLUME_H

#include "core/volume/derive.h"
#include "core/volume/drive.h"
#include "core/volume/keyslots.h"

struct volume {
	struct drive drive;
	struct keyslots *keyslots;	/* NULL if it has none, or they cannot be read */
	struct error *keyslots_failure;	/* why not, unless they are damaged */
	uint64_t offset;		/* of the first superblock, in bytes */
	struct sbx_disk_super super;	/* sound; authentic once there are keys */
	struct keys *keys;		/* NULL until it is unlocked */
	uint8_t *next_master;		/* secret: its slot's key, if a rekey has yet to switch to that */
	int slot;			/* the key slot that unlocked it, or -1 */
};

/* Joins enum drive_flags: the key slots may be changed. */
#define VOLUME_KEYSLOTS 0x100

/* Whether the drive shows a volume, and where. */
bool volume_search(const struct drive *drive, uint64_t *offset);
/* Call volume_close() afterwards, even on failure. */
struct error *volume_find(struct volume *volume, const char *name, unsigned int flags);
/* The same, but with no look at what the superblock holds. */
struct error *volume_locate(struct volume *volume, const char *name, unsigned int flags);
void volume_close(struct volume *volume);

/* Whether it was made with key slots, which it may have lost since. */
static inline bool volume_follows_keyslots(const struct volume *volume)
{
	return volume->offset >= KEYSLOTS_SIZE;
}

/* Fails unless there are key slots. */
struct error *volume_need_keyslots(const struct volume *volume);

bool volume_read_block(const struct volume *volume, uint64_t address, void *block);

#define UUID_TEXT 37
char *volume_uuid(const struct volume *volume, char text[UUID_TEXT]);

#endif
