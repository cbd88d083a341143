// SPDX-License-Identifier: GPL-2.0
#include "core/base/interrupt.h"
#include "core/mapping/turn.h"
#include "core/volume/signatures.h"
#include "core/volume/super.h"
#include "slots/header.h"
#include "slots/keyslots.h"

static struct error *find_slots(struct volume *volume, const char *name, bool force)
{
	struct error *err = drive_open(&volume->drive, name, DRIVE_WRITE);

	/* Slots are worth erasing even when the volume behind them is past opening. */
	if (err || keyslots_signature(&volume->drive) == SIGNATURE_STRONGBOX)
		return err;
	drive_close(&volume->drive);
	err = volume_locate(volume, name, DRIVE_WRITE);
	if (err)
		return err;
	if (!volume_follows_keyslots(volume))
		return volume_need_keyslots(volume);
	return signatures_protect(&volume->drive, force);
}

/* A format may have put something else in the slots' place while the user was asked. */
static struct error *take_turn(const struct drive *drive, bool force)
{
	struct volume now = {};
	struct error *err;

	err = turn_take_keyslots(drive);
	if (err)
		return err;
	err = find_slots(&now, drive->path, force);
	volume_close(&now);
	return err;
}

/* With an empty header the drive keeps its UUID, and the master key can add a slot again. */
static struct error *install_empty_header(struct volume *volume)
{
	struct error *err;

	if (!volume_search(&volume->drive, &volume->offset) || !volume_follows_keyslots(volume) ||
	    failed(super_read(&volume->drive, volume->offset, NULL, &volume->super)))
		return NULL;
	err = header_create(volume);
	if (err)
		return err;
	return keyslots_install(volume->keyslots, &volume->drive);
}

static void warn_if_in_use(const struct drive *drive)
{
	struct drive claim;
	struct error *err = drive_open(&claim, drive->path, DRIVE_EXCLUSIVE);

	if (err && err->status == STATUS_BUSY)
		warning("%s\nAn open volume can still be read, until it is closed.", err->message);
	error_free(err);
	drive_close(&claim);
}

struct error *header_erase(const char *drive, bool force, confirm_fn *confirm)
{
	struct volume volume = {};
	struct error *err;

	err = find_slots(&volume, drive, force);
	if (err)
		goto out;
	err = confirm("This destroys every key slot of %s, and its copy of the RPMB key.\n"
		      "Without a header backup or the master key, the data is lost for good.",
		      volume.drive.path);
	if (err)
		goto out;
	err = take_turn(&volume.drive, force);
	if (err)
		goto out;
	interrupt_defer();
	err = drive_erase_start(&volume.drive, KEYSLOTS_SIZE);
	if (err)
		goto out;
	err = install_empty_header(&volume);
	if (err)
		goto out;
	warn_if_in_use(&volume.drive);
	inform("No passphrase opens %s any more.", volume.drive.path);
out:
	volume_close(&volume);
	return err;
}
