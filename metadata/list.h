/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The pending list in memory: a ring of the same bytes that commits store.
 *
 * The caller serializes all calls, except that a commit may read the bytes from
 * the start of @start's chunk up to @closed at any time. Those below @durable
 * never change. Only sbx_list_init() and sbx_list_exit() may sleep.
 */
#ifndef SBX_LIST_H
#define SBX_LIST_H

#include <linux/math64.h>

#include "../dm-strongbox.h"
#include "disk/rules.h"

struct sbx_list {
	u8 *bytes;
	u32 *links;	/* for each change, the distance back along its chain */
	u32 mask;
	u32 capacity;
	u64 start;
	u64 durable;	/* the end, as the last durable commit has it */
	u64 closed;	/* and as the newest commit has it, durable or not */
	u64 end;
	u32 reserved;	/* promised to changes in flight */
};

/* One nugget's changes that carry records, newest first. Zero is empty. */
struct sbx_chain {
	u64 newest;
	struct sbx_mask flakes;	/* no other flake has a record on the chain */
	u16 length;
	u16 kept;		/* its length after the last pruning */
};

static inline u64 sbx_chunk_of(u64 position)
{
	return div_u64(position, SBX_LIST_CHUNK);
}

int sbx_list_init(struct sbx_list *list, u32 spill_slots);
void sbx_list_exit(struct sbx_list *list);

/* Bytes that are neither used nor reserved. */
u32 sbx_list_room(const struct sbx_list *list);

void sbx_list_get(const struct sbx_list *list, u64 position, void *out, u32 bytes);
/* NULL @data stores zeros. */
void sbx_list_put(struct sbx_list *list, u64 position, const void *data, u32 bytes);
void sbx_list_append(struct sbx_list *list, const void *data, u32 bytes);
/* Gives the size of the entry at @position, or 0 if it is none or overruns the list. */
u32 sbx_list_entry(const struct sbx_list *list, u64 position, union sbx_entry *entry);

/* Puts the change at @position, which has records for @flakes, on the chain. */
void sbx_chain_add(struct sbx_list *list, struct sbx_chain *chain, u64 position,
		   struct sbx_mask flakes);

/* Finds the newest record of each wanted flake, a change at a time. */
struct sbx_search {
	struct sbx_mask wanted;		/* not found yet */
	struct sbx_mask found;		/* in the current change */
	unsigned int expansion;		/* bytes for each of its flakes */
	u64 position;			/* where it is in the list */
	u64 before;			/* may be lowered to the list's @durable, or to 0 */
	/* private: */
	u64 next;
	unsigned int first;
	unsigned int count;
};

void sbx_search_start(struct sbx_search *search, const struct sbx_chain *chain,
		      struct sbx_mask wanted);
bool sbx_search_next(const struct sbx_list *list, struct sbx_search *search);
/* Copies the found records to their flakes' places in @records. */
void sbx_search_records(const struct sbx_list *list, const struct sbx_search *search,
			struct sbx_disk_record *records);
struct sbx_disk_record sbx_search_record(const struct sbx_list *list,
					 const struct sbx_search *search, unsigned int flake);
void sbx_search_expansion(const struct sbx_list *list, const struct sbx_search *search,
			  unsigned int flake, void *out);
/* Replaces a found record, in a change that no commit holds. */
void sbx_search_replace(struct sbx_list *list, const struct sbx_search *search, unsigned int flake,
			const struct sbx_disk_record *record, const void *expansion);
/* Appends the records and expansion bytes of some found flakes, as a change has them. */
void sbx_search_repeat(struct sbx_list *list, const struct sbx_search *search, unsigned int first,
		       unsigned int count);

#endif
