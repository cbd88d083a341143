/* SPDX-License-Identifier: GPL-2.0 */
/* The superblock. Every call may sleep. */
#ifndef SBX_SUPER_H
#define SBX_SUPER_H

#include "../crypts/keys.h"
#include "drive.h"
#include "disk/rules.h"

/* Constant once it is read. */
struct sbx_super {
	struct sbx_disk_super *disk;
	unsigned int flake_shift;
	unsigned int nugget_shift;
	u32 ring_slots;
	u32 spill_slots;
	struct sbx_head_layout head;
};

/* Where copy 0 of a chunk of the pending list goes. Does not sleep. */
static inline u64 sbx_spill_block(const struct sbx_super *super, u64 chunk)
{
	return super->head.spill + (chunk & (super->spill_slots - 1));
}

/*
 * Reads a copy that authenticates under @master. On failure, sets @error and
 * returns one of the errors in refusal.h if any fits. Writes nothing.
 */
int sbx_super_read(struct sbx_super *super, struct sbx_drive *drive,
		   const u8 master[SBX_KEY_SIZE], char **error);
/* Also takes a zeroed superblock. */
void sbx_super_free(struct sbx_super *super);

/* The volume's keys, or -SBX_EWRONGKEY. */
struct sbx_keys *sbx_super_unlock(const struct sbx_disk_super *disk,
				  const u8 master[SBX_KEY_SIZE]);

/* Rewrites a bad copy if the other is good. @scratch is a block. */
void sbx_super_repair(const struct sbx_super *super, struct sbx_drive *drive, void *scratch);

#endif
