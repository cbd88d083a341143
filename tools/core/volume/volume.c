// SPDX-License-Identifier: GPL-2.0
#include <uuid.h>

#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/volume/super.h"
#include "core/volume/volume.h"

static struct error *explain_absence(const struct volume *volume)
{
	const struct drive *drive = &volume->drive;

	switch (keyslots_signature(drive)) {
	case SIGNATURE_STRONGBOX:
		if (drive->size < KEYSLOTS_SIZE + SBX_BLOCK_SIZE)
			return fail(STATUS_DAMAGED, "%s is truncated: it ends before the volume.",
				    drive->path);
		return fail(STATUS_DAMAGED, "%s has key slots, but has lost both superblocks.",
			    drive->path);
	case SIGNATURE_LUKS:
		return fail(STATUS_DEVICE, "%s is a LUKS volume, not a StrongBox volume.",
			    drive->path);
	default:
		return fail(STATUS_DEVICE, "%s is not a StrongBox volume.", drive->path);
	}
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
	if (keyslots_signature(drive) == SIGNATURE_NONE && super_is_at(drive, 0))
		return NULL;

	volume->offset = KEYSLOTS_SIZE;
	if (!super_is_at(drive, volume->offset))
		return explain_absence(volume);
	/* The master key or a header backup can still open a volume that has lost its slots. */
	if (parts.slots)
		volume->keyslots = parts.slots->load(drive, flags & VOLUME_KEYSLOTS);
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
	if (volume->keyslots)
		parts.slots->free(volume->keyslots);
	drive_close(&volume->drive);
	volume->keys = NULL;
	volume->keyslots = NULL;
}

struct error *volume_need_keyslots(const struct volume *volume)
{
	if (volume->keyslots)
		return NULL;
	if (volume->offset && !parts.slots)
		return fail_no_part("slots", "Using key slots");
	if (volume->offset)
		return fail(STATUS_DAMAGED,
			    "The key slots of %s are damaged. See `strongbox header restore`.",
			    volume->drive.path);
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
