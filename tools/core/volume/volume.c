// SPDX-License-Identifier: GPL-2.0
#include <uuid.h>

#include "cli/prompt.h"
#include "core/base/error.h"
#include "core/base/secret.h"
#include "core/mapping/keyring.h"
#include "core/volume/super.h"
#include "core/volume/volume.h"

#define DEFAULT_TRIES 3

static int explain_absence(const struct volume *volume)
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

int volume_locate(struct volume *volume, const char *name, unsigned int flags)
{
	const struct drive *drive = &volume->drive;
	int status;

	*volume = (struct volume){ .slot = -1 };
	status = drive_open(&volume->drive, name,
			    flags & VOLUME_KEYSLOTS ? flags | DRIVE_WRITE : flags);
	if (status)
		return status;
	if (keyslots_signature(drive) == SIGNATURE_NONE && super_is_at(drive, 0))
		return 0;

	volume->offset = KEYSLOTS_SIZE;
	if (!super_is_at(drive, volume->offset))
		return explain_absence(volume);
	/* The master key or a header backup can still open a volume that has lost its slots. */
	volume->keyslots = keyslots_load(drive, flags & VOLUME_KEYSLOTS);
	return 0;
}

int volume_find(struct volume *volume, const char *name, unsigned int flags)
{
	return volume_locate(volume, name, flags) ?:
	       super_read(&volume->drive, volume->offset, NULL, &volume->super);
}

void volume_close(struct volume *volume)
{
	secret_free(volume->keys);
	keyslots_free(volume->keyslots);
	drive_close(&volume->drive);
	volume->keys = NULL;
	volume->keyslots = NULL;
}

int volume_need_keyslots(const struct volume *volume)
{
	if (volume->keyslots)
		return 0;
	if (volume->offset)
		return fail(STATUS_DAMAGED,
			    "The key slots of %s are damaged. See `strongbox header restore`.",
			    volume->drive.path);
	return fail(STATUS_USAGE, "%s has no key slots: its only key is the --volume-key-file.",
		    volume->drive.path);
}

bool volume_key_is_given(void)
{
	return option(OPT_KEY_FILE) || option(OPT_VOLUME_KEY_FILE) ||
	       option(OPT_VOLUME_KEY_KEYRING);
}

static int try_passphrases(struct volume *volume, uint8_t master[SBX_KEY_SIZE])
{
	uint64_t tries = DEFAULT_TRIES, slot = KEYSLOT_ANY;
	struct passphrase passphrase;
	int status;

	status = option_number(OPT_TRIES, 1, MAX_TRIES, &tries) ?:
		 option_number(OPT_KEY_SLOT, 0, KEYSLOTS_MAX - 1, &slot) ?:
		 volume_need_keyslots(volume) ?: keyslots_check(volume->keyslots) ?:
		 keyslots_need(volume->keyslots, slot);
	if (status)
		return status;
	do {
		status = passphrase_read(&passphrase, &key_file, volume->drive.path) ?:
			 keyslots_unlock(volume->keyslots, slot, &passphrase, master,
					 &volume->slot);
		passphrase_free(&passphrase);
	} while (status == STATUS_DENIED && passphrase.source == PASSPHRASE_TERMINAL && --tries);
	return status;
}

static int get_master_key(struct volume *volume, uint8_t master[SBX_KEY_SIZE])
{
	if (option(OPT_VOLUME_KEY_FILE))
		return key_file_read(option(OPT_VOLUME_KEY_FILE), "master key", master);
	if (option(OPT_VOLUME_KEY_KEYRING))
		return keyring_read_named(option(OPT_VOLUME_KEY_KEYRING), master);
	return try_passphrases(volume, master);
}

int volume_unlock(struct volume *volume)
{
	struct keys *keys = secret_alloc(sizeof(*keys));
	int status;

	if (!keys)
		return fail_memory();
	status = options_exclude(OPT_KEY_FILE, OPT_VOLUME_KEY_FILE) ?:
		 options_exclude(OPT_KEY_FILE, OPT_VOLUME_KEY_KEYRING) ?:
		 options_exclude(OPT_VOLUME_KEY_FILE, OPT_VOLUME_KEY_KEYRING) ?:
		 get_master_key(volume, keys->master) ?:
		 super_read(&volume->drive, volume->offset, keys, &volume->super);
	if (status == STATUS_DENIED && volume->slot >= 0)
		status = fail(STATUS_DAMAGED,
			      "The passphrase is right, but the key slots are another volume's.");
	if (status)
		secret_free(keys);
	else
		volume->keys = keys;
	return status;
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
