/* SPDX-License-Identifier: GPL-2.0 */
/* Finds flakes in a bio, in rising order. Nothing here blocks. */
#ifndef SBX_CURSOR_H
#define SBX_CURSOR_H

#include <linux/highmem.h>

#include "../flake.h"

struct sbx_cursor {
	struct bio *bio;	/* NULL if the plaintext is in the buffer */
	struct bvec_iter iter;
	unsigned int flake;
	unsigned int flake_size;
};

static inline struct sbx_cursor sbx_cursor_start(const struct sbx_flakes *flakes)
{
	return (struct sbx_cursor){ flakes->bio, flakes->iter, flakes->buffer->first,
				    1U << flakes->buffer->flake_shift };
}

/* Moves to @flake, and returns as much of it as one page holds: with no bio, nothing. */
static inline struct bio_vec sbx_cursor_seek(struct sbx_cursor *at, unsigned int flake)
{
	if (!at->bio)
		return (struct bio_vec){};
	bio_advance_iter(at->bio, &at->iter, (flake - at->flake) * at->flake_size);
	at->flake = flake;
	return bio_iter_iovec(at->bio, at->iter);
}

/* Copies a flake between @data and the bio, if there is one. */
static inline void sbx_cursor_copy(struct sbx_cursor *at, unsigned int flake, u8 *data, bool to_bio)
{
	struct bvec_iter iter, start;
	struct bio_vec bvec;

	if (!at->bio)
		return;
	sbx_cursor_seek(at, flake);
	start = at->iter;
	start.bi_size = at->flake_size;
	__bio_for_each_segment(bvec, at->bio, iter, start) {
		/* memcpy_to_bvec() flushes the data cache. */
		if (to_bio)
			memcpy_to_bvec(&bvec, data);
		else
			memcpy_from_bvec(data, &bvec);
		data += bvec.bv_len;
	}
}

#endif
