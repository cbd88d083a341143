// SPDX-License-Identifier: GPL-2.0
/* The end of a conversion. Until the superblock is on the drive, all of it can be done again. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "convert/conversion.h"
#include "convert/tree.h"
#include "core/base/interrupt.h"
#include "core/trust/trust.h"
#include "core/volume/create.h"
#include "core/volume/super.h"

#define CLEARED_AT_ONCE (4 * MIB)

static struct error *clear(const struct conversion *conversion, uint64_t from, uint64_t to)
{
	struct error *err = NULL;
	uint64_t at;

	for (at = from; at < to && !err; at += CLEARED_AT_ONCE) {
		conversion->request->progress("clear the rest", at - from, to - from);
		err = drive_write(drive_of(conversion), at, NULL, MIN(CLEARED_AT_ONCE, to - at));
		if (!err && interrupt_is_pending())
			err = fail(STATUS_USAGE, "Interrupted.");
	}
	return err;
}

/* All but the marker, the key slot, the work area and the nuggets' cells. */
static struct error *clear_the_rest(const struct conversion *conversion)
{
	const struct dossier *dossier = &conversion->work->dossier;
	const struct cells *cells = &conversion->cells;
	const struct drive *drive = drive_of(conversion);
	uint32_t split = cells->layout.split - cells->layout.first_cell;
	uint64_t home = le64toh(dossier->home);
	struct error *err;

	/* With no key slots, that is zeros too. */
	err = clear(conversion, drive->logical_block, HEADER_SIZE) ?:
	      drive_write(drive, HEADER_SIZE, conversion->work->slot, SLOT_SIZE);
	if (!err && split && split < cells->count)
		err = clear(conversion, cells_start(cells, split - 1) + cells->cell,
			    cells_start(cells, split));
	return err ?: clear(conversion, HEADER_SIZE + SLOT_SIZE, home) ?:
	       clear(conversion, home + 2 * work_size(dossier), cells_start(cells, 0)) ?:
	       clear(conversion, cells_start(cells, cells->count - 1) + cells->cell, drive->size);
}

/* Flakes vouch for themselves. Only a missing one could be another's doing, and would read as zeros. */
static struct error *replace_summary(const struct conversion *conversion, uint32_t nugget,
				     struct leaf_facts *facts)
{
	const struct dossier *dossier = &conversion->work->dossier;
	const struct cells *cells = &conversion->cells;
	uint64_t start = (uint64_t)nugget * cells->nugget, copied = le64toh(dossier->copied);
	uint64_t flakes = howmany(MIN(cells->nugget, copied - MIN(start, copied)), cells->flake);
	struct error *err = cells_read_facts(cells, nugget, facts);
	uint64_t written[2] = {}, i;

	for (i = 0; i < flakes; i++)
		written[i / 64] |= htole64(1ULL << i % 64);
	if (err || !memcmp(written, facts->written, sizeof(written)) || conversion->request->accept_loss)
		return err;
	return fail(STATUS_DAMAGED,
		    "The record of which sectors from %" PRIu64 " on were written is lost. --accept-loss goes\n"
		    "by what the drive shows.", start / SECTOR_SIZE);
}

static struct error *write_tree(struct conversion *conversion)
{
	const struct dossier *dossier = &conversion->work->dossier;
	struct tree tree = { .cells = &conversion->cells };
	uint32_t batches = count_batches(dossier), batch, nugget;
	struct error *err = NULL;
	struct leaf_facts *facts;
	struct summary summary;
	bool is_there;

	for (batch = 0; batch < batches && !err; batch++) {
		nugget = batch * dossier->batch;
		conversion->request->progress("write the tree", (uint64_t)nugget * tree.cells->nugget,
					      (uint64_t)tree.cells->count * tree.cells->nugget);
		is_there = summary_read(conversion, batch, &summary);
		for (facts = summary.leaf; nugget < batch_end(dossier, batch) && !err; nugget++, facts++) {
			err = is_there ? NULL : replace_summary(conversion, nugget, facts);
			err = err ?: tree_add(&tree, nugget, facts);
		}
	}
	return err ?: tree_finish(&tree, &conversion->format.plan);
}

