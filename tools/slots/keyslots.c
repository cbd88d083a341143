// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/facts.h"
#include "core/base/notice.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "slots/keyslots.h"
#include "slots/library.h"
#include "slots/pbkdf.h"

#define HEADER_COPY_SIZE	(16 * KIB)
#define SLOT_CIPHER		"aes-xts-plain64"
#define SLOT_KEY_SIZE		64

/* The first block of each copy of the header, with a checksum of all of that copy. */
struct stamp {
	char block[2][SBX_BLOCK_SIZE];
};

struct keyslots {
	struct crypt_device *device;
	int memory_fd;		/* holds a new header, or is -1 */
	const struct drive *drive;	/* NULL unless the header is changed in place */
	struct stamp stamp;		/* as this command last saw the drive */
};

static struct keyslots *allocate(void)
{
	struct keyslots *keyslots = calloc(1, sizeof(*keyslots));

	library_listen();
	/* A token's type would otherwise name a plugin to load. */
	crypt_token_external_disable();
	if (keyslots)
		keyslots->memory_fd = -1;
	return keyslots;
}

void keyslots_free(struct keyslots *keyslots)
{
	if (!keyslots)
		return;
	crypt_free(keyslots->device);
	if (keyslots->memory_fd >= 0)
		close(keyslots->memory_fd);
	free(keyslots);
}

static int format_in_memory(struct keyslots *keyslots, const char *uuid, const char *label)
{
	/* The data segment's key is random and forgotten, so its digest may be cheap. */
	const struct crypt_pbkdf_type cheap = {
		.type = CRYPT_KDF_PBKDF2,
		.hash = "sha256",
		.iterations = 1000,
		.flags = CRYPT_PBKDF_NO_BENCHMARK,
	};
	struct crypt_params_luks2 params = {
		.pbkdf = &cheap,
		.sector_size = SECTOR_SIZE,
		.label = label,
		.subsystem = KEYSLOTS_SUBSYSTEM,
	};
	char path[32];
	int result;

	keyslots->memory_fd = memfd_create("keyslots", MFD_CLOEXEC);
	if (keyslots->memory_fd < 0 || ftruncate(keyslots->memory_fd, 2 * KEYSLOTS_SIZE))
		return -errno;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", keyslots->memory_fd);
	result = crypt_init(&keyslots->device, path);
	if (result)
		return result;
	result = crypt_set_metadata_size(keyslots->device, HEADER_COPY_SIZE,
					 KEYSLOTS_SIZE - 2 * HEADER_COPY_SIZE);
	if (result)
		return result;
	result = crypt_set_data_offset(keyslots->device, KEYSLOTS_SIZE / SECTOR_SIZE);
	if (result)
		return result;
	return crypt_format(keyslots->device, CRYPT_LUKS2, "aes", "xts-plain64", uuid, NULL,
			    SLOT_KEY_SIZE, &params);
}

struct error *keyslots_create(struct keyslots **keyslots, const char *uuid, const char *label)
{
	int result;

	*keyslots = allocate();
	if (!*keyslots)
		return fail_memory();
	result = format_in_memory(*keyslots, uuid, label);
	if (result < 0)
		return library_fail(result, "Cannot make the key slots");
	return NULL;
}

struct error *keyslots_install(const struct keyslots *keyslots, const struct drive *drive)
{
	void *content = malloc(KEYSLOTS_SIZE);
	struct drive source;
	struct error *err;

	if (!content)
		return fail_memory();
	err = drive_open(&source, crypt_get_device_name(keyslots->device), 0);
	if (err)
		goto out;
	if (!drive_read(&source, 0, content, KEYSLOTS_SIZE)) {
		err = fail(STATUS_DAMAGED, "Cannot read all the key slots in %s.", source.path);
		goto out;
	}
	err = drive_write(drive, 0, content, KEYSLOTS_SIZE);
	if (err)
		goto out;
	err = drive_sync(drive);
out:
	drive_close(&source);
	free(content);
	return err;
}

