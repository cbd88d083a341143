// SPDX-License-Identifier: GPL-2.0
/* The blocks that replace those which refuse writes. */

#include "internal.h"

unsigned int sbx_drive_substitutes(const struct sbx_drive *drive)
{
	/* Pairs with sbx_drive_add_substitute(). */
	return smp_load_acquire(&drive->substitutes);
}

void sbx_drive_add_substitute(struct sbx_drive *drive, __le64 sector)
{
	drive->substituted[drive->substitutes] = sector;
	/* I/O looks at them with no lock. */
	smp_store_release(&drive->substitutes, drive->substitutes + 1);
}

void sbx_drive_load_substitutes(struct sbx_drive *drive, const struct sbx_disk_state *state)
{
	memcpy(drive->substituted, state->substituted, sizeof(drive->substituted));
	drive->substitutes = sbx_count_substitutes(state, &drive->head);
}

bool sbx_drive_has_substitute(const struct sbx_drive *drive, sector_t place,
			      unsigned int flake_shift)
{
	unsigned int count = sbx_drive_substitutes(drive);

	while (count--)
		if (le64_to_cpu(drive->substituted[count]) - place <
		    SBX_MAX_SLOTS << (flake_shift - SECTOR_SHIFT))
			return true;
	return false;
}

sector_t sbx_drive_sector_now(const struct sbx_drive *drive, sector_t sector)
{
	return sbx_sector_now(&drive->head, drive->substituted, sbx_drive_substitutes(drive),
			      sector);
}

bool sbx_drive_is_replaced(const struct sbx_drive *drive, u64 block)
{
	return sbx_drive_sector_now(drive, block * SBX_BLOCK_SECTORS) != block * SBX_BLOCK_SECTORS;
}

int sbx_drive_zero_replaced(struct sbx_drive *drive, sector_t first, sector_t sectors,
			    unsigned int flake_shift)
{
	unsigned int count = sbx_drive_substitutes(drive), bytes = 1U << flake_shift;
	void *scratch = sbx_block_alloc(GFP_NOIO);
	int zeroed = 0, error = 0;

	if (!scratch)
		return -ENOMEM;
	while (count--) {
		sector_t sector = le64_to_cpu(drive->substituted[count]);

		if (sector == SBX_BAD_SUBSTITUTE || sector - first >= sectors ||
		    sbx_drive_is_blank(drive, sector, bytes, scratch))
			continue;
		error = sbx_drive_zero(drive, sector, bytes >> SECTOR_SHIFT) ?: error;
		zeroed++;
	}
	kfree(scratch);
	return error ?: zeroed;
}
