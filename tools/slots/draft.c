// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/facts.h"
#include "core/base/secret.h"
#include "core/volume/derive.h"
#include "slots/device.h"
#include "slots/draft.h"

#define NUMBER_TEXT	24
/* Room for a digest or its salt, decoded. */
#define DIGEST_BYTES	96

/* One copy of a LUKS2 header. Integers are big-endian. */
struct header_copy {
	char magic[6];		/* 0 */
	uint16_t version;	/* 6 */
	uint64_t size;		/* 8 */
	uint64_t sequence;	/* 16 */
	char label[48];		/* 24 */
	char hash[32];		/* 72 */
	uint8_t salt[64];	/* 104 */
	char uuid[40];		/* 168 */
	char subsystem[48];	/* 208 */
	uint64_t offset;	/* 256 */
	uint8_t padding[184];	/* 264 */
	uint8_t checksum[64];	/* 448 */
	uint8_t reserved[3584];	/* 512 */
	char json[HEADER_COPY_SIZE - 4096];
};

_Static_assert(sizeof(struct header_copy) == HEADER_COPY_SIZE, "a header copy has gaps");

struct error *draft_begin(const struct keyslots *keyslots, struct json_object **draft)
{
	const char *text;
	int result = crypt_dump_json(keyslots->device, &text, 0);

	*draft = NULL;
	if (result)
		return library_fail(result, "Cannot read the key slot header");
	*draft = json_tokener_parse(text);
	return *draft ? NULL : fail_memory();
}

static char *number_text(char text[NUMBER_TEXT], uint64_t number)
{
	snprintf(text, NUMBER_TEXT, "%" PRIu64, number);
	return text;
}

struct json_object *draft_get(struct json_object *draft, const char *kind, unsigned int number)
{
	char name[NUMBER_TEXT];

	return json_object_object_get(json_object_object_get(draft, kind),
				      number_text(name, number));
}

void draft_set(struct json_object *draft, const char *kind, unsigned int number,
	       struct json_object *record)
{
	struct json_object *records = json_object_object_get(draft, kind);
	char name[NUMBER_TEXT];

	if (record)
		facts_add(records, number_text(name, number), record);
	else
		json_object_object_del(records, number_text(name, number));
}

/* The library has checked that the list is there, and names slots that are in use. */
slot_set draft_slots_of(struct json_object *record)
{
	struct json_object *list = json_object_object_get(record, "keyslots");
	slot_set slots = 0;
	unsigned int slot;
	size_t i;

	for (i = 0; list && i < json_object_array_length(list); i++) {
		slot = json_object_get_int(json_object_array_get_idx(list, i));
		if (slot < KEYSLOTS_MAX)
			slots |= SLOT_BIT(slot);
	}
	return slots;
}

void draft_assign(struct json_object *record, slot_set slots)
{
	struct json_object *list = facts_add(record, "keyslots", facts_list());
	char name[NUMBER_TEXT];
	unsigned int slot;

	for_each_slot(slot, slots)
		facts_append_text(list, number_text(name, slot));
}

/* Returns the size, or 0 if the field is not base64 that fits. */
static int decode(struct json_object *digest, const char *name, uint8_t bytes[DIGEST_BYTES])
{
	const char *text = facts_get_text(digest, name) ?: "";
	size_t length = strlen(text), padding = length - strcspn(text, "=");
	int size;

	if (length > DIGEST_BYTES / 3 * 4 || padding > 2)
		return 0;
	size = EVP_DecodeBlock(bytes, (const uint8_t *)text, length) - padding;
	return size > 0 ? size : 0;
}

/* The library checks a key only against the first digest of the data segment. */
static bool is_digest_of(struct json_object *digest, const uint8_t master[SBX_KEY_SIZE])
{
	const EVP_MD *hash = EVP_get_digestbyname(facts_get_text(digest, "hash") ?: "");
	uint8_t salt[DIGEST_BYTES], stored[DIGEST_BYTES], computed[DIGEST_BYTES];
	int salt_size = decode(digest, "salt", salt), size = decode(digest, "digest", stored);
	uint64_t iterations = facts_get_number(digest, "iterations");

	return hash && size && iterations && iterations <= INT_MAX &&
	       PKCS5_PBKDF2_HMAC((const char *)master, SBX_KEY_SIZE, salt, salt_size, iterations,
				 hash, size, computed) &&
	       !CRYPTO_memcmp(computed, stored, size);
}

