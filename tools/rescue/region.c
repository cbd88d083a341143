// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/volume/blocks.h"
#include "rescue/region.h"

#define NO_NODE UINT32_MAX

struct cached_node {
	uint32_t index;			/* within its level */
	bool sound;
	struct sbx_disk_node node;
};

struct region {
	const struct volume *volume;
	const struct sbx_disk_region *disk;
	const struct sbx_disk_state *state;
	struct sbx_head_layout head;
	unsigned int substitutes;
	struct sbx_region_layout layout;
	bool has_top;
	struct sbx_disk_node top;
	struct cached_node path[SBX_MAX_DEPTH + 1];	/* by level */

	/* Both are in the order of their nuggets, and are walked once. */
	const struct sbx_disk_change **changes;
	size_t change_count, next_change;
	struct sbx_disk_spare spares[SBX_MAX_SPARES];
	size_t next_spare;
};

static bool has_bit(const __le64 mask[2], unsigned int bit)
{
	return le64toh(mask[bit / 64]) >> bit % 64 & 1;
}

static bool read_node(const struct region *region, uint32_t index,
		      const struct sbx_disk_pointer *pointer, void *block)
{
	return blocks_in_region(region->volume, region->state,
				sbx_node_site(&region->layout, index), pointer, block);
}

/* The flakes in a spare whose entry is lost are sought at home, where they fail their tags. */
static void read_spares(struct region *region)
{
	uint32_t count = le32toh(region->disk->spares), i;
	uint8_t block[SBX_BLOCK_SIZE];

	for (i = 0; region->has_top && i < region->layout.spare_blocks; i++) {
		uint32_t first = i * SBX_SPARES_PER_BLOCK;

		if (read_node(region, 1 + i, &region->top.child[SBX_TOP_SPARES + i], block))
			memcpy(&region->spares[first], block,
			       MIN(count - first, SBX_SPARES_PER_BLOCK) * sizeof(*region->spares));
	}
}

static int compare_spares(const void *one, const void *other)
{
	uint32_t a = le32toh(((const struct sbx_disk_spare *)one)->owner);
	uint32_t b = le32toh(((const struct sbx_disk_spare *)other)->owner);

	return (a > b) - (a < b);
}

/* A place of 0 depends on the entry's position, which sorting loses. */
static void sort_spares(struct region *region)
{
	uint32_t count = le32toh(region->disk->spares), i;

	for (i = 0; i < count; i++) {
		if (!region->spares[i].place)
			region->spares[i].place = htole32(region->layout.capacity + i + 1);
	}
	qsort(region->spares, count, sizeof(*region->spares), compare_spares);
}

/* A nugget's changes keep the list's order. */
static int compare_changes(const void *one, const void *other)
{
	const struct sbx_disk_change *a = *(const struct sbx_disk_change *const *)one;
	const struct sbx_disk_change *b = *(const struct sbx_disk_change *const *)other;

	if (a->nugget != b->nugget)
		return le32toh(a->nugget) < le32toh(b->nugget) ? -1 : 1;
	return (a > b) - (a < b);
}

static struct error *collect_changes(struct region *region, const struct pending *list,
				     unsigned int index)
{
	size_t most = (list->end - list->start) / sbx_change_header(SBX_ENTRY_NUGGET);
	const union sbx_entry *entry = NULL;

	region->changes = calloc(most + 1, sizeof(*region->changes));
	if (!region->changes)
		return fail_memory();
	while ((entry = pending_next(list, entry))) {
		const struct sbx_disk_change *change = &entry->change;

		if (!sbx_entry_is_change(entry) || change->region != index)
			continue;
		if (!sbx_change_fits(change, &region->volume->super, region->disk))
			return blocks_damaged(region->volume, "a pending change fits no nugget");
		if (change->spare_index)
			region->spares[le16toh(change->spare_index) - 1] = change->spare;
		region->changes[region->change_count++] = change;
	}
	qsort(region->changes, region->change_count, sizeof(*region->changes), compare_changes);
	return NULL;
}

