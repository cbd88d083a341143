// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/base/facts.h"
#include "core/base/notice.h"
#include "core/mapping/turn.h"
#include "core/system/lock.h"
#include "core/system/wait.h"
#include "slots/device.h"
#include "slots/pbkdf.h"

#define SLOT_CIPHER		"aes-xts-plain64"
#define SLOT_KEY_SIZE		64
#define LIBRARY_LOCKS		"/run/cryptsetup"

static struct keyslots *allocate(void)
{
	struct keyslots *keyslots = calloc(1, sizeof(*keyslots));

	library_listen();
	return keyslots;
}

void keyslots_free(struct keyslots *keyslots)
{
	if (!keyslots)
		return;
	crypt_free(keyslots->device);
	scratch_destroy(&keyslots->memory);
	free(keyslots);
}

struct error *keyslots_in_memory(struct keyslots **keyslots)
{
	struct keyslots *made = allocate();
	struct error *err;
	int result;

	*keyslots = made;
	if (!made)
		return fail_memory();
	err = scratch_create(&made->memory, SCRATCH_ENCRYPTED);
	if (err)
		return err;
	if (ftruncate(made->memory.fd, KEYSLOTS_SIZE))
		return fail_errno(errno, "Cannot make the key slots");
	result = crypt_init(&made->device, made->memory.path);
	if (result)
		return library_fail(result, "Cannot make the key slots");
	return NULL;
}

/* A master key is random, so a costly digest of it would protect nothing. */
static const struct crypt_pbkdf_type cheap = {
	.type = CRYPT_KDF_PBKDF2,
	.hash = "sha256",
	.iterations = 1000,
	.flags = CRYPT_PBKDF_NO_BENCHMARK,
};

static int format(struct crypt_device *device, const char *uuid, const char *label,
		  const uint8_t *master)
{
	struct crypt_params_luks2 params = {
		.pbkdf = &cheap,
		/* As a detached header, or the library would wipe all before the segment. */
		.data_device = crypt_get_device_name(device),
		.sector_size = SECTOR_SIZE,
		.label = label,
		.subsystem = KEYSLOTS_SUBSYSTEM,
	};
	int result;

	result = crypt_set_metadata_size(device, HEADER_COPY_SIZE,
					 KEYSLOTS_SIZE - HEADER_COPIES * HEADER_COPY_SIZE);
	if (result)
		return result;
	result = crypt_set_data_offset(device, SEGMENT_OFFSET);
	if (result)
		return result;
	return crypt_format(device, CRYPT_LUKS2, "aes", "xts-plain64", uuid, (const char *)master,
			    SBX_KEY_SIZE, &params);
}

struct error *keyslots_create(struct keyslots **keyslots, const char *uuid, const char *label,
			      const uint8_t *master)
{
	struct error *err = keyslots_in_memory(keyslots);
	int result;

	if (err)
		return err;
	result = format((*keyslots)->device, uuid, label, master);
	if (result < 0)
		return library_fail(result, "Cannot make the key slots");
	return NULL;
}

struct error *keyslots_read(const struct keyslots *keyslots, void *content, size_t size)
{
	struct drive source;
	struct error *err = drive_open(&source, crypt_get_device_name(keyslots->device), 0);

	if (!err && !drive_read(&source, 0, content, size)) {
		err = fail(STATUS_DAMAGED, "Cannot read all the key slots in %s.", source.path);
		err = drive_unless_unreadable(&source, err);
	}
	drive_close(&source);
	return err;
}

struct error *keyslots_install(const struct keyslots *keyslots, const struct drive *drive)
{
	void *content = malloc(KEYSLOTS_SIZE);
	struct error *err;

	if (!content)
		return fail_memory();
	err = keyslots_read(keyslots, content, KEYSLOTS_SIZE) ?:
	      drive_write(drive, 0, content, KEYSLOTS_SIZE) ?: drive_sync(drive);
	free(content);
	return err;
}

static void read_stamp(const struct drive *drive, struct stamp *stamp)
{
	size_t copy;

	drive_forget_failure(drive);
	memset(stamp, 0, sizeof(*stamp));
	for (copy = 0; copy < ARRAY_SIZE(stamp->block); copy++)
		drive_read(drive, copy * HEADER_COPY_SIZE, stamp->block[copy], SBX_BLOCK_SIZE);
}

/*
 * The library writes back the whole header that it loaded, which would undo an
 * erase, a restore or a format. Its own check is only of a sequence number.
 */
