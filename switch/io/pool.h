/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Private buffers for flakes: capped, and with a reserve for when memory is short.
 * Call from process context.
 */
#ifndef SBX_POOL_H
#define SBX_POOL_H

#include <linux/mempool.h>

#include "../../dm-strongbox.h"

struct sbx_pool {
	mempool_t buffers;
	mempool_t pages;
	struct mutex reserve_lock;	/* two half-served callers could wait for each other */
	unsigned int flake_shift;
	int max_pages;
	atomic_t used_pages;
	wait_queue_head_t freed;
};

/* The reserve serves one request for @buffers buffers of @flakes flakes. */
int sbx_pool_init(struct sbx_pool *pool, unsigned int flake_shift, unsigned int buffers,
		  unsigned int flakes);
/* Also takes a zeroed pool. */
void sbx_pool_exit(struct sbx_pool *pool);

/*
 * Gets @count like buffers for the span of @mask, which is not empty. Never
 * fails, but may sleep until others are put, so the caller must hold none.
 */
void sbx_buffers_get(struct sbx_pool *pool, struct sbx_buffer **buffers, unsigned int count,
		     struct sbx_mask mask, bool expanded);
/* Clears a buffer that is marked as holding plaintext. */
void sbx_buffer_put(struct sbx_pool *pool, struct sbx_buffer *buffer);

#endif
