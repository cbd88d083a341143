// SPDX-License-Identifier: GPL-2.0
/*
 * Erases free places, and keeps them free meanwhile: a nugget's by its range
 * lock, and a spare by holding it.
 */

#include <linux/blkdev.h>
#include <linux/sizes.h>

#include "zero.h"

/* Some eMMCs take as long for a large secure erase as for a small one. */
#define SECURE_STEP_SECTORS	(SZ_32M >> SECTOR_SHIFT)
#define STEP_SECTORS		(SZ_4M >> SECTOR_SHIFT)

sector_t sbx_erase_step_sectors(const struct sbx_io *io)
{
	u64 in_a_second = (u64)io->table->options.background_kibps * (SZ_1K >> SECTOR_SHIFT);

	if (sbx_drive_can_secure_erase(io->table->drive))
		return SECURE_STEP_SECTORS;
	return min_not_zero(in_a_second, (u64)STEP_SECTORS);
}

u32 sbx_erase_step_places(const struct sbx_io *io)
{
	u64 places = div_u64(sbx_erase_step_sectors(io), sbx_nugget_sectors(io->table));

	return clamp_t(u64, places, 1, SBX_ZEROING_PLACES);
}

/* Takes its places from @place on. */
static int zero_free_places(struct sbx_zeroing *zeroing, const struct sbx_range *lock,
			    struct sbx_region *region, u32 nugget, unsigned int place)
{
	struct sbx_mask all = sbx_whole_nugget(zeroing->io->table);
	struct sbx_free_places free;
	unsigned int i;
	int r;

	/* A write could take a place that is about to be zeroed. */
	if (WARN_ON_ONCE(lock->shared || !sbx_locks_flakes(zeroing->io, lock, region, nugget, all)))
		return -EIO;
	r = sbx_nugget_free_places(region, nugget, false, &free);
	for (i = 2 * place; !r && i < ARRAY_SIZE(free.piece); i++)
		r = sbx_zero_place(zeroing, free.piece[i].sector, free.piece[i].slots);
	return r;
}

int sbx_erase_free_places(struct sbx_io *io, const struct sbx_range *lock,
			  struct sbx_region *region, u32 nugget)
{
	struct sbx_zeroing zeroing;
	int r;

	sbx_zeroing_start(&zeroing, io);
	r = zero_free_places(&zeroing, lock, region, nugget, SBX_HOME);
	if (r)
		return r;
	return sbx_zeroing_finish(&zeroing);
}

static int erase_used_nuggets(struct sbx_io *io, struct sbx_region *region, u32 nugget, u32 end,
			      enum sbx_place from)
{
	struct sbx_zeroing zeroing;
	struct sbx_range range;
	int r = 0, damage = 0;

	sbx_lock_nuggets(io, &range, region->first_nugget + nugget, region->first_nugget + end,
			 false);
	sbx_zeroing_start(&zeroing, io);
	while (!r && (nugget = sbx_nugget_seek(region, nugget, end, SBX_SEEK_USED)) < end) {
		r = zero_free_places(&zeroing, &range, region, nugget++, from);
		/* It need not keep its neighbours' old ciphertext alive. */
		if (r == -EBADMSG) {
			damage = r;
			r = 0;
		}
	}
	if (!r)
		r = sbx_zeroing_finish(&zeroing);
	sbx_range_unlock(&io->ranges, &range);
	return damage ?: r;
}

int sbx_erase_nuggets(struct sbx_io *io, struct sbx_region *region, u32 first, u32 end)
{
	sbx_assert_control(io->table);
	return erase_used_nuggets(io, region, first, end, SBX_HOME);
}

int sbx_erase_spares(struct sbx_io *io, struct sbx_region *region, u32 first, u32 end)
{
	struct sbx_waiter waiter = {};
	struct sbx_zeroing zeroing;
	int r = 0, flakes = 0;
	u32 index, owner;
	sector_t sector;
	u64 held = 0;

	sbx_assert_control(io->table);
	if (WARN_ON_ONCE(end - first > BITS_PER_TYPE(held)))
		return -EINVAL;
	sbx_zeroing_start(&zeroing, io);
	for (index = first; r >= 0 && index < end; index++) {
		while ((r = sbx_spare_hold(region, index, &sector, &owner, &waiter)) == -EAGAIN)
			sbx_wait_here(io->table->meta, &waiter);
		if (!r) {
			held |= BIT_ULL(index - first);
			r = sbx_zero_place(&zeroing, sector, sbx_whole_nugget(io->table));
			if (!r)
				r = sbx_zero_place(&zeroing, sector + sbx_nugget_sectors(io->table),
						   sbx_mask_below(region->free_slots));
		} else if (r == -EBUSY) {
			/* The home can wait for its turn, but a power cut may undo the loan. */
			r = erase_used_nuggets(io, region, owner, owner + 1, SBX_AWAY);
			flakes += max(r, 0);
		}
	}
	if (r >= 0)
		r = sbx_zeroing_finish(&zeroing);
	for (; held; held &= held - 1)
		sbx_spare_let_go(region, first + __ffs64(held));
	return r < 0 ? r : r + flakes;
}

int sbx_erase_replaced(struct sbx_io *io, sector_t sector, sector_t sectors)
{
	struct sbx_faults faults = sbx_drive_faults(io->table->drive);
	sector_t end = sbx_meta_end(io->table->meta) * SBX_BLOCK_SECTORS;
	/* What a shrink has cut off may be somebody else's by now. */
	int r = sbx_drive_zero_replaced(io->table->drive, sector, min(sectors, end - sector),
					io->table->super.flake_shift);

	return r > 0 ? sbx_meta_sync(io->table->meta, faults) : r;
}

int sbx_erase_extent(struct sbx_io *io, sector_t sector, sector_t sectors)
{
	struct sbx_zeroing zeroing;
	int r;

	sbx_assert_control(io->table);
	sbx_zeroing_start(&zeroing, io);
	r = sbx_zero_extent(&zeroing, sector, sectors);
	if (r)
		return r;
	return sbx_zeroing_finish(&zeroing);
}
