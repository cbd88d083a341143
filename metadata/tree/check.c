// SPDX-License-Identifier: GPL-2.0
/* Reads every copy of the tree's blocks, to find those that have lost one, or all. */

#include <linux/delay.h>
#include <linux/random.h>

#include "internal.h"

#define LOOKS 5

/* True if a copy is bad. Memory holds these blocks, so even the loss of both is mended. */
static bool needs_renewal(struct sbx_meta *meta, struct sbx_link link, void *scratch)
{
	int bad;

	lockdep_assert_held(&meta->fold_lock);
	bad = sbx_block_check(sbx_blocks_of(meta), &link, scratch);
	if (bad < 0) {
		sbx_drive_count_bad_copies(meta->config.drive, 2);
		DMERR_LIMIT("%s: both copies of metadata block %llu are bad", meta->config.name,
			    sbx_block_address(&link));
	}
	return bad;
}

unsigned long sbx_tree_check_head(struct sbx_meta *meta, void *scratch)
{
	unsigned long bad = 0;
	unsigned int i;

	/* Every fold renews the root block, so this one is only counted. */
	needs_renewal(meta, sbx_root_link(meta), scratch);
	for (i = 0; i < SBX_STATE_BLOCKS; i++)
		if (needs_renewal(meta, sbx_state_link(meta, i), scratch))
			bad |= BIT(i);
	return bad;
}

u64 sbx_tree_check_top(struct sbx_region *region, void *scratch)
{
	/* Renewing a block of the table brings the top block with it. */
	u64 bad = needs_renewal(region->meta, sbx_top_link(region), scratch);
	unsigned int i;

	for (i = 0; i < region->layout.spare_blocks; i++)
		if (needs_renewal(region->meta, sbx_spare_table_link(region, i), scratch))
			bad |= BIT_ULL(i);
	return bad;
}

bool sbx_tree_check_path(struct sbx_region *region, u32 nugget, void *scratch)
{
	unsigned int level;
	bool bad = false;

	lockdep_assert_held(&region->meta->fold_lock);
	for (level = 1; level <= region->layout.depth; level++) {
		struct sbx_link link;

		/* If every copy is bad, reading the nugget's flakes will say so. */
		if (!sbx_tree_descend(region, &region->tree->highest, nugget, level, &link, true) &&
		    !sbx_pointer_is_lost(&link.pointer))
			bad |= sbx_block_check(sbx_blocks_of(region->meta), &link, scratch) > 0;
	}
	return bad;
}

/* The more there is below a block, the longer it must read wrong: 1, 8 or 64 seconds. */
static unsigned int pause_for(unsigned int level)
{
	return MSEC_PER_SEC / (LOOKS - 1) << 3 * (clamp(level, 1U, 3U) - 1);
}

/* Overwrites it. 0 if it returns the new bytes; -SBX_EREFUSED if it takes none. */
static int test_block(struct sbx_blocks blocks, u64 block, void *scratch)
{
	u8 hash[SBX_HASH_SIZE];
	int r;

	get_random_bytes(scratch, SBX_BLOCK_SIZE);
	r = sbx_block_hash(blocks, scratch, block, hash) ?:
	    sbx_drive_put(blocks.drive, REQ_OP_WRITE | REQ_FUA, block, scratch);
	if (r)
		return r;
	memset(scratch, 0, SBX_BLOCK_SIZE);
	return sbx_read_copy(blocks, block, 0, hash, scratch);
}

/* Tests the first one that is free and takes writes. It stays free. */
static int test_substitutes(struct sbx_meta *meta, void *scratch)
{
	const struct sbx_head_layout *head = &meta->config.super->head;
	unsigned int index, end;
	int r = -SBX_EREFUSED;

	mutex_lock(&meta->substitute_lock);
	index = sbx_drive_substitutes(meta->config.drive);
	end = min(index + SBX_SUBSTITUTES_TRIED, head->substitutes);
	while (r == -SBX_EREFUSED && index < end)
		r = test_block(sbx_blocks_of(meta), head->first_substitute + index++, scratch);
	mutex_unlock(&meta->substitute_lock);
	return r;
}

/*
 * Tests a free block beside one copy. A stretch of the drive may read wrong for a while,
 * and leave the superblock alone.
 */
static bool reads_well_beside(struct sbx_meta *meta, const struct sbx_link *link, u64 distance,
			      void *scratch)
{
	u64 other = sbx_site_block(link->site, !(link->pointer.slot & 1)) + distance;
	struct sbx_drive *drive = meta->config.drive;

	/* Recovery could return to a draft, and so to the other slot. */
	if (WARN_ON_ONCE(meta->tree->drafting))
		return false;
	if (sbx_drive_is_replaced(drive, sbx_block_address(link) + distance))
		return !test_substitutes(meta, scratch);
	return !sbx_drive_is_replaced(drive, other) &&
	       !test_block(sbx_blocks_of(meta), other, scratch);
}

/* A fault that passes garbles other reads too, or is over by a later look. */
static int confirm_loss(struct sbx_meta *meta, const struct sbx_link *link, unsigned int level,
			void *scratch)
{
	u64 apart = link->site.apart;
	unsigned int look;
	int r;

	for (look = 0; look < LOOKS; look++) {
		if (look)
			msleep(pause_for(level));
		r = sbx_tree_read(meta, link, 0, scratch, SBX_BLOCK_SIZE, true);
		if (r != -EBADMSG)
			return r;
		if (!sbx_super_reads_well(meta->config.super, meta->config.drive, scratch) ||
		    !reads_well_beside(meta, link, 0, scratch) ||
		    (apart && !reads_well_beside(meta, link, apart, scratch)))
			return -EIO;
	}
	return -EBADMSG;
}

int sbx_tree_find_lost(struct sbx_region *region, u32 nugget, bool leaf, void *scratch)
{
	const struct sbx_disk_node *index = scratch;
	struct sbx_link link;
	int level, r;

	lockdep_assert_held(&region->meta->fold_lock);
	for (level = region->layout.depth; level >= !leaf; level--) {
		if (sbx_tree_descend(region, &region->tree->highest, nugget, level, &link, true))
			return -EIO;
		r = confirm_loss(region->meta, &link, level, scratch);
		if (!r && !level && region->expansion) {
			link = sbx_leaf_link(region, nugget, 1 + SBX_INDEX_RECORDS,
					     &index->child[SBX_INDEX_RECORDS]);
			r = confirm_loss(region->meta, &link, level, scratch);
		}
		if (r)
			return r == -EBADMSG ? level : -EIO;
	}
	return -ENOENT;
}
