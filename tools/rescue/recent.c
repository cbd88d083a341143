// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/secret.h"
#include "crypts/list.h"
#include "rescue/cipher.h"
#include "rescue/recent.h"

struct wanted {
	uint32_t nugget;
	uint8_t region, flake;
};

struct check {
	const struct volume *volume;
	const struct loaded *loaded;
	struct wanted *wanted;
	size_t count;
	struct nugget nugget;
	uint8_t *plaintext;
};

/* The list may be an older commit's, and name what has gone since. */
static bool is_of_interest(const struct check *check, const union sbx_entry *entry)
{
	const struct sbx_disk_state *state = &check->loaded->state;
	const struct sbx_disk_change *change = &entry->change;

	return sbx_entry_is_change(entry) && change->count &&
	       state_uses_region(state, change->region) &&
	       sbx_change_fits(change, &check->volume->super, &state->region[change->region]);
}

/* Takes up to @most of its flakes, evenly spaced from the last. */
static void want_change(struct check *check, const struct sbx_disk_change *change,
			unsigned int most)
{
	const struct sbx_disk_record *records =
		(const void *)change + sbx_change_header(change->type);
	int i;

	for (i = change->count - 1; i >= 0; i -= howmany(change->count, most)) {
		/* A record that was lost before, or has a crypt that is too new, shows nothing. */
		if (sbx_facts_by_id(le16toh(records[i].info) & SBX_RECORD_CRYPT))
			check->wanted[check->count++] = (struct wanted){
				le32toh(change->nugget), change->region, change->first + i
			};
	}
}

static void want_list(struct check *check, const struct pending *list, unsigned int most)
{
	const union sbx_entry *entry = NULL;
	size_t left = 0, taken;

	while ((entry = pending_next(list, entry)))
		left += is_of_interest(check, entry);
	taken = most ? MIN(left, most) : left;
	while ((entry = pending_next(list, entry))) {
		if (is_of_interest(check, entry) && left-- <= taken)
			want_change(check, &entry->change, most ? most / taken : SBX_MAX_FLAKES);
	}
}

static int compare_wanted(const void *one, const void *other)
{
	const struct wanted *a = one, *b = other;

	if (a->region != b->region)
		return a->region - b->region;
	if (a->nugget != b->nugget)
		return a->nugget < b->nugget ? -1 : 1;
	return a->flake - b->flake;
}

static bool flake_verifies(struct check *check, struct cipher *cipher, const struct wanted *wanted)
{
	struct flake *flake = &check->nugget.flakes[wanted->flake];

	if (check->nugget.state != NUGGET_WRITTEN)
		return check->nugget.state == NUGGET_EMPTY;
	return !check->nugget.written[wanted->flake] ||
	       (drive_read(&check->volume->drive, flake->offset, check->plaintext,
			   1U << check->volume->super.flake_shift) &&
		cipher_decrypt(cipher, wanted->nugget, wanted->flake, flake, check->plaintext));
}

/* Moves @next past the flakes of its region. */
static bool region_verifies(struct check *check, const struct wanted **next)
{
	const struct wanted *end = check->wanted + check->count, *before = NULL, *wanted = *next;
	const struct loaded *loaded = check->loaded;
	unsigned int index = wanted->region;
	struct cipher *cipher = NULL;
	struct region *region;
	bool good;

	good = !failed(region_open(&region, check->volume, &loaded->state, &loaded->root,
				   &loaded->list, index)) &&
	       !failed(cipher_open(&cipher, check->volume, &loaded->state.region[index]));
	for (; good && wanted < end && wanted->region == index; before = wanted++) {
		if (!before || before->nugget != wanted->nugget)
			region_look_up(region, wanted->nugget, &check->nugget);
		if (!before || compare_wanted(before, wanted))
			good = flake_verifies(check, cipher, wanted);
	}
	*next = wanted;
	cipher_close(cipher);
	region_close(region);
	return good;
}

static bool verify_list(const struct volume *volume, const struct loaded *loaded,
		   const struct pending *named, unsigned int most)
{
	size_t room = most ?: (named->end - named->start) / sizeof(struct sbx_disk_record) + 1;
	struct check check = {
		.volume = volume,
		.loaded = loaded,
		.wanted = calloc(room, sizeof(*check.wanted)),
		.plaintext = secret_alloc(SBX_BLOCK_SIZE),
	};
	const struct wanted *next = check.wanted;
	bool good = check.wanted && check.plaintext;

	if (good) {
		want_list(&check, named, most);
		qsort(check.wanted, check.count, sizeof(*check.wanted), compare_wanted);
	}
	while (good && next < check.wanted + check.count)
		good = region_verifies(&check, &next);
	secret_free(check.plaintext);
	free(check.wanted);
	return good;
}

static bool is_new(const struct nugget *nugget, const struct nugget *old, unsigned int index)
{
	const struct flake *flake = &nugget->flakes[index], *was = &old->flakes[index];

	if (nugget->state != NUGGET_WRITTEN)
		return nugget->state == NUGGET_UNKNOWN;
	return nugget->written[index] &&
	       (old->state != NUGGET_WRITTEN || !old->written[index] ||
		flake->offset != was->offset ||
		memcmp(&flake->record, &was->record, sizeof(was->record)));
}

/* With @most, one flake of each of that many nuggets. */
static bool differences_verify(struct check *check, struct region *region, struct region *older,
			       struct cipher *cipher, unsigned int most)
{
	struct wanted wanted = {};
	unsigned int seen = 0, i;
	struct nugget old;

	for (; (!most || seen < most) && region_next_difference(region, older, &wanted.nugget);
	     wanted.nugget++, seen++) {
		region_look_up(region, wanted.nugget, &check->nugget);
		region_look_up(older, wanted.nugget, &old);
		for (i = 1U << check->volume->super.nugget_shift; i--;) {
			if (!is_new(&check->nugget, &old, i))
				continue;
			wanted.flake = i;
			if (!flake_verifies(check, cipher, &wanted))
				return false;
			if (most)
				break;
		}
	}
	return true;
}

static bool verify_fold(const struct volume *volume, const struct loaded *loaded,
			const struct before_fold *before, unsigned int index, unsigned int most)
{
	struct check check = { .volume = volume, .plaintext = secret_alloc(SBX_BLOCK_SIZE) };
	const struct sbx_disk_state *state = &loaded->state;
	struct region *region = NULL, *older = NULL;
	struct cipher *cipher = NULL;
	bool good;

	good = check.plaintext &&
	       !failed(region_open(&region, volume, state, &loaded->root, &loaded->list, index)) &&
	       !failed(cipher_open(&cipher, volume, &state->region[index]));
	/* This fails if the entry was another region's then, and there is nothing to compare. */
	if (good &&
	    !failed(region_open(&older, volume, state, &before->root, &before->list, index)))
		good = differences_verify(&check, region, older, cipher, most);
	cipher_close(cipher);
	region_close(older);
	region_close(region);
	secret_free(check.plaintext);
	return good;
}

const struct rescue_backend rescue_recent = {
	.verify_list = verify_list,
	.verify_fold = verify_fold,
};
