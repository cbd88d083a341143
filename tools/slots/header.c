// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/base/facts.h"
#include "core/base/interrupt.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "core/volume/commit.h"
#include "core/volume/signatures.h"
#include "core/volume/super.h"
#include "slots/bridge.h"
#include "slots/draft.h"
#include "slots/header.h"
#include "slots/keyslots.h"

#define TOKEN_TYPE "strongbox-volume"

/* The key check, since a UUID may be reused or changed, and outlives a rekey. */
static struct json_object *make_mark(const struct volume *volume)
{
	struct json_object *mark = facts_record();

	facts_hex(mark, "check", volume->super.key_check, SBX_HASH_SIZE);
	return mark;
}

struct error *header_create(struct volume *volume)
{
	const char *label = (const char *)volume->super.label;
	char uuid[UUID_TEXT];
	struct error *err;

	if (!memchr(label, 0, sizeof(volume->super.label)) || !is_plain_text(label))
		label = "";
	keyslots_free(volume->keyslots);
	err = keyslots_create(&volume->keyslots, volume_uuid(volume, uuid), label,
			      volume->keys ? volume->keys->master : NULL);
	if (err)
		return err;
	return keyslots_add_token(volume->keyslots, TOKEN_TYPE, make_mark(volume));
}

void header_renew_mark(const struct volume *volume, struct json_object *draft)
{
	struct json_object *token;
	int index;

	for (index = 0; index < TOKENS_MAX; index++) {
		token = keyslots_token(volume->keyslots, index, TOKEN_TYPE);
		if (!token)
			continue;
		json_object_put(token);
		token = make_mark(volume);
		facts_text(token, "type", TOKEN_TYPE);
		draft_assign(token, 0);
		draft_set(draft, "tokens", index, token);
	}
}

static bool has_hash(struct json_object *token, const char *name, const uint8_t hash[SBX_HASH_SIZE])
{
	uint8_t stored[SBX_HASH_SIZE];

	return parse_hex(facts_get_text(token, name) ?: "", stored, sizeof(stored)) &&
	       !memcmp(stored, hash, sizeof(stored));
}

/* The marks of release 1.0 have the superblock's checksum. */
static bool is_marked_for(const struct keyslots *keyslots, const struct volume *volume)
{
	struct json_object *token;
	bool marked = false;
	int index;

	for (index = 0; index < TOKENS_MAX && !marked; index++) {
		token = keyslots_token(keyslots, index, TOKEN_TYPE);
		marked = has_hash(token, "check", volume->super.key_check) ||
			 has_hash(token, "superblock", volume->super.checksum);
		json_object_put(token);
	}
	return marked;
}

struct error *header_refuse_rekey(const struct volume *volume)
{
	return fail(STATUS_BUSY,
		    "A rekey of %s was cut off. Open the volume, and rekey it again to finish that.",
		    volume->drive.path);
}

static struct error *save_backup(const struct volume *volume, const char *path)
{
	struct drive file = { .path = (char *)path };
	struct error *err;

	if (bridge_stage(volume) != REKEY_NONE)
		return header_refuse_rekey(volume);
	if (!is_marked_for(volume->keyslots, volume))
		return fail(STATUS_DAMAGED, "The key slots on %s are not this volume's.",
			    volume->drive.path);
	file.fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	if (file.fd < 0)
		return fail_errno(errno, "Cannot create %s", path);
	err = turn_take_keyslots(&volume->drive);
	if (!err)
		err = drive_write(&file, KEYSLOTS_SIZE, &volume->super, sizeof(volume->super));
	if (!err)
		err = keyslots_install(volume->keyslots, &file);
	if (!err)
		err = drive_sync_name(&file);
	close(file.fd);
	if (err)
		unlink(path);
	return err;
}

/* Free @backup, even on failure. */
static struct error *load_backup(const struct volume *volume, const char *path,
				 struct keyslots **backup)
{
	struct drive file;
	struct error *err = drive_open(&file, path, 0);

	*backup = NULL;
	if (err)
		return err;
	err = keyslots_load(&file, false, backup);
	drive_close(&file);
	if (err)
		return err;
	if (!*backup)
		return fail(STATUS_USAGE, "%s is not a whole backup of key slots.", path);
	if (!is_marked_for(*backup, volume))
		return fail(STATUS_USAGE,
			    "%s is a backup of another volume's key slots, or from before a rekey.",
			    path);
	return keyslots_need_usable(*backup, KEYSLOT_ANY);
}

struct error *header_backup(const char *drive, const char *path)
{
	struct volume volume;
	struct error *err;

	err = volume_find(&volume, drive, 0);
	if (err)
		goto out;
	err = volume_need_keyslots(&volume);
	if (err)
		goto out;
	err = keyslots_need_usable(volume.keyslots, KEYSLOT_ANY);
	if (err)
		goto out;
	err = save_backup(&volume, path);
out:
	volume_close(&volume);
	return err;
}