static void read_stamp(const struct drive *drive, struct stamp *stamp)
{
	size_t copy;

	memset(stamp, 0, sizeof(*stamp));
	for (copy = 0; copy < ARRAY_SIZE(stamp->block); copy++)
		drive_read(drive, copy * HEADER_COPY_SIZE, stamp->block[copy], SBX_BLOCK_SIZE);
}

/*
 * The library writes back the whole header that it loaded, which would undo an
 * erase, a restore or a format. Its own check is only of a sequence number.
 */
static struct error *begin_change(const struct keyslots *keyslots)
{
	struct stamp now;

	if (!keyslots->drive)
		return NULL;
	turn_take_keyslots(keyslots->drive);
	read_stamp(keyslots->drive, &now);
	if (!memcmp(&now, &keyslots->stamp, sizeof(now)))
		return NULL;
	turn_end_keyslots(keyslots->drive);
	return fail(STATUS_BUSY, "Another command has changed the key slots of %s meanwhile.",
		    keyslots->drive->path);
}

static void end_change(struct keyslots *keyslots)
{
	if (!keyslots->drive)
		return;
	read_stamp(keyslots->drive, &keyslots->stamp);
	turn_end_keyslots(keyslots->drive);
}

struct keyslots *keyslots_load(const struct drive *drive, bool writable)
{
	struct keyslots *keyslots = allocate();
	bool loaded;

	if (!keyslots)
		return NULL;
	/* With its locks the library would repair a bad header copy, which is a write. */
	if (writable) {
		keyslots->drive = drive;
		turn_take_keyslots(drive);
	} else {
		crypt_metadata_locking(NULL, 0);
	}
	loaded = !crypt_init(&keyslots->device, drive->path) &&
		 !crypt_load(keyslots->device, CRYPT_LUKS2, NULL) &&
		 crypt_get_data_offset(keyslots->device) == KEYSLOTS_SIZE / SECTOR_SIZE;
	end_change(keyslots);
	library_listen();
	if (loaded)
		return keyslots;
	keyslots_free(keyslots);
	return NULL;
}

bool keyslots_in_use(const struct keyslots *keyslots, unsigned int slot)
{
	return crypt_keyslot_status(keyslots->device, slot) > CRYPT_SLOT_INACTIVE;
}

unsigned int keyslots_count(const struct keyslots *keyslots)
{
	unsigned int slot, count = 0;

	for (slot = 0; slot < KEYSLOTS_MAX; slot++)
		count += keyslots_in_use(keyslots, slot);
	return count;
}

static bool is_text(const char *text, const char *expected)
{
	return text && !strcmp(text, expected);
}

/* What is wrong with the header, or NULL. */
static const char *find_edit(const struct keyslots *keyslots)
{
	struct crypt_device *device = keyslots->device;
	uint32_t requirements;
	unsigned int slot;
	size_t key_size;

	if (crypt_persistent_flags_get(device, CRYPT_FLAGS_REQUIREMENTS, &requirements) ||
	    requirements)
		return "it claims a re-encryption or another requirement";
	if (!is_text(crypt_get_cipher(device), "aes"))
		return "its data segment has another cipher";
	for (slot = 0; slot < KEYSLOTS_MAX; slot++) {
		if (!keyslots_in_use(keyslots, slot))
			continue;
		/* Under a null cipher, any passphrase would yield a key of the editor's choice. */
		if (!is_text(crypt_keyslot_get_encryption(device, slot, &key_size), SLOT_CIPHER))
			return "a slot's cipher is not " SLOT_CIPHER;
		if (crypt_keyslot_status(device, slot) != CRYPT_SLOT_UNBOUND)
			return "a slot is bound to the data segment";
		if (crypt_keyslot_get_key_size(device, slot) != SBX_KEY_SIZE)
			return "a slot holds a key of the wrong size";
	}
	return NULL;
}

struct error *keyslots_check(const struct keyslots *keyslots)
{
	const char *edit = find_edit(keyslots);

	if (edit)
		return fail(STATUS_DAMAGED, "The key slot header of %s has been edited: %s.",
			    crypt_get_device_name(keyslots->device), edit);
	return NULL;
}

