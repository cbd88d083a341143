// SPDX-License-Identifier: GPL-2.0
/*
 * From the old volume to a half-converted drive, and back. Until PHASE_BEGUN only unused room
 * and a few saved sectors are written. The old volume may be used meanwhile, so a start that
 * was cut off is not continued: it is undone, and made again.
 */
#include <string.h>
#include <sys/param.h>

#include "convert/conversion.h"
#include "core/base/interrupt.h"
#include "core/counter/chip_key.h"
#include "core/mapping/turn.h"

/* With the marker's name, so that an undo can tell these sectors from ones written since. */
static struct error *spoil_signatures(const struct conversion *conversion)
{
	const struct secrets *secrets = conversion->source.secrets;
	const struct drive *drive = drive_of(conversion);
	uint8_t sector[SBX_BLOCK_SIZE] = {};
	struct error *err = NULL;
	uint64_t mark, i;

	strcpy((char *)sector + LUKS_SUBSYSTEM_OFFSET, CONVERSION_SUBSYSTEM);
	for (i = 1; i + 1 < le64toh(secrets->marks) && !err; i++) {
		mark = le64toh(secrets->mark[i]);
		if (mark >= drive->logical_block)
			err = drive_write(drive, mark - mark % drive->logical_block, sector,
					  drive->logical_block);
	}
	return err ?: drive_sync(drive);
}

static struct error *make_counter(struct conversion *conversion)
{
	struct format *format = &conversion->format;
	struct error *err;
	struct note *note;
	uint64_t value;

	if (conversion->source.kind == SOURCE_FORMAT_1)
		return NULL;
	err = format_make_counter(format, &note, &value);
	if (err)
		return err;
	conversion->marker.version = htole64(value);
	former_retire(&format->former);
	return NULL;
}

struct error *conversion_start(struct conversion *conversion)
{
	const struct drive *drive = drive_of(conversion);
	struct marker *marker = &conversion->marker;
	struct error *err = turn_take_keyslots(drive);

	if (err)
		return err;
	interrupt_defer();
	marker->work = conversion->work->dossier.first_work;
	err = input_move(conversion, NULL) ?:
	      drive_write(drive, le64toh(marker->work), conversion->work, sizeof(struct work)) ?:
	      drive_sync(drive);
	if (err)
		return err;
	conversion->source.is_marked = true;
	err = marker_write(conversion, 0) ?: spoil_signatures(conversion) ?: make_counter(conversion);
	marker->location = htole64(conversion->format.counter->spec.location);
	schedule_rewind(&conversion->schedule);
	conversion->source.schedule = &conversion->schedule;
	return err;
}

static bool has_second_marker(const struct conversion *conversion)
{
	struct marker second;

	return marker_read(drive_of(conversion), SECOND_MARKER, &second) &&
	       !memcmp(second.dossier_hash, conversion->marker.dossier_hash, SBX_HASH_SIZE);
}

static bool is_live(const struct conversion *conversion)
{
	const struct format *format = &conversion->format;
	const struct note *note;
	struct ledger ledger;
	bool live;

	ledger_load(&ledger);
	note = ledger_find(&ledger, &format->volume, format->counter->id);
	live = note && note->state == NOTE_LIVE;
	ledger_free(&ledger);
	return live;
}

/* It may never have been made. If it stays, the next start says so. */
static void release_counter(const struct conversion *conversion)
{
	const struct volume *volume = &conversion->format.volume;
	struct counter *counter = conversion->format.counter;

	derive_counter_key(volume->keys, counter->id, counter->key);
	if (conversion->work->dossier.counter_has_place)
		error_free(chip_key_find(volume, counter) ?: counter_release(counter, OWNER_THIS));
}

/* This may be a copy of the drive, with sectors of another size. The marked one goes last. */
static struct error *restore(const struct conversion *conversion, unsigned int index)
{
	const struct secrets *secrets = conversion->source.secrets;
	const struct drive *drive = drive_of(conversion);
	size_t then = 1U << conversion->work->dossier.sector_shift, now = drive->logical_block;
	uint64_t spoilt = le64toh(secrets->mark[index]) / then * then, start = spoilt / now * now;
	uint8_t block[SBX_BLOCK_SIZE], *part = block + (spoilt - start);
	struct error *err;

	if (index && !spoilt)
		return NULL;
	err = drive_read_twice(drive, start, block, MAX(then, now));
	if (err)
		return err;
	if (memcmp(part + LUKS_SUBSYSTEM_OFFSET, CONVERSION_SUBSYSTEM, sizeof(CONVERSION_SUBSYSTEM)))
		return NULL;
	memcpy(part, secrets->saved[index] + spoilt % SBX_BLOCK_SIZE, then);
	if (then > now)
		err = drive_write(drive, start + now, block + now, then - now) ?: drive_sync(drive);
	return err ?: drive_write(drive, start, block, now);
}

struct error *conversion_undo(struct conversion *conversion)
{
	bool has_own_counter = conversion->work->dossier.source_kind != SOURCE_FORMAT_1;
	const struct drive *drive = drive_of(conversion);
	struct error *err = NULL;
	uint64_t i;

	if (has_second_marker(conversion) || work_is_at_home(conversion) ||
	    steps_have_converted_any(conversion) || (has_own_counter && is_live(conversion)))
		return refuse_stale(conversion);
	if (has_own_counter)
		release_counter(conversion);
	for (i = 1; i + 1 < le64toh(conversion->source.secrets->marks) && !err; i++)
		err = restore(conversion, i);
	return err ?: drive_sync(drive) ?: restore(conversion, 0) ?: drive_sync(drive) ?:
	       drive_write(drive, le64toh(conversion->marker.work), NULL, sizeof(struct work)) ?:
	       drive_sync(drive);
}
