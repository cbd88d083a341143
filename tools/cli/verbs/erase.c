// SPDX-License-Identifier: GPL-2.0
/* strongbox erase. It relies on nothing in the old header, which may be damaged or edited. */
#include <string.h>

#include "cli/confirm.h"
#include "cli/verbs.h"
#include "core/base/error.h"
#include "core/base/interrupt.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "core/volume/signatures.h"
#include "core/volume/super.h"
#include "slots/backup.h"

static int find(struct volume *volume, const char *name)
{
	int status = drive_open(&volume->drive, name, DRIVE_WRITE);

	/* Slots are worth erasing even when the volume behind them is past opening. */
	if (status || keyslots_signature(&volume->drive) == SIGNATURE_STRONGBOX)
		return status;
	drive_close(&volume->drive);
	status = volume_locate(volume, name, DRIVE_WRITE);
	if (status)
		return status;
	return volume->offset ? signatures_protect(&volume->drive) : volume_need_keyslots(volume);
}

/* A format may have put something else in the slots' place while the user was asked. */
static int take_turn(const struct drive *drive)
{
	struct volume now = {};
	int status;

	turn_take_keyslots(drive);
	status = find(&now, drive->path);
	volume_close(&now);
	return status;
}

/* With an empty header the drive keeps its UUID, and the master key can add a slot again. */
static int install_empty_header(struct volume *volume)
{
	const char *label = (const char *)volume->super.label;
	bool muted = report_mute(true);
	int status = super_read(&volume->drive, KEYSLOTS_SIZE, NULL, &volume->super);
	char uuid[UUID_TEXT];

	report_mute(muted);
	if (status)
		return 0;
	if (!memchr(label, 0, sizeof(volume->super.label)) || !is_plain_text(label))
		label = "";
	keyslots_free(volume->keyslots);
	return keyslots_create(&volume->keyslots, volume_uuid(volume, uuid), label) ?:
	       backup_mark(volume) ?: keyslots_install(volume->keyslots, &volume->drive);
}

static bool is_in_use(const struct drive *drive)
{
	bool muted = report_mute(true);
	struct drive claim;
	int status = drive_open(&claim, drive->path, DRIVE_EXCLUSIVE);

	report_mute(muted);
	drive_close(&claim);
	return status == STATUS_BUSY;
}

static int run(char **operands)
{
	struct volume volume = {};
	int status;

	status = find(&volume, operands[0]) ?:
		 confirm("This destroys every key slot of %s, and its copy of the RPMB key.\n"
			 "Without a header backup or the master key, the data is lost for good.",
			 volume.drive.path) ?:
		 take_turn(&volume.drive);
	if (!status) {
		interrupt_defer();
		status = drive_erase_start(&volume.drive, KEYSLOTS_SIZE) ?:
			 install_empty_header(&volume);
	}
	if (!status && is_in_use(&volume.drive))
		warning("%s is in use. An open volume can still be read, until it is closed.",
			volume.drive.path);
	if (!status)
		inform("No passphrase opens %s any more.", volume.drive.path);
	volume_close(&volume);
	return status;
}

const struct verb verb_erase = {
	.name = "erase",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "destroy every key slot",
	.options = OPTIONS(OPT_FORCE),
	.run = run,
};
