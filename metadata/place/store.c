// SPDX-License-Identifier: GPL-2.0
/*
 * Gives a substitute to a slot or a block that refuses writes. Places go round between
 * homes and spares, so a bad slot would otherwise fail one nugget after another.
 *
 * No commit refers to what may be written. So that may get its substitute at any time,
 * and the patch that says so is listed before any change or fold that needs it.
 */

#include "internal.h"

/* A block of metadata, or else one flake. */
struct cargo {
	void *block;
	struct sbx_buffer *buffer;
	unsigned int flake;
	blk_opf_t opf;
};

static sector_t sector_in_place(const struct cargo *cargo)
{
	return sbx_buffer_slot(cargo->buffer, cargo->flake) <<
	       (cargo->buffer->flake_shift - SECTOR_SHIFT);
}

static int put_cargo(struct sbx_drive *drive, u64 block, const struct cargo *cargo)
{
	if (cargo->block)
		return sbx_drive_put(drive, REQ_OP_WRITE, block, cargo->block);
	return sbx_drive_put_flake(drive, cargo->opf,
				   block * SBX_BLOCK_SECTORS - sector_in_place(cargo),
				   cargo->buffer, cargo->flake);
}

/* Those before @index that are not in use yet have refused it. */
static int list_substitute(struct sbx_meta *meta, unsigned int index, sector_t sector)
{
	unsigned int next = sbx_drive_substitutes(meta->config.drive);
	int r = 0;

	spin_lock(&meta->lock);
	if (sbx_log_has_room(meta, (index - next + 2) * SBX_WORD_PATCH_BYTES, SBX_ROOM_NOTE))
		sbx_state_require(meta, SBX_INCOMPAT_REPAIRED);
	else
		r = -SBX_EREFUSED;
	for (; !r && next <= index; next++) {
		__le64 replaced = cpu_to_le64(next == index ? sector : SBX_BAD_SUBSTITUTE);
		struct sbx_patch patch = SBX_PATCH(substituted[next], &replaced);

		sbx_state_put(meta, &patch);
		sbx_log_appended(meta);
		sbx_drive_add_substitute(meta->config.drive, replaced);
	}
	spin_unlock(&meta->lock);
	if (!r)
		DMWARN_LIMIT("%s: sector %llu refuses writes, and is replaced; %u more can be",
			     meta->config.name, sbx_drive_sector_of(meta->config.drive, 0) + sector,
			     meta->config.super->head.substitutes - next);
	return r;
}

/* It has the cargo before any read is sent there. */
static int find_substitute(struct sbx_meta *meta, sector_t sector, const struct cargo *cargo)
{
	const struct sbx_head_layout *head = &meta->config.super->head;
	struct sbx_drive *drive = meta->config.drive;
	unsigned int index, end;
	int r = -SBX_EREFUSED;

	mutex_lock(&meta->substitute_lock);
	index = sbx_drive_substitutes(drive);
	for (end = min(index + SBX_SUBSTITUTES_TRIED, head->substitutes); index < end; index++) {
		r = put_cargo(drive, head->first_substitute + index, cargo);
		if (r != -SBX_EREFUSED)
			break;
	}
	if (!r)
		r = list_substitute(meta, index, sector);
	mutex_unlock(&meta->substitute_lock);
	return r;
}

int sbx_substitute_block(struct sbx_meta *meta, u64 block, void *data)
{
	return find_substitute(meta, block * SBX_BLOCK_SECTORS, &(struct cargo){ .block = data });
}

int sbx_store_flakes(struct sbx_meta *meta, blk_opf_t opf, sector_t place,
		     struct sbx_buffer *buffer, struct sbx_mask mask)
{
	struct cargo cargo = { .buffer = buffer, .opf = opf };
	struct sbx_drive *drive = meta->config.drive;
	int r = sbx_drive_flakes(drive, opf, place, buffer, mask);

	if (!r || r == -ENOSPC || sbx_drive_is_loop(drive))
		return r;
	for (r = 0; !r && sbx_mask_seek(mask, &cargo.flake); cargo.flake++) {
		r = sbx_drive_put_flake(drive, opf, place, buffer, cargo.flake);
		if (r == -SBX_EREFUSED)
			r = find_substitute(meta, place + sector_in_place(&cargo), &cargo);
	}
	return r == -SBX_EREFUSED ? -EIO : r;
}
