/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of drive/ share. It is constant, or needs no lock. */
#ifndef SBX_DRIVE_INTERNAL_H
#define SBX_DRIVE_INTERNAL_H

#include <linux/xarray.h>

#include "drive.h"

struct sbx_drive {
	struct block_device *bdev;
	sector_t offset;
	bool is_loop;
	blk_opf_t unthrottled;		/* has a cgroup charged for a bio, which is not held back */
	struct sbx_head_layout head;	/* once the superblock is read */
	struct bio_set bios;
	struct workqueue_struct *queue;
	struct crypto_shash *sha256;
	void *probe;			/* written by reads whose data nobody looks at */
	atomic64_t sectors_written;
	atomic64_t bad_copies;
	atomic_t mismatches;
	atomic_t failed_writes;
	atomic_t failed_flushes;
	bool was_full;			/* at the latest of those failures */

	struct xarray refused;		/* by block */
	atomic_t nr_refused;
	atomic_t refusals;		/* all that were ever found */
	atomic_t good_probes;
	unsigned long refused_at;	/* when the first of those in @refused was */

	/* The count only grows, and the entries below it are constant. */
	__le64 substituted[SBX_MAX_SUBSTITUTES];
	unsigned int substitutes;
};

/* Reads at most a block, at @sector itself and not at its substitute. */
bool sbx_drive_is_blank(struct sbx_drive *drive, sector_t sector, unsigned int bytes,
			void *scratch);
/* Where what belongs at @sector is now. */
sector_t sbx_drive_sector_now(const struct sbx_drive *drive, sector_t sector);

#endif