int draft_find_digest(struct json_object *draft, const uint8_t master[SBX_KEY_SIZE])
{
	int number;

	for (number = 0; number < DIGESTS_MAX; number++) {
		if (is_digest_of(draft_get(draft, "digests", number), master))
			return number;
	}
	return -1;
}

bool draft_is_bound(struct json_object *digest)
{
	return digest && json_object_array_length(json_object_object_get(digest, "segments"));
}

void draft_bind(struct json_object *draft, unsigned int digest)
{
	char offset[NUMBER_TEXT];

	facts_append_text(facts_add(draft_get(draft, "digests", digest), "segments", facts_list()),
			  "0");
	facts_text(draft_get(draft, "segments", 0), "offset",
		   number_text(offset, SEGMENT_OFFSET * SECTOR_SIZE));
}

static struct error *write_copy(const struct keyslots *keyslots, struct json_object *draft,
				uint64_t sequence, const struct drive *drive, unsigned int index)
{
	const char *json = json_object_to_json_string_ext(draft, JSON_C_TO_STRING_PLAIN |
								 JSON_C_TO_STRING_NOSLASHESCAPE);
	struct header_copy copy = {
		.version = htobe16(2),
		.size = htobe64(sizeof(copy)),
		.sequence = htobe64(sequence),
		.hash = "sha256",
		.subsystem = KEYSLOTS_SUBSYSTEM,
		.offset = htobe64(index * sizeof(copy)),
	};
	uint8_t checksum[SBX_HASH_SIZE];
	struct error *err;

	if (!json)
		return fail_memory();
	if (strlen(json) >= sizeof(copy.json))
		return fail(STATUS_USAGE, "The key slot header is full: remove a key slot first.");
	strcpy(copy.json, json);
	memcpy(copy.magic, index ? "SKUL\xba\xbe" : "LUKS\xba\xbe", sizeof(copy.magic));
	snprintf(copy.label, sizeof(copy.label), "%s", crypt_get_label(keyslots->device));
	snprintf(copy.uuid, sizeof(copy.uuid), "%s", crypt_get_uuid(keyslots->device));
	err = random_fill(copy.salt, sizeof(copy.salt));
	if (err)
		return err;
	hash_bytes(&copy, sizeof(copy), checksum);
	memcpy(copy.checksum, checksum, sizeof(checksum));
	err = drive_write(drive, index * sizeof(copy), &copy, sizeof(copy));
	if (err)
		return err;
	return drive_sync(drive);
}

static struct drive memory_of(const struct keyslots *loaded)
{
	return (struct drive){
		.path = (char *)"a file in memory",
		.fd = loaded->memory.fd,
		.size = KEYSLOTS_SIZE,
		.logical_block = SECTOR_SIZE,
	};
}

struct error *draft_load(const struct keyslots *keyslots, struct json_object *draft,
			 struct keyslots **loaded)
{
	struct error *err = keyslots_in_memory(loaded);
	struct drive memory;
	unsigned int index;
	int result;

	if (err)
		return err;
	memory = memory_of(*loaded);
	for (index = 0; index < HEADER_COPIES && !err; index++)
		err = write_copy(keyslots, draft, 1, &memory, index);
	if (err)
		return err;
	result = crypt_load((*loaded)->device, CRYPT_LUKS2, NULL);
	if (result)
		return library_fail(result, "Cannot change the key slot header");
	return NULL;
}

struct error *draft_copy_slot(struct keyslots *keyslots, const struct keyslots *loaded,
			      unsigned int slot)
{
	const struct drive memory = memory_of(loaded);
	uint64_t offset, length;
	struct error *err;
	void *content;

	if (crypt_keyslot_area(loaded->device, slot, &offset, &length) || length > KEYSLOTS_SIZE)
		return fail(STATUS_DAMAGED, "The new key slot has no place in the header.");
	content = malloc(length);
	if (!content || !drive_read(&memory, offset, content, length)) {
		free(content);
		return fail_memory();
	}
	err = keyslots_begin_change(keyslots);
	if (!err) {
		err = drive_write(keyslots->drive, offset, content, length);
		if (!err)
			err = drive_sync(keyslots->drive);
		keyslots_end_change(keyslots);
	}
	free(content);
	return err;
}

