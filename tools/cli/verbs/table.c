// SPDX-License-Identifier: GPL-2.0
/* strongbox table: for those who run dmsetup themselves. */
#include <inttypes.h>
#include <sys/sysmacros.h>

#include "cli/verbs.h"
#include "core/base/text.h"
#include "core/mapping/mapping.h"
#include "core/mapping/table.h"
#include "core/volume/loop.h"

static int name_device(const struct drive *drive, char device[PATH_MAX])
{
	if (drive_is_image(drive)) {
		if (loop_find(&drive->stat, device))
			return 0;
		return fail(STATUS_DEVICE,
			    "A table needs a block device: attach %s with losetup, or use `strongbox open`.",
			    drive->path);
	}
	if (drive->path[0] == '/' && is_table_word(drive->path))
		snprintf(device, PATH_MAX, "%s", drive->path);
	else
		snprintf(device, PATH_MAX, "%u:%u", major(drive->stat.st_rdev),
			 minor(drive->stat.st_rdev));
	return 0;
}

static int run(char **operands)
{
	char device[PATH_MAX], line[MAPPER_LINE];
	struct volume volume = {};
	struct target target;
	int status;

	status = target_init(&target, &volume) ?: volume_find(&volume, operands[0], 0) ?:
		 name_device(&volume.drive, device) ?: target_unlock(&target) ?:
		 target_choose_counter(&target, NULL) ?:
		 target_load_keys(&target, NULL, KEY_FOR_SESSION);
	if (!status && !volume.keys)
		warning("with a logon key the length is unverified: compare it with `sectors=` in the status.");
	if (!status) {
		target_line(&target, device, line);
		printf("0 %" PRIu64 " " TARGET " %s\n", (uint64_t)le64toh(target.commit.sectors),
		       line);
	}
	volume_close(&volume);
	return status;
}

const struct verb verb_table = {
	.name = "table",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "put the key in the keyring, and print the line for dmsetup",
	.options = OPTIONS(OPTS_TARGET, OPTS_UNLOCK),
	.run = run,
};
