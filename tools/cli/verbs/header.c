// SPDX-License-Identifier: GPL-2.0
/* strongbox header backup and restore. */
#include <string.h>

#include "cli/confirm.h"
#include "cli/verbs.h"
#include "core/base/error.h"
#include "core/base/interrupt.h"
#include "core/mapping/turn.h"
#include "core/volume/signatures.h"
#include "core/volume/super.h"
#include "slots/backup.h"

static int run_backup(char **operands)
{
	struct volume volume;
	int status;

	status = volume_find(&volume, operands[0], 0) ?: volume_need_keyslots(&volume) ?:
		 keyslots_check(volume.keyslots) ?: keyslots_need(volume.keyslots, KEYSLOT_ANY) ?:
		 backup_save(&volume, operands[1]);
	if (!status && !option(OPT_BATCH_MODE))
		printf("%s holds the key slots alone: no data, superblock, tree or counter.\n"
		       "With it, today's passphrases open the volume even after a change or an erase.\n",
		       operands[1]);
	volume_close(&volume);
	return status;
}

static int take_turn(const struct volume *volume)
{
	struct sbx_disk_super now;
	int status;

	turn_take_keyslots(&volume->drive);
	status = super_read(&volume->drive, volume->offset, NULL, &now);
	if (!status && memcmp(now.checksum, volume->super.checksum, SBX_HASH_SIZE))
		return fail(STATUS_BUSY, "%s has been formatted meanwhile.", volume->drive.path);
	return status;
}

static int run_restore(char **operands)
{
	struct keyslots *backup = NULL;
	struct volume volume;
	int status = volume_find(&volume, operands[0], DRIVE_WRITE);

	if (!status && !volume.offset)
		status = volume_need_keyslots(&volume);
	if (!status)
		status = backup_load(&volume, operands[1], &backup) ?:
			 signatures_protect(&volume.drive) ?:
			 confirm("This replaces every key slot of %s with the backup's. Data stays as it is.",
				 volume.drive.path) ?:
			 take_turn(&volume);
	if (!status) {
		interrupt_defer();
		status = keyslots_install(backup, &volume.drive);
	}
	if (!status)
		inform("%s has the backup's key slots.", volume.drive.path);
	keyslots_free(backup);
	volume_close(&volume);
	return status;
}

const struct verb verb_header_backup = {
	.name = "header backup",
	.operands = "DEV FILE",
	.least = 2,
	.most = 2,
	.summary = "save the key slots to a new file",
	.run = run_backup,
};

const struct verb verb_header_restore = {
	.name = "header restore",
	.operands = "DEV FILE",
	.least = 2,
	.most = 2,
	.summary = "put saved key slots back",
	.options = OPTIONS(OPT_FORCE),
	.run = run_restore,
};
