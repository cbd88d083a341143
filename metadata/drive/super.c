// SPDX-License-Identifier: GPL-2.0
/* The copies of the superblock: finding one that is authentic, mending them, and replacing them. */

#include <linux/blkdev.h>

#include "internal.h"

static const u64 copies[] = SBX_SUPER_COPIES;

/* From least to most telling: of several bad copies, the latest verdict is reported. */
enum verdict {
	NO_VOLUME,
	UNREADABLE,
	DAMAGED,
	WRONG_KEY,
	TOO_NEW,
	NO_CRYPTO,
	GOOD,
};

static const struct {
	int error;
	char *text;
} refusals[] = {
	[NO_VOLUME] = { -SBX_ENOVOLUME, "No strongbox volume at this offset" },
	[UNREADABLE] = { -EIO, "Cannot read the superblock" },
	[DAMAGED] = { -SBX_EDAMAGED, "The superblock is damaged" },
	[WRONG_KEY] = { -SBX_EWRONGKEY, "Wrong key for this volume" },
	[TOO_NEW] = { -SBX_ETOONEW, "The volume's format is newer than this module" },
	[NO_CRYPTO] = { -ENOMEM, "Cannot derive keys: no memory, or no HMAC-SHA256" },
};

static enum verdict judge_copy(struct sbx_drive *drive, const struct sbx_disk_super *disk,
			       const u8 master[SBX_KEY_SIZE])
{
	u8 checksum[SBX_HASH_SIZE];
	struct sbx_keys *keys;
	int r;

	if (sbx_sha256(drive, disk, offsetof(struct sbx_disk_super, checksum), checksum))
		return NO_CRYPTO;
	switch (sbx_super_judge(disk, checksum)) {
	case SBX_SUPER_ABSENT:
		return NO_VOLUME;
	case SBX_SUPER_DAMAGED:
		return DAMAGED;
	case SBX_SUPER_TOO_NEW:
		return TOO_NEW;
	case SBX_SUPER_SOUND:
		break;
	}

	keys = sbx_super_unlock(disk, master);
	if (IS_ERR(keys))
		return PTR_ERR(keys) == -SBX_EWRONGKEY ? WRONG_KEY : NO_CRYPTO;
	r = sbx_keys_verify(keys, SBX_MAC_SUPER, disk, offsetof(struct sbx_disk_super, mac),
			    disk->mac);
	sbx_keys_destroy(keys);
	return r ? DAMAGED : GOOD;
}

/* A copy may have refused the write of a rekey. Its key must not bring the past back. */
static enum verdict judge_age(struct sbx_drive *drive, const struct sbx_disk_super *disk,
			      unsigned int own)
{
	enum verdict verdict = GOOD;
	struct sbx_disk_super *other;
	u8 checksum[SBX_HASH_SIZE];
	unsigned int i;

	if (!sbx_super_has_block_macs(disk))
		return GOOD;
	other = sbx_block_alloc(GFP_KERNEL);
	if (!other)
		return NO_CRYPTO;
	for (i = 0; i < ARRAY_SIZE(copies) - !disk->far; i++)
		if (i != own && copies[i] < sbx_drive_blocks(drive) &&
		    !sbx_drive_block(drive, REQ_OP_READ, copies[i], other) &&
		    sbx_super_supersedes(other, disk) &&
		    !sbx_sha256(drive, other, offsetof(typeof(*other), checksum), checksum) &&
		    sbx_super_judge(other, checksum) == SBX_SUPER_SOUND)
			verdict = WRONG_KEY;
	kfree(other);
	return verdict;
}

