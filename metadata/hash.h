/* SPDX-License-Identifier: GPL-2.0 */
/* SHA-256, with the drive's transform. Only allocating sleeps, and nothing takes a lock. */
#ifndef SBX_HASH_H
#define SBX_HASH_H

#include "drive.h"

int sbx_sha256(const struct sbx_drive *drive, const void *data, unsigned int bytes,
	       u8 hash[SBX_HASH_SIZE]);

/* The SHA-256 of a message that only grows. The caller serializes its use. */
struct sbx_running_hash {
	unsigned int bytes;	/* hashed so far; set it to 0 to start another message */
	u8 state[] __aligned(8);
};

/* Free it with kfree(). */
struct sbx_running_hash *sbx_running_hash_alloc(const struct sbx_drive *drive);
/* @data is the whole message, of which only the new bytes are read. */
int sbx_running_hash(const struct sbx_drive *drive, struct sbx_running_hash *running,
		     const void *data, unsigned int bytes, u8 hash[SBX_HASH_SIZE]);

/* The hash that pointers hold: of the block and its address. */
int sbx_block_hash(const struct sbx_drive *drive, const void *data, u64 block,
		   u8 hash[SBX_HASH_SIZE]);

#endif
