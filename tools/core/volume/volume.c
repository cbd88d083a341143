// SPDX-License-Identifier: GPL-2.0
#include <uuid.h>

#include "core/base/advice.h"
#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/volume/signatures.h"
#include "core/volume/super.h"
#include "core/volume/volume.h"

static struct error *advise_restore(struct error *err, const struct drive *drive)
{
	return advise(err, "To restore your header BACKUP", "strongbox header restore %s BACKUP",
		      drive->path);
}

static struct error *explain_absence(const struct volume *volume)
{
	const struct drive *drive = &volume->drive;

	switch (keyslots_signature(drive)) {
	case SIGNATURE_STRONGBOX:
		if (drive->size < KEYSLOTS_SIZE + SBX_BLOCK_SIZE)
			return fail(STATUS_DAMAGED, "%s is truncated: it ends before the volume.",
				    drive->path);
		return advise_restore(fail(STATUS_DAMAGED,
					   "%s has key slots, but has lost its superblock.",
					   drive->path), drive);
	case SIGNATURE_CONVERSION:
		return advise(fail(STATUS_BUSY,
				   "%s is half converted to a StrongBox volume, and opens once that is finished.",
				   drive->path), "To finish the conversion", "strongbox convert %s",
			      drive->path);
	case SIGNATURE_LUKS:
		return fail(STATUS_DEVICE, "%s is a LUKS volume, not a StrongBox volume.",
			    drive->path);
	default:
		return fail(STATUS_DEVICE, "%s is not a StrongBox volume.", drive->path);
	}
}

bool volume_search(const struct drive *drive, uint64_t *offset)
{
	enum keyslots_signature signature = keyslots_signature(drive);
	bool may_be_bare = signature == SIGNATURE_NONE;

	if (signature == SIGNATURE_CONVERSION)
		return false;
	if ((may_be_bare && super_search(drive, 0, false, offset)) ||
	    super_search(drive, KEYSLOTS_SIZE, false, offset))
		return true;
	/* The far copy alone may be what a new filesystem has left, or lie in a partition. */
	return ((may_be_bare && super_search(drive, 0, true, offset)) ||
		super_search(drive, KEYSLOTS_SIZE, true, offset)) && !signatures_are_foreign(drive);
}

struct error *volume_locate(struct volume *volume, const char *name, unsigned int flags)
{
	const struct drive *drive = &volume->drive;
	struct error *err;

	*volume = (struct volume){ .slot = -1 };
	err = drive_open(&volume->drive, name,
			 flags & VOLUME_KEYSLOTS ? flags | DRIVE_WRITE : flags);
	if (err)
		return err;
	if (!volume_search(drive, &volume->offset))
		return drive_unless_unreadable(drive, explain_absence(volume));
	/* The master key or a header backup can still open a volume that has lost its slots. */
	if (!volume_follows_keyslots(volume) || !parts.slots)
		return NULL;
	err = parts.slots->load(drive, flags & VOLUME_KEYSLOTS, &volume->keyslots);
	if (err && err->status == STATUS_BUSY)
		return err;
	volume->keyslots_failure = err;
	return NULL;
}

struct error *volume_find(struct volume *volume, const char *name, unsigned int flags)
{
	struct error *err;

	err = volume_locate(volume, name, flags);
	if (err)
		return err;
	return super_read(&volume->drive, volume->offset, NULL, &volume->super);
}

void volume_close(struct volume *volume)
{
	secret_free(volume->keys);
	secret_free(volume->next_master);
	volume->next_master = NULL;
	if (volume->keyslots)
		parts.slots->free(volume->keyslots);
	drive_close(&volume->drive);
	volume->keys = NULL;
	volume->keyslots = NULL;
	error_free(volume->keyslots_failure);
	volume->keyslots_failure = NULL;
}

struct error *volume_need_keyslots(const struct volume *volume)
{
	if (volume->keyslots)
		return NULL;
	if (volume_follows_keyslots(volume) && !parts.slots)
		return fail_no_part("slots", "Using key slots");
	if (volume->keyslots_failure)
		return fail(volume->keyslots_failure->status, "%s", volume->keyslots_failure->message);
	if (volume_follows_keyslots(volume))
		return advise_restore(fail(STATUS_DAMAGED, "The key slots of %s are damaged.",
					   volume->drive.path), &volume->drive);
	return fail(STATUS_USAGE, "%s has no key slots: its only key is the --volume-key-file.",
		    volume->drive.path);
}

bool volume_read_block(const struct volume *volume, uint64_t address, void *block)
{
	return address < SBX_MAX_BLOCKS &&
	       drive_read(&volume->drive, volume->offset + address * SBX_BLOCK_SIZE, block,
			  SBX_BLOCK_SIZE);
}

char *volume_uuid(const struct volume *volume, char text[UUID_TEXT])
{
	uuid_unparse_lower(volume->super.uuid, text);
	return text;
}