struct error *keyslots_begin_change(const struct keyslots *keyslots)
{
	struct stamp now;
	struct error *err;

	if (!keyslots->drive)
		return NULL;
	err = turn_take_keyslots(keyslots->drive);
	if (err)
		return err;
	read_stamp(keyslots->drive, &now);
	if (!memcmp(&now, &keyslots->stamp, sizeof(now)))
		return NULL;
	turn_end_keyslots(keyslots->drive);
	err = fail(STATUS_BUSY, "Another command has changed the key slots of %s meanwhile.",
		   keyslots->drive->path);
	return drive_unless_unreadable(keyslots->drive, err);
}

void keyslots_end_change(struct keyslots *keyslots)
{
	if (!keyslots->drive)
		return;
	read_stamp(keyslots->drive, &keyslots->stamp);
	if (!keyslots->keeps_turn)
		turn_end_keyslots(keyslots->drive);
}

void keyslots_keep_turn(struct keyslots *keyslots, bool keep)
{
	if (keyslots->keeps_turn && !keep)
		turn_end_keyslots(keyslots->drive);
	keyslots->keeps_turn = keep;
}

bool keyslots_are_bound(const struct keyslots *keyslots)
{
	return crypt_get_data_offset(keyslots->device) == SEGMENT_OFFSET;
}

/* Nothing that is done to a header may reach the volume behind it. */
static bool has_known_layout(const struct keyslots *keyslots)
{
	uint64_t copy_size, slots_size;

	return !crypt_get_metadata_size(keyslots->device, &copy_size, &slots_size) &&
	       copy_size == HEADER_COPY_SIZE &&
	       slots_size == KEYSLOTS_SIZE - HEADER_COPIES * HEADER_COPY_SIZE &&
	       (keyslots_are_bound(keyslots) ||
		crypt_get_data_offset(keyslots->device) == KEYSLOTS_SIZE / SECTOR_SIZE);
}

/* Our own turn needs no /run. The library's lock only keeps cryptsetup off as well. */
static struct error *take_turn_to_write(const struct drive *drive)
{
	struct error *err;

	if (drive_is_image(drive)) {
		/* The library would wait for this one without end. */
		err = lock_file(drive->fd, drive->path);
		if (err)
			return err;
		flock(drive->fd, LOCK_UN);
	} else if ((mkdir(LIBRARY_LOCKS, 0700) && errno != EEXIST) || eaccess(LIBRARY_LOCKS, W_OK)) {
		crypt_metadata_locking(NULL, 0);
	}
	return turn_take_keyslots(drive);
}

/* Gives NULL, and no handle in @keyslots, if all could be read and holds no header of ours. */
static struct error *load(struct keyslots *keyslots, const struct drive *drive)
{
	char copies[HEADER_COPIES * HEADER_COPY_SIZE];
	int result = crypt_init(&keyslots->device, drive->path);

	if (result)
		return library_fail(result, "Cannot open the key slots");
	wait_begin("the key slots of %s, or cryptsetup's lock on them", drive->path);
	result = crypt_load(keyslots->device, CRYPT_LUKS2, NULL);
	wait_end();
	if (!result && has_known_layout(keyslots))
		return NULL;
	crypt_free(keyslots->device);
	keyslots->device = NULL;
	if (!result || drive->size < KEYSLOTS_SIZE)
		return NULL;
	drive_forget_failure(drive);
	if (result == -EINVAL && drive_read(drive, 0, copies, sizeof(copies)))
		return NULL;
	return drive_unless_unreadable(drive, library_fail(result, "Cannot read the key slots"));
}

struct error *keyslots_load(const struct drive *drive, bool writable, struct keyslots **loaded)
{
	struct keyslots *keyslots = allocate();
	struct error *err = NULL;

	*loaded = NULL;
	if (!keyslots)
		return fail_memory();
	/* With its locks the library would repair a bad header copy, which is a write. */
	if (writable) {
		keyslots->drive = drive;
		err = take_turn_to_write(drive);
	} else {
		crypt_metadata_locking(NULL, 0);
	}
	if (!err)
		err = load(keyslots, drive);
	keyslots_end_change(keyslots);
	library_listen();
	if (!err && keyslots->device)
		*loaded = keyslots;
	else
		keyslots_free(keyslots);
	return err;
}

bool keyslots_in_use(const struct keyslots *keyslots, unsigned int slot)
{
	return crypt_keyslot_status(keyslots->device, slot) > CRYPT_SLOT_INACTIVE;
}

