// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "core/base/error.h"
#include "core/volume/super.h"
#include "metadata/disk/rules.h"

/* Ordered by how far a copy got, so that the better copy explains a refusal. */
enum verdict {
	ABSENT,
	DAMAGED,
	TOO_NEW,
	TRUNCATED,
	WRONG_KEY,
	FORGED,
	SOUND,
};

static const unsigned int addresses[] = SBX_SUPER_COPIES;

static bool read_copy(const struct drive *drive, uint64_t offset, unsigned int address,
		      struct sbx_disk_super *super)
{
	return offset < drive->size &&
	       drive_read(drive, offset + address * SBX_BLOCK_SIZE, super, sizeof(*super)) &&
	       sbx_super_has_magic(super) && (address != SBX_FAR || super->far);
}

bool super_search(const struct drive *drive, uint64_t base, bool far, uint64_t *offset)
{
	struct sbx_disk_super super;
	unsigned int shift;
	size_t i;

	for (shift = 0; shift < SBX_BLOCK_SIZE; shift += SECTOR_SIZE) {
		for (i = 0; i < ARRAY_SIZE(addresses); i++) {
			if ((addresses[i] == SBX_FAR) == far &&
			    read_copy(drive, base + shift, addresses[i], &super)) {
				*offset = base + shift;
				return true;
			}
		}
	}
	return false;
}

static enum verdict authenticate(const struct sbx_disk_super *super, struct keys *keys)
{
	uint8_t check[SBX_KEY_SIZE];

	memcpy(keys->salt, super->salt, SBX_SALT_SIZE);
	derive_key(keys, SBX_LABEL_CHECK, NULL, 0, check);
	if (CRYPTO_memcmp(check, super->key_check, sizeof(check)))
		return WRONG_KEY;
	if (!mac_follows(keys, SBX_LABEL_SUPER, super, offsetof(struct sbx_disk_super, mac)))
		return FORGED;
	keys_inherit(keys, super);
	return SOUND;
}

static enum verdict judge(const struct sbx_disk_super *super, uint64_t room, struct keys *keys)
{
	uint8_t checksum[SBX_HASH_SIZE];
	enum sbx_super_verdict verdict;

	hash_bytes(super, offsetof(struct sbx_disk_super, checksum), checksum);
	verdict = sbx_super_judge(super, checksum);
	if (verdict != SBX_SUPER_SOUND)
		return verdict == SBX_SUPER_TOO_NEW ? TOO_NEW : DAMAGED;
	if (sbx_super_least_blocks(super) > room / SBX_BLOCK_SIZE)
		return TRUNCATED;
	return keys ? authenticate(super, keys) : SOUND;
}

bool super_fits(const struct drive *drive, uint64_t offset, const struct sbx_disk_super *super)
{
	return offset < drive->size && judge(super, drive->size - offset, NULL) == SOUND;
}

/* A copy may have refused the write of a rekey. Its key must not bring the past back. */
bool super_is_superseded(const struct drive *drive, uint64_t offset,
			 const struct sbx_disk_super *copy)
{
	struct sbx_disk_super other;
	size_t i;

	for (i = 0; sbx_super_has_block_macs(copy) && i < ARRAY_SIZE(addresses) - !copy->far; i++) {
		if (read_copy(drive, offset, addresses[i], &other) &&
		    sbx_super_supersedes(&other, copy) && judge(&other, UINT64_MAX, NULL) == SOUND)
			return true;
	}
	return false;
}

struct error *super_read(const struct drive *drive, uint64_t offset, struct keys *keys,
			 struct sbx_disk_super *super)
{
	enum verdict best = ABSENT, verdict;
	struct sbx_disk_super copy;
	size_t i;

	drive_forget_failure(drive);
	for (i = 0; i < ARRAY_SIZE(addresses) && best != SOUND; i++) {
		if (!read_copy(drive, offset, addresses[i], &copy) ||
		    super_is_superseded(drive, offset, &copy))
			continue;
		verdict = judge(&copy, drive->salvage ? UINT64_MAX : drive->size - offset, keys);
		if (verdict > best) {
			best = verdict;
			*super = copy;
		}
	}

	switch (best) {
	case SOUND:
		return NULL;
	case FORGED:
		return fail(STATUS_DAMAGED, "The superblock of %s has been altered.", drive->path);
	case WRONG_KEY:
		return error_set_cause(fail(STATUS_DENIED,
					    "This is not the master key of the volume on %s.",
					    drive->path), CAUSE_WRONG_KEY);
	case TRUNCATED:
		return fail(STATUS_DAMAGED,
			    "%s is truncated: it has %" PRIu64 " bytes, and needs %" PRIu64 " at least.",
			    drive->path, drive->size,
			    offset + (uint64_t)sbx_super_least_blocks(super) * SBX_BLOCK_SIZE);
	case TOO_NEW:
		return fail(STATUS_TOO_NEW,
			    "%s has format version %u, which is too new: this tool knows %d.",
			    drive->path, le32toh(super->version), SBX_FORMAT_VERSION);
	default:
		return drive_unless_unreadable(drive,
					       fail(STATUS_DAMAGED,
						    "Every copy of the superblock of %s is damaged.",
						    drive->path));
	}
}

static bool has_copy(const struct drive *drive, uint64_t offset, unsigned int address,
		     const struct sbx_disk_super *super)
{
	struct sbx_disk_super copy;

	return read_copy(drive, offset, address, &copy) && !memcmp(&copy, super, sizeof(copy));
}

bool super_survives(const struct drive *drive, uint64_t offset, const struct sbx_disk_super *super)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(addresses); i++) {
		if (has_copy(drive, offset, addresses[i], super))
			return true;
	}
	return false;
}

struct error *super_write(const struct drive *drive, uint64_t offset,
			  const struct sbx_disk_super *super)
{
	struct error *first = NULL, *err;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(addresses); i++) {
		if ((addresses[i] == SBX_FAR && !super->far) ||
		    has_copy(drive, offset, addresses[i], super))
			continue;
		err = drive_write(drive, offset + addresses[i] * SBX_BLOCK_SIZE, super,
				  sizeof(*super));
		if (first)
			error_free(err);
		else
			first = err;
	}
	return error_join(first, drive_sync(drive));
}
