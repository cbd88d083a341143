// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <inttypes.h>

#include "core/base/interrupt.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/mapping/job.h"
#include "core/mapping/turn.h"
#include "core/resize.h"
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

static struct error *check_growth(const struct mapping *mapping, const struct resize_request *request)
{
	uint64_t now = mapping_number(mapping, "sectors") * SECTOR_SIZE;
	struct error *err = mapping_need_running(mapping, true);
	char text[SIZE_TEXT];

	if (err)
		return err;
	if (request->has_size && request->size < now)
		return fail(STATUS_USAGE,
			    "A volume cannot shrink, and %s has %s (%" PRIu64 " bytes).",
			    mapping->name, print_size(text, now), now);
	if (request->size % SECTOR_SIZE)
		return fail(STATUS_USAGE, "The size must be whole flakes.");
	return NULL;
}

static struct error *confirm_growth(const struct mapping *mapping,
				    const struct resize_request *request)
{
	char text[SIZE_TEXT];

	turn_end();
	if (request->has_size)
		return request->confirm("This grows %s to %s. A volume can never shrink.",
					mapping->name, print_size(text, request->size));
	return request->confirm("This grows %s into all of the drive, room left for a mirror included.\n"
				"A volume can never shrink.",
				mapping->name);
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

static struct error *lengthen(struct mapping *mapping, uint64_t sectors)
{
	struct devmapper_refusal refusal;
	struct devmapper_device live;
	struct devmapper_table table = { .type = TARGET, .line = live.line, .sectors = sectors };
	struct error *unread, *err = devmapper_get_table(mapping->name, &live);

	if (err)
		return err;
	refusal = devmapper_reload(mapping->name, &table);
	if (!refusal.error)
		return NULL;
	err = fail_errno(refusal.error, "%s has grown, but refuses its longer table (see dmesg)",
			 mapping->name);
	/* If the old table could not be suspended, the new one is still waiting. */
	devmapper_clear(mapping->name);
	unread = mapping_refresh(mapping);
	if (unread)
		return error_join(err, unread);
	if (mapping->status.suspended)
		return mapping_advise_resume(error_add(err, "It is suspended: remove the cause first."),
					     mapping);
	return error_add(err, "It works on at its old size. Run this again, or reopen it.");
}

struct error *resize_volume(const struct resize_request *request)
{
	uint64_t sectors;
	struct mapping mapping;
	char text[SIZE_TEXT];
	struct error *err;

	err = mapping_claim(&mapping, request->name);
	if (err)
		return err;
	err = check_growth(&mapping, request);
	if (err)
		return err;
	err = confirm_growth(&mapping, request);
	if (err)
		return err;
	err = mapping_reclaim(&mapping);
	if (err)
		return err;
	err = check_growth(&mapping, request);
	if (err)
		return err;
	interrupt_defer();
	err = grow(&mapping, request);
	if (err)
		return err;

	sectors = mapping_number(&mapping, "sectors");
	print_size(text, sectors * SECTOR_SIZE);
	if (sectors <= mapping.status.sectors) {
		if (!request->has_size)
			warning("%s stays at %s: its drive has no room to grow into.", mapping.name,
				text);
		return NULL;
	}
	err = lengthen(&mapping, sectors);
	if (!err)
		inform("%s now has %s. Grow its filesystem next.", mapping.name, text);
	return err;
}
