// SPDX-License-Identifier: GPL-2.0
/*
 * From the old volume to a half-converted drive, and back. Until PHASE_BEGUN only unused room
 * and a few saved sectors are written. The old volume may be used meanwhile, so a start that
 * was cut off is not continued: it is undone, and made again.
 *
 * A marker that says so may have been put back later. So it has a digest of all that is
 * overwritten until a whole batch of cells shows that the conversion has begun.
 */
#include <openssl/crypto.h>
#include <string.h>
#include <sys/param.h>

#include "convert/conversion.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/counter/chip_key.h"
#include "core/mapping/turn.h"

#define DIGESTED_AT_ONCE MIB

/* Where a signature's sector starts. This may be a copy of the drive, with sectors of another size. */
static uint64_t spoilt_offset(const struct conversion *conversion, unsigned int index)
{
	unsigned int shift = conversion->work->dossier.sector_shift;

	return le64toh(conversion->source.secrets->mark[index]) >> shift << shift;
}

/* With the marker's name, so that an undo can tell these sectors from ones written since. */
static struct error *spoil_signatures(const struct conversion *conversion)
{
	const struct secrets *secrets = conversion->source.secrets;
	const struct drive *drive = drive_of(conversion);
	uint8_t sector[SBX_BLOCK_SIZE] = {};
	struct error *err = NULL;
	uint64_t offset, i;

	strcpy((char *)sector + LUKS_SUBSYSTEM_OFFSET, CONVERSION_SUBSYSTEM);
	for (i = 1; i + 1 < le64toh(secrets->marks) && !err; i++) {
		offset = spoilt_offset(conversion, i);
		if (offset)
			err = drive_write(drive, offset, sector, drive->logical_block);
	}
	return err ?: drive_sync(drive);
}

/* Gives @sector its old bytes, if it is as the start has left it. */
static bool unspoil(const struct conversion *conversion, unsigned int index, uint8_t *sector)
{
	if (memcmp(sector + LUKS_SUBSYSTEM_OFFSET, CONVERSION_SUBSYSTEM, sizeof(CONVERSION_SUBSYSTEM)))
		return false;
	memcpy(sector,
	       conversion->source.secrets->saved[index] + spoilt_offset(conversion, index) % SBX_BLOCK_SIZE,
	       1U << conversion->work->dossier.sector_shift);
	return true;
}

/* As an undo would leave it. */
static struct error *digest_stretch(const struct conversion *conversion, uint64_t offset,
				    uint64_t length, uint8_t sum[SBX_HASH_SIZE])
{
	uint64_t piece, at, i;
	void *base;
	uint8_t *data = cells_buffer(2 * MIN(DIGESTED_AT_ONCE, length), &base);

	if (!data)
		return fail_memory();
	for (; length; offset += piece, length -= piece) {
		piece = MIN(DIGESTED_AT_ONCE, length);
		input_read_loosely(conversion, offset, data, piece);
		/* One wrong read would leave a digest that no later run can match. */
		input_read_loosely(conversion, offset, data + piece, piece);
		if (memcmp(data, data + piece, piece))
			input_read_loosely(conversion, offset, data, piece);
		for (i = 1; i + 1 < le64toh(conversion->source.secrets->marks); i++) {
			at = spoilt_offset(conversion, i);
			if (at >= offset && at - offset < piece)
				unspoil(conversion, i, data + (at - offset));
		}
		input_digest(conversion, data, piece, sum);
	}
	secret_free(base);
	return NULL;
}

struct error *conversion_digest_room(const struct conversion *conversion, uint32_t batch,
				     uint8_t sum[SBX_HASH_SIZE])
{
	const struct dossier *dossier = &conversion->work->dossier;
	uint32_t first = batch * dossier->batch, end = batch_end(dossier, batch), count;
	const struct cells *cells = &conversion->cells;
	struct error *err = NULL;

	for (; first < end && !err; first += count) {
		count = cells_adjacent(cells, first, end);
		err = digest_stretch(conversion, cells_start(cells, first), count * cells->cell, sum);
	}
	return err;
}

