/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The LUKS2 header that keeps the master key under passphrases. Its data segment starts
 * beyond any drive, so cryptsetup can manage the slots, but cannot touch the data.
 * Nothing in it is authenticated: the superblock judges the key that it gives.
 */
#ifndef TOOLS_SLOTS_KEYSLOTS_H
#define TOOLS_SLOTS_KEYSLOTS_H

#include "core/volume/keyslots.h"

/* How many slots fit. */
#define KEYSLOTS_ROOM 15

/* The range of the digests' numbers. */
#define DIGESTS_MAX 8

/* A bit for each slot's number. */
typedef uint32_t slot_set;
#define SLOT_BIT(slot) ((slot_set)1 << (slot))

/* The first of @slots from @slot on, or KEYSLOTS_MAX. */
static inline unsigned int slot_next(slot_set slots, unsigned int slot)
{
	while (slot < KEYSLOTS_MAX && !(slots & SLOT_BIT(slot)))
		slot++;
	return slot;
}

#define for_each_slot(slot, slots) \
	for ((slot) = slot_next(slots, 0); (slot) < KEYSLOTS_MAX; \
	     (slot) = slot_next(slots, (slot) + 1))

#define SLOTS_TEXT (4 * KEYSLOTS_MAX + 16)
/* As in "slot 1" or "slots 1, 2 and 5". */
char *slots_text(slot_set slots, char text[SLOTS_TEXT]);

/* For core/base/parts.h. */
extern const struct keyslots_backend keyslots_luks2;

/*
 * Makes a header with no slot, in memory, so that a failure costs the drive nothing.
 * @master is NULL if it is not known.
 */
struct error *keyslots_create(struct keyslots **keyslots, const char *uuid, const char *label,
			      const uint8_t *master);
/* Its first @size bytes. */
struct error *keyslots_read(const struct keyslots *keyslots, void *content, size_t size);
/* Copies that header, or one from a backup, to the start of @drive. Needs its turn. */
struct error *keyslots_install(const struct keyslots *keyslots, const struct drive *drive);

/*
 * @loaded is NULL, with no error, if there is no such header. After one load that is
 * not @writable, none is. If it is, @drive must stay open: each change takes the
 * turn on it, and fails if another command has changed the header since the load.
 */
struct error *keyslots_load(const struct drive *drive, bool writable, struct keyslots **loaded);
/* NULL is allowed. */
void keyslots_free(struct keyslots *keyslots);

/* Refuses a header that the tool cannot have written. */
struct error *keyslots_check(const struct keyslots *keyslots);
/* False for the layout of older releases, whose slots cryptsetup ignores. */
bool keyslots_are_bound(const struct keyslots *keyslots);
bool keyslots_in_use(const struct keyslots *keyslots, unsigned int slot);
slot_set keyslots_used(const struct keyslots *keyslots);
/* The same, but for unbound slots among bound ones, where users may keep other keys. */
slot_set keyslots_of_volume(const struct keyslots *keyslots);
unsigned int keyslots_count(const struct keyslots *keyslots);
/* Fails unless @slot, or with KEYSLOT_ANY some slot, is in use. */
struct error *keyslots_need(const struct keyslots *keyslots, unsigned int slot);
/* keyslots_check(), and then that. */
struct error *keyslots_need_usable(const struct keyslots *keyslots, unsigned int slot);
struct json_object *keyslots_describe(const struct keyslots *keyslots);
/*
 * preload.c. Loads the plugins and libraries that an unlock may need. Gives the most memory that
 * a slot takes, of those that fit now, and fails if none that takes a passphrase does.
 */
struct error *keyslots_preload(const struct keyslots *keyslots, uint32_t *memory_kib);

/* Sets the cost of the slots that are added next. */
struct error *keyslots_set_cost(struct keyslots *keyslots, const struct slot_cost *wanted);
/* May wait for its turn for memory, and then for that on the drive. */
struct error *keyslots_add(struct keyslots *keyslots, unsigned int slot,
			   const struct passphrase *passphrase, const uint8_t master[SBX_KEY_SIZE]);
/* Also removes the tokens that this leaves with no slot. */
struct error *keyslots_remove(struct keyslots *keyslots, slot_set slots);

/* Tokens: small JSON records in the header, with a type and string fields. */

/* NULL unless token @index has this type. The caller puts the object. */
struct json_object *keyslots_token(const struct keyslots *keyslots, int index, const char *type);
/* Takes over @fields. */
struct error *keyslots_add_token(struct keyslots *keyslots, const char *type,
				 struct json_object *fields);
struct error *keyslots_remove_token(struct keyslots *keyslots, int index);

#endif