static struct error *clear_work(const struct conversion *conversion, size_t from, size_t to)
{
	const struct dossier *dossier = &conversion->work->dossier;
	const struct drive *drive = drive_of(conversion);
	uint64_t offset = le64toh(dossier->home) + from;

	return drive_write(drive, offset, NULL, to - from) ?:
	       drive_write(drive, offset + work_size(dossier), NULL, to - from) ?: drive_sync(drive);
}

/* Its last write destroys the old key, and the other copies of the key slot. */
static struct error *write_volume(struct conversion *conversion)
{
	struct format *format = &conversion->format;
	struct sbx_disk_commit commit;

	return marker_mend(conversion) ?: clear_the_rest(conversion) ?: write_tree(conversion) ?:
	       create_commit(&commit, &format->volume, &format->plan, format->counter,
			     le64toh(conversion->marker.version)) ?:
	       create_write_commit(&format->volume, &commit) ?:
	       clear_work(conversion, offsetof(struct work, slot), work_size(&conversion->work->dossier));
}

static void remember(const struct conversion *conversion)
{
	const struct format *format = &conversion->format;
	struct retirement retirement;
	struct note *note;

	retire_begin(&retirement, drive_of(conversion), &format->volume, format->counter->access);
	note = ledger_get(&retirement.ledger, &format->volume, format->counter->id);
	note->counter = format->counter->spec;
	if (note->state <= NOTE_LIVE)
		trust_settle(&retirement, note);
	retire_end(&retirement);
	trust_check_tab(&format->volume, &format->counter->spec);
}

/* The volume's first sector replaces the marker once all else is durable. */
static struct error *reveal(const struct conversion *conversion)
{
	static const unsigned int copies[] = SBX_SUPER_COPIES;
	const struct volume *volume = &conversion->format.volume;
	const struct drive *drive = &volume->drive;
	size_t size = HEADER_SIZE, sector = drive->logical_block, i;
	struct error *err = NULL;
	uint8_t front[HEADER_SIZE];
	uint64_t offset;

	memcpy(front, conversion->work->header, sizeof(front));
	for (i = 0; i < ARRAY_SIZE(copies) - !volume->super.far && !err; i++) {
		offset = volume->offset + copies[i] * SBX_BLOCK_SIZE;
		if (offset >= HEADER_SIZE) {
			err = drive_write(drive, offset, &volume->super, sizeof(volume->super));
			continue;
		}
		memcpy(front + offset, &volume->super, sizeof(volume->super));
		size = offset + sizeof(volume->super);
	}
	/* Given the header's second copy, cryptsetup would repair the first. */
	err = err ?: drive_sync(drive);
	if (!err && size > sector)
		err = drive_write(drive, sector, front + sector, size - sector) ?: drive_sync(drive);
	return err ?: drive_write(drive, 0, front, sector) ?: drive_sync(drive);
}

/* Key slots change with no open. Until then, each sector is cleared or as reveal() writes it. */
static struct error *check_header(const struct conversion *conversion)
{
	uint8_t header[HEADER_SIZE];
	size_t at;

	input_read_loosely(conversion, 0, header, sizeof(header));
	/* The marker's sector may be a whole block, on a copy of the drive. */
	for (at = SBX_BLOCK_SIZE; at < sizeof(header); at += SECTOR_SIZE) {
		if (!is_zero(header + at, SECTOR_SIZE) &&
		    memcmp(header + at, conversion->work->header + at, SECTOR_SIZE))
			return refuse_stale(conversion);
	}
	return NULL;
}

struct error *conversion_finish(struct conversion *conversion)
{
	const struct volume *volume = &conversion->format.volume;
	struct sbx_disk_commit newest = {};
	struct error *err;

	if (!super_survives(&volume->drive, volume->offset, &volume->super))
		err = write_volume(conversion);
	else if (volume_follows_keyslots(volume))
		err = commit_newest(volume, &newest) ?: check_header(conversion);
	else
		err = commit_newest(volume, &newest);
	if (err)
		return err;
	/* It has been opened, so the spares are in use, and the key slots may have changed. */
	if (le64toh(newest.sequence) > 1)
		return volume_follows_keyslots(volume) ? refuse_stale(conversion) : reveal(conversion);
	remember(conversion);
	return reveal(conversion) ?: clear_work(conversion, 0, offsetof(struct work, slot));
}
