/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A cache of verified tree blocks, looked up by hash. It grows up to a cap, and gives
 * memory back when the kernel asks.
 *
 * A hash covers a block's contents and position, so an entry is never stale
 * and never dirty; callers copy out of it and hold nothing. The cache has its
 * own spinlock. Call from process context.
 */
#ifndef SBX_CACHE_H
#define SBX_CACHE_H

#include "tree.h"

struct sbx_cache;

/* @leaves is about how many the drive can have. It only sizes the index. */
struct sbx_cache *sbx_cache_create(unsigned int max_blocks, u64 leaves);
/* NULL is allowed. */
void sbx_cache_destroy(struct sbx_cache *cache);

/* Copies part of a block. On a miss: -SBX_EMISS, or with @meta, reads it. */
int sbx_cache_read(struct sbx_cache *cache, struct sbx_meta *meta, const struct sbx_link *link,
		   unsigned int offset, void *out, unsigned int bytes);

/* Whether the block is cached. Does not count as a use, and never blocks. */
bool sbx_cache_holds(struct sbx_cache *cache, const u8 hash[SBX_HASH_SIZE]);
/* Adds a block whose hash the caller has just computed, if there is room. May sleep. */
void sbx_cache_offer(struct sbx_cache *cache, const u8 hash[SBX_HASH_SIZE], const void *data);
/* Gives up a block that a fold has superseded. Never blocks. */
void sbx_cache_demote(struct sbx_cache *cache, const u8 hash[SBX_HASH_SIZE]);
/* Gives up every block, so that later reads check the drive. May sleep. */
void sbx_cache_drop(struct sbx_cache *cache);

#endif
