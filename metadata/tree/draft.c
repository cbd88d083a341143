// SPDX-License-Identifier: GPL-2.0
/* The next tree, while a fold writes it beside the current one. */

#include "cache.h"
#include "internal.h"

int sbx_draft_begin(struct sbx_meta *meta)
{
	struct sbx_tree *tree = meta->tree;
	unsigned int i;

	lockdep_assert_held(&meta->fold_lock);
	/* It would overwrite a tree that recovery could return to. */
	if (WARN_ON_ONCE(tree->drafting))
		return -EIO;
	tree->drafting = true;
	*tree->old_root = *tree->root;
	tree->old_root_pointer = tree->root_pointer;
	sbx_for_each_region(meta, i) {
		struct sbx_region_tree *region = meta->regions[i]->tree;

		*region->old_top = *region->top;
	}
	return 0;
}

int sbx_draft_read_leaf(struct sbx_meta *meta, const struct sbx_link *link, void *data)
{
	if (!sbx_tree_read(meta, link, 0, data, SBX_BLOCK_SIZE, false))
		return 0;
	return sbx_block_read(sbx_blocks_of(meta), link, data);
}

/* The new block is cached if its predecessor was. */
int sbx_draft_write(struct sbx_meta *meta, struct sbx_link *link, void *data)
{
	struct sbx_cache *cache = meta->tree->cache;
	bool was_cached = sbx_cache_holds(cache, link->pointer.hash);
	struct sbx_disk_pointer old = link->pointer;
	int r;

	if (WARN_ON_ONCE(!meta->tree->drafting))
		return -EIO;
	r = sbx_block_write(meta, link, data);
	if (r || !was_cached || sbx_pointer_is_null(&link->pointer))
		return r;
	/* Lookups walk the old nodes until the fold ends, but seldom need an old leaf. */
	if (sbx_link_is_leaf(link))
		sbx_cache_demote(cache, old.hash);
	sbx_cache_offer(cache, link->pointer.hash, data);
	return 0;
}

/* For a block that is kept in memory. @pointer is the draft's, and @old the current tree's. */
static int draft_write_once(struct sbx_meta *meta, struct sbx_link link, void *data,
			    struct sbx_disk_pointer *pointer, const struct sbx_disk_pointer *old)
{
	int r;

	lockdep_assert_held(&meta->fold_lock);
	/* Otherwise the other slot is the one that recovery would read. */
	if (WARN_ON_ONCE(!meta->tree->drafting || memcmp(pointer, old, sizeof(*old))))
		return -EIO;
	r = sbx_block_write(meta, &link, data);
	*pointer = link.pointer;
	return r;
}

void sbx_draft_set_highest(struct sbx_region *region, const struct sbx_disk_pointer *highest)
{
	lockdep_assert_held(&region->meta->fold_lock);
	region->tree->top->child[SBX_TOP_TREE] = *highest;
}

/* Gives up the block of @level above @nugget or, with @prune, clears all that comes after it. */
static int draft_path(struct sbx_region *region, u32 nugget, unsigned int level, bool prune,
		      struct sbx_disk_node *scratch)
{
	const struct sbx_disk_pointer *highest = &region->tree->highest;
	struct sbx_link link;
	int r = sbx_tree_descend(region, highest, nugget, level, &link, true);

	if (!prune)
		memset(link.pointer.hash, SBX_LOST_BYTE, SBX_HASH_SIZE);
	for (; !r && level < region->layout.depth; level++) {
		unsigned int child = (nugget >> level * SBX_FANOUT_SHIFT) % SBX_FANOUT;
		struct sbx_disk_pointer below = link.pointer;

		r = sbx_tree_descend(region, highest, nugget, level + 1, &link, true);
		if (!r)
			r = sbx_tree_read(region->meta, &link, 0, scratch, SBX_BLOCK_SIZE, true);
		if (r)
			break;
		scratch->child[child] = below;
		while (prune && ++child < SBX_FANOUT)
			scratch->child[child] = (struct sbx_disk_pointer){};
		r = sbx_draft_write(region->meta, &link, scratch);
	}
	if (r)
		return r;
	sbx_draft_set_highest(region, &link.pointer);
	return sbx_draft_write_top(region);
}

int sbx_draft_give_up(struct sbx_region *region, u32 nugget, unsigned int level,
		      struct sbx_disk_node *scratch)
{
	return draft_path(region, nugget, level, false, scratch);
}

int sbx_draft_prune(struct sbx_region *region, u32 nuggets, struct sbx_disk_node *scratch)
{
	return draft_path(region, nuggets - 1, 0, true, scratch);
}

int sbx_draft_write_spares(struct sbx_region *region, unsigned int block, void *data)
{
	struct sbx_region_tree *tree = region->tree;
	unsigned int child = SBX_TOP_SPARES + block;

	return draft_write_once(region->meta, sbx_spare_table_link(region, block), data,
				&tree->top->child[child], &tree->old_top->child[child]);
}

int sbx_draft_write_top(struct sbx_region *region)
{
	unsigned int child = SBX_ROOT_REGIONS + region->index;
	struct sbx_tree *tree = region->meta->tree;

	return draft_write_once(region->meta, sbx_top_link(region), region->tree->top,
				&tree->root->child[child], &tree->old_root->child[child]);
}

int sbx_draft_write_state(struct sbx_meta *meta, unsigned int block, void *data)
{
	struct sbx_tree *tree = meta->tree;

	return draft_write_once(meta, sbx_state_link(meta, block), data, &tree->root->child[block],
				&tree->old_root->child[block]);
}

int sbx_draft_write_root(struct sbx_meta *meta, struct sbx_disk_pointer *root)
{
	struct sbx_tree *tree = meta->tree;
	unsigned int i;
	int r;

	for (i = 0; i < SBX_MAX_REGIONS; i++)
		if (!meta->regions[i])
			memset(&tree->root->child[SBX_ROOT_REGIONS + i], 0, sizeof(*root));
	r = draft_write_once(meta, sbx_root_link(meta), tree->root, &tree->root_pointer,
			     &tree->old_root_pointer);
	*root = tree->root_pointer;
	return r;
}

void sbx_draft_adopt(struct sbx_meta *meta)
{
	unsigned int i;

	lockdep_assert_held(&meta->fold_lock);
	lockdep_assert_held(&meta->lock);
	sbx_for_each_region(meta, i) {
		struct sbx_region_tree *tree = meta->regions[i]->tree;

		tree->highest = tree->top->child[SBX_TOP_TREE];
	}
	meta->tree->generation++;
	meta->tree->drafting = false;
}

void sbx_draft_drop(struct sbx_meta *meta)
{
	struct sbx_tree *tree = meta->tree;
	unsigned int i;

	lockdep_assert_held(&meta->fold_lock);
	*tree->root = *tree->old_root;
	tree->root_pointer = tree->old_root_pointer;
	sbx_for_each_region(meta, i) {
		struct sbx_region_tree *region = meta->regions[i]->tree;

		*region->top = *region->old_top;
	}
	tree->drafting = false;
}
