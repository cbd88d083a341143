// SPDX-License-Identifier: GPL-2.0
/* A counter on a trusted block device. rpmb/device.c explains its two copies. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>

#include "cli/output.h"
#include "core/base/error.h"
#include "core/base/sysfs.h"
#include "core/volume/drive.h"
#include "core/volume/signatures.h"
#include "counters/record.h"
#include "counters/retry.h"

struct place {
	struct drive drive;
	uint64_t offset;
	union {
		struct sbx_counter_record record;
		uint8_t bytes[SBX_BLOCK_SIZE];
	} copy[SBX_DEV_COPIES];
	bool readable[SBX_DEV_COPIES];
	enum holding holding[SBX_DEV_COPIES];	/* HOLDS_NOTHING if unreadable */
};

/* Gives 0 if both copies are ours, and else a number for what they hold. */
static unsigned long read_copies(struct place *place, const struct counter *counter)
{
	unsigned long found = 1;
	unsigned int i;

	for (i = 0; i < SBX_DEV_COPIES; i++) {
		if (place->holding[i] != HOLDS_OURS) {
			place->readable[i] = drive_read(&place->drive,
							place->offset + i * SBX_BLOCK_SIZE,
							&place->copy[i], SBX_BLOCK_SIZE);
			place->holding[i] = !place->readable[i] ? HOLDS_NOTHING :
					    record_examine(counter, &place->copy[i], SBX_BLOCK_SIZE);
		}
		found = found << 8 | place->holding[i] << 1 | place->readable[i];
	}
	return place->holding[0] == HOLDS_OURS && place->holding[1] == HOLDS_OURS ? 0 : found;
}

static enum holding holding_of(const struct place *place)
{
	return place->holding[place->holding[1] > place->holding[0]];
}

/* A read may fail, or succeed with wrong bytes. Only a copy of ours proves itself. */
static int read_place(struct place *place, const struct counter *counter)
{
	struct retry retry;
	unsigned long found;
	int status = 0;

	retry_start(&retry);
	do {
		found = read_copies(place, counter);
		/* With one good copy it no longer matters what the other seems to hold. */
		if (found && holding_of(place) == HOLDS_OURS)
			found = retry.so_far.tries + 1 < SBX_RETRY_REPEATS;
	} while (retry_again(&retry, &status, found));
	return status;
}

/* Not exclusive: the other volumes that have a counter there hold the device. */
static int open_place(struct place *place, const struct counter *counter, unsigned int flags)
{
	const struct counter_spec *spec = &counter->spec;
	char path[PATH_MAX];
	int status;

	*place = (struct place){ .offset = spec->location * SECTOR_SIZE };
	status = block_device_find(spec->device, path) ?: drive_open(&place->drive, path, flags);
	if (status)
		return status;
	if (place->offset + sizeof(place->copy) > place->drive.size)
		return fail(STATUS_DEVICE, "%s has no %d sectors from sector %" PRIu64 " on.", path,
			    SBX_DEV_SECTORS, spec->location);
	if (place->drive.physical_block > SBX_BLOCK_SIZE)
		return fail(STATUS_DEVICE, "%s has sectors larger than %d bytes.", path,
			    SBX_BLOCK_SIZE);
	/* Two commands must not both find the place free. */
	if ((flags & DRIVE_WRITE) && flock(place->drive.fd, LOCK_EX))
		return fail_errno(errno, "Cannot lock %s", path);
	return read_place(place, counter);
}

static bool holds_ours(const struct place *place, unsigned int i)
{
	return place->holding[i] == HOLDS_OURS;
}

/* Other bytes may have been garbled on their way, and the same way each time. */
static bool is_gone(const struct place *place, unsigned int i)
{
	return place->readable[i] &&
	       (place->holding[i] == HOLDS_NOTHING || place->holding[i] == HOLDS_ANOTHER);
}

static int need_readable(const struct place *place)
{
	if (place->readable[0] && place->readable[1])
		return 0;
	return fail(STATUS_DEVICE, "Cannot read the counter on %s.", place->drive.path);
}

/* One good copy of ours is enough. Anything else is concluded only from both. */
static int examine(const struct place *place, enum holding *holding)
{
	*holding = holding_of(place);
	return *holding == HOLDS_OURS ? 0 : need_readable(place);
}

