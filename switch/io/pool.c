// SPDX-License-Identifier: GPL-2.0
/* Buffers come from the page allocator while it has memory at hand, and else from a reserve. */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "pool.h"

#define MAX_POOL_BYTES SZ_8M
/* What a buffer costs besides its pages. */
#define HEADER_PAGES DIV_ROUND_UP(sizeof(struct sbx_buffer), PAGE_SIZE)
#define BUFFER_GFP (GFP_NOWAIT | __GFP_NOMEMALLOC | __GFP_NOWARN)

static struct kmem_cache *buffer_slab;

int sbx_pool_module_init(void)
{
	buffer_slab = KMEM_CACHE(sbx_buffer, 0);
	return buffer_slab ? 0 : -ENOMEM;
}

void sbx_pool_module_exit(void)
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

	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->orders);
	pool->flake_shift = flake_shift;
	pool->max_pages = min_t(unsigned long, MAX_POOL_BYTES / PAGE_SIZE, totalram_pages() / 64);
	r = mempool_init_slab_pool(&pool->buffers, buffers, buffer_slab);
	if (r)
		return r;
	return mempool_init_page_pool(&pool->pages, buffers * buffer_pages(pool, flakes, true), 0);
}

/* Whatever the reserve lacks goes there first. */
static void free_buffer(struct sbx_pool *pool, struct sbx_buffer *buffer)
{
	while (buffer->nr_pages)
		mempool_free(buffer->pages[--buffer->nr_pages], &pool->pages);
	mempool_free(buffer, &pool->buffers);
}

void sbx_pool_exit(struct sbx_pool *pool)
{
	WARN_ON_ONCE(atomic_read(&pool->used_pages));
	while (pool->nr_idle)
		free_buffer(pool, pool->idle[--pool->nr_idle]);
	mempool_exit(&pool->pages);
	mempool_exit(&pool->buffers);
}

static struct sbx_buffer *take_idle_buffer(struct sbx_pool *pool)
{
	struct sbx_buffer *buffer;

	spin_lock(&pool->lock);
	buffer = pool->nr_idle ? pool->idle[--pool->nr_idle] : NULL;
	spin_unlock(&pool->lock);
	return buffer;
}

static bool keep_idle_buffer(struct sbx_pool *pool, struct sbx_buffer *buffer)
{
	bool kept;

	if (buffer->nr_pages > 1 || buffer->from_reserve)
		return false;
	spin_lock(&pool->lock);
	kept = pool->nr_idle < SBX_IDLE_BUFFERS;
	if (kept)
		pool->idle[pool->nr_idle++] = buffer;
	spin_unlock(&pool->lock);
	return kept;
}

static struct sbx_buffer *alloc_buffer(struct sbx_pool *pool, unsigned int pages, bool reserve)
{
	struct sbx_buffer *buffer = pages == 1 && !reserve ? take_idle_buffer(pool) : NULL;

	if (buffer)
		return buffer;
	buffer = reserve ? mempool_alloc(&pool->buffers, BUFFER_GFP) :
			   kmem_cache_alloc(buffer_slab, BUFFER_GFP);
	if (!buffer)
		return NULL;
	buffer->from_reserve = reserve;
	for (buffer->nr_pages = 0; buffer->nr_pages < pages; buffer->nr_pages++) {
		struct page *page = reserve ? mempool_alloc(&pool->pages, BUFFER_GFP) :
					      alloc_page(BUFFER_GFP);

		if (!page) {
			free_buffer(pool, buffer);
			return NULL;
		}
		buffer->pages[buffer->nr_pages] = page;
	}
	return buffer;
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

static bool fill_order(struct sbx_pool *pool, struct sbx_order *order, bool reserve)
{
	unsigned int first = sbx_mask_next(order->mask, 0);
	unsigned int flakes = sbx_mask_end(order->mask) - first;
	unsigned int pages = buffer_pages(pool, flakes, order->expanded), i;

	if (!charge_pool(pool, order->count * (pages + HEADER_PAGES)))
		return false;
	for (i = 0; i < order->count; i++) {
		struct sbx_buffer *buffer = alloc_buffer(pool, pages, reserve);

		if (!buffer)
			goto undo;
		buffer->first = first;
		buffer->count = flakes;
		buffer->flake_shift = pool->flake_shift;
		buffer->expanded = order->expanded;
		buffer->plaintext = false;
		buffer->awaited = false;
		buffer->request = order->request;
		buffer->displaced = SBX_NO_FLAKES;
		order->buffer[i] = buffer;
	}
	return true;

undo:
	while (i--)
		free_buffer(pool, order->buffer[i]);
	atomic_sub(order->count * (pages + HEADER_PAGES), &pool->used_pages);
	return false;
}

/*
 * Gives whether @own was among those filled. An order that stays lacks what some buffer
 * holds, or what a failed try held. Whoever gives that back comes through here.
 */
static bool fill_waiting_orders(struct sbx_pool *pool, struct sbx_order *own)
{
	struct sbx_order *order, *next;
	bool own_is_filled = false;

	lockdep_assert_held(&pool->lock);
	list_for_each_entry_safe(order, next, &pool->orders, link) {
		if (!fill_order(pool, order, true))
			break;
		list_del(&order->link);
		if (order == own)
			own_is_filled = true;
		else
			order->filled(order);
	}
	return own_is_filled;
}

bool sbx_buffers_order(struct sbx_pool *pool, struct sbx_order *order)
{
	bool filled;

	if (list_empty(&pool->orders) && fill_order(pool, order, false))
		return true;
	spin_lock(&pool->lock);
	list_add_tail(&order->link, &pool->orders);
	/* Pairs with sbx_buffer_put(): either it sees this order, or we see what it gave back. */
	smp_mb();
	filled = fill_waiting_orders(pool, order);
	spin_unlock(&pool->lock);
	return filled;
}

struct awaited_order {
	struct sbx_order order;
	struct completion filled;
};

static void wake_orderer(struct sbx_order *order)
{
	complete(&container_of(order, struct awaited_order, order)->filled);
}

struct sbx_buffer *sbx_buffer_get(struct sbx_pool *pool, struct sbx_mask mask, bool expanded)
{
	struct awaited_order awaited = { { mask, 1, expanded, wake_orderer } };

	might_sleep();
	init_completion(&awaited.filled);
	if (!sbx_buffers_order(pool, &awaited.order))
		wait_for_completion_io(&awaited.filled);
	return awaited.order.buffer[0];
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
	if (!keep_idle_buffer(pool, buffer))
		free_buffer(pool, buffer);
	/* For the barrier that a returned value brings. */
	atomic_sub_return(pages, &pool->used_pages);
	if (list_empty(&pool->orders))
		return;
	spin_lock(&pool->lock);
	fill_waiting_orders(pool, NULL);
	spin_unlock(&pool->lock);
}
