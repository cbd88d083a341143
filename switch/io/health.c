// SPDX-License-Identifier: GPL-2.0
/* Counts what has gone wrong with flakes and writes, and tells the user. */

#include "internal.h"

void sbx_note_bad_flakes(struct sbx_io *io, u64 nugget, struct sbx_mask bad)
{
	sector_t sector;
	bool first;

	if (!sbx_mask_any(bad))
		return;
	sector = sbx_flake_sector(io->table, nugget, sbx_mask_next(bad, 0));
	spin_lock(&io->lock);
	first = !io->integrity_errors;
	io->integrity_errors += sbx_mask_weight(bad);
	io->last_bad_sector = sector;
	spin_unlock(&io->lock);
	DMERR_LIMIT("%s: integrity error at sector %llu: %u flake(s) changed or lost",
		    io->table->name, sector, sbx_mask_weight(bad));
	if (first)
		sbx_raise_event(io->table);
}

struct sbx_mask sbx_forged_among(const struct sbx_buffer *buffer, struct sbx_mask bad)
{
	unsigned int flake;

	for (flake = 0; sbx_mask_seek(bad, &flake); flake++)
		if (!sbx_record_crypt(&buffer->records[flake]))
			sbx_mask_clear(&bad, flake);
	return bad;
}

bool sbx_may_have_dropped_writes(const struct sbx_table *table)
{
	/* A read-only table never rechecks, so its doubt would last for ever. */
	return sbx_meta_needs_recheck(table->meta) &&
	       (!table->read_only || sbx_meta_is_behind(table->meta));
}

bool sbx_note_forged_flakes(struct sbx_io *io, u64 nugget, struct sbx_mask forged)
{
	const struct sbx_table *table = io->table;

	if (!sbx_mask_any(forged) || sbx_may_have_dropped_writes(table))
		return false;
	table->hooks->forged(table, sbx_flake_sector(table, nugget, sbx_mask_next(forged, 0)),
			     sbx_mask_weight(forged));
	return true;
}

void sbx_note_healed(struct sbx_io *io, struct sbx_mask healed)
{
	spin_lock(&io->lock);
	io->healed += sbx_mask_weight(healed);
	spin_unlock(&io->lock);
}

void sbx_note_write_error(struct sbx_io *io, sector_t sector, int error)
{
	bool news;

	spin_lock(&io->lock);
	news = io->write_error != error;
	WRITE_ONCE(io->write_error, error);
	io->refused_sector = sector;
	spin_unlock(&io->lock);
	if (!news)
		return;
	DMERR_LIMIT("%s: the drive %s", io->table->name,
		    error == -ENOSPC ? "is out of space" : "has failed a write");
	sbx_raise_event(io->table);
}

/* A full drive still takes the writes that it has space for, and older loop devices say -EIO. */
void sbx_note_write(struct sbx_io *io, sector_t sector, sector_t sectors, bool fresh)
{
	bool over;

	if (!READ_ONCE(io->write_error))
		return;
	spin_lock(&io->lock);
	over = fresh || io->refused_sector - sector < sectors ||
	       (io->write_error == -EIO && !sbx_drive_is_loop(io->table->drive));
	if (over)
		WRITE_ONCE(io->write_error, 0);
	spin_unlock(&io->lock);
	if (!over)
		return;
	sbx_meta_drive_is_back(io->table->meta);
	sbx_raise_event(io->table);
}

void sbx_io_status(struct sbx_io *io, struct sbx_io_status *status)
{
	spin_lock(&io->lock);
	status->write_error = io->write_error;
	status->integrity_errors = io->integrity_errors;
	status->last_bad_sector = io->last_bad_sector;
	status->healed = io->healed;
	spin_unlock(&io->lock);
	status->user_sectors = atomic64_read(&io->user_sectors);
}