/* Also gives the copy to write first: never the only one that has the value. */
static int load(const struct place *place, const struct counter *counter, uint64_t *value,
		unsigned int *first)
{
	enum holding holding;
	int status = examine(place, &holding) ?: holding_need_ours(&counter->spec, holding);

	if (status)
		return status;
	*first = holds_ours(place, 0) &&
		 (!holds_ours(place, 1) ||
		  le64toh(place->copy[1].record.value) < le64toh(place->copy[0].record.value));
	*value = le64toh(place->copy[!*first].record.value);
	if (!holds_ours(place, *first) && *value < counter->reached)
		return fail(STATUS_COUNTER, "Cannot read the newer copy of the counter on %s.",
			    place->drive.path);
	return 0;
}

static int write_copy(const struct place *place, unsigned int i, const void *data, size_t size)
{
	struct retry retry;
	int status;

	retry_start(&retry);
	do {
		status = drive_write(&place->drive, place->offset + i * SBX_BLOCK_SIZE, data,
				     size) ?: drive_sync(&place->drive);
	} while (retry_again(&retry, &status, 0));
	return status;
}

static int store(const struct place *place, const struct counter *counter, uint64_t value,
		 unsigned int first)
{
	_Alignas(struct sbx_counter_record) uint8_t block[SBX_BLOCK_SIZE] = {};

	record_encode(counter, value, (struct sbx_counter_record *)block);
	return write_copy(place, first, block, place->drive.logical_block) ?:
	       write_copy(place, !first, block, place->drive.logical_block);
}

static int wipe(const struct place *place)
{
	return write_copy(place, 0, NULL, sizeof(place->copy));
}

static int device_locate(struct counter_spec *spec)
{
	char path[PATH_MAX];

	return block_device_find(spec->device, path);
}

static bool device_is_same(const char *one, const char *other)
{
	dev_t number = block_device_number(one);

	return number && number == block_device_number(other);
}

static int device_create(struct counter *counter, uint64_t *value)
{
	enum holding holding;
	struct place place;
	int status;

	*value = 0;
	/* A filesystem's free sectors are blank too, until it uses them. */
	status = open_place(&place, counter, DRIVE_WRITE) ?:
		 examine(&place, &holding) ?: signatures_protect(&place.drive) ?:
		 holding_need_free(&counter->spec, holding);
	if (!status) {
		status = store(&place, counter, *value, 0);
		if (status)
			wipe(&place);
	}
	drive_close(&place.drive);
	return status;
}

static int device_read(const struct counter *counter, struct counter_reading *reading)
{
	struct place place;
	unsigned int first;
	int status = open_place(&place, counter, 0);

	if (!status) {
		reading->gone = is_gone(&place, 0) && is_gone(&place, 1);
		status = load(&place, counter, &reading->value, &first);
	}
	drive_close(&place.drive);
	return status;
}

static int device_advance(const struct counter *counter, uint64_t value)
{
	struct place place;
	unsigned int first = 0;
	uint64_t now = 0;
	int status;

	status = open_place(&place, counter, DRIVE_WRITE) ?:
		 load(&place, counter, &now, &first) ?: counter_need_unmoved(now, value) ?:
		 store(&place, counter, value + 1, first);
	drive_close(&place.drive);
	return status;
}

static int device_release(const struct counter *counter, enum counter_owner owner)
{
	enum holding holding = HOLDS_NOTHING;
	struct place place;
	int status;

	status = open_place(&place, counter, DRIVE_WRITE) ?:
		 examine(&place, &holding) ?:
		 holding_need_releasable(&counter->spec, holding, owner);
	if (!status && holding != HOLDS_NOTHING)
		status = wipe(&place);
	drive_close(&place.drive);
	return status;
}

static int device_probe(const struct counter_spec *spec, struct json_object *list)
{
	const struct sbx_counter_record *newest = NULL;
	const struct counter keyless = { .spec = *spec };
	struct json_object *facts, *counters;
	struct place place;
	unsigned int i;
	int status = open_place(&place, &keyless, 0);

	if (!status && holding_of(&place) < HOLDS_ANOTHER)
		status = need_readable(&place);
	drive_close(&place.drive);
	if (status)
		return status;
	for (i = 0; i < SBX_DEV_COPIES; i++) {
		const struct sbx_counter_record *record = &place.copy[i].record;

		if (place.readable[i] && record_is_at(record) &&
		    (!newest || le64toh(record->value) > le64toh(newest->value)))
			newest = record;
	}
	facts = output_append(list, output_record());
	output_text(facts, "kind", "dev");
	output_text(facts, "device", spec->device);
	counters = output_add(facts, "counters", output_list());
	if (newest)
		record_describe(newest, spec, counters);
	return 0;
}

const struct counter_backend counter_device = {
	.locate = device_locate,
	.is_same_device = device_is_same,
	.create = device_create,
	.read = device_read,
	.advance = device_advance,
	.release = device_release,
	.probe = device_probe,
};
