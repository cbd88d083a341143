// SPDX-License-Identifier: GPL-2.0
/*
 * Writes a nugget's new leaf, from its old one and the pending list. A leaf is one
 * block of records. In a region with expansion bytes it is "wide": an index block,
 * which names the block of records and the blocks of expansion bytes.
 */

#include "internal.h"

static int read_old_leaf(struct sbx_meta *meta, const struct sbx_link *link, void *data)
{
	return sbx_draft_read_leaf(meta, link, data) ? SBX_STAYS : 0;
}

static int write_new_leaf(struct sbx_meta *meta, struct sbx_link *link, void *data)
{
	int r = sbx_draft_write(meta, link, data);

	return r == -SBX_EREFUSED ? SBX_STAYS : r;
}

/* Clears the records of unwritten flakes. Gives the others' one crypt, or 0. */
static u8 tidy_records(struct sbx_disk_record *records, struct sbx_mask written)
{
	struct sbx_mask unwritten = sbx_mask_minus(sbx_mask_below(SBX_MAX_FLAKES), written);
	unsigned int flake, run;
	u64 crypts = 0;

	for (flake = 0; sbx_mask_seek(unwritten, &flake); flake += run) {
		run = sbx_mask_run(unwritten, flake);
		memset(&records[flake], 0, run * sizeof(*records));
	}
	for (flake = 0; sbx_mask_seek(written, &flake); )
		for (run = sbx_mask_run(written, flake); run; run--)
			crypts |= BIT_ULL(sbx_record_crypt(&records[flake++]));
	return hweight64(crypts) == 1 ? __ffs64(crypts) : 0;
}

static int fold_leaf_part(struct sbx_leaf_part *part, struct sbx_link *link, void *data,
			  struct sbx_disk_pointer *summary)
{
	struct sbx_meta *meta = part->region->meta;
	int r = 0;

	sbx_folding_gather(part, NULL);
	/* A discard leaves records behind, which may have the old key. */
	if (!part->changed && !(part->is_records && sbx_meta_is_rekeying(meta)) &&
	    !sbx_pointer_has_old_key(meta, &link->pointer))
		return 0;
	if (sbx_mask_any(part->unlisted))
		r = read_old_leaf(meta, link, data);
	else
		memset(data, 0, SBX_BLOCK_SIZE);
	/* A rekey comes back to a block that it cannot renew now. */
	if (r)
		return part->changed ? r : 0;

	/* Whatever was written since the first look is in the list too. */
	sbx_folding_gather(part, data);
	if (part->is_records) {
		u8 uniform = tidy_records(data, part->written);

		if (!summary->crypt)
			summary->crypt = uniform;
		sbx_folding_learn_slots(part, data, &summary->vacancies);
	}
	return write_new_leaf(meta, link, data);
}

static int fold_wide_leaf(struct sbx_leaf_part *records, struct sbx_link *link,
			  const struct sbx_fold_scratch *scratch)
{
	const struct sbx_region_layout *layout = &records->region->layout;
	struct sbx_meta *meta = records->region->meta;
	unsigned int child;
	int r;

	sbx_folding_gather(records, NULL);
	if (!records->changed && !sbx_meta_is_rekeying(meta))
		return 0;
	if (read_old_leaf(meta, link, scratch->index)) {
		if (!records->changed)
			return 0;
		/* With no index, either slot of a block may be in use, if a commit needs any. */
		if (!records->committed || sbx_mask_any(records->unlisted))
			return SBX_STAYS;
		memset(scratch->index, 0, SBX_BLOCK_SIZE);
	}

	for (child = 0; child < layout->leaf_blocks - 1; child++) {
		struct sbx_link below = sbx_leaf_link(records->region, records->folding->nugget,
						      1 + child, &scratch->index->child[child]);
		struct sbx_leaf_part part = *records;

		if (child != SBX_INDEX_RECORDS) {
			part.count = layout->expansions_per_block;
			part.first = (child - SBX_INDEX_EXPANSION) * part.count;
			part.is_records = false;
			part.changed = false;
		}
		r = fold_leaf_part(&part, &below, scratch->leaf, &link->pointer);
		if (r)
			return r;
		scratch->index->child[child] = below.pointer;
	}
	return write_new_leaf(meta, link, scratch->index);
}

int sbx_fold_nugget(struct sbx_region *region, const struct sbx_folding *folding,
		    struct sbx_disk_pointer *pointer, const struct sbx_fold_scratch *scratch)
{
	struct sbx_link link = sbx_leaf_link(region, folding->nugget, 0, pointer);
	struct sbx_leaf_part records = {
		.region = region, .folding = folding, .count = SBX_MAX_FLAKES, .is_records = true,
	};
	int r = 0;

	if (sbx_folding_needs_old_leaf(region, folding))
		return SBX_STAYS;
	if (!sbx_folding_describe(region, folding, &link.pointer))
		link.pointer = (struct sbx_disk_pointer){ .home = link.pointer.home };
	else if (region->expansion)
		r = fold_wide_leaf(&records, &link, scratch);
	else
		r = fold_leaf_part(&records, &link, scratch->leaf, &link.pointer);
	if (r)
		return r;
	if (sbx_folding_needs_old_leaf(region, folding))
		return SBX_STAYS;
	*pointer = link.pointer;
	pointer->ever_used = 1;
	return 0;
}