/* Of the second marker's place, the home and the first batch's cells. Their moves harm nothing. */
static struct error *digest_first_losses(const struct conversion *conversion,
					 uint8_t sum[SBX_HASH_SIZE])
{
	const struct dossier *dossier = &conversion->work->dossier;

	memset(sum, 0, SBX_HASH_SIZE);
	return digest_stretch(conversion, SECOND_MARKER, SBX_BLOCK_SIZE, sum) ?:
	       digest_stretch(conversion, le64toh(dossier->home), 2 * work_size(dossier), sum) ?:
	       conversion_digest_room(conversion, count_batches(dossier) - 1, sum);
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
	/* A killed undo may not be durable yet, and its marker needs the work area that was here. */
	err = drive_sync(drive) ?: input_move(conversion, NULL) ?:
	      drive_write(drive, le64toh(marker->work), conversion->work, sizeof(struct work)) ?:
	      drive_sync(drive) ?: digest_first_losses(conversion, marker->next_input);
	if (err)
		return err;
	conversion->source.is_marked = true;
	err = marker_write(conversion, 0) ?: spoil_signatures(conversion) ?: make_counter(conversion);
	marker->location = htole64(conversion->format.counter->spec.location);
	schedule_rewind(&conversion->schedule);
	conversion->source.schedule = &conversion->schedule;
	return err;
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

/* Of several smaller sectors, the marked one goes last. */
static struct error *restore(const struct conversion *conversion, unsigned int index)
{
	const struct drive *drive = drive_of(conversion);
	size_t then = 1U << conversion->work->dossier.sector_shift, now = drive->logical_block;
	uint64_t spoilt = spoilt_offset(conversion, index), start = spoilt / now * now;
	uint8_t block[SBX_BLOCK_SIZE];
	struct error *err;

	if (index && !spoilt)
		return NULL;
	err = drive_read_twice(drive, start, block, MAX(then, now));
	if (err || !unspoil(conversion, index, block + (spoilt - start)))
		return err;
	if (then > now)
		err = drive_write(drive, start + now, block + now, then - now) ?: drive_sync(drive);
	return err ?: drive_write(drive, start, block, now);
}

static bool has_own_counter(const struct conversion *conversion)
{
	return conversion->work->dossier.source_kind != SOURCE_FORMAT_1;
}

struct error *conversion_check_undo(const struct conversion *conversion)
{
	const struct drive *drive = drive_of(conversion);
	uint8_t sum[SBX_HASH_SIZE];
	struct error *err;

	if (work_is_at_home(conversion) || steps_have_converted_any(conversion) ||
	    (has_own_counter(conversion) && is_live(conversion)))
		return refuse_stale(conversion);
	drive_forget_failure(drive);
	err = digest_first_losses(conversion, sum);
	if (err || !CRYPTO_memcmp(sum, conversion->marker.next_input, sizeof(sum)))
		return err;
	if (conversion->request->accept_loss) {
		warning("the old data may have changed since the conversion stopped.");
		return NULL;
	}
	return error_add(drive_unless_unreadable(drive, refuse_stale(conversion)),
			 "Or else the old data has been used or damaged since. --accept-loss takes it as it is.");
}

struct error *conversion_undo(struct conversion *conversion)
{
	const struct drive *drive = drive_of(conversion);
	struct error *err = NULL;
	uint64_t i;

	if (has_own_counter(conversion))
		release_counter(conversion);
	for (i = 1; i + 1 < le64toh(conversion->source.secrets->marks) && !err; i++)
		err = restore(conversion, i);
	return err ?: drive_sync(drive) ?: restore(conversion, 0) ?: drive_sync(drive) ?:
	       drive_write(drive, le64toh(conversion->marker.work), NULL, sizeof(struct work)) ?:
	       drive_sync(drive);
}