struct error *keyslots_need(const struct keyslots *keyslots, unsigned int slot)
{
	if (slot != KEYSLOT_ANY && !keyslots_in_use(keyslots, slot))
		return fail(STATUS_USAGE, "Key slot %u is not in use.", slot);
	if (!keyslots_count(keyslots))
		return fail(STATUS_DENIED, "Every key slot of %s has been erased.",
			    crypt_get_device_name(keyslots->device));
	return NULL;
}

struct error *keyslots_need_usable(const struct keyslots *keyslots, unsigned int slot)
{
	struct error *err = keyslots_check(keyslots);

	if (err)
		return err;
	return keyslots_need(keyslots, slot);
}

struct json_object *keyslots_describe(const struct keyslots *keyslots)
{
	struct json_object *list = facts_list(), *entry;
	struct crypt_pbkdf_type cost;
	unsigned int slot;

	for (slot = 0; slot < KEYSLOTS_MAX; slot++) {
		if (!keyslots_in_use(keyslots, slot))
			continue;
		entry = facts_append(list, facts_record());
		facts_number(entry, "slot", slot);
		cost = (struct crypt_pbkdf_type){};
		if (crypt_keyslot_get_pbkdf(keyslots->device, slot, &cost))
			continue;
		facts_text(entry, "pbkdf", cost.type);
		facts_number(entry, "iterations", cost.iterations);
		facts_number(entry, "memory_kib", cost.max_memory_kb);
		facts_number(entry, "threads", cost.parallel_threads);
	}
	return list;
}

/* Returns the library's result. On -ENOMEM, @memory_kib says what the slot needs. */
static int try_slot(struct keyslots *keyslots, unsigned int slot,
		    const struct passphrase *passphrase, uint8_t master[SBX_KEY_SIZE],
		    uint32_t *memory_kib)
{
	struct crypt_pbkdf_type cost = {};
	size_t size = SBX_KEY_SIZE;
	int turn, result = -ENOMEM;

	crypt_keyslot_get_pbkdf(keyslots->device, slot, &cost);
	*memory_kib = cost.max_memory_kb;
	turn = pbkdf_take_turn(*memory_kib);
	if (pbkdf_fits(*memory_kib))
		result = crypt_volume_key_get(keyslots->device, slot, (char *)master, &size,
					      passphrase->bytes, passphrase->size);
	pbkdf_end_turn(turn);
	return result >= 0 && size != SBX_KEY_SIZE ? -EINVAL : result;
}

/* Points out a line ending that may be the cause. */
static struct error *refuse_passphrase(const struct passphrase *passphrase)
{
	struct error *err = fail(STATUS_DENIED, "No key slot takes this passphrase.");
	enum passphrase_source source = passphrase->source;

	if (source == PASSPHRASE_FILE && passphrase_ends_with(passphrase, "\n"))
		error_add(err, "The key file ends in a newline%s, which counts, unlike a typed one.",
			  passphrase_ends_with(passphrase, "\r\n") ? " (CRLF)" : "");
	else if (source == PASSPHRASE_PIPE && passphrase_ends_with(passphrase, "\r"))
		error_add(err, "The line ends in CRLF: the newline is dropped, but the CR counts.");
	else if (source == PASSPHRASE_PIPE)
		error_add(err,
			  "Piped input stops before the first newline; --key-file - takes it all.");
	return error_set_cause(err, CAUSE_WRONG_KEY);
}

