// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "slots/backup.h"

#define TOKEN_TYPE "strongbox-volume"

int backup_mark(const struct volume *volume)
{
	struct json_object *fields = output_record();

	output_hex(fields, "superblock", volume->super.checksum, SBX_HASH_SIZE);
	return keyslots_add_token(volume->keyslots, TOKEN_TYPE, fields);
}

static bool is_marked_for(const struct keyslots *keyslots, const struct volume *volume)
{
	uint8_t checksum[SBX_HASH_SIZE];
	struct json_object *token;
	bool marked = false;
	int index;

	for (index = 0; index < TOKENS_MAX && !marked; index++) {
		token = keyslots_token(keyslots, index, TOKEN_TYPE);
		marked = parse_hex(output_get_text(token, "superblock") ?: "", checksum,
				   sizeof(checksum)) &&
			 !memcmp(checksum, volume->super.checksum, sizeof(checksum));
		json_object_put(token);
	}
	return marked;
}

int backup_save(const struct volume *volume, const char *path)
{
	struct drive file = { .path = (char *)path };
	int status;

	if (!is_marked_for(volume->keyslots, volume))
		return fail(STATUS_DAMAGED, "The key slots on %s are not this volume's.",
			    volume->drive.path);
	file.fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	if (file.fd < 0)
		return fail_errno(errno, "Cannot create %s", path);
	turn_take_keyslots(&volume->drive);
	status = keyslots_install(volume->keyslots, &file) ?: drive_sync_name(&file);
	close(file.fd);
	if (status)
		unlink(path);
	return status;
}

int backup_load(const struct volume *volume, const char *path, struct keyslots **backup)
{
	struct drive file;
	int status = drive_open(&file, path, 0);

	*backup = NULL;
	if (status)
		return status;
	*backup = keyslots_load(&file, false);
	drive_close(&file);
	if (!*backup)
		return fail(STATUS_USAGE, "%s is not a whole backup of key slots.", path);
	if (!is_marked_for(*backup, volume))
		return fail(STATUS_USAGE, "%s is a backup of another volume's key slots.", path);
	return keyslots_check(*backup) ?: keyslots_need(*backup, KEYSLOT_ANY);
}
