/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Private buffers for flakes: capped, and with a reserve for when memory is short.
 * Call from process context. Only sbx_buffer_get() and the life cycle sleep.
 */
#ifndef SBX_POOL_H
#define SBX_POOL_H

#include <linux/mempool.h>

#include "../../dm-strongbox.h"

#define SBX_IDLE_BUFFERS 16

struct sbx_pool {
	unsigned int flake_shift;
	int max_pages;
	atomic_t used_pages;

	/* One at a time draws on the reserve: two that each had half would both have to wait. */
	spinlock_t lock;	/* all below */
	mempool_t buffers;
	mempool_t pages;
	struct list_head orders;
	unsigned int nr_idle;
	struct sbx_buffer *idle[SBX_IDLE_BUFFERS];	/* of one page, kept for reuse */
};

/* A request for @count like buffers, for the span of @mask, which is not empty. */
struct sbx_order {
	struct sbx_mask mask;
	unsigned int count;
	bool expanded;
	void (*filled)(struct sbx_order *order);	/* called under a spinlock */
	struct bio *request;	/* the user's bio that they are for, or NULL */
	struct sbx_buffer *buffer[SBX_SIDES];

	/* private: */
	struct list_head link;
};

int sbx_pool_module_init(void);
void sbx_pool_module_exit(void);

/* The reserve serves one request for @buffers buffers of @flakes flakes. */
int sbx_pool_init(struct sbx_pool *pool, unsigned int flake_shift, unsigned int buffers,
		  unsigned int flakes);
/* Also takes a zeroed pool. */
void sbx_pool_exit(struct sbx_pool *pool);

/*
 * Neither fails, but each may have to wait until others are put, so the caller must hold none.
 * The first is true if the order is filled at once; otherwise @order->filled is called when it is.
 */
bool sbx_buffers_order(struct sbx_pool *pool, struct sbx_order *order);
struct sbx_buffer *sbx_buffer_get(struct sbx_pool *pool, struct sbx_mask mask, bool expanded);
/* Clears a buffer that is marked as holding plaintext. */
void sbx_buffer_put(struct sbx_pool *pool, struct sbx_buffer *buffer);

#endif
