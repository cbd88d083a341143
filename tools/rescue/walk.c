// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/notice.h"
#include "core/base/secret.h"
#include "core/volume/blocks.h"
#include "crypts/list.h"
#include "rescue/cipher.h"
#include "rescue/walk.h"

#define MAX_NUGGET_BYTES (SBX_MAX_FLAKES << SBX_MAX_FLAKE_SHIFT)

/* The one region that a side has open. */
struct side {
	const struct sbx_disk_region *disk;
	struct region *region;
	struct cipher *cipher;
};

struct walk {
	const struct volume *volume;
	struct sbx_disk_state state;
	struct sbx_disk_node root;
	struct pending list;
	struct side sides[SBX_SIDES];
	unsigned int flake_shift, nugget_shift;
	uint64_t size, mirrored;

	/* In flakes of the volume. kinds[] is for the nugget at @first, and the like up to @end. */
	uint64_t first, next, end;
	enum extent_kind kinds[SBX_MAX_FLAKES];
	struct nugget nugget;
	uint8_t *plaintext;
};

static void warn_of_unknown_crypts(const struct walk *walk)
{
	unsigned int id;

	for (id = 1; id < SBX_MAX_CRYPTS; id++) {
		if (le64toh(walk->state.crypts_used) >> id & 1 && !sbx_facts_by_id(id))
			warning("crypt %u is too new for this tool, which cannot read its flakes.",
				id);
	}
}

struct error *walk_start(struct walk **result, const struct volume *volume,
			 const struct sbx_disk_commit *commit)
{
	struct walk *walk = calloc(1, sizeof(*walk));
	struct error *err;

	*result = walk;
	if (!walk)
		return fail_memory();
	walk->volume = volume;
	walk->flake_shift = volume->super.flake_shift;
	walk->nugget_shift = volume->super.nugget_shift;
	walk->plaintext = secret_alloc(MAX_NUGGET_BYTES);
	if (!walk->plaintext)
		return fail_memory();
	err = state_load(volume, commit, &walk->state, &walk->root, &walk->list);
	if (err)
		return err;

	if (!sbx_policy_is_valid(&walk->state, &volume->super))
		return blocks_damaged(volume, "its size or its sides are impossible");
	walk->size = le64toh(walk->state.sectors) * SECTOR_SIZE;
	if (sbx_regions_end(&walk->state, &volume->super) >
	    (volume->drive.size - volume->offset) / SBX_BLOCK_SIZE)
		warning("%s is truncated.", volume->drive.path);
	warn_of_unknown_crypts(walk);
	return NULL;
}

static void close_side(struct side *side)
{
	cipher_close(side->cipher);
	region_close(side->region);
	*side = (struct side){};
}

void walk_end(struct walk *walk)
{
	unsigned int i;

	if (!walk)
		return;
	for (i = 0; i < SBX_SIDES; i++)
		close_side(&walk->sides[i]);
	pending_free(&walk->list);
	secret_free(walk->plaintext);
	free(walk);
}

uint64_t walk_size(const struct walk *walk)
{
	return walk->size;
}

uint64_t walk_mirrored(const struct walk *walk)
{
	return walk->mirrored;
}

static bool holds(const struct sbx_disk_region *region, uint64_t nugget)
{
	return region && region->start && nugget >= le64toh(region->first_nugget) &&
	       nugget - le64toh(region->first_nugget) < le32toh(region->nuggets);
}

static struct error *enter_region(struct walk *walk, unsigned int which, uint64_t nugget)
{
	struct side *side = &walk->sides[which];
	unsigned int i;
	struct error *err;

	if (holds(side->disk, nugget))
		return NULL;
	close_side(side);
	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		if (walk->state.region[i].side != which || !holds(&walk->state.region[i], nugget))
			continue;
		side->disk = &walk->state.region[i];
		err = region_open(&side->region, walk->volume, &walk->state, &walk->root,
				  &walk->list, i);
		if (err)
			return err;
		return cipher_open(&side->cipher, walk->volume, side->disk);
	}
	return blocks_damaged(walk->volume, "its regions do not cover it");
}

static bool read_flakes(struct walk *walk, unsigned int first, unsigned int count)
{
	return drive_read(&walk->volume->drive, walk->nugget.flakes[first].offset,
			  walk->plaintext + (first << walk->flake_shift),
			  count << walk->flake_shift);
}

/* How many flakes from @first are still wanted, are written, and adjoin on the drive. */
static unsigned int adjoining(const struct walk *walk, unsigned int first)
{
	const struct nugget *nugget = &walk->nugget;
	unsigned int i = first;

	while (i < 1U << walk->nugget_shift && walk->kinds[i] == EXTENT_LOST &&
	       nugget->written[i] && nugget->flakes[i].offset ==
	       nugget->flakes[first].offset + ((i - first) << walk->flake_shift))
		i++;
	return i - first;
}

