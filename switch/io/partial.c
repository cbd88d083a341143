// SPDX-License-Identifier: GPL-2.0
/*
 * Requests for part of a flake. They work on whole flakes in their buffer, under a range lock
 * on those, so a write is as atomic as any other and cannot disturb the rest of its flake.
 */

#include "item.h"

static unsigned int offset_in_flake(const struct sbx_item *item, sector_t sector)
{
	return (sector << SECTOR_SHIFT) & (sbx_flake_size(item->io->table) - 1);
}

void sbx_item_copy(struct sbx_item *item, struct sbx_buffer *buffer)
{
	unsigned int offset = offset_in_flake(item, item->sector), bytes;
	struct bvec_iter iter = item->bio->bi_iter;

	for (; iter.bi_size; offset += bytes) {
		struct bio_vec vector = bio_iter_iovec(item->bio, iter);
		void *ours = sbx_buffer_at(buffer, offset);

		bytes = min_t(unsigned int, vector.bv_len, PAGE_SIZE - offset_in_page(offset));
		if (bio_op(item->bio) == REQ_OP_READ)
			memcpy_to_page(vector.bv_page, vector.bv_offset, ours, bytes);
		else
			memcpy_from_page(ours, vector.bv_page, vector.bv_offset, bytes);
		bio_advance_iter_single(item->bio, &iter, bytes);
	}
}

/* If the drive has dropped a flake, the commit takes it back to its flushed content. */
static int fetch_plaintext(struct sbx_item *item, struct sbx_mask mask)
{
	struct sbx_flakes flakes = { .mask = mask, .buffer = item->order.buffer[0] };
	struct sbx_meta *meta = item->io->table->meta;
	unsigned int flake, try;
	struct sbx_mask blank;
	int r;

	flakes.buffer->plaintext = true;
	for (try = 0; try < 2; try++) {
		unsigned long rechecks = sbx_meta_rechecks(meta);

		r = sbx_fetch_any_side(item->io, &item->range, item->nugget, flakes, &blank);
		if (!r) {
			for (flake = 0; sbx_mask_seek(blank, &flake); flake++)
				memset(sbx_buffer_flake(flakes.buffer, flake), 0,
				       sbx_flake_size(item->io->table));
			return 0;
		}
		if (sbx_meta_needs_recheck(meta))
			sbx_meta_commit(meta);
		if (sbx_meta_rechecks(meta) == rechecks)
			break;
	}
	return r;
}

void sbx_read_partial(struct sbx_item *item)
{
	int r = fetch_plaintext(item, item->mask);

	if (!r)
		sbx_item_copy(item, item->order.buffer[0]);
	sbx_item_put_buffers(item);
	sbx_item_end(item, sbx_status_of(r));
}

int sbx_fill_partial(struct sbx_item *item)
{
	struct sbx_mask edges = {};
	int r;

	if (offset_in_flake(item, item->sector))
		sbx_mask_set(&edges, sbx_mask_next(item->mask, 0));
	if (offset_in_flake(item, item->sector + bio_sectors(item->bio)))
		sbx_mask_set(&edges, sbx_mask_end(item->mask) - 1);
	r = fetch_plaintext(item, edges);
	if (!r)
		sbx_item_copy(item, item->order.buffer[0]);
	return r;
}
