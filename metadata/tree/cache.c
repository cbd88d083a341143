// SPDX-License-Identifier: GPL-2.0
/* The cache of tree blocks. */

#include <linux/wait.h>

#include "cache.h"
#include "internal.h"

#define MAX_BUCKETS	(1U << 18)
#define GROW_GFP	(GFP_NOIO | __GFP_NORETRY | __GFP_NOMEMALLOC | __GFP_NOWARN | \
			 __GFP_RECLAIMABLE)

/* An entry is on the LRU list unless a thread is filling it. */
struct entry {
	struct hlist_node bucket;
	struct list_head lru;
	bool filling;
	u8 hash[SBX_HASH_SIZE];
	void *data;
};

struct sbx_cache {
	unsigned int max_blocks;
	u32 bucket_mask;
	wait_queue_head_t filled;
	struct list_head link;	/* under caches_lock */

	spinlock_t lock;	/* all below, and entries that are not being filled */
	unsigned int blocks;
	unsigned long fills;
	struct list_head lru;	/* coldest first */
	struct hlist_head buckets[];
};

/*
 * One shrinker serves them all. Older kernels let none come or go while any runs, and one
 * may be waiting for the very volume whose reload makes a new cache.
 */
static struct shrinker *cache_shrinker;
static DEFINE_SPINLOCK(caches_lock);	/* outside each cache's own */
static LIST_HEAD(caches);

static struct hlist_head *cache_bucket(struct sbx_cache *cache, const u8 *hash)
{
	u32 bits;

	memcpy(&bits, hash, sizeof(bits));
	return &cache->buckets[bits & cache->bucket_mask];
}

/* Every lookup does this for each level, and memcmp() goes byte by byte on some CPUs. */
static bool is_same_hash(const u8 *a, const u8 *b)
{
	u64 difference = 0;
	unsigned int at;

	for (at = 0; at < SBX_HASH_SIZE; at += sizeof(u64)) {
		u64 x, y;

		__builtin_memcpy(&x, a + at, sizeof(x));
		__builtin_memcpy(&y, b + at, sizeof(y));
		difference |= x ^ y;
	}
	return !difference;
}

static struct entry *cache_find(struct sbx_cache *cache, const u8 *hash)
{
	struct entry *entry;

	hlist_for_each_entry(entry, cache_bucket(cache, hash), bucket)
		if (is_same_hash(hash, entry->hash))
			return entry;
	return NULL;
}

static bool has_unused_entry(struct sbx_cache *cache)
{
	return !list_empty(&cache->lru) &&
	       hlist_unhashed(&list_first_entry(&cache->lru, struct entry, lru)->bucket);
}

static void free_entry(struct entry *entry)
{
	kfree(entry->data);
	kfree(entry);
}

/* Adds an unused entry, unless there is one, the cap is reached or memory is short. */
static void cache_grow(struct sbx_cache *cache, gfp_t gfp, bool always)
{
	struct entry *entry;
	bool wanted;

	spin_lock(&cache->lock);
	wanted = cache->blocks < cache->max_blocks && (always || !has_unused_entry(cache));
	spin_unlock(&cache->lock);
	entry = wanted ? kzalloc(sizeof(*entry), gfp) : NULL;
	if (!entry)
		return;
	entry->data = sbx_block_alloc(gfp);

	spin_lock(&cache->lock);
	wanted = entry->data && cache->blocks < cache->max_blocks;
	if (wanted) {
		list_add(&entry->lru, &cache->lru);
		cache->blocks++;
	}
	spin_unlock(&cache->lock);
	if (!wanted)
		free_entry(entry);
}

static unsigned long count_spare_entries(struct shrinker *shrinker, struct shrink_control *control)
{
	const struct sbx_cache *cache;
	unsigned long count = 0;

	spin_lock(&caches_lock);
	list_for_each_entry(cache, &caches, link)
		count += READ_ONCE(cache->blocks) - SBX_CACHE_MIN_BLOCKS;
	spin_unlock(&caches_lock);
	return count;
}

