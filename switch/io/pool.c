// SPDX-License-Identifier: GPL-2.0
/* Buffers come from the page allocator while it has memory at hand, and else from a reserve. */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "io.h"
#include "pool.h"

#define MAX_POOL_BYTES SZ_8M
/* What a buffer costs besides its pages. */
#define HEADER_PAGES DIV_ROUND_UP(sizeof(struct sbx_buffer), PAGE_SIZE)

static struct kmem_cache *buffer_slab;

int sbx_io_module_init(void)
{
	buffer_slab = KMEM_CACHE(sbx_buffer, 0);
	return buffer_slab ? 0 : -ENOMEM;
}

void sbx_io_module_exit(void)
{
	kmem_cache_destroy(buffer_slab);
}

static unsigned int buffer_pages(const struct sbx_pool *pool, unsigned int flakes, bool expanded)
{
	return DIV_ROUND_UP(flakes * ((1U << pool->flake_shift) + expanded * SBX_MAX_EXPANSION),
			    PAGE_SIZE);
}

int sbx_pool_init(struct sbx_pool *pool, unsigned int flake_shift, unsigned int buffers,
		  unsigned int flakes)
{
	int r;

	mutex_init(&pool->reserve_lock);
	init_waitqueue_head(&pool->freed);
	pool->flake_shift = flake_shift;
	pool->max_pages = min_t(unsigned long, MAX_POOL_BYTES / PAGE_SIZE, totalram_pages() / 64);
	r = mempool_init_slab_pool(&pool->buffers, buffers, buffer_slab);
	if (r)
		return r;
	return mempool_init_page_pool(&pool->pages, buffers * buffer_pages(pool, flakes, true), 0);
}

void sbx_pool_exit(struct sbx_pool *pool)
{
	WARN_ON_ONCE(atomic_read(&pool->used_pages));
	mempool_exit(&pool->pages);
	mempool_exit(&pool->buffers);
}

static void free_buffer(struct sbx_pool *pool, struct sbx_buffer *buffer)
{
	while (buffer->nr_pages)
		mempool_free(buffer->pages[--buffer->nr_pages], &pool->pages);
	mempool_free(buffer, &pool->buffers);
}

static struct sbx_buffer *alloc_buffer(struct sbx_pool *pool, unsigned int pages, gfp_t gfp)
{
	struct sbx_buffer *buffer = mempool_alloc(&pool->buffers, gfp);

	if (!buffer)
		return NULL;
	for (buffer->nr_pages = 0; buffer->nr_pages < pages; buffer->nr_pages++) {
		buffer->pages[buffer->nr_pages] = mempool_alloc(&pool->pages, gfp);
		if (!buffer->pages[buffer->nr_pages]) {
			free_buffer(pool, buffer);
			return NULL;
		}
	}
	return buffer;
}

static bool alloc_buffers(struct sbx_pool *pool, struct sbx_buffer **buffers, unsigned int count,
			  unsigned int pages, gfp_t gfp)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		buffers[i] = alloc_buffer(pool, pages, gfp);
		if (buffers[i])
			continue;
		while (i--)
			free_buffer(pool, buffers[i]);
		return false;
	}
	return true;
}

/* The last request may overshoot the cap, so that none is too large for it. */
static bool charge_pool(struct sbx_pool *pool, int pages)
{
	int used = atomic_read(&pool->used_pages);

	do {
		if (used > pool->max_pages)
			return false;
	} while (!atomic_try_cmpxchg(&pool->used_pages, &used, used + pages));
	return true;
}

void sbx_buffers_get(struct sbx_pool *pool, struct sbx_buffer **buffers, unsigned int count,
		     struct sbx_mask mask, bool expanded)
{
	unsigned int first = sbx_mask_next(mask, 0), flakes = sbx_mask_end(mask) - first;
	unsigned int pages = buffer_pages(pool, flakes, expanded), i;

	wait_event(pool->freed, charge_pool(pool, count * (pages + HEADER_PAGES)));
	if (!alloc_buffers(pool, buffers, count, pages, GFP_NOWAIT | __GFP_NOWARN)) {
		mutex_lock(&pool->reserve_lock);
		alloc_buffers(pool, buffers, count, pages, GFP_NOIO);
		mutex_unlock(&pool->reserve_lock);
	}
	for (i = 0; i < count; i++) {
		buffers[i]->first = first;
		buffers[i]->count = flakes;
		buffers[i]->flake_shift = pool->flake_shift;
		buffers[i]->expanded = expanded;
		buffers[i]->plaintext = false;
	}
}

static void clear_plaintext(const struct sbx_buffer *buffer)
{
	unsigned int size = buffer->count << buffer->flake_shift, offset;

	for (offset = 0; offset < size; offset += PAGE_SIZE)
		memzero_explicit(sbx_buffer_at(buffer, offset),
				 min_t(unsigned int, size - offset, PAGE_SIZE));
}

void sbx_buffer_put(struct sbx_pool *pool, struct sbx_buffer *buffer)
{
	int pages = buffer->nr_pages + HEADER_PAGES;

	/* By the time the keys are wiped, these pages are out of reach. */
	if (buffer->plaintext)
		clear_plaintext(buffer);
	free_buffer(pool, buffer);
	if (atomic_fetch_sub(pages, &pool->used_pages) > pool->max_pages)
		wake_up_all(&pool->freed);
}
