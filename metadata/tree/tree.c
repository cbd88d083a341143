// SPDX-License-Identifier: GPL-2.0
/* The tree in memory: making it, loading its highest blocks, and walking it. */

#include "cache.h"
#include "internal.h"

static struct sbx_cache *create_cache_for(const struct sbx_meta_config *config)
{
	unsigned int shift = config->super->flake_shift + config->super->nugget_shift;

	return sbx_cache_create(config->options->cache_kib / (SBX_BLOCK_SIZE / 1024),
				sbx_drive_blocks(config->drive) << SBX_BLOCK_SHIFT >> shift);
}

int sbx_tree_create(struct sbx_meta *meta, sbx_substitute_hook *substitute)
{
	struct sbx_tree *tree = kzalloc(sizeof(*tree), GFP_KERNEL);

	if (!tree)
		return -ENOMEM;
	meta->tree = tree;
	tree->substitute = substitute;
	tree->cache = create_cache_for(&meta->config);
	tree->root = sbx_block_alloc(GFP_KERNEL);
	tree->old_root = sbx_block_alloc(GFP_KERNEL);
	return tree->cache && tree->root && tree->old_root ? 0 : -ENOMEM;
}

void sbx_tree_destroy(struct sbx_meta *meta)
{
	struct sbx_tree *tree = meta->tree;

	if (!tree)
		return;
	kfree(tree->old_root);
	kfree(tree->root);
	sbx_cache_destroy(tree->cache);
	kfree(tree);
}

int sbx_tree_move(struct sbx_meta *meta, const struct sbx_meta_config *config)
{
	struct sbx_cache *cache = create_cache_for(config);

	if (!cache)
		return -ENOMEM;
	sbx_cache_destroy(meta->tree->cache);
	meta->tree->cache = cache;
	return 0;
}

int sbx_tree_add_region(struct sbx_region *region)
{
	struct sbx_region_tree *tree = kzalloc(sizeof(*tree), GFP_KERNEL);

	if (!tree)
		return -ENOMEM;
	region->tree = tree;
	tree->top = sbx_block_alloc(GFP_KERNEL | __GFP_ZERO);
	tree->old_top = sbx_block_alloc(GFP_KERNEL);
	return tree->top && tree->old_top ? 0 : -ENOMEM;
}

void sbx_tree_free_region(struct sbx_region *region)
{
	if (!region->tree)
		return;
	kfree(region->tree->old_top);
	kfree(region->tree->top);
	kfree(region->tree);
}

int sbx_tree_load_root(struct sbx_meta *meta, const struct sbx_disk_pointer *root)
{
	struct sbx_link link;

	meta->tree->root_pointer = *root;
	link = sbx_root_link(meta);
	return sbx_block_read(sbx_blocks_of(meta), &link, meta->tree->root);
}

int sbx_tree_read_state(struct sbx_meta *meta, unsigned int block, void *data)
{
	struct sbx_link link = sbx_state_link(meta, block);

	return sbx_block_read(sbx_blocks_of(meta), &link, data);
}

int sbx_tree_load_top(struct sbx_region *region)
{
	struct sbx_link link = sbx_top_link(region);
	int r;

	r = sbx_block_read(sbx_blocks_of(region->meta), &link, region->tree->top);
	if (r)
		return r;
	region->tree->highest = region->tree->top->child[SBX_TOP_TREE];
	return 0;
}

int sbx_tree_read_spares(struct sbx_region *region, unsigned int block, void *data)
{
	struct sbx_link link = sbx_spare_table_link(region, block);

	return sbx_block_read(sbx_blocks_of(region->meta), &link, data);
}

const struct sbx_disk_pointer *sbx_tree_highest(const struct sbx_region *region)
{
	return &region->tree->highest;
}

u64 sbx_tree_generation(const struct sbx_meta *meta)
{
	return meta->tree->generation;
}

int sbx_tree_read(struct sbx_meta *meta, const struct sbx_link *link, unsigned int offset,
		  void *out, unsigned int bytes, bool may_block)
{
	return sbx_cache_read(meta->tree->cache, may_block ? meta : NULL, link, offset, out, bytes);
}

int sbx_tree_descend(struct sbx_region *region, const struct sbx_disk_pointer *highest, u32 nugget,
		     unsigned int level, struct sbx_link *link, bool may_block)
{
	const struct sbx_region_layout *layout = &region->layout;
	unsigned int at = layout->depth;

	*link = (struct sbx_link){ sbx_node_site(layout, layout->level_start[at]), *highest };
	while (at > level) {
		u32 below = nugget >> (--at * SBX_FANOUT_SHIFT);
		struct sbx_disk_pointer child;
		int r;

		r = sbx_tree_read(region->meta, link, below % SBX_FANOUT * sizeof(child), &child,
				  sizeof(child), may_block);
		if (r)
			return r;
		link->pointer = child;
		link->site = at ? sbx_node_site(layout, layout->level_start[at] + below) :
				  sbx_leaf_site(layout, below, 0);
	}
	return 0;
}

void sbx_tree_drop_cache(struct sbx_meta *meta)
{
	sbx_cache_drop(meta->tree->cache);
}
