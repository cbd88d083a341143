// SPDX-License-Identifier: GPL-2.0
/* The pending list's ring, and the chains that index it by nugget. */

#include <linux/slab.h>

#include "list.h"

/* Changes are longer than this, so each has a link of its own. */
#define LINK_SPACING	32
#define NOWHERE		U64_MAX

int sbx_list_init(struct sbx_list *list, u32 spill_slots)
{
	u32 size = spill_slots * SBX_BLOCK_SIZE;

	list->mask = size - 1;
	list->capacity = spill_slots * SBX_LIST_CHUNK;
	list->bytes = kvzalloc(size, GFP_KERNEL);
	list->links = kvcalloc(size / LINK_SPACING, sizeof(*list->links), GFP_KERNEL);
	return list->bytes && list->links ? 0 : -ENOMEM;
}

void sbx_list_exit(struct sbx_list *list)
{
	kvfree(list->links);
	kvfree(list->bytes);
}

u64 sbx_list_start(const struct sbx_list *list)
{
	return list->start;
}

u64 sbx_list_durable(const struct sbx_list *list)
{
	return list->durable;
}

u64 sbx_list_end(const struct sbx_list *list)
{
	return list->end;
}

u32 sbx_list_room(const struct sbx_list *list)
{
	/* The whole of the first chunk stays in its spill slot. */
	u64 taken = list->end - sbx_chunk_of(list->start) * SBX_LIST_CHUNK + list->reserved;

	return taken < list->capacity ? list->capacity - taken : 0;
}

void sbx_list_get(const struct sbx_list *list, u64 position, void *out, u32 bytes)
{
	u32 offset = position & list->mask, part = min(bytes, list->mask + 1 - offset);

	memcpy(out, list->bytes + offset, part);
	if (part < bytes)
		memcpy(out + part, list->bytes, bytes - part);
}

void sbx_list_put(struct sbx_list *list, u64 position, const void *data, u32 bytes)
{
	u32 offset = position & list->mask, part = min(bytes, list->mask + 1 - offset);

	if (!data) {
		memset(list->bytes + offset, 0, part);
		memset(list->bytes, 0, bytes - part);
		return;
	}
	memcpy(list->bytes + offset, data, part);
	if (part < bytes)
		memcpy(list->bytes, data + part, bytes - part);
}

void sbx_list_append(struct sbx_list *list, const void *data, u32 bytes)
{
	sbx_list_put(list, list->end, data, bytes);
	list->end += bytes;
}

void sbx_list_amend(struct sbx_list *list, u64 position, const void *data, u32 bytes)
{
	/* A commit has hashed those bytes, and may be reading them. */
	if (WARN_ON_ONCE(position < list->closed))
		return;
	sbx_list_put(list, position, data, bytes);
}

u32 sbx_list_entry(const struct sbx_list *list, u64 position, union sbx_entry *entry)
{
	sbx_list_get(list, position, entry, sizeof(*entry));
	return sbx_entry_size(entry, list->end - position);
}

static u32 *link_of(const struct sbx_list *list, u64 position)
{
	return &list->links[(position & list->mask) / LINK_SPACING];
}

void sbx_search_start(struct sbx_search *search, const struct sbx_chain *chain,
		      struct sbx_mask wanted)
{
	search->wanted = wanted;
	search->before = NOWHERE;
	search->next = sbx_mask_any(sbx_mask_and(wanted, chain->flakes)) ? chain->newest : NOWHERE;
}

/* Entries are 8-byte aligned, so no single field wraps round the ring. */
static u8 byte_at(const struct sbx_list *list, u64 position)
{
	return list->bytes[position & list->mask];
}

#define change_field(list, position, field) \
	byte_at(list, (position) + offsetof(struct sbx_disk_change, field))