static unsigned long free_coldest_entries(struct sbx_cache *cache, unsigned long most)
{
	unsigned long freed = 0;

	spin_lock(&cache->lock);
	while (freed < most && cache->blocks > SBX_CACHE_MIN_BLOCKS && !list_empty(&cache->lru)) {
		struct entry *entry = list_first_entry(&cache->lru, struct entry, lru);

		list_del(&entry->lru);
		hlist_del_init(&entry->bucket);
		free_entry(entry);
		cache->blocks--;
		freed++;
	}
	spin_unlock(&cache->lock);
	return freed;
}

static unsigned long shrink_largest_cache(struct shrinker *shrinker, struct shrink_control *control)
{
	struct sbx_cache *cache, *largest = NULL;
	unsigned long freed;

	spin_lock(&caches_lock);
	list_for_each_entry(cache, &caches, link)
		if (!largest || READ_ONCE(cache->blocks) > READ_ONCE(largest->blocks))
			largest = cache;
	freed = largest ? free_coldest_entries(largest, control->nr_to_scan) : 0;
	spin_unlock(&caches_lock);
	return freed ? freed : SHRINK_STOP;
}

int sbx_tree_module_init(void)
{
	int r;

	cache_shrinker = shrinker_alloc(0, "dm-strongbox");
	if (!cache_shrinker)
		return -ENOMEM;
	cache_shrinker->count_objects = count_spare_entries;
	cache_shrinker->scan_objects = shrink_largest_cache;
	cache_shrinker->seeks = DEFAULT_SEEKS;
	r = sbx_shrinker_register(cache_shrinker, "dm-strongbox");
	if (r)
		shrinker_free(cache_shrinker);
	return r;
}

void sbx_tree_module_exit(void)
{
	shrinker_free(cache_shrinker);
}

/* Takes the coldest entry for @hash. NULL if it is there already, or all are being filled. */
static struct entry *cache_start_fill(struct sbx_cache *cache, const u8 *hash)
{
	struct entry *entry = list_first_entry_or_null(&cache->lru, struct entry, lru);

	if (!entry || cache_find(cache, hash))
		return NULL;
	list_del(&entry->lru);
	hlist_del_init(&entry->bucket);
	entry->filling = true;
	memcpy(entry->hash, hash, SBX_HASH_SIZE);
	hlist_add_head(&entry->bucket, cache_bucket(cache, hash));
	return entry;
}

static void cache_end_fill(struct sbx_cache *cache, struct entry *entry, bool verified)
{
	spin_lock(&cache->lock);
	entry->filling = false;
	if (verified) {
		list_add_tail(&entry->lru, &cache->lru);
	} else {
		hlist_del_init(&entry->bucket);
		list_add(&entry->lru, &cache->lru);
	}
	WRITE_ONCE(cache->fills, cache->fills + 1);
	spin_unlock(&cache->lock);
	if (wq_has_sleeper(&cache->filled))
		wake_up_all(&cache->filled);
}

static bool cache_copy_out(struct sbx_cache *cache, const u8 *hash, unsigned int offset,
			   void *out, unsigned int bytes)
{
	struct entry *entry = cache_find(cache, hash);

	if (!entry || entry->filling)
		return false;
	memcpy(out, entry->data + offset, bytes);
	list_move_tail(&entry->lru, &cache->lru);
	return true;
}

/* Callers read whole pointers of a node. */
static void make_up_lost(const struct sbx_link *link, unsigned int offset, void *out,
			 unsigned int bytes)
{
	struct sbx_disk_pointer *children = out;
	unsigned int i;

	memset(out, 0, bytes);
	for (i = 0; !sbx_link_is_leaf(link) && i < bytes / sizeof(*children); i++)
		children[i] = sbx_lost_child(&link->pointer, offset / sizeof(*children) + i);
}

