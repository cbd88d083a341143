/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of tree/ share. tree.h says which lock protects what. */
#ifndef SBX_TREE_INTERNAL_H
#define SBX_TREE_INTERNAL_H

#include "tree.h"

struct sbx_tree {
	struct sbx_cache *cache;	/* changes only while stopped */
	sbx_substitute_hook *substitute;
	u64 generation;

	/* While there is a draft, the first of each pair is the draft's. */
	bool drafting;
	struct sbx_disk_node *root;
	struct sbx_disk_node *old_root;
	struct sbx_disk_pointer root_pointer;
	struct sbx_disk_pointer old_root_pointer;
};

struct sbx_region_tree {
	struct sbx_disk_node *top;
	struct sbx_disk_node *old_top;
	struct sbx_disk_pointer highest;	/* never the draft's */
};

static inline struct sbx_link sbx_root_link(const struct sbx_meta *meta)
{
	return (struct sbx_link){ sbx_state_site(&meta->config.super->head, 0),
				  meta->tree->root_pointer };
}

static inline struct sbx_link sbx_state_link(const struct sbx_meta *meta, unsigned int block)
{
	return (struct sbx_link){ sbx_state_site(&meta->config.super->head, 1 + block),
				  meta->tree->root->child[block] };
}

static inline struct sbx_link sbx_top_link(const struct sbx_region *region)
{
	const struct sbx_disk_node *root = region->meta->tree->root;

	return (struct sbx_link){ sbx_node_site(&region->layout, 0),
				  root->child[SBX_ROOT_REGIONS + region->index] };
}

static inline struct sbx_link sbx_spare_table_link(const struct sbx_region *region,
						   unsigned int block)
{
	return (struct sbx_link){ sbx_node_site(&region->layout, 1 + block),
				  region->tree->top->child[SBX_TOP_SPARES + block] };
}

/* block.c. Where copy 0 is. */
u64 sbx_block_address(const struct sbx_link *link);
/* These sleep, take no lock and bypass the cache. */
int sbx_block_read(struct sbx_blocks blocks, const struct sbx_link *link, void *data);
/* Reads every copy, and gives how many are bad, or an error if all are. */
int sbx_block_check(struct sbx_blocks blocks, const struct sbx_link *link, void *data);
/* Writes to the slot that the pointer does not name, then sets its hash and slot. */
int sbx_block_write(struct sbx_meta *meta, struct sbx_link *link, void *data);

#endif