struct error *region_open(struct region **result, const struct volume *volume,
			  const struct sbx_disk_state *state, const struct sbx_disk_node *root,
			  const struct pending *list, unsigned int index)
{
	struct region *region = calloc(1, sizeof(*region));
	unsigned int level;
	struct error *err;

	*result = region;
	if (!region)
		return fail_memory();
	region->volume = volume;
	region->disk = &state->region[index];
	region->state = state;
	sbx_lay_out_head(&region->head, &volume->super);
	region->substitutes = sbx_count_substitutes(state, &region->head);
	sbx_lay_out_entry(&volume->super, region->disk, &region->layout);
	for (level = 0; level < ARRAY_SIZE(region->path); level++)
		region->path[level].index = NO_NODE;
	region->has_top = read_node(region, 0, &root->child[SBX_ROOT_REGIONS + index], &region->top);
	read_spares(region);
	err = collect_changes(region, list, index);
	sort_spares(region);
	return err;
}

void region_close(struct region *region)
{
	if (region)
		free(region->changes);
	free(region);
}

/* The pointer towards nugget @number in the node that @pointer names, or NULL if that is lost. */
static const struct sbx_disk_pointer *step_down(struct region *region, unsigned int level,
						uint64_t number,
						const struct sbx_disk_pointer *pointer)
{
	struct cached_node *cached = &region->path[level];
	unsigned int shift = level * SBX_FANOUT_SHIFT;

	if (cached->index != number >> shift) {
		cached->index = number >> shift;
		cached->sound = read_node(region, region->layout.level_start[level] + cached->index,
					  pointer, &cached->node);
	}
	if (!cached->sound)
		return NULL;
	return &cached->node.child[(number >> (shift - SBX_FANOUT_SHIFT)) % SBX_FANOUT];
}

/* Sets the state and the run as the tree has them. Gives the pointer of a written nugget. */
static const struct sbx_disk_pointer *descend(struct region *region, uint64_t number,
					      struct nugget *nugget)
{
	const struct sbx_disk_pointer *pointer = &region->top.child[SBX_TOP_TREE];
	unsigned int level = region->layout.depth;

	for (; region->has_top; level--) {
		unsigned int shift = level * SBX_FANOUT_SHIFT;
		const struct sbx_disk_pointer *child;

		nugget->run = (((number >> shift) + 1) << shift) - number;
		nugget->state = is_zero(pointer->used, sizeof(pointer->used)) ? NUGGET_EMPTY :
										NUGGET_WRITTEN;
		if (nugget->state == NUGGET_EMPTY)
			return NULL;
		if (!level)
			return pointer;
		child = step_down(region, level, number, pointer);
		shift -= SBX_FANOUT_SHIFT;
		if (!child) {
			/* Its parent still says which of its children hold nothing. */
			nugget->run = (((number >> shift) + 1) << shift) - number;
			nugget->state = has_bit(pointer->used, (number >> shift) % SBX_FANOUT) ?
					NUGGET_UNKNOWN : NUGGET_EMPTY;
			return NULL;
		}
		pointer = child;
	}
	nugget->state = NUGGET_UNKNOWN;
	nugget->run = UINT32_MAX;
	return NULL;
}

static void read_leaf(const struct region *region, uint32_t number, unsigned int index,
		      const struct sbx_disk_pointer *pointer, void *block)
{
	if (!blocks_in_region(region->volume, region->state,
			      sbx_leaf_site(&region->layout, number, index), pointer, block))
		memset(block, 0, SBX_BLOCK_SIZE);
}

static void read_leaves(const struct region *region, uint32_t number,
			const struct sbx_disk_pointer *pointer, struct nugget *nugget)
{
	unsigned int size = le16toh(region->disk->expansion), i;
	unsigned int per_block = region->layout.expansions_per_block;
	struct sbx_disk_record records[SBX_MAX_FLAKES];
	uint8_t block[SBX_BLOCK_SIZE];
	struct sbx_disk_node index;

	read_leaf(region, number, 0, pointer, size ? (void *)&index : records);
	if (size)
		read_leaf(region, number, 1 + SBX_INDEX_RECORDS, &index.child[SBX_INDEX_RECORDS],
			  records);
	for (i = 0; i < 1U << region->volume->super.nugget_shift; i++) {
		nugget->flakes[i].record = records[i];
		if (!size)
			continue;
		if (i % per_block == 0)
			read_leaf(region, number, 1 + SBX_INDEX_EXPANSION + i / per_block,
				  &index.child[SBX_INDEX_EXPANSION + i / per_block], block);
		memcpy(nugget->flakes[i].expansion, block + i % per_block * size, size);
	}
}

