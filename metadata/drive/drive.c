// SPDX-License-Identifier: GPL-2.0
/* Opening the drive, and what is known of it. */

#include <crypto/hash.h>
#include <linux/blkdev.h>
#include <linux/major.h>

#include "internal.h"

#define RESERVED_BIOS	64

struct sbx_drive *sbx_drive_create(struct block_device *bdev, sector_t offset, const char *name)
{
	struct sbx_drive *drive = kzalloc(sizeof(*drive), GFP_KERNEL);
	int r = -ENOMEM;

	if (!drive)
		return ERR_PTR(r);
	drive->bdev = bdev;
	drive->offset = offset;
	drive->is_loop = bdev->bd_disk->major == LOOP_MAJOR;
	/* An eMMC stores what has REQ_META apart, in its scarce best cells. */
	drive->unthrottled = bdev->bd_disk->major == MMC_BLOCK_MAJOR ? REQ_SWAP : REQ_META;
	xa_init(&drive->refused);
	drive->probe = sbx_block_alloc(GFP_KERNEL);
	if (!drive->probe)
		goto free_drive;
	r = bioset_init(&drive->bios, RESERVED_BIOS, 0, BIOSET_NEED_BVECS);
	if (r)
		goto free_probe;
	drive->sha256 = crypto_alloc_shash("sha256", 0, 0);
	if (IS_ERR(drive->sha256)) {
		r = PTR_ERR(drive->sha256);
		goto free_bios;
	}
	drive->queue = alloc_workqueue("sbx/%s", WQ_MEM_RECLAIM | WQ_UNBOUND, WQ_MAX_ACTIVE, name);
	if (!drive->queue) {
		r = -ENOMEM;
		goto free_hash;
	}
	return drive;

free_hash:
	crypto_free_shash(drive->sha256);
free_bios:
	bioset_exit(&drive->bios);
free_probe:
	kfree(drive->probe);
free_drive:
	kfree(drive);
	return ERR_PTR(r);
}

void sbx_drive_destroy(struct sbx_drive *drive)
{
	if (!drive)
		return;
	destroy_workqueue(drive->queue);
	xa_destroy(&drive->refused);
	crypto_free_shash(drive->sha256);
	bioset_exit(&drive->bios);
	kfree(drive->probe);
	kfree(drive);
}

struct workqueue_struct *sbx_drive_queue(const struct sbx_drive *drive)
{
	return drive->queue;
}

u64 sbx_drive_blocks(const struct sbx_drive *drive)
{
	sector_t sectors = bdev_nr_sectors(drive->bdev);

	return sectors > drive->offset ? (sectors - drive->offset) / SBX_BLOCK_SECTORS : 0;
}

sector_t sbx_drive_sector_of(const struct sbx_drive *drive, u64 block)
{
	return drive->offset + block * SBX_BLOCK_SECTORS;
}

bool sbx_drive_is_same(const struct sbx_drive *a, const struct sbx_drive *b)
{
	return a->bdev->bd_dev == b->bdev->bd_dev && a->offset == b->offset;
}

bool sbx_drive_is_loop(const struct sbx_drive *drive)
{
	return drive->is_loop;
}

bool sbx_drive_can_secure_erase(const struct sbx_drive *drive)
{
	return bdev_max_secure_erase_sectors(drive->bdev);
}

u64 sbx_drive_sectors_written(const struct sbx_drive *drive)
{
	return atomic64_read(&drive->sectors_written);
}

u64 sbx_drive_bad_copies(const struct sbx_drive *drive)
{
	return atomic64_read(&drive->bad_copies);
}

void sbx_drive_count_bad_copies(struct sbx_drive *drive, unsigned int copies)
{
	atomic64_add(copies, &drive->bad_copies);
}

struct sbx_faults sbx_drive_faults(const struct sbx_drive *drive)
{
	return (struct sbx_faults){ atomic_read(&drive->failed_writes),
				    atomic_read(&drive->failed_flushes) };
}

bool sbx_drive_failed_since(const struct sbx_drive *drive, struct sbx_faults then)
{
	struct sbx_faults now = sbx_drive_faults(drive);

	return now.writes != then.writes || now.flushes != then.flushes;
}

void sbx_drive_set_faults(struct sbx_drive *drive, struct sbx_faults faults)
{
	atomic_set(&drive->failed_writes, faults.writes);
	atomic_set(&drive->failed_flushes, faults.flushes);
}

void sbx_drive_doubt_writes(struct sbx_drive *drive)
{
	atomic_inc(&drive->failed_writes);
}

int sbx_drive_last_error(const struct sbx_drive *drive)
{
	return READ_ONCE(drive->was_full) ? -ENOSPC : -EIO;
}