int sbx_cache_read(struct sbx_cache *cache, struct sbx_meta *meta, const struct sbx_link *link,
		   unsigned int offset, void *out, unsigned int bytes)
{
	const u8 *hash = link->pointer.hash;
	struct entry *entry = NULL;
	unsigned long fills;
	bool hit;
	int r;

	if (sbx_pointer_is_null(&link->pointer)) {
		memset(out, 0, bytes);
		return 0;
	}
	spin_lock(&cache->lock);
	hit = cache_copy_out(cache, hash, offset, out, bytes);
	spin_unlock(&cache->lock);
	if (hit)
		return 0;
	if (sbx_pointer_is_lost(&link->pointer)) {
		make_up_lost(link, offset, out, bytes);
		return 0;
	}
	if (!meta)
		return -SBX_EMISS;

	cache_grow(cache, GROW_GFP, false);
	for (;;) {
		spin_lock(&cache->lock);
		hit = cache_copy_out(cache, hash, offset, out, bytes);
		if (!hit)
			entry = cache_start_fill(cache, hash);
		fills = cache->fills;
		spin_unlock(&cache->lock);
		if (hit)
			return 0;
		if (entry)
			break;
		wait_event(cache->filled, READ_ONCE(cache->fills) != fills);
	}

	/* Copying before the entry can be evicted lets the smallest cache serve anyone. */
	r = sbx_block_read(sbx_blocks_of(meta), link, entry->data);
	if (!r)
		memcpy(out, entry->data + offset, bytes);
	cache_end_fill(cache, entry, !r);
	return r;
}

bool sbx_cache_holds(struct sbx_cache *cache, const u8 hash[SBX_HASH_SIZE])
{
	bool held;

	spin_lock(&cache->lock);
	held = cache_find(cache, hash);
	spin_unlock(&cache->lock);
	return held;
}

void sbx_cache_offer(struct sbx_cache *cache, const u8 hash[SBX_HASH_SIZE], const void *data)
{
	struct entry *entry;

	cache_grow(cache, GROW_GFP, false);
	spin_lock(&cache->lock);
	entry = cache_start_fill(cache, hash);
	spin_unlock(&cache->lock);
	if (!entry)
		return;
	memcpy(entry->data, data, SBX_BLOCK_SIZE);
	cache_end_fill(cache, entry, true);
}

static void forget_entry(struct sbx_cache *cache, struct entry *entry)
{
	if (entry->filling)
		return;
	hlist_del_init(&entry->bucket);
	list_move(&entry->lru, &cache->lru);
}

void sbx_cache_demote(struct sbx_cache *cache, const u8 hash[SBX_HASH_SIZE])
{
	struct entry *entry;

	spin_lock(&cache->lock);
	entry = cache_find(cache, hash);
	if (entry)
		forget_entry(cache, entry);
	spin_unlock(&cache->lock);
}

void sbx_cache_drop(struct sbx_cache *cache)
{
	unsigned int i;

	for (i = 0; i <= cache->bucket_mask; i++) {
		struct hlist_node *next;
		struct entry *entry;

		if (hlist_empty(&cache->buckets[i]))
			continue;
		spin_lock(&cache->lock);
		hlist_for_each_entry_safe(entry, next, &cache->buckets[i], bucket)
			forget_entry(cache, entry);
		spin_unlock(&cache->lock);
		cond_resched();
	}
}

struct sbx_cache *sbx_cache_create(unsigned int max_blocks, u64 leaves)
{
	u32 buckets = roundup_pow_of_two(clamp_t(u64, leaves, 1, min(max_blocks, MAX_BUCKETS)));
	struct sbx_cache *cache = kvzalloc(struct_size(cache, buckets, buckets), GFP_KERNEL);
	unsigned int i;

	if (!cache)
		return NULL;
	cache->max_blocks = max_blocks;
	cache->bucket_mask = buckets - 1;
	init_waitqueue_head(&cache->filled);
	spin_lock_init(&cache->lock);
	INIT_LIST_HEAD(&cache->lru);
	INIT_LIST_HEAD(&cache->link);

	for (i = 0; i < SBX_CACHE_MIN_BLOCKS; i++)
		cache_grow(cache, GFP_KERNEL, true);
	if (cache->blocks < SBX_CACHE_MIN_BLOCKS) {
		sbx_cache_destroy(cache);
		return NULL;
	}
	spin_lock(&caches_lock);
	list_add(&cache->link, &caches);
	spin_unlock(&caches_lock);
	return cache;
}

void sbx_cache_destroy(struct sbx_cache *cache)
{
	struct entry *entry, *next;

	if (!cache)
		return;
	spin_lock(&caches_lock);
	list_del(&cache->link);
	spin_unlock(&caches_lock);
	list_for_each_entry_safe(entry, next, &cache->lru, lru) {
		free_entry(entry);
		cond_resched();
	}
	kvfree(cache);
}
