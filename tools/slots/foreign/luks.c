// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "slots/foreign/luks.h"
#include "slots/key_file.h"
#include "slots/library.h"
#include "slots/unlock.h"

static struct error *load(const char *path, struct crypt_device **device)
{
	int result;

	library_listen();
	/* With its locks the library would repair a bad header copy, which is a write. */
	crypt_metadata_locking(NULL, 0);
	result = crypt_init(device, path) ?: crypt_load(*device, CRYPT_LUKS, NULL);
	return result ? library_fail(result, "Cannot read the LUKS header") : NULL;
}

static struct error *check_simple(struct crypt_device *device, const char *path)
{
	struct crypt_params_integrity integrity = {};
	uint32_t requirements = 0;

	crypt_persistent_flags_get(device, CRYPT_FLAGS_REQUIREMENTS, &requirements);
	if (requirements)
		return fail(STATUS_USAGE,
			    "%s is being re-encrypted, or uses the drive's own encryption, so it cannot be converted.",
			    path);
	if (!crypt_get_integrity_info(device, &integrity) && integrity.tag_size)
		return fail(STATUS_USAGE, "%s uses dm-integrity, so it cannot be converted in place.",
			    path);
	if (!crypt_get_data_offset(device))
		return fail(STATUS_USAGE, "%s is a detached LUKS header, and holds no data.", path);
	return NULL;
}

static void describe(struct crypt_device *device, struct luks *luks)
{
	uint64_t offset, length;
	int slot;

	*luks = (struct luks){
		.key_size = crypt_get_volume_key_size(device),
		.sector_size = crypt_get_sector_size(device),
		.first_iv = crypt_get_iv_offset(device),
		.data = crypt_get_data_offset(device) * SECTOR_SIZE,
	};
	snprintf(luks->cipher, sizeof(luks->cipher), "%s-%s", crypt_get_cipher(device) ?: "",
		 crypt_get_cipher_mode(device) ?: "");
	if (!strcmp(crypt_get_type(device), CRYPT_LUKS2))
		crypt_get_metadata_size(device, &luks->second_header, NULL);
	for (slot = 0; slot < crypt_keyslot_max(crypt_get_type(device)); slot++) {
		if (crypt_keyslot_status(device, slot) <= CRYPT_SLOT_INACTIVE ||
		    crypt_keyslot_area(device, slot, &offset, &length))
			continue;
		luks->slots++;
		luks->slots_end = MAX(luks->slots_end, offset + length);
	}
}

struct error *luks_describe(const char *path, struct luks *luks)
{
	struct crypt_device *device = NULL;
	struct error *err = load(path, &device) ?: check_simple(device, path);

	if (!err)
		describe(device, luks);
	crypt_free(device);
	return err;
}

static struct error *try_passphrase(struct crypt_device *device, const struct passphrase *passphrase,
				    uint8_t key[LUKS_KEY_MOST])
{
	size_t size = LUKS_KEY_MOST;
	int result = crypt_volume_key_get(device, CRYPT_ANY_SLOT, (char *)key, &size,
					  passphrase->bytes, passphrase->size);

	if (result == -EPERM)
		return slot_refuse_passphrase(passphrase);
	if (result < 0)
		return library_fail(result, "Cannot unlock the LUKS volume");
	return NULL;
}

struct error *luks_unlock(const char *path, const struct key_source *source,
			  uint8_t key[LUKS_KEY_MOST])
{
	struct passphrase *passphrase = source->keep;
	struct crypt_device *device = NULL;
	unsigned int tries = source->tries;
	struct error *err = load(path, &device);

	if (!err && source->passphrase)
		err = try_passphrase(device, source->passphrase, key);
	while (!err && !source->passphrase) {
		err = source->file.path ? key_file_read_part(passphrase, &source->file) :
					  source->ask(passphrase, path);
		err = err ?: try_passphrase(device, passphrase, key);
		if (!error_is(err, CAUSE_WRONG_KEY) || passphrase->source != PASSPHRASE_TERMINAL ||
		    !--tries)
			break;
		passphrase_free(passphrase);
		error_free(error_report(err));
		err = NULL;
	}
	crypt_free(device);
	return err;
}
