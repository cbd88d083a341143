// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/interrupt.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/mapping/job.h"
#include "core/mapping/name.h"
#include "core/mapping/turn.h"
#include "core/resize.h"
#include "core/system/content.h"
#include "core/volume/drive.h"
#include "core/volume/loop.h"

static const struct reason reasons[] = {
	{ ENOSPC, STATUS_DEVICE, "the drive has no room for that (dmesg says what fits)" },
	{ EMLINK, STATUS_USAGE,
	  "with its mirror it has as many regions as a volume can.\n"
	  "Drop the mirror, grow the volume, and add the mirror again" },
	{ EBUSY, STATUS_BUSY, "its last mirror is still being erased" },
	{ EINVAL, STATUS_USAGE, "the size must be whole flakes" },
	{}
};

static const struct reason shrink_reasons[] = {
	{ EOPNOTSUPP, STATUS_USAGE,
	  "format 1 cannot shrink.\nConvert it first: see `strongbox convert --help`" },
	{ EINVAL, STATUS_USAGE, "the size must be whole flakes, and the module new enough" },
	{}
};

static uint64_t size_of(const struct mapping *mapping)
{
	return mapping_number(mapping, "sectors") * SECTOR_SIZE;
}

static bool would_shrink(const struct mapping *mapping, const struct resize_request *request)
{
	return request->has_size && request->size < size_of(mapping);
}

static struct error *check_content(const struct mapping *mapping,
				   const struct resize_request *request)
{
	char path[NAME_PATH_SIZE], size[SIZE_TEXT];
	struct content content;
	struct error *err;

	err = content_measure(mapping_path(mapping->name, path), &content);
	if (err)
		return err;
	/* A filesystem that is mounted has recovered. */
	content.needs_recovery &= !mapping->status.users;
	if (content.size || request->may_cut_unknown)
		return content_check_fit(&content, path, request->size);
	return fail(STATUS_USAGE,
		    "Cannot tell how much of %s its content (%s) needs. Nothing was changed.\n"
		    "If all that lies beyond the first %s may be destroyed, add --force.",
		    mapping->name, content.marks ? content.type : "of no known kind",
		    print_size(size, request->size));
}

static struct error *check_request(const struct mapping *mapping,
				   const struct resize_request *request)
{
	struct error *err = mapping_need_running(mapping, true);

	if (err)
		return err;
	if (request->size % SECTOR_SIZE || (request->has_size && !request->size))
		return fail(STATUS_USAGE, "The size must be whole flakes, at least one.");
	if (!would_shrink(mapping, request))
		return NULL;
	/* This changes nothing, but shows that it could. */
	err = job_order(mapping, shrink_reasons, "shrink %" PRIu64, size_of(mapping) / SECTOR_SIZE);
	return err ?: check_content(mapping, request);
}

static struct error *confirm(const struct mapping *mapping, const struct resize_request *request)
{
	char text[SIZE_TEXT];

	turn_end();
	print_size(text, request->size);
	if (would_shrink(mapping, request))
		return request->confirm("This shrinks %s to %s, and destroys all that lies beyond.",
					mapping->name, text);
	if (request->has_size)
		return request->confirm("This grows %s to %s.", mapping->name, text);
	return request->confirm("This grows %s into all of the drive, room left for a mirror included.",
				mapping->name);
}

static struct error *set_length(struct mapping *mapping, uint64_t sectors)
{
	bool is_longer = sectors > mapping->status.sectors;
	struct devmapper_refusal refusal;
	struct devmapper_device live;
	struct devmapper_table table = { .type = TARGET, .line = live.line, .sectors = sectors };
	struct error *unread, *err = devmapper_get_table(mapping->name, &live);

	if (err)
		return err;
	refusal = devmapper_reload(mapping->name, &table);
	if (!refusal.error)
		return mapping_refresh(mapping);
	if (!is_longer && refusal.error == EINVAL && !refusal.at_resume)
		return fail(STATUS_USAGE, "The size must be whole flakes.");
	err = fail_errno(refusal.error, "%s %s table (see dmesg)", mapping->name,
			 is_longer ? "has grown, but refuses its longer" : "refuses a shorter");
	/* If the old table could not be suspended, the new one is still waiting. */
	devmapper_clear(mapping->name);
	unread = mapping_refresh(mapping);
	if (unread)
		return error_join(err, unread);
	if (mapping->status.suspended)
		return mapping_advise_resume(error_add(err, "It is suspended: remove the cause first."),
					     mapping);
	return error_add(err, "It works on at its old size. Run this again%s.",
			 is_longer ? ", or reopen it" : "");
}

static struct error *grow(struct mapping *mapping, const struct resize_request *request)
{
	struct error *err = loop_refresh(block_device_number(mapping->drive));

