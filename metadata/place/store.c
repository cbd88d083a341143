// SPDX-License-Identifier: GPL-2.0
/*
 * Writes flakes, and gives a slot that refuses its flake a substitute. Places go round
 * between homes and spares, so a bad slot would otherwise fail one nugget after another.
 *
 * No commit has a flake in a slot that may be written. So it may get its substitute at any
 * time, and the patch that says so is listed before any change that needs it.
 */

#include "internal.h"

static int list_substitute(struct sbx_meta *meta, unsigned int index, sector_t sector)
{
	__le64 replaced = cpu_to_le64(sector);
	struct sbx_patch patch = SBX_PATCH(substituted[index], &replaced);

	lockdep_assert_held(&meta->lock);
	if (!sbx_log_has_room(meta, 2 * SBX_WORD_PATCH_BYTES, SBX_ROOM_NOTE))
		return -EIO;
	sbx_state_require(meta, SBX_INCOMPAT_SUBSTITUTES);
	sbx_state_put(meta, &patch);
	sbx_log_appended(meta);
	sbx_drive_add_substitute(meta->config.drive, replaced);
	return 0;
}

/* It has the flake before any read is sent there. -EAGAIN if it refuses that too. */
static int try_next_substitute(struct sbx_meta *meta, blk_opf_t opf, sector_t place,
			       struct sbx_buffer *buffer, unsigned int flake)
{
	sector_t offset = sbx_buffer_slot(buffer, flake) << (buffer->flake_shift - SECTOR_SHIFT);
	const struct sbx_head_layout *head = &meta->config.super->head;
	unsigned int index = sbx_drive_substitutes(meta->config.drive);
	int r, refused;

	if (index == head->substitutes)
		return -EIO;
	refused = sbx_drive_put_flake(meta->config.drive, opf,
				      (head->first_substitute + index) * SBX_BLOCK_SECTORS - offset,
				      buffer, flake);
	if (refused && refused != -SBX_EREFUSED)
		return refused;
	spin_lock(&meta->lock);
	r = list_substitute(meta, index, refused ? SBX_BAD_SUBSTITUTE : place + offset);
	spin_unlock(&meta->lock);
	if (r || refused)
		return r ? r : -EAGAIN;
	DMWARN_LIMIT("%s: the drive refuses writes at sector %llu; %u more can be replaced",
		     meta->config.name, sbx_drive_sector_of(meta->config.drive, 0) + place + offset,
		     head->substitutes - index - 1);
	return 0;
}

static int store_flake(struct sbx_meta *meta, blk_opf_t opf, sector_t place,
		       struct sbx_buffer *buffer, unsigned int flake)
{
	int r = sbx_drive_put_flake(meta->config.drive, opf, place, buffer, flake);

	if (r != -SBX_EREFUSED)
		return r;
	mutex_lock(&meta->placer->substitute_lock);
	do
		r = try_next_substitute(meta, opf, place, buffer, flake);
	while (r == -EAGAIN);
	mutex_unlock(&meta->placer->substitute_lock);
	return r;
}

int sbx_store_flakes(struct sbx_meta *meta, blk_opf_t opf, sector_t place, struct sbx_buffer *buffer,
		     struct sbx_mask mask)
{
	int r = sbx_drive_flakes(meta->config.drive, opf, place, buffer, mask);
	unsigned int flake;

	if (!r || r == -ENOSPC || sbx_drive_is_loop(meta->config.drive))
		return r;
	for (r = 0, flake = 0; !r && sbx_mask_seek(mask, &flake); flake++)
		r = store_flake(meta, opf, place, buffer, flake);
	return r;
}