int sbx_super_read(struct sbx_super *super, struct sbx_drive *drive,
		   const u8 master[SBX_KEY_SIZE], char **error)
{
	u64 blocks = sbx_drive_blocks(drive);
	enum verdict best = NO_VOLUME;
	struct sbx_disk_super *disk;
	unsigned int i;

	if (bdev_logical_block_size(drive->bdev) > SBX_BLOCK_SIZE) {
		*error = "The drive's sectors are larger than 4096 bytes";
		return -SBX_ENOVOLUME;
	}
	if (bdev_is_zoned(drive->bdev)) {
		*error = "The drive is zoned, and a volume needs writes in any order";
		return -EINVAL;
	}
	if (!IS_ALIGNED(drive->offset, bdev_logical_block_size(drive->bdev) >> SECTOR_SHIFT)) {
		*error = "The offset must be whole sectors of the drive";
		return -EINVAL;
	}
	disk = sbx_block_alloc(GFP_KERNEL);
	super->disk = disk;
	if (!disk) {
		*error = "Cannot allocate the superblock";
		return -ENOMEM;
	}
	for (i = 0; i < ARRAY_SIZE(copies) && copies[i] < blocks && best != GOOD; i++) {
		enum verdict verdict = UNREADABLE;

		if (!sbx_drive_block(drive, REQ_OP_READ, copies[i], disk))
			verdict = judge_copy(drive, disk, master);
		if (verdict == GOOD)
			verdict = judge_age(drive, disk, i);
		best = max(best, verdict);
	}
	if (best != GOOD) {
		*error = refusals[best].text;
		return refusals[best].error;
	}

	super->sector_shift = sbx_sector_shift(disk);
	super->flake_shift = disk->flake_shift;
	super->nugget_shift = disk->nugget_shift;
	super->ring_slots = le16_to_cpu(disk->ring_slots);
	super->spill_slots = le32_to_cpu(disk->spill_slots);
	sbx_lay_out_head(&super->head, disk);
	drive->head = super->head;

	if (blocks < sbx_super_least_blocks(disk)) {
		*error = "The drive is truncated: it is shorter than the volume";
		return -SBX_ETRUNCATED;
	}
	if (bdev_logical_block_size(drive->bdev) > 1U << super->flake_shift) {
		*error = "The drive's sectors are larger than the volume's flakes";
		return -SBX_ENOVOLUME;
	}
	return 0;
}

void sbx_super_free(struct sbx_super *super)
{
	kfree(super->disk);
}

/* What comes before the key check never changes, and is read with no lock. */
void sbx_super_update(const struct sbx_super *super, const struct sbx_disk_super *next)
{
	size_t from = offsetof(struct sbx_disk_super, key_check);

	memcpy((u8 *)super->disk + from, (const u8 *)next + from, sizeof(*next) - from);
}

static unsigned int copies_of(const struct sbx_super *super)
{
	return ARRAY_SIZE(copies) - !super->head.far;
}

static bool copy_reads_well(const struct sbx_super *super, struct sbx_drive *drive, unsigned int i,
			    void *scratch)
{
	return !sbx_drive_block(drive, REQ_OP_READ, copies[i], scratch) &&
	       !memcmp(scratch, super->disk, SBX_BLOCK_SIZE);
}

bool sbx_super_reads_well(const struct sbx_super *super, struct sbx_drive *drive, void *scratch)
{
	unsigned int i;

	for (i = 0; i < copies_of(super); i++)
		if (copy_reads_well(super, drive, i, scratch))
			return true;
	return false;
}

void sbx_super_repair(const struct sbx_super *super, struct sbx_drive *drive, void *scratch)
{
	unsigned long bad = 0;
	unsigned int i;

	for (i = 0; i < copies_of(super); i++)
		if (!copy_reads_well(super, drive, i, scratch))
			bad |= BIT(i);
	sbx_drive_count_bad_copies(drive, hweight_long(bad));
	/* With all copies gone, the volume may have been erased on purpose. */
	if (hweight_long(bad) == copies_of(super)) {
		DMERR("%pg: every copy of the superblock is bad; copy the data off now",
		      drive->bdev);
		return;
	}
	for_each_set_bit(i, &bad, ARRAY_SIZE(copies))
		if (sbx_drive_block(drive, REQ_OP_WRITE, copies[i], super->disk))
			DMWARN("%pg: cannot rewrite a bad copy of the superblock", drive->bdev);
}

/* The same bytes again, which cannot tear into others. */
unsigned long sbx_super_try_copies(const struct sbx_super *super, struct sbx_drive *drive,
				   void *scratch)
{
	unsigned long good = 0;
	unsigned int i;

	/* With all copies gone, the volume may have been erased on purpose. */
	if (!sbx_super_reads_well(super, drive, scratch))
		return 0;
	for (i = 0; i < copies_of(super); i++)
		if (!sbx_drive_put(drive, REQ_OP_WRITE | REQ_FUA, copies[i], super->disk) &&
		    copy_reads_well(super, drive, i, scratch))
			good |= BIT(i);
	return good;
}

/* One at a time, and the last intact copy only after another, so that one is always whole. */
int sbx_super_store(const struct sbx_super *super, struct sbx_drive *drive, unsigned long *intact)
{
	bool stored = false;
	unsigned int i;

	for (i = 0; i < copies_of(super); i++) {
		if (!stored && !(*intact & ~BIT(i)))
			continue;
		*intact &= ~BIT(i);
		if (sbx_drive_put(drive, REQ_OP_WRITE | REQ_FUA, copies[i], super->disk)) {
			DMWARN_LIMIT("%pg: cannot replace a copy of the superblock", drive->bdev);
			sbx_drive_count_bad_copies(drive, 1);
		} else {
			stored = true;
		}
	}
	if (!stored)
		sbx_drive_forgive(drive, true);
	return stored ? 0 : -EIO;
}