slot_set keyslots_used(const struct keyslots *keyslots)
{
	slot_set used = 0;
	unsigned int slot;

	for (slot = 0; slot < KEYSLOTS_MAX; slot++) {
		if (keyslots_in_use(keyslots, slot))
			used |= SLOT_BIT(slot);
	}
	return used;
}

unsigned int keyslots_count(const struct keyslots *keyslots)
{
	return __builtin_popcount(keyslots_used(keyslots));
}

uint32_t keyslots_memory_kib(const struct keyslots *keyslots, unsigned int slot)
{
	struct crypt_pbkdf_type cost = {};

	crypt_keyslot_get_pbkdf(keyslots->device, slot, &cost);
	return cost.max_memory_kb;
}

static bool is_text(const char *text, const char *expected)
{
	return text && !strcmp(text, expected);
}

/* Under a null cipher, any passphrase would yield a key of the editor's choice. */
const char *keyslots_flaw(const struct keyslots *keyslots, unsigned int slot)
{
	size_t key_size;
	const char *cipher = crypt_keyslot_get_encryption(keyslots->device, slot, &key_size);

	if (!is_text(cipher, SLOT_CIPHER) && !is_text(cipher, "serpent-xts-plain64") &&
	    !is_text(cipher, "twofish-xts-plain64"))
		return "its cipher is not AES, Serpent or Twofish in the mode xts-plain64";
	if (crypt_keyslot_get_key_size(keyslots->device, slot) != SBX_KEY_SIZE)
		return "it holds a key of the wrong size";
	return NULL;
}

static bool is_bound(const struct keyslots *keyslots, unsigned int slot)
{
	return crypt_keyslot_status(keyslots->device, slot) != CRYPT_SLOT_UNBOUND;
}

slot_set keyslots_of_volume(const struct keyslots *keyslots)
{
	slot_set slots = keyslots_used(keyslots);
	unsigned int slot;

	for_each_slot(slot, keyslots_are_bound(keyslots) ? slots : 0) {
		if (!is_bound(keyslots, slot))
			slots &= ~SLOT_BIT(slot);
	}
	return slots;
}

char *slots_text(slot_set slots, char text[SLOTS_TEXT])
{
	char *next = stpcpy(text, slots & (slots - 1) ? "slots" : "slot");
	const char *before = " ";
	unsigned int slot;

	for_each_slot(slot, slots) {
		next += sprintf(next, "%s%u", before, slot);
		slots &= ~SLOT_BIT(slot);
		before = slots & (slots - 1) ? ", " : " and ";
	}
	return text;
}