	if (err)
		return err;
	if (request->has_size)
		err = job_order(mapping, reasons, "grow %" PRIu64, request->size / SECTOR_SIZE);
	else
		err = job_order(mapping, reasons, "grow");
	if (err)
		return err;
	return mapping_refresh(mapping);
}

static struct error *shrink(struct mapping *mapping, const struct resize_request *request)
{
	uint64_t sectors = request->size / SECTOR_SIZE;
	struct error *err = sectors < mapping->status.sectors ? set_length(mapping, sectors) : NULL;

	if (err)
		return err;
	err = job_order(mapping, shrink_reasons, "shrink %" PRIu64, sectors);
	if (err)
		return error_add(err, "The device is shorter already. Run this again to finish.");
	return mapping_refresh(mapping);
}

/* Gives 0 or an errno, which is EINPROGRESS while the answer may yet fall. */
static int ask_end(const struct mapping *mapping, uint64_t *bytes)
{
	char *reply = NULL;
	int error = mapping_send(mapping, &reply, "end");

	if (!error && reply) {
		*bytes = strtoull(reply, NULL, 10) * SECTOR_SIZE;
		error = strstr(reply, "unfinished") ? EINPROGRESS : 0;
	}
	free(reply);
	return error;
}

static bool is_giving_room_back(const struct mapping *mapping)
{
	uint64_t bytes;

	return ask_end(mapping, &bytes) == EINPROGRESS;
}

static struct error *await_room(struct mapping *mapping, const struct resize_request *request)
{
	uint64_t skips = mapping_number(mapping, "job_skips");
	struct error *err = job_wait(mapping, is_giving_room_back, true, request->progress);

	if (err)
		return error_add(err, "%s has its new size, but still needs its drive as it is.\n"
				 "Damaged sectors cannot be moved until they are overwritten or discarded.\n"
				 "Run this again to learn when the drive may be cut.", mapping->name);
	if (mapping_number(mapping, "job_skips") != skips)
		warning("some blocks of the drive may keep old ciphertext (see dmesg).");
	return NULL;
}

static struct error *measure_room(struct mapping *mapping, struct resize_result *result)
{
	char sides[FIELD_SIZE];
	struct drive drive;
	struct error *err;
	int error;

	err = mapping_reclaim(mapping);
	if (err)
		return err;
	error = ask_end(mapping, &result->needed);
	/* An older module has not shrunk it either. */
	if (error == EINVAL)
		return NULL;
	if (error)
		return fail_errno(error, "%s does not say how much of its drive it needs",
				  mapping->name);
	/* So that no state which needs more can come back. */
	err = job_order(mapping, NULL, "seal") ?: mapping_drive_path(mapping, result->drive);
	if (err)
		return err;
	mapping_field(mapping, "sides", sides);
	result->has_mirror = strchr(sides, ',');
	err = drive_open(&drive, result->drive, 0);
	if (!err && drive.size > result->needed)
		result->free = drive.size - result->needed;
	drive_close(&drive);
	return err;
}

static struct error *change_size(struct mapping *mapping, const struct resize_request *request,
				 struct resize_result *result)
{
	bool shrinks = would_shrink(mapping, request);
	bool stays = request->has_size && request->size == size_of(mapping);
	struct error *err = shrinks ? shrink(mapping, request) : grow(mapping, request);
	char text[SIZE_TEXT];

	if (err)
		return err;
	print_size(text, size_of(mapping));
	if (size_of(mapping) / SECTOR_SIZE > mapping->status.sectors) {
		err = set_length(mapping, size_of(mapping) / SECTOR_SIZE);
		if (!err && !shrinks)
			inform("%s now has %s. Grow its filesystem next.", mapping->name, text);
	} else if (!request->has_size) {
		warning("%s stays at %s: its drive has no room to grow into.", mapping->name, text);
	}
	if (err || !(shrinks || stays))
		return err;
	return await_room(mapping, request) ?: measure_room(mapping, result);
}

struct error *resize_volume(const struct resize_request *request, struct resize_result *result)
{
	struct mapping mapping;
	struct error *err;
	bool shrinks;

	*result = (struct resize_result){};
	err = mapping_claim(&mapping, request->name);
	if (err)
		return err;
	err = check_request(&mapping, request);
	if (err)
		return err;
	shrinks = would_shrink(&mapping, request);
	err = confirm(&mapping, request);
	if (err)
		return err;
	err = mapping_reclaim(&mapping);
	if (err)
		return err;
	if (!shrinks && would_shrink(&mapping, request))
		return fail(STATUS_USAGE, "%s has grown beyond that meanwhile. Nothing was changed.",
			    mapping.name);
	err = check_request(&mapping, request);
	if (err)
		return err;
	interrupt_defer();
	return change_size(&mapping, request, result);
}
