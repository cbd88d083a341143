// SPDX-License-Identifier: GPL-2.0
/* A counter on a trusted block device. rpmb/device.c explains its two copies. */
#include <limits.h>
#include <string.h>

#include "core/base/facts.h"
#include "core/base/sysfs.h"
#include "core/system/lock.h"
#include "core/volume/drive.h"
#include "core/volume/signatures.h"
#include "counters/backends.h"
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
	enum sbx_holding holding[SBX_DEV_COPIES];	/* SBX_HOLDS_NOTHING if unreadable */
};

/* Gives 0 if both copies are ours, and else a number for what they hold. */
static unsigned long read_copies(struct place *place, const struct counter *counter)
{
	unsigned long found = 1;
	unsigned int i;

	for (i = 0; i < SBX_DEV_COPIES; i++) {
		if (place->holding[i] != SBX_HOLDS_OURS) {
			place->readable[i] = drive_read(&place->drive,
							place->offset + i * SBX_BLOCK_SIZE,
							&place->copy[i], SBX_BLOCK_SIZE);
			place->holding[i] = !place->readable[i] ?
						    SBX_HOLDS_NOTHING :
						    record_examine(counter, &place->copy[i],
								   SBX_BLOCK_SIZE);
		}
		found = found << 8 | place->holding[i] << 1 | place->readable[i];
	}
	return place->holding[0] == SBX_HOLDS_OURS && place->holding[1] == SBX_HOLDS_OURS ? 0 :
											    found;
}

static enum sbx_holding holding_of(const struct place *place)
{
	return place->holding[place->holding[1] > place->holding[0]];
}

/* A read may fail, or succeed with wrong bytes. Only a copy of ours proves itself. */
static struct error *read_place(struct place *place, const struct counter *counter)
{
	struct sbx_retry retry = {};
	unsigned long found;
	struct error *err = NULL;

	do {
		found = read_copies(place, counter);
		/* With one good copy it no longer matters what the other seems to hold. */
		if (found && holding_of(place) == SBX_HOLDS_OURS)
			found = retry.tries + 1 < SBX_RETRY_REPEATS;
	} while (retry_again(&retry, &err, found));
	return err;
}

/* Not exclusive: the other volumes that have a counter there hold the device. */
static struct error *open_place(struct place *place, const struct counter *counter,
				unsigned int flags)
{
	const struct sbx_counter_spec *spec = &counter->spec;
	char path[PATH_MAX];
	struct error *err;

	*place = (struct place){ .offset = spec->location * SECTOR_SIZE };
	err = block_device_find(spec->device, path);
	if (err)
		return err;
	err = drive_open(&place->drive, path, flags);
	if (err)
		return err;
	if (place->offset + sizeof(place->copy) > place->drive.size)
		return fail(STATUS_DEVICE, "%s has no %d sectors from sector %llu on.", path,
			    SBX_DEV_SECTORS, spec->location);
	if (place->drive.physical_block > SBX_BLOCK_SIZE)
		return fail(STATUS_DEVICE, "%s has sectors larger than %d bytes.", path,
			    SBX_BLOCK_SIZE);
	/* Two commands must not both find the place free. */
	err = flags & DRIVE_WRITE ? lock_file(place->drive.fd, path) : NULL;
	if (err)
		return err;
	return read_place(place, counter);
}

static bool holds_ours(const struct place *place, unsigned int i)
{
	return place->holding[i] == SBX_HOLDS_OURS;
}

/* Other bytes may have been garbled on their way, and the same way each time. */
static bool is_gone(const struct place *place, unsigned int i)
{
	return place->readable[i] &&
	       (place->holding[i] == SBX_HOLDS_NOTHING || place->holding[i] == SBX_HOLDS_ANOTHER);
}

static struct error *need_readable(const struct place *place)
{
	if (place->readable[0] && place->readable[1])
		return NULL;
	return fail(STATUS_DEVICE, "Cannot read the counter on %s.", place->drive.path);
}

/* One good copy of ours is enough. Anything else is concluded only from both. */
static struct error *examine(const struct place *place, enum sbx_holding *holding)
{
	*holding = holding_of(place);
	if (*holding != SBX_HOLDS_OURS)
		return need_readable(place);
	return NULL;
}

/* Also gives the copy to write first: never the only one that has the value. */
static struct error *load(const struct place *place, const struct counter *counter, uint64_t *value,
			  unsigned int *first)
{
	enum sbx_holding holding;
	struct error *err;

	err = examine(place, &holding);
	if (err)
		return err;
	err = holding_need_ours(&counter->spec, holding);
	if (err)
		return err;
	*first = holds_ours(place, 0) &&
		 (!holds_ours(place, 1) ||
		  le64toh(place->copy[1].record.value) < le64toh(place->copy[0].record.value));
	*value = le64toh(place->copy[!*first].record.value);
	if (!holds_ours(place, *first) && *value < counter->reached)
		return fail(STATUS_COUNTER, "Cannot read the newer copy of the counter on %s.",
			    place->drive.path);
	return NULL;
}

