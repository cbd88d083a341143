// SPDX-License-Identifier: GPL-2.0
/* SHA-256 of the drive's blocks. */

#include <crypto/hash.h>

#include "internal.h"

int sbx_sha256(const struct sbx_drive *drive, const void *data, unsigned int bytes,
	       u8 hash[SBX_HASH_SIZE])
{
	return crypto_shash_tfm_digest(drive->sha256, data, bytes, hash);
}

struct sbx_running_hash *sbx_running_hash_alloc(const struct sbx_drive *drive)
{
	struct sbx_running_hash *running;

	return kzalloc(struct_size(running, state, crypto_shash_statesize(drive->sha256)),
		       GFP_KERNEL);
}

int sbx_running_hash(const struct sbx_drive *drive, struct sbx_running_hash *running,
		     const void *data, unsigned int bytes, u8 hash[SBX_HASH_SIZE])
{
	SHASH_DESC_ON_STACK(desc, drive->sha256);
	unsigned int done = running->bytes;
	int r;

	desc->tfm = drive->sha256;
	r = done ? crypto_shash_import(desc, running->state) : crypto_shash_init(desc);
	if (!r)
		r = crypto_shash_update(desc, data + done, bytes - done);
	if (!r)
		r = crypto_shash_export(desc, running->state);
	if (!r)
		r = crypto_shash_final(desc, hash);
	running->bytes = r ? 0 : bytes;
	return r;
}

int sbx_block_hash(const struct sbx_drive *drive, const void *data, u64 block,
		   u8 hash[SBX_HASH_SIZE])
{
	SHASH_DESC_ON_STACK(desc, drive->sha256);
	__le64 address = cpu_to_le64(block);
	int r;

	desc->tfm = drive->sha256;
	r = crypto_shash_init(desc);
	if (r)
		return r;
	r = crypto_shash_update(desc, data, SBX_BLOCK_SIZE);
	if (r)
		return r;
	return crypto_shash_finup(desc, (u8 *)&address, sizeof(address), hash);
}
