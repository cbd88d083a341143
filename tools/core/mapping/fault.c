// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "core/base/notice.h"
#include "core/base/sysfs.h"
#include "core/mapping/fault.h"

/* Filesystems refuse writes a little before their last block has gone. */
#define FULL_BELOW MIB

bool fault_is_shown(const struct mapping *mapping)
{
	char fault[FIELD_SIZE];

	return mapping_field(mapping, "fault", fault) && !mapping_field_is(mapping, "fault", "-");
}

bool fault_is_full(const char *path)
{
	struct statvfs room;

	return !statvfs(path, &room) && room.f_blocks &&
	       (uint64_t)room.f_bavail * room.f_frsize < FULL_BELOW;
}

/* In older kernels a loop device gives EIO for any failed write, so ask its filesystem. */
static bool find_full_image(const struct mapping *mapping, char image[PATH_MAX])
{
	const char *drive = mapping->drive;

	/* The second is for a partition. */
	if (!sysfs_read(image, PATH_MAX, "/sys/dev/block/%s/loop/backing_file", drive) &&
	    !sysfs_read(image, PATH_MAX, "/sys/dev/block/%s/../loop/backing_file", drive))
		return false;
	return fault_is_full(image);
}

const char *fault_cause(const struct mapping *mapping, char text[FAULT_TEXT])
{
	char image[PATH_MAX];

	if (!fault_is_shown(mapping))
		return NULL;
	if (find_full_image(mapping, image)) {
		snprintf(text, FAULT_TEXT, "the filesystem that holds %s is full", image);
		return text;
	}
	if (mapping_field_is(mapping, "fault", "no_space"))
		return "its drive has no space left";
	return "its drive fails writes (see dmesg)";
}

struct error *fault_report_end(const struct mapping *mapping, const char *end, const char *cause,
			       bool committed, bool sealed)
{
	uint64_t lost = mapping_number(mapping, "lost_flakes");

	if (lost)
		warning("errors of its drive have cost %s the unflushed writes to %" PRIu64
			" flakes.\n"
			"Those went back to what they held at the last flush.",
			mapping->name, lost);
	if (cause && committed)
		warning("some writes to %s have failed: %s.", mapping->name, cause);
	if (cause && !committed)
		return fail(STATUS_USAGE,
			    "%s is %s, but could not be committed: %s.\n"
			    "What was written since the last flush may be lost.",
			    mapping->name, end, cause);
	if (!sealed)
		return fail(STATUS_USAGE,
			    "%s is %s, but could not be sealed (see dmesg).\n"
			    "Until it next runs with its counter, it can be rolled back to its last seal.",
			    mapping->name, end);
	return NULL;
}
