/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The pending list in memory: a ring of the same bytes that commits store.
 * log.h has the calls that other parts may make.
 *
 * The caller serializes all calls, except that a commit may read the bytes from
 * the start of @start's chunk up to @closed at any time. Those below @durable
 * never change. Only sbx_list_init() and sbx_list_exit() may sleep.
 */
#ifndef SBX_LIST_H
#define SBX_LIST_H

#include <linux/math64.h>

#include "log.h"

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

#endif