static void apply_change(const struct sbx_disk_change *change, struct nugget *nugget)
{
	const struct sbx_disk_record *records = (const void *)change + sbx_change_header(change->type);
	const uint8_t *expansions = (const void *)(records + change->count);
	unsigned int size = 8 * change->expansion, i;

	for (i = 0; i < change->count; i++) {
		struct flake *flake = &nugget->flakes[change->first + i];

		flake->record = records[i];
		memcpy(flake->expansion, expansions + i * size, size);
	}
}

static const struct sbx_disk_spare *find_spare(struct region *region, uint32_t number)
{
	for (; region->next_spare < le32toh(region->disk->spares); region->next_spare++) {
		const struct sbx_disk_spare *spare = &region->spares[region->next_spare];

		if (le32toh(spare->owner) > number)
			return le32toh(spare->owner) == number + 1 ? spare : NULL;
	}
	return NULL;
}

static bool has_place(const struct region *region, uint32_t place)
{
	return place < le32toh(region->disk->nuggets) ||
	       (place >= region->layout.capacity &&
		place - region->layout.capacity < le32toh(region->disk->spares));
}

/* A flake with no home, or in a slot that there is not, loses its record. */
static void place_flake(const struct region *region, uint32_t place, unsigned int index,
			struct flake *flake)
{
	const struct volume *volume = region->volume;
	unsigned int slot = sbx_record_slot(&flake->record, index);
	uint64_t sector;

	if (!has_place(region, place) ||
	    slot >= (1U << volume->super.nugget_shift) + region->disk->free_slots) {
		*flake = (struct flake){};
		return;
	}
	sector = sbx_place_start(&region->layout, place) +
		 (slot << volume->super.flake_shift) / SECTOR_SIZE;
	sector = sbx_sector_now(&region->head, region->state->substituted, region->substitutes, sector);
	flake->offset = volume->offset + sector * SECTOR_SIZE;
}

static void place_flakes(struct region *region, uint32_t number, __le32 home,
			 const __le64 written[2], struct nugget *nugget)
{
	const struct sbx_disk_spare *spare = find_spare(region, number);
	unsigned int i;

	nugget->state = NUGGET_WRITTEN;
	nugget->run = 1;
	for (i = 0; i < 1U << region->volume->super.nugget_shift; i++) {
		uint32_t stored = le32toh(spare && has_bit(spare->away, i) ? spare->place : home);

		nugget->written[i] = has_bit(written, i);
		place_flake(region, stored ? stored - 1 : number, i, &nugget->flakes[i]);
	}
}

/* The nugget of the next change, or the region's end. */
static uint32_t next_changed(const struct region *region)
{
	return le32toh(region->next_change < region->change_count ?
		       region->changes[region->next_change]->nugget : region->disk->nuggets);
}

void region_rewind(struct region *region)
{
	region->next_change = 0;
	region->next_spare = 0;
}

void region_look_up(struct region *region, uint32_t number, struct nugget *nugget)
{
	const struct sbx_disk_pointer *pointer = descend(region, number, nugget);
	const struct sbx_disk_change *change = NULL;

	while (next_changed(region) < number)
		region->next_change++;
	if (!pointer && next_changed(region) > number) {
		nugget->run = MIN(nugget->run, next_changed(region) - number);
		return;
	}

	memset(nugget->flakes, 0, sizeof(*nugget->flakes) << region->volume->super.nugget_shift);
	if (pointer)
		read_leaves(region, number, pointer, nugget);
	for (; next_changed(region) == number; region->next_change++) {
		change = region->changes[region->next_change];
		apply_change(change, nugget);
	}
	if (change)
		place_flakes(region, number, change->home, change->written, nugget);
	else
		place_flakes(region, number, pointer->home, pointer->used, nugget);
}

bool region_next_difference(struct region *region, struct region *older, uint32_t *number)
{
	const struct sbx_disk_pointer *own, *old;
	uint64_t next = *number;
	unsigned int level;

	while (region->has_top && older->has_top && next < le32toh(region->disk->nuggets)) {
		own = &region->top.child[SBX_TOP_TREE];
		old = &older->top.child[SBX_TOP_TREE];
		for (level = region->layout.depth; old && (!own || memcmp(own, old, sizeof(*own)));
		     level--) {
			if (!own || !level) {
				*number = next;
				return true;
			}
			own = step_down(region, level, next, own);
			old = step_down(older, level, next, old);
		}
		next = ((next >> level * SBX_FANOUT_SHIFT) + 1) << level * SBX_FANOUT_SHIFT;
	}
	return false;
}