/* False for a backup of the key slots alone, as older releases made. */
static bool read_saved_super(const char *path, struct sbx_disk_super *super)
{
	struct drive file;
	bool found = !failed(drive_open(&file, path, 0)) &&
		     drive_read(&file, KEYSLOTS_SIZE, super, sizeof(*super));

	drive_close(&file);
	return found;
}

/* Gives @volume the backup's superblock, if the drive has a copy or a commit that names it. */
static bool recognise(struct volume *volume, const char *path)
{
	const struct drive *drive = &volume->drive;
	struct sbx_disk_commit commit;

	if (!read_saved_super(path, &volume->super))
		return false;
	for (volume->offset = KEYSLOTS_SIZE; volume->offset < KEYSLOTS_SIZE + SBX_BLOCK_SIZE;
	     volume->offset += SECTOR_SIZE) {
		if (super_fits(drive, volume->offset, &volume->super) &&
		    (super_survives(drive, volume->offset, &volume->super) ||
		     !failed(commit_newest(volume, &commit))))
			return true;
	}
	return false;
}

/* The drive's own superblock goes first: what is left of a former volume must not displace it. */
static struct error *find_target(struct volume *volume, const char *drive, const char *path)
{
	struct error *err = volume_find(volume, drive, DRIVE_WRITE);

	if (!err)
		return volume_follows_keyslots(volume) ? NULL : volume_need_keyslots(volume);
	if (!volume->drive.path || err->status == STATUS_TOO_NEW)
		return err;
	if (!recognise(volume, path))
		return error_add(err, "%s has no superblock that fits what is left there.", path);
	error_free(err);
	return NULL;
}

/* The module may have the new key already, and store its superblock once the drive lets it. */
static struct error *protect_new_key(const struct volume *volume)
{
	struct drive claimed;
	struct error *err;

	if (bridge_stage(volume) != REKEY_PREPARED)
		return NULL;
	err = drive_open(&claimed, volume->drive.path, DRIVE_EXCLUSIVE);
	drive_close(&claimed);
	return error_add(err, "Its key slots have the only copy of an unfinished rekey's new key.");
}

static struct error *take_turn(const struct volume *volume, const char *path)
{
	struct volume now;
	struct error *err;

	err = turn_take_keyslots(&volume->drive);
	if (err)
		return err;
	err = find_target(&now, volume->drive.path, path);
	if (!err && memcmp(now.super.checksum, volume->super.checksum, SBX_HASH_SIZE))
		err = fail(STATUS_BUSY, "%s has been formatted meanwhile.", volume->drive.path);
	if (!err)
		err = protect_new_key(&now);
	volume_close(&now);
	return err;
}

static struct error *restore_super(const struct volume *volume)
{
	struct error *err = super_write(&volume->drive, volume->offset, &volume->super);

	if (!err || !super_survives(&volume->drive, volume->offset, &volume->super))
		return err;
	error_free(error_report(err));
	warning("a copy of the superblock could not be put back, but another is there.");
	return NULL;
}

/* A backup from before a conversion must not quietly undo it. */
static struct error *keep_converted(const struct volume *volume)
{
	struct keyslots *restored;
	struct error *err;

	if (!volume->keyslots)
		warning("these key slots are of release 1.0: cryptsetup cannot erase them until they\n"
			"are converted.");
	if (!volume->keyslots || !keyslots_are_bound(volume->keyslots))
		return NULL;
	err = keyslots_load(&volume->drive, true, &restored);
	if (restored)
		err = draft_convert(restored, NULL);
	keyslots_free(restored);
	return err;
}

struct error *header_restore(const char *drive, const char *path, bool force, confirm_fn *confirm)
{
	struct keyslots *backup = NULL;
	struct volume volume;
	struct error *err;

	err = find_target(&volume, drive, path);
	if (err)
		goto out;
	err = load_backup(&volume, path, &backup);
	if (err)
		goto out;
	err = signatures_protect(&volume.drive, force);
	if (err)
		goto out;
	err = confirm("This replaces every key slot of %s with the backup's. Data stays as it is.",
		      volume.drive.path);
	if (err)
		goto out;
	err = take_turn(&volume, path);
	if (err)
		goto out;
	interrupt_defer();
	err = restore_super(&volume);
	if (err)
		goto out;
	err = keyslots_install(backup, &volume.drive);
	if (!err && !keyslots_are_bound(backup))
		err = keep_converted(&volume);
	if (err)
		goto out;
	inform("%s has the backup's key slots.", volume.drive.path);
out:
	keyslots_free(backup);
	volume_close(&volume);
	return err;
}
