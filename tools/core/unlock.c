// SPDX-License-Identifier: GPL-2.0
#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/mapping/keyring.h"
#include "core/unlock.h"
#include "core/volume/super.h"

static struct error *blame_key_file(struct error *err)
{
	if (err && err->status != STATUS_MEMORY)
		return error_set_cause(err, CAUSE_BAD_KEY_FILE);
	return err;
}

static struct error *try_passphrase(struct volume *volume, const struct key_source *source,
				    uint8_t master[SBX_KEY_SIZE], bool *typed)
{
	struct passphrase passphrase = {};
	struct error *err;

	*typed = false;
	if (source->passphrase)
		return parts.slots->unlock(volume, source->slot, source->passphrase, master);
	if (source->file.path)
		err = blame_key_file(parts.slots->read_key_file(&passphrase, &source->file));
	else
		err = source->ask(&passphrase, volume->drive.path);
	if (!err)
		err = parts.slots->unlock(volume, source->slot, &passphrase, master);
	*typed = passphrase.source == PASSPHRASE_TERMINAL;
	if (!err && source->keep)
		*source->keep = passphrase;
	else
		passphrase_free(&passphrase);
	return err;
}

static struct error *open_key_slot(struct volume *volume, const struct key_source *source,
				   uint8_t master[SBX_KEY_SIZE])
{
	unsigned int tries = source->tries;
	struct error *err;
	bool typed;

	err = volume_need_keyslots(volume);
	if (err)
		return err;
	err = parts.slots->need_usable(volume->keyslots, source->slot);
	if (err)
		return err;
	if (!source->passphrase && !source->file.path && source->tokens != TOKENS_NEVER) {
		err = parts.slots->unlock_by_token(volume, source, master);
		if (!error_is(err, CAUSE_WRONG_KEY) || source->tokens == TOKENS_ONLY || !source->ask)
			return err;
		error_free(err);
	}
	for (;;) {
		err = try_passphrase(volume, source, master, &typed);
		if (!error_is(err, CAUSE_WRONG_KEY) || !typed || !--tries)
			return err;
		error_free(error_report(err));
	}
}

static struct error *get_master_key(struct volume *volume, const struct key_source *source,
				    uint8_t master[SBX_KEY_SIZE])
{
	if (source->master_file)
		return blame_key_file(key_file_read(source->master_file, "master key", master));
	if (source->keyring_name)
		return keyring_read_named(source->keyring_name, master);
	return open_key_slot(volume, source, master);
}

struct error *unlock_volume(struct volume *volume, const struct key_source *source)
{
	struct keys *keys = secret_alloc(sizeof(*keys));
	struct error *err;

	if (!keys)
		return fail_memory();
	err = get_master_key(volume, source, keys->master);
	if (err)
		goto wipe_keys;
	err = super_read(&volume->drive, volume->offset, keys, &volume->super);
	if (err)
		goto wipe_keys;
	volume->keys = keys;
	return NULL;

wipe_keys:
	secret_free(keys);
	return err;
}