static struct error *write_copy(const struct place *place, unsigned int i, const void *data,
				size_t size)
{
	struct sbx_retry retry = {};
	struct error *err;

	do {
		err = drive_write(&place->drive, place->offset + i * SBX_BLOCK_SIZE, data,
				  size);
		if (!err)
			err = drive_sync(&place->drive);
	} while (retry_again(&retry, &err, 0));
	return err;
}

static struct error *store(const struct place *place, const struct counter *counter, uint64_t value,
			   unsigned int first)
{
	_Alignas(struct sbx_counter_record) uint8_t block[SBX_BLOCK_SIZE] = {};
	struct error *err;

	record_encode(counter, value, (struct sbx_counter_record *)block);
	err = write_copy(place, first, block, place->drive.logical_block);
	if (err)
		return err;
	return write_copy(place, !first, block, place->drive.logical_block);
}

static struct error *zero_place(const struct place *place)
{
	return write_copy(place, 0, NULL, sizeof(place->copy));
}

static struct error *device_locate(struct sbx_counter_spec *spec)
{
	char path[PATH_MAX];

	return block_device_find(spec->device, path);
}

static bool device_is_same(const char *one, const char *other)
{
	dev_t number = block_device_number(one);

	return number && number == block_device_number(other);
}

static struct error *need_free_place(const struct place *place, const struct counter *counter)
{
	enum sbx_holding holding;
	struct error *err;

	err = examine(place, &holding);
	if (err)
		return err;
	/* A filesystem's free sectors are blank too, until it uses them. */
	err = signatures_protect(&place->drive, counter->access->force);
	if (err)
		return err;
	return holding_need_free(&counter->spec, holding);
}

static struct error *device_create(struct counter *counter, uint64_t *value)
{
	struct place place;
	struct error *err;

	*value = 0;
	err = open_place(&place, counter, DRIVE_WRITE);
	if (err)
		goto out;
	err = need_free_place(&place, counter);
	if (err)
		goto out;
	err = store(&place, counter, *value, 0);
	if (err)
		err = error_join(err, zero_place(&place));
out:
	drive_close(&place.drive);
	return err;
}

static struct error *device_read(const struct counter *counter, uint64_t *value)
{
	struct place place;
	unsigned int first;
	struct error *err;

	err = open_place(&place, counter, 0);
	if (err)
		goto out;
	err = load(&place, counter, value, &first);
	if (is_gone(&place, 0) && is_gone(&place, 1))
		error_set_cause(err, CAUSE_COUNTER_GONE);
out:
	drive_close(&place.drive);
	return err;
}

static struct error *device_advance(const struct counter *counter, uint64_t value)
{
	struct place place;
	unsigned int first = 0;
	uint64_t now = 0;
	struct error *err;

	err = open_place(&place, counter, DRIVE_WRITE);
	if (err)
		goto out;
	err = load(&place, counter, &now, &first);
	if (err)
		goto out;
	err = counter_need_unmoved(now, value);
	if (err)
		goto out;
	err = store(&place, counter, value + 1, first);
out:
	drive_close(&place.drive);
	return err;
}

static struct error *device_release(const struct counter *counter, enum counter_owner owner)
{
	enum sbx_holding holding = SBX_HOLDS_NOTHING;
	struct place place;
	struct error *err;

	err = open_place(&place, counter, DRIVE_WRITE);
	if (err)
		goto out;
	err = examine(&place, &holding);
	if (err)
		goto out;
	err = holding_need_releasable(&counter->spec, holding, owner);
	if (!err && holding_is_to_zero(holding, owner))
		err = zero_place(&place);
out:
	drive_close(&place.drive);
	return err;
}

static struct error *device_probe(const struct sbx_counter_spec *spec,
				  const struct counter_access *access, struct json_object *list)
{
	const struct sbx_counter_record *newest = NULL;
	const struct counter keyless = { .spec = *spec, .access = access };
	struct json_object *facts, *counters;
	struct place place;
	unsigned int i;
	struct error *err = open_place(&place, &keyless, 0);

	if (!err && holding_of(&place) < SBX_HOLDS_ANOTHER)
		err = need_readable(&place);
	drive_close(&place.drive);
	if (err)
		return err;
	for (i = 0; i < SBX_DEV_COPIES; i++) {
		const struct sbx_counter_record *record = &place.copy[i].record;

		if (place.readable[i] && sbx_counter_record_is_at(record) &&
		    (!newest || le64toh(record->value) > le64toh(newest->value)))
			newest = record;
	}
	facts = facts_append(list, facts_record());
	facts_text(facts, "kind", "dev");
	facts_text(facts, "device", spec->device);
	counters = facts_add(facts, "counters", facts_list());
	if (newest)
		record_describe(newest, spec, counters);
	return NULL;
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
