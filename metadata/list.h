/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The pending list in memory: a ring of the same bytes that commits store.
 *
 * The caller serializes all calls, except that bytes from the start of
 * @start's chunk up to @end never change and may be read at any time. Only
 * sbx_list_init() and sbx_list_exit() may sleep.
 */
#ifndef SBX_LIST_H
#define SBX_LIST_H

#include <linux/math64.h>

#include "../dm-strongbox.h"

struct sbx_list {
	u8 *bytes;
	u32 *links;	/* for each change, the distance back along its chain */
	u32 mask;
	u32 capacity;
	u64 start;
	u64 end;
	u32 reserved;	/* promised to changes in flight */
};

/* One nugget's changes that carry records, newest first. Zero is empty. */
struct sbx_chain {
	u64 newest;
	struct sbx_mask flakes;	/* no other flake has a record on the chain */
	unsigned int length;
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

/* Puts the change at @position, which has records for @flakes, on the chain. */
void sbx_chain_add(struct sbx_list *list, struct sbx_chain *chain, u64 position,
		   struct sbx_mask flakes);

/* Finds the newest record of each wanted flake, a change at a time. */
struct sbx_search {
	struct sbx_mask wanted;		/* not found yet */
	struct sbx_mask found;		/* in the current change */
	unsigned int expansion;		/* bytes for each of its flakes */
	/* private: */
	u64 position;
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
unsigned int sbx_search_crypt(const struct sbx_list *list, const struct sbx_search *search,
			      unsigned int flake);
void sbx_search_expansion(const struct sbx_list *list, const struct sbx_search *search,
			  unsigned int flake, void *out);

#endif
