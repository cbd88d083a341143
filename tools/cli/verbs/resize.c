// SPDX-License-Identifier: GPL-2.0
/*
 * strongbox resize: the module's `grow`, then a longer table. The first step
 * is durable and idempotent, so running this again finishes a broken-off run.
 */
#include <errno.h>
#include <inttypes.h>

#include "cli/confirm.h"
#include "cli/verbs.h"
#include "core/base/interrupt.h"
#include "core/base/text.h"
#include "core/mapping/job.h"
#include "core/mapping/turn.h"
#include "core/volume/loop.h"

static const struct reason reasons[] = {
	{ ENOSPC, STATUS_DEVICE, "the drive has no room for that (dmesg says what fits)" },
	{ EMLINK, STATUS_USAGE, "it has as many regions as a volume can, and cannot grow again" },
	{ EBUSY, STATUS_BUSY, "its last mirror is still being erased" },
	{ EINVAL, STATUS_USAGE, "the size must be whole flakes" },
	{}
};

static int check(const struct mapping *mapping, uint64_t size)
{
	uint64_t now = mapping_number(mapping, "sectors") * SECTOR_SIZE;
	int status = mapping_need_running(mapping, true);
	char text[SIZE_TEXT];

	if (status)
		return status;
	if (!mapping->key_description)
		return fail(STATUS_USAGE,
			    "The table of %s has a hex key, which cannot be read back.\n"
			    "Send it `grow` and load a longer table with dmsetup.", mapping->name);
	if (option(OPT_SIZE) && size < now)
		return fail(STATUS_USAGE, "A volume cannot shrink, and %s has %s (%" PRIu64 " bytes).",
			    mapping->name, print_size(text, now), now);
	if (size % SECTOR_SIZE)
		return fail(STATUS_USAGE, "The size must be whole flakes.");
	return 0;
}

static int ask(const struct mapping *mapping, uint64_t size)
{
	char text[SIZE_TEXT];

	turn_end();
	if (option(OPT_SIZE))
		return confirm("This grows %s to %s. A volume can never shrink.", mapping->name,
			       print_size(text, size));
	return confirm("This grows %s into all of the drive, room left for a mirror included.\n"
		       "A volume can never shrink.", mapping->name);
}

static int grow(struct mapping *mapping, uint64_t size)
{
	char path[PATH_MAX];
	int status = mapping_drive_path(mapping, path) ?: loop_refresh(path);

	if (!status && option(OPT_SIZE))
		status = job_order(mapping, reasons, "grow %" PRIu64, size / SECTOR_SIZE);
	else if (!status)
		status = job_order(mapping, reasons, "grow");
	return status ?: mapping_refresh(mapping);
}

static int lengthen(struct mapping *mapping, uint64_t sectors)
{
	struct mapper_refusal refusal;
	struct mapper_device live;
	struct mapper_table table = { .type = TARGET, .line = live.line, .sectors = sectors };
	int status = mapper_table(mapping->name, &live);

	if (status)
		return status;
	refusal = mapper_reload(mapping->name, &table);
	if (!refusal.error)
		return 0;
	status = fail_errno(refusal.error, "%s has grown, but refuses its longer table (see dmesg)",
			    mapping->name);
	/* If the old table could not be suspended, the new one is still waiting. */
	mapper_clear(mapping->name);
	if (mapping_refresh(mapping))
		return status;
	if (mapping->status.suspended)
		complain("It is suspended: remove the cause, then use `strongbox resume`.");
	else
		complain("It works on at its old size. Run this again, or reopen it.");
	return status;
}

static int run(char **operands)
{
	uint64_t size = 0, sectors;
	struct mapping mapping;
	char text[SIZE_TEXT];
	int status;

	status = option_size(OPT_SIZE, &size) ?: mapping_claim(&mapping, operands[0]) ?:
		 check(&mapping, size) ?: ask(&mapping, size) ?: mapping_reclaim(&mapping) ?:
		 check(&mapping, size);
	if (status)
		return status;
	interrupt_defer();
	status = grow(&mapping, size);
	if (status)
		return status;

	sectors = mapping_number(&mapping, "sectors");
	print_size(text, sectors * SECTOR_SIZE);
	if (sectors <= mapping.status.sectors) {
		if (!option(OPT_SIZE))
			warning("%s stays at %s: its drive has no room to grow into.", mapping.name,
				text);
		return 0;
	}
	status = lengthen(&mapping, sectors);
	if (!status)
		inform("%s now has %s. Grow its filesystem next.", mapping.name, text);
	return status;
}

const struct verb verb_resize = {
	.name = "resize",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "grow an open volume into the drive's free space",
	.options = OPTIONS(OPT_SIZE),
	.run = run,
};