static void decrypt_nugget(struct walk *walk, const struct side *side, uint32_t number)
{
	unsigned int first, count, i;
	bool whole;

	for (first = 0; first < 1U << walk->nugget_shift; first += count ?: 1) {
		count = adjoining(walk, first);
		/* After a read error, one at a time, so that a bad sector loses one flake. */
		whole = count > 1 && read_flakes(walk, first, count);
		for (i = first; i < first + count; i++) {
			if ((whole || read_flakes(walk, i, 1)) &&
			    cipher_decrypt(side->cipher, number, i, &walk->nugget.flakes[i],
					   walk->plaintext + (i << walk->flake_shift)))
				walk->kinds[i] = EXTENT_DATA;
		}
	}
}

/* Settles those lost flakes that this side can, and cuts @run to the nuggets that are alike. */
static struct error *try_side(struct walk *walk, unsigned int which, uint64_t nugget, uint64_t *run)
{
	const struct side *side = &walk->sides[which];
	struct error *err = enter_region(walk, which, nugget);
	uint32_t number;
	unsigned int i;

	if (err)
		return err;
	number = nugget - le64toh(side->disk->first_nugget);
	region_look_up(side->region, number, &walk->nugget);
	*run = MIN(*run, walk->nugget.run);
	if (walk->nugget.state == NUGGET_UNKNOWN)
		return NULL;
	for (i = 0; i < 1U << walk->nugget_shift; i++) {
		if (walk->kinds[i] == EXTENT_LOST &&
		    (walk->nugget.state == NUGGET_EMPTY || !walk->nugget.written[i]))
			walk->kinds[i] = EXTENT_ZEROS;
	}
	if (walk->nugget.state == NUGGET_WRITTEN)
		decrypt_nugget(walk, side, number);
	return NULL;
}

static unsigned int count_kind(const struct walk *walk, enum extent_kind kind)
{
	unsigned int count = 0, i;

	for (i = 0; i < 1U << walk->nugget_shift; i++)
		count += walk->kinds[i] == kind;
	return count;
}

static struct error *load_nuggets(struct walk *walk)
{
	const struct sbx_disk_policy *policy = &walk->state.policy;
	uint64_t nugget = walk->next >> walk->nugget_shift, run = UINT32_MAX;
	unsigned int other = !policy->read_side, before, i;
	struct error *err;

	for (i = 0; i < SBX_MAX_FLAKES; i++)
		walk->kinds[i] = EXTENT_LOST;
	err = try_side(walk, policy->read_side, nugget, &run);
	/* A side that is still filling cannot tell a flake that it lacks from an unwritten one. */
	if (!err && count_kind(walk, EXTENT_LOST) && policy->side_state[other] == SBX_SIDE_LIVE) {
		before = count_kind(walk, EXTENT_DATA);
		err = try_side(walk, other, nugget, &run);
		walk->mirrored += (count_kind(walk, EXTENT_DATA) - before) << walk->flake_shift;
	}
	walk->first = walk->next;
	walk->end = MIN((nugget + run) << walk->nugget_shift, walk->size >> walk->flake_shift);
	return err;
}

void walk_seek(struct walk *walk, uint64_t offset)
{
	unsigned int i;

	walk->next = offset >> walk->flake_shift >> walk->nugget_shift << walk->nugget_shift;
	walk->end = walk->next;
	for (i = 0; i < SBX_SIDES; i++) {
		if (walk->sides[i].region)
			region_rewind(walk->sides[i].region);
	}
}

struct error *walk_skim(struct walk *walk, const struct nugget **nugget, uint64_t *offset)
{
	unsigned int which = walk->state.policy.read_side;
	uint64_t number = walk->next >> walk->nugget_shift;
	struct error *err = enter_region(walk, which, number);
	const struct side *side = &walk->sides[which];

	if (err)
		return err;
	region_look_up(side->region, number - le64toh(side->disk->first_nugget), &walk->nugget);
	walk->next += walk->nugget.run << walk->nugget_shift;
	walk->end = walk->next;
	*nugget = &walk->nugget;
	*offset = walk->next << walk->flake_shift;
	return NULL;
}

struct error *walk_next(struct walk *walk, struct extent *extent)
{
	unsigned int flakes = 1U << walk->nugget_shift, first, i;
	uint64_t end;
	struct error *err;

	*extent = (struct extent){ .offset = walk->next << walk->flake_shift };
	if (extent->offset == walk->size)
		return NULL;
	err = walk->next == walk->end ? load_nuggets(walk) : NULL;
	if (err)
		return err;

	first = walk->next - walk->first;
	extent->kind = walk->kinds[first];
	extent->data = walk->plaintext + (first << walk->flake_shift);
	for (i = first; i < flakes && walk->kinds[i] == extent->kind; )
		i++;
	/* A run of several nuggets is all of one kind. */
	end = i == flakes ? walk->end : MIN(walk->first + i, walk->end);
	extent->length = (end - walk->next) << walk->flake_shift;
	walk->next = end;
	return NULL;
}
