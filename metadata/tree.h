/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Blocks that a pointer names: verified reads, and writes to the other slot.
 * Every call may sleep, takes no lock and bypasses the cache.
 */
#ifndef SBX_TREE_H
#define SBX_TREE_H

#include "hash.h"
#include "disk/layout.h"

/* The block is not cached, and the caller did not allow a read. */
#define SBX_EMISS ECHILD

/* A block's position, and what its parent says of it. */
struct sbx_link {
	const struct sbx_area *area;
	u64 index;
	struct sbx_disk_pointer pointer;
};

static inline bool sbx_pointer_is_null(const struct sbx_disk_pointer *pointer)
{
	return !memchr_inv(pointer->hash, 0, SBX_HASH_SIZE);
}

/*
 * Reads the first copy that has @hash. -EBADMSG if each has another, or a medium
 * error; else -EIO. Neither proves that the next read will fail too.
 */
int sbx_read_copies(struct sbx_drive *drive, u64 block, u64 stride, unsigned int copies,
		    const u8 hash[SBX_HASH_SIZE], void *data);

int sbx_tree_read(struct sbx_drive *drive, const struct sbx_link *link, void *data);

/* Reads every copy, and gives how many are bad, or an error if all are. */
int sbx_tree_check(struct sbx_drive *drive, const struct sbx_link *link, void *data);

/* Writes to the slot that the pointer does not name, then sets its hash and slot. */
int sbx_tree_write(struct sbx_drive *drive, struct sbx_link *link, void *data);

#endif
