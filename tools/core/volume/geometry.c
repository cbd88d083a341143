// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>

#include "core/base/advice.h"
#include "core/base/notice.h"
#include "core/volume/geometry.h"

#define AT_RISK "A power cut during a write can damage flushed data next to it."

unsigned int geometry_shift(const struct drive *drive)
{
	return drive->alignment % SBX_BLOCK_SIZE;
}

static struct error *refuse_sectors(const struct volume *volume)
{
	const struct drive *drive = &volume->drive;
	struct error *err;

	err = fail(STATUS_USAGE,
		   "The volume starts at byte %" PRIu64 ", within one of the %u-byte sectors of %s.\n"
		   "It opens once it is copied to a drive with smaller sectors.",
		   volume->offset, drive->logical_block, drive->path);
	return advise(err, "To copy out only the data",
		      "strongbox export %s rescued.img --ignore-counter", drive->path);
}

struct error *geometry_check(const struct volume *volume)
{
	const struct drive *drive = &volume->drive;

	if (drive->zoned)
		return fail(STATUS_DEVICE,
			    "%s is a zoned drive, and a volume needs to write anywhere.\n"
			    "dm-zoned can make an ordinary drive of it.", drive->path);
	if (volume->offset % drive->logical_block)
		return refuse_sectors(volume);
	return NULL;
}

void geometry_warn(const struct volume *volume)
{
	unsigned int flake = 1U << volume->super.flake_shift;
	const struct drive *drive = &volume->drive;

	if (drive->physical_block > flake)
		warning("%s has physical blocks of %u bytes, larger than the flakes of %u.\n" AT_RISK,
			drive->path, drive->physical_block, flake);
	else if (volume->offset % drive->physical_block != drive->alignment % drive->physical_block)
		warning("the volume is not aligned to the physical blocks of %s.\n" AT_RISK,
			drive->path);
}