struct error *keyslots_unlock(struct keyslots *keyslots, unsigned int slot,
			      const struct passphrase *passphrase, uint8_t master[SBX_KEY_SIZE],
			      int *opened)
{
	int result, starved = -1, broken = -1;
	uint32_t memory_kib, needed_kib = 0;
	char size[SIZE_TEXT];
	unsigned int next;

	for (next = 0; next < KEYSLOTS_MAX; next++) {
		if ((slot != KEYSLOT_ANY && next != slot) || !keyslots_in_use(keyslots, next))
			continue;
		result = try_slot(keyslots, next, passphrase, master, &memory_kib);
		library_listen();
		if (result >= 0) {
			*opened = next;
			return NULL;
		}
		if (result == -ENOMEM) {
			starved = next;
			needed_kib = memory_kib;
		} else if (result != -EPERM) {
			broken = next;
		}
	}
	/* A slot that was not tried may be this passphrase's, so do not call it wrong. */
	if (starved >= 0)
		return fail(STATUS_MEMORY,
			    "Key slot %d needs %s of memory, which is not available here.\n"
			    "On a larger machine, `strongbox key add --pbkdf-memory` makes a cheaper slot.",
			    starved, print_size(size, needed_kib * KIB));
	if (broken >= 0)
		return fail(STATUS_DAMAGED,
			    "Key slot %d is damaged or unreadable, and no other takes this passphrase.",
			    broken);
	return refuse_passphrase(passphrase);
}

struct error *keyslots_set_cost(struct keyslots *keyslots, const struct slot_cost *wanted)
{
	struct crypt_pbkdf_type cost;
	struct error *err = pbkdf_choose(&cost, wanted);
	int result;

	if (err)
		return err;
	result = crypt_set_pbkdf_type(keyslots->device, &cost);
	if (result)
		return library_fail(result, "Cannot use these --pbkdf settings");
	return NULL;
}

struct error *keyslots_add(struct keyslots *keyslots, unsigned int slot,
			   const struct passphrase *passphrase, const uint8_t master[SBX_KEY_SIZE])
{
	struct crypt_device *device = keyslots->device;
	struct error *err = begin_change(keyslots);
	int result;

	if (err)
		return err;
	/* By default a slot would take the data segment's cipher, which anyone can edit. */
	result = crypt_keyslot_set_encryption(device, SLOT_CIPHER, SLOT_KEY_SIZE);
	if (!result)
		result = crypt_keyslot_add_by_key(device,
						  slot == KEYSLOT_ANY ? CRYPT_ANY_SLOT : (int)slot,
						  (const char *)master, SBX_KEY_SIZE,
						  passphrase->bytes, passphrase->size,
						  CRYPT_VOLUME_KEY_NO_SEGMENT |
						  CRYPT_VOLUME_KEY_DIGEST_REUSE);
	end_change(keyslots);
	if (result < 0)
		return library_fail(result, "Cannot add a key slot");
	inform("Key slot %d created.", result);
	return NULL;
}

struct error *keyslots_remove(struct keyslots *keyslots, unsigned int slot)
{
	struct error *err = begin_change(keyslots);
	int result;

	if (err)
		return err;
	result = crypt_keyslot_destroy(keyslots->device, slot);
	end_change(keyslots);
	if (result)
		return library_fail(result, "Cannot remove a key slot");
	inform("Key slot %u removed.", slot);
	return NULL;
}

struct json_object *keyslots_token(const struct keyslots *keyslots, int index, const char *type)
{
	struct json_object *token;
	const char *text;

	if (crypt_token_json_get(keyslots->device, index, &text) < 0)
		return NULL;
	token = json_tokener_parse(text);
	if (is_text(facts_get_text(token, "type"), type))
		return token;
	json_object_put(token);
	return NULL;
}

/* NULL removes it. */
static struct error *set_token(struct keyslots *keyslots, int index, const char *text,
			       const char *what)
{
	struct error *err = begin_change(keyslots);
	int result;

	if (err)
		return err;
	result = crypt_token_json_set(keyslots->device, index, text);
	end_change(keyslots);
	if (result < 0)
		return library_fail(result, what);
	return NULL;
}

struct error *keyslots_add_token(struct keyslots *keyslots, const char *type,
				 struct json_object *fields)
{
	struct error *err;

	facts_text(fields, "type", type);
	facts_add(fields, "keyslots", facts_list());
	err = set_token(keyslots, CRYPT_ANY_TOKEN, json_object_to_json_string(fields),
			"Cannot add to the key slot header");
	json_object_put(fields);
	return err;
}

struct error *keyslots_remove_token(struct keyslots *keyslots, int index)
{
	return set_token(keyslots, index, NULL, "Cannot change the key slot header");
}
