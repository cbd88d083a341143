// SPDX-License-Identifier: GPL-2.0
/*
 * Tells a block that refuses writes from a drive that fails, and remembers it. Any failed
 * write may have emptied the drive's cache, so a fold or a commit can only succeed once
 * it keeps clear of such blocks.
 */

#include "internal.h"

/* Then all are tried again: the fault may have passed, and memory must stay bounded. */
#define LONGEST_MEMORY	(600 * HZ)
#define MOST_REFUSED	8192
#define TRIES		2

static unsigned long key_of(const struct sbx_drive *drive, u64 block)
{
	return sbx_drive_sector_now(drive, block * SBX_BLOCK_SECTORS) / SBX_BLOCK_SECTORS;
}

bool sbx_drive_refuses(struct sbx_drive *drive, u64 block)
{
	return atomic_read(&drive->nr_refused) && xa_load(&drive->refused, key_of(drive, block));
}

int sbx_drive_refusals(const struct sbx_drive *drive)
{
	return atomic_read(&drive->refusals);
}

int sbx_drive_good_probes(const struct sbx_drive *drive)
{
	return atomic_read(&drive->good_probes);
}

void sbx_drive_forgive(struct sbx_drive *drive, bool now)
{
	int count = atomic_read(&drive->nr_refused);

	if (!count || !(now || count > MOST_REFUSED ||
			time_is_before_jiffies(READ_ONCE(drive->refused_at) + LONGEST_MEMORY)))
		return;
	atomic_set(&drive->nr_refused, 0);
	xa_destroy(&drive->refused);
}

/* Older loop devices fail in the same way where their file has no space. */
static bool takes_other_writes(struct sbx_drive *drive, blk_opf_t opf)
{
	void *zeros = page_address(ZERO_PAGE(0));
	unsigned int i;

	for (i = 0; i < SBX_PROBES && !drive->is_loop; i++) {
		if (sbx_drive_block(drive, opf, SBX_FIRST_PROBE + i + i * drive->head.far, zeros))
			continue;
		atomic_inc(&drive->good_probes);
		return true;
	}
	return false;
}

static void remember_refusal(struct sbx_drive *drive, u64 block)
{
	DMWARN_LIMIT("%pg: the 8 sectors at %llu refuse writes", drive->bdev,
		     sbx_drive_sector_of(drive, block));
	if (xa_insert(&drive->refused, key_of(drive, block), xa_mk_value(1),
		      GFP_NOIO | __GFP_NOWARN))
		return;
	if (atomic_inc_return(&drive->nr_refused) == 1)
		WRITE_ONCE(drive->refused_at, jiffies);
	atomic_inc(&drive->refusals);
}

int sbx_drive_put(struct sbx_drive *drive, blk_opf_t opf, u64 block, void *data)
{
	unsigned int try;

	if (sbx_drive_refuses(drive, block))
		return -SBX_EREFUSED;
	for (try = 0; try < TRIES; try++) {
		int r = sbx_drive_block(drive, opf, block, data);

		if (!r || r == -ENOSPC || !takes_other_writes(drive, opf))
			return r;
	}
	remember_refusal(drive, block);
	return -SBX_EREFUSED;
}

int sbx_drive_erase_block(struct sbx_drive *drive, u64 block)
{
	int r = sbx_drive_put(drive, REQ_OP_WRITE, block, page_address(ZERO_PAGE(0)));

	return r == -SBX_EREFUSED ? 0 : r;
}

int sbx_drive_put_flake(struct sbx_drive *drive, blk_opf_t opf, sector_t sector,
			struct sbx_buffer *buffer, unsigned int flake)
{
	unsigned int try;

	for (try = 0; try < TRIES; try++) {
		int r = sbx_drive_flakes(drive, opf, sector, buffer, sbx_mask_range(flake, 1));

		if (!r || r == -ENOSPC || !takes_other_writes(drive, REQ_OP_WRITE))
			return r;
	}
	return -SBX_EREFUSED;
}
