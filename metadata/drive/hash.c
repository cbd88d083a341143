// SPDX-License-Identifier: GPL-2.0
/* Hashes and MACs of the drive's blocks. */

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

static int sha256_of_block(const struct sbx_drive *drive, const void *data, u64 block,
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

int sbx_block_hash(struct sbx_blocks blocks, const void *data, u64 block, u8 hash[SBX_HASH_SIZE])
{
	if (!blocks.keys)
		return sha256_of_block(blocks.drive, data, block, hash);
	sbx_keys_mac_block(blocks.keys, data, block, hash);
	return 0;
}

int sbx_block_verify(struct sbx_blocks blocks, const void *data, u64 block,
		     const u8 hash[SBX_HASH_SIZE])
{
	u8 found[SBX_HASH_SIZE];
	int r;

	if (blocks.keys)
		return sbx_keys_check_block(blocks.keys, data, block, hash) ? 0 : -EBADMSG;
	r = sha256_of_block(blocks.drive, data, block, found);
	if (r)
		return r;
	return memcmp(found, hash, SBX_HASH_SIZE) ? -EBADMSG : 0;
}