bool sbx_search_next(const struct sbx_list *list, struct sbx_search *search)
{
	/* A fold cuts every chain short by moving the list's start. */
	while (search->next != NOWHERE && search->next >= list->start &&
	       sbx_mask_any(search->wanted)) {
		u64 position = search->next;
		u32 back = *link_of(list, position);

		search->next = back ? position - back : NOWHERE;
		search->first = change_field(list, position, first);
		search->count = change_field(list, position, count);
		search->found = sbx_mask_and(search->wanted,
					     sbx_mask_range(search->first, search->count));
		if (sbx_mask_any(search->found) && position < search->before) {
			search->position = position;
			search->header = sbx_change_header(change_field(list, position, type));
			search->expansion = change_field(list, position, expansion) * 8;
			search->wanted = sbx_mask_minus(search->wanted, search->found);
			return true;
		}
	}
	return false;
}

static u64 record_position(const struct sbx_search *search, unsigned int flake)
{
	return search->position + search->header +
	       (flake - search->first) * sizeof(struct sbx_disk_record);
}

void sbx_search_records(const struct sbx_list *list, const struct sbx_search *search,
			struct sbx_disk_record *records)
{
	unsigned int flake, run;

	for (flake = 0; sbx_mask_seek(search->found, &flake); flake += run) {
		run = sbx_mask_run(search->found, flake);
		sbx_list_get(list, record_position(search, flake), &records[flake],
			     run * sizeof(*records));
	}
}

struct sbx_disk_record sbx_search_record(const struct sbx_list *list,
					 const struct sbx_search *search, unsigned int flake)
{
	struct sbx_disk_record record;

	sbx_list_get(list, record_position(search, flake), &record, sizeof(record));
	return record;
}

static u64 expansion_position(const struct sbx_search *search, unsigned int flake)
{
	return record_position(search, search->first + search->count) +
	       (flake - search->first) * search->expansion;
}

void sbx_search_expansion(const struct sbx_list *list, const struct sbx_search *search,
			  unsigned int flake, void *out)
{
	sbx_list_get(list, expansion_position(search, flake), out, search->expansion);
}

void sbx_search_replace(struct sbx_list *list, const struct sbx_search *search, unsigned int flake,
			const struct sbx_disk_record *record, const void *expansion)
{
	sbx_list_amend(list, record_position(search, flake), record, sizeof(*record));
	sbx_list_amend(list, expansion_position(search, flake), expansion, search->expansion);
}

static void repeat_bytes(struct sbx_list *list, u64 position, u64 end)
{
	for (; position < end; position += 8)
		sbx_list_append(list, list->bytes + (position & list->mask), 8);
}

void sbx_search_repeat(struct sbx_list *list, const struct sbx_search *search, unsigned int first,
		       unsigned int count)
{
	repeat_bytes(list, record_position(search, first), record_position(search, first + count));
	repeat_bytes(list, expansion_position(search, first),
		     expansion_position(search, first + count));
}

/*
 * Unlinks superseded changes, so that a hot flake cannot slow its neighbours'
 * lookups. A flake may yet have to go back to its record in either commit.
 */
static void prune_chain(struct sbx_list *list, struct sbx_chain *chain)
{
	const u64 ends[] = { NOWHERE, list->closed, list->durable };
	struct sbx_search search;
	u64 newer = NOWHERE;
	unsigned int age;

	chain->length = 0;
	for (age = 0; age < ARRAY_SIZE(ends); age++) {
		u64 start = age + 1 < ARRAY_SIZE(ends) ? ends[age + 1] : 0;

		sbx_search_start(&search, chain, chain->flakes);
		search.before = ends[age];
		while (sbx_search_next(list, &search) && search.position >= start) {
			if (newer != NOWHERE)
				*link_of(list, newer) = newer - search.position;
			newer = search.position;
			chain->length++;
		}
	}
	*link_of(list, newer) = 0;
	chain->kept = chain->length;
}

void sbx_chain_add(struct sbx_list *list, struct sbx_chain *chain, u64 position,
		   struct sbx_mask flakes)
{
	if (chain->newest < list->start)
		memset(chain, 0, sizeof(*chain));
	*link_of(list, position) = chain->length ? position - chain->newest : 0;
	chain->newest = position;
	chain->flakes = sbx_mask_or(chain->flakes, flakes);
	if (++chain->length >= chain->kept + SBX_MAX_FLAKES)
		prune_chain(list, chain);
}
