/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Changes to the header that libcryptsetup has no call for. They are made to a copy
 * of its JSON, a draft, which then replaces it in one step: a cut leaves one or the other.
 * The library has checked every draft that reaches a drive.
 */
#ifndef TOOLS_SLOTS_DRAFT_H
#define TOOLS_SLOTS_DRAFT_H

#include "slots/keyslots.h"

/* The caller puts @draft. */
struct error *draft_begin(const struct keyslots *keyslots, struct json_object **draft);

/* The members "keyslots", "digests", "tokens" and "segments" hold records by number. */
struct json_object *draft_get(struct json_object *draft, const char *kind, unsigned int number);
/* Takes over @record. NULL removes it. */
void draft_set(struct json_object *draft, const char *kind, unsigned int number,
	       struct json_object *record);

/* The slots that a digest or a token names. */
slot_set draft_slots_of(struct json_object *record);
void draft_assign(struct json_object *record, slot_set slots);

/* The number of the digest of @master, or -1. */
int draft_find_digest(struct json_object *draft, const uint8_t master[SBX_KEY_SIZE]);
/* @digest may be NULL. */
bool draft_is_bound(struct json_object *digest);
/* Makes a digest's slots ordinary ones, and moves the data segment out of reach. */
void draft_bind(struct json_object *draft, unsigned int digest);

/* A header in memory with this JSON, whose slots have no content. Free it, even on failure. */
struct error *draft_load(const struct keyslots *keyslots, struct json_object *draft,
			 struct keyslots **loaded);
/* Copies the content of @slot from such a header to where the drive has nothing in use. */
struct error *draft_copy_slot(struct keyslots *keyslots, const struct keyslots *loaded,
			      unsigned int slot);
/* Makes @draft the drive's header. */
struct error *draft_commit(struct keyslots *keyslots, struct json_object *draft);
/*
 * Gives an older release's header today's layout, with the slots that hold @master bound.
 * NULL stands for the first key that has slots, which is the only one that the tool puts there.
 */
struct error *draft_convert(struct keyslots *keyslots, const uint8_t *master);
/* Overwrites all the room that no slot has. */
struct error *draft_wipe_unused(struct keyslots *keyslots);

#endif