/* 0 for a copy that is torn or unreadable. */
static uint64_t read_sequence(const struct drive *drive, unsigned int index)
{
	uint8_t stored[SBX_HASH_SIZE], computed[SBX_HASH_SIZE];
	struct header_copy copy;

	if (!drive_read(drive, index * sizeof(copy), &copy, sizeof(copy)))
		return 0;
	memcpy(stored, copy.checksum, sizeof(stored));
	memset(copy.checksum, 0, sizeof(copy.checksum));
	hash_bytes(&copy, sizeof(copy), computed);
	return memcmp(stored, computed, sizeof(stored)) ? 0 : be64toh(copy.sequence);
}

/* The copy that counts now is overwritten last, once the other is durable. */
static struct error *write_copies(const struct keyslots *keyslots, struct json_object *draft)
{
	const struct drive *drive = keyslots->drive;
	const uint64_t sequence[] = { read_sequence(drive, 0), read_sequence(drive, 1) };
	unsigned int current = sequence[1] >= sequence[0];
	struct error *err = write_copy(keyslots, draft, sequence[current] + 1, drive, !current);

	if (err)
		return err;
	return write_copy(keyslots, draft, sequence[current] + 1, drive, current);
}

/* Even after a failed write, since one copy may be the new one. */
static struct error *reload(struct keyslots *keyslots)
{
	struct crypt_device *device;
	int result = crypt_init(&device, keyslots->drive->path);

	if (result)
		return library_fail(result, "Cannot read the key slot header");
	result = crypt_load(device, CRYPT_LUKS2, NULL);
	if (result) {
		crypt_free(device);
		return library_fail(result, "Cannot read the key slot header");
	}
	crypt_free(keyslots->device);
	keyslots->device = device;
	return NULL;
}

struct error *draft_commit(struct keyslots *keyslots, struct json_object *draft)
{
	struct keyslots *checked;
	struct error *err = draft_load(keyslots, draft, &checked);

	keyslots_free(checked);
	if (err)
		return err;
	err = keyslots_begin_change(keyslots);
	if (err)
		return err;
	err = write_copies(keyslots, draft);
	err = error_join(err, reload(keyslots));
	keyslots_end_change(keyslots);
	return err;
}

static int first_with_slots(struct json_object *draft)
{
	int number;

	for (number = 0; number < DIGESTS_MAX; number++) {
		if (draft_slots_of(draft_get(draft, "digests", number)))
			return number;
	}
	return -1;
}

struct error *draft_convert(struct keyslots *keyslots, const uint8_t *master)
{
	struct json_object *draft, *digest;
	struct error *err = draft_begin(keyslots, &draft);
	int number, found;

	if (err)
		return err;
	/* With no slot of this key, the placeholder's digest stays until one is added. */
	found = master ? draft_find_digest(draft, master) : first_with_slots(draft);
	for (number = 0; number < DIGESTS_MAX; number++) {
		digest = draft_get(draft, "digests", number);
		if (!digest || draft_slots_of(digest))
			continue;
		if (found < 0)
			found = number;
		if (number != found)
			draft_set(draft, "digests", number, NULL);
	}
	if (found < 0 || !draft_get(draft, "segments", 0)) {
		err = fail(STATUS_DAMAGED, "The key slot header of %s has been edited.",
			   keyslots->drive->path);
	} else {
		draft_bind(draft, found);
		err = draft_commit(keyslots, draft);
	}
	json_object_put(draft);
	return err;
}

/* Gives the first slot's room that ends after @from, or else an empty one at the end. */
static void find_area(const struct keyslots *keyslots, uint64_t from, uint64_t *start, uint64_t *end)
{
	uint64_t offset, length;
	unsigned int slot;

	*start = KEYSLOTS_SIZE;
	*end = KEYSLOTS_SIZE;
	for_each_slot(slot, keyslots_used(keyslots)) {
		if (!crypt_keyslot_area(keyslots->device, slot, &offset, &length) &&
		    offset + length > from && offset < *start) {
			*start = offset;
			*end = offset + length;
		}
	}
}

struct error *draft_wipe_unused(struct keyslots *keyslots)
{
	struct error *err = keyslots_begin_change(keyslots);
	uint64_t at, start, end;

	if (err)
		return err;
	for (at = HEADER_COPIES * HEADER_COPY_SIZE; at < KEYSLOTS_SIZE && !err; at = end) {
		find_area(keyslots, at, &start, &end);
		if (start > at)
			err = drive_write(keyslots->drive, at, NULL, start - at);
	}
	if (!err)
		err = drive_sync(keyslots->drive);
	keyslots_end_change(keyslots);
	return err;
}