/* What is wrong with the header, or NULL. */
static const char *find_edit(const struct keyslots *keyslots)
{
	struct crypt_device *device = keyslots->device;
	uint32_t requirements;
	unsigned int slot;

	if (crypt_persistent_flags_get(device, CRYPT_FLAGS_REQUIREMENTS, &requirements) ||
	    requirements)
		return "it claims a re-encryption or another requirement";
	if (!is_text(crypt_get_cipher(device), "aes"))
		return "its data segment has another cipher";
	for_each_slot(slot, keyslots_are_bound(keyslots) ? 0 : keyslots_used(keyslots)) {
		if (is_bound(keyslots, slot))
			return "a slot is bound to a data segment that lies on the volume";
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

	for_each_slot(slot, keyslots_used(keyslots)) {
		entry = facts_append(list, facts_record());
		facts_number(entry, "slot", slot);
		facts_flag(entry, "bound", is_bound(keyslots, slot));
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

static struct error *use_cost(const struct keyslots *keyslots, const struct crypt_pbkdf_type *cost)
{
	int result = crypt_set_pbkdf_type(keyslots->device, cost);

	if (result)
		return library_fail(result, "Cannot use these --pbkdf settings");
	return NULL;
}

struct error *keyslots_set_cost(struct keyslots *keyslots, const struct slot_cost *wanted)
{
	struct error *err = pbkdf_choose(&keyslots->cost, wanted);

	if (err)
		return err;
	keyslots->may_lower_cost = !wanted->memory_kib;
	return use_cost(keyslots, &keyslots->cost);
}

struct error *keyslots_copy_cost(struct keyslots *keyslots, const struct keyslots *from,
				 unsigned int slot)
{
	int result;

	keyslots->cost = (struct crypt_pbkdf_type){};
	keyslots->may_lower_cost = false;
	result = crypt_keyslot_get_pbkdf(from->device, slot, &keyslots->cost);
	if (result)
		return library_fail(result, "Cannot read a key slot's cost");
	keyslots->cost.flags = CRYPT_PBKDF_NO_BENCHMARK;
	return NULL;
}

static int add(struct crypt_device *device, unsigned int slot, struct crypt_keyslot_context *secret,
	       const uint8_t master[SBX_KEY_SIZE], uint32_t flags)
{
	struct crypt_keyslot_context *key;
	int result;

	/* By default a slot would take the data segment's cipher, which anyone can edit. */
	result = crypt_keyslot_set_encryption(device, SLOT_CIPHER, SLOT_KEY_SIZE);
	if (result)
		return result;
	result = crypt_keyslot_context_init_by_volume_key(device, (const char *)master,
							  SBX_KEY_SIZE, &key);
	if (result)
		return result;
	result = crypt_keyslot_add_by_keyslot_context(device, CRYPT_ANY_SLOT, key,
						      slot == KEYSLOT_ANY ? CRYPT_ANY_SLOT : (int)slot,
						      secret, flags | CRYPT_VOLUME_KEY_DIGEST_REUSE);
	crypt_keyslot_context_free(key);
	return result;
}

struct error *keyslots_add_secret(struct keyslots *keyslots, unsigned int *slot,
				  struct crypt_keyslot_context *secret,
				  const uint8_t master[SBX_KEY_SIZE], uint32_t flags)
{
	struct crypt_pbkdf_type cost = keyslots->cost;
	int result, turn = pbkdf_take_turn(cost.max_memory_kb);
	struct error *err;

	/* Only now, or a slot would be weakened by what another command has for a moment. */
	err = pbkdf_fit(&cost, keyslots->may_lower_cost);
	if (err)
		goto end_turn;
	err = use_cost(keyslots, &cost);
	if (err)
		goto end_turn;
	err = keyslots_begin_change(keyslots);
	if (err)
		goto end_turn;
	result = add(keyslots->device, *slot, secret, master, flags);
	keyslots_end_change(keyslots);
	if (result < 0)
		err = library_fail(result, "Cannot add a key slot");
	else
		*slot = result;
end_turn:
	pbkdf_end_turn(turn);
	return err;
}

struct error *keyslots_add(struct keyslots *keyslots, unsigned int slot,
			   const struct passphrase *passphrase, const uint8_t master[SBX_KEY_SIZE])
{
	struct crypt_keyslot_context *secret;
	struct error *err;

	if (crypt_keyslot_context_init_by_passphrase(keyslots->device, passphrase->bytes,
						     passphrase->size, &secret))
		return fail_memory();
	/* An erased header does not know the key, so the segment may have to be given it. */
	err = keyslots_add_secret(keyslots, &slot, secret, master,
				  keyslots_are_bound(keyslots) ? CRYPT_VOLUME_KEY_SET :
								 CRYPT_VOLUME_KEY_NO_SEGMENT);
	crypt_keyslot_context_free(secret);
	if (!err)
		inform("Key slot %u created.", slot);
	return err;
}

/* A token that has lost its last slot could still unseal that slot's passphrase. */
static int destroy(struct crypt_device *device, unsigned int slot)
{
	uint32_t orphans = 0;
	int index, other, result;

	for (index = 0; index < TOKENS_MAX; index++) {
		bool is_orphan = !crypt_token_is_assigned(device, index, slot);

		for (other = 0; other < KEYSLOTS_MAX && is_orphan; other++)
			is_orphan = other == (int)slot || crypt_token_is_assigned(device, index, other);
		orphans |= (uint32_t)is_orphan << index;
	}
	result = crypt_keyslot_destroy(device, slot);
	for (index = 0; index < TOKENS_MAX && result >= 0; index++) {
		if (orphans & 1U << index)
			result = crypt_token_json_set(device, index, NULL);
	}
	return result;
}

struct error *keyslots_remove(struct keyslots *keyslots, slot_set slots)
{
	struct error *err = keyslots_begin_change(keyslots);
	unsigned int slot;
	int result;

	if (err)
		return err;
	for_each_slot(slot, slots & keyslots_used(keyslots)) {
		result = destroy(keyslots->device, slot);
		if (result < 0)
			err = error_join(err, error_add(library_fail(result, "Cannot remove a key slot"),
							"That is key slot %u.", slot));
		else
			inform("Key slot %u removed.", slot);
	}
	keyslots_end_change(keyslots);
	return err;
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
	struct error *err = keyslots_begin_change(keyslots);
	int result;

	if (err)
		return err;
	result = crypt_token_json_set(keyslots->device, index, text);
	keyslots_end_change(keyslots);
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
