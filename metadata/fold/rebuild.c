// SPDX-License-Identifier: GPL-2.0
/*
 * Builds a fold's new tree, a level at a time, with a node to each worker. A nugget
 * whose old leaf or node cannot be read stays as the old tree has it: the error may
 * pass, and its other flakes depend on that block.
 */

#include "internal.h"

struct sbx_rebuild {
	struct sbx_meta *meta;
	struct sbx_workers workers;
	struct sbx_fold_scratch scratch[SBX_WORKERS];
	struct sbx_region *region;
	unsigned int level;

	/* The dirty blocks that this fold has taken on. */
	unsigned long state_blocks;
	u64 spare_blocks[SBX_MAX_REGIONS];

	spinlock_t lock;	/* all below */
	struct sbx_folding *next;
	int error;
	bool some_stay;
	struct sbx_region *lost_in;	/* a node that reads wrong is above this nugget */
	u32 lost_above;
};

/* The number, within @level, of the node above the nugget. */
static u32 node_of(const struct sbx_folding *folding, unsigned int level)
{
	return (u64)folding->nugget >> (level * SBX_FANOUT_SHIFT);
}

static void leave_out(struct sbx_rebuild *rebuild, struct sbx_folding *folding)
{
	folding->stays = true;
	spin_lock(&rebuild->lock);
	rebuild->some_stay = true;
	spin_unlock(&rebuild->lock);
}

static int fold_children(struct sbx_rebuild *rebuild, struct sbx_folding *first,
			 struct sbx_folding *end, const struct sbx_fold_scratch *scratch)
{
	struct sbx_folding *folding;

	for (folding = first; folding != end; folding = folding->next) {
		struct sbx_disk_pointer *child =
			&scratch->node->child[node_of(folding, rebuild->level - 1) % SBX_FANOUT];
		int r = 0;

		if (rebuild->level == 1)
			r = sbx_fold_nugget(rebuild->region, folding, child, scratch);
		else if (folding->has_pointer)
			*child = folding->pointer;
		if (r == SBX_STAYS)
			leave_out(rebuild, folding);
		else if (r)
			return r;
		cond_resched();
	}
	return 0;
}

/* Above level 1, a failure that costs a new child ends the fold. */
static int skip_node(struct sbx_rebuild *rebuild, struct sbx_folding *first,
		     struct sbx_folding *end, int error)
{
	struct sbx_folding *folding;

	for (folding = first; folding != end; folding = folding->next) {
		if (folding->has_pointer)
			return -EIO;
		if (rebuild->level == 1)
			leave_out(rebuild, folding);
	}
	first->next = end;
	if (error == -EBADMSG) {
		spin_lock(&rebuild->lock);
		rebuild->lost_in = rebuild->region;
		rebuild->lost_above = first->nugget;
		spin_unlock(&rebuild->lock);
	}
	return 0;
}

/*
 * Rewrites the node above the nuggets from @first up to @end. After it, @first
 * stands for them all in the fold's chain, and carries the node's pointer.
 */
static int fold_node(struct sbx_rebuild *rebuild, struct sbx_folding *first,
		     struct sbx_folding *end, const struct sbx_fold_scratch *scratch)
{
	struct sbx_region *region = rebuild->region;
	struct sbx_disk_node *node = scratch->node;
	struct sbx_link link;
	unsigned int child;
	u64 used = 0;
	int r;

	r = sbx_tree_descend(region, sbx_tree_highest(region), first->nugget, rebuild->level, &link,
			     true);
	if (!r)
		r = sbx_tree_read(rebuild->meta, &link, 0, node, SBX_BLOCK_SIZE, true);
	if (r)
		return skip_node(rebuild, first, end, r);
	r = fold_children(rebuild, first, end, scratch);
	if (r)
		return r;

	for (child = 0; child < SBX_FANOUT; child++)
		if (node->child[child].used[0] || node->child[child].used[1])
			used |= BIT_ULL(child);
	link.pointer.used[0] = cpu_to_le64(used);
	link.pointer.used[1] = 0;
	r = sbx_draft_write(rebuild->meta, &link, node);
	if (r == -SBX_EREFUSED)
		return skip_node(rebuild, first, end, r);
	first->pointer = link.pointer;
	first->has_pointer = true;
	first->next = end;
	return r;
}

static void fold_worker(struct sbx_workers *workers, unsigned int worker)
{
	struct sbx_rebuild *rebuild = container_of(workers, struct sbx_rebuild, workers);
	struct sbx_folding *first, *end;
	int r = 0;

	for (;;) {
		spin_lock(&rebuild->lock);
		if (!rebuild->error)
			rebuild->error = r;
		first = rebuild->error ? NULL : rebuild->next;
		end = first;
		while (end && node_of(end, rebuild->level) == node_of(first, rebuild->level))
			end = end->next;
		rebuild->next = end;
		spin_unlock(&rebuild->lock);
		if (!first)
			return;
		r = fold_node(rebuild, first, end, &rebuild->scratch[worker]);
	}
}

static unsigned int workers_for(const struct sbx_folding *folding, unsigned int level)
{
	unsigned int nodes = 1;

	for (; folding->next && nodes < SBX_WORKERS; folding = folding->next)
		nodes += node_of(folding, level) != node_of(folding->next, level);
	return nodes;
}

/* Returns 1 if the region's top block has changed. */
static int fold_levels(struct sbx_rebuild *rebuild, struct sbx_region *region)
{
	struct sbx_folding *first = sbx_folding_chain(region);

	if (!first)
		return 0;
	rebuild->region = region;
	rebuild->error = 0;
	for (rebuild->level = 1; rebuild->level <= region->layout.depth; rebuild->level++) {
		rebuild->next = first;
		sbx_workers_run(&rebuild->workers, rebuild->meta->config.drive,
				workers_for(first, rebuild->level));
		if (rebuild->error)
			return rebuild->error;
	}
	if (first->has_pointer)
		sbx_draft_set_highest(region, &first->pointer);
	return first->has_pointer;
}

static int fold_region(struct sbx_rebuild *rebuild, struct sbx_region *region)
{
	void *data = rebuild->scratch[0].leaf;
	u64 dirty;
	int r;

	r = fold_levels(rebuild, region);
	if (r < 0)
		return r;
	dirty = sbx_spare_table_take_dirty(region);
	rebuild->spare_blocks[region->index] = dirty;
	if (!r && !dirty)
		return 0;

	for (; dirty; dirty &= dirty - 1) {
		sbx_spare_table_encode(region, __ffs64(dirty), data);
		r = sbx_draft_write_spares(region, __ffs64(dirty), data);
		if (r)
			return r;
	}
	return sbx_draft_write_top(region);
}

static int fold_state(struct sbx_rebuild *rebuild)
{
	void *data = rebuild->scratch[0].leaf;
	unsigned int block;
	int r;

	for (block = 0; block < SBX_STATE_BLOCKS; block++) {
		if (!sbx_state_take_dirty(rebuild->meta, block, data))
			continue;
		rebuild->state_blocks |= BIT(block);
		r = sbx_draft_write_state(rebuild->meta, block, data);
		if (r)
			return r;
	}
	return 0;
}

int sbx_rebuild_tree(struct sbx_rebuild *rebuild, struct sbx_disk_pointer *root)
{
	struct sbx_meta *meta = rebuild->meta;
	unsigned int i;
	int r;

	rebuild->state_blocks = 0;
	memset(rebuild->spare_blocks, 0, sizeof(rebuild->spare_blocks));
	rebuild->some_stay = false;
	rebuild->lost_in = NULL;

	sbx_for_each_region(meta, i) {
		r = fold_region(rebuild, meta->regions[i]);
		if (r)
			return r;
	}
	r = fold_state(rebuild);
	if (r)
		return r;
	r = sbx_draft_write_root(meta, root);
	if (r)
		return r;
	return rebuild->some_stay ? SBX_STAYS : 0;
}

struct sbx_region *sbx_rebuild_take_lost(struct sbx_rebuild *rebuild, u32 *nugget)
{
	struct sbx_region *region = rebuild->lost_in;

	rebuild->lost_in = NULL;
	*nugget = rebuild->lost_above;
	return region;
}

void *sbx_rebuild_scratch(struct sbx_rebuild *rebuild)
{
	return rebuild->scratch[0].node;
}

void sbx_rebuild_undo(struct sbx_rebuild *rebuild)
{
	struct sbx_meta *meta = rebuild->meta;
	unsigned int i;

	sbx_draft_drop(meta);
	sbx_state_mark_dirty(meta, rebuild->state_blocks);
	sbx_for_each_region(meta, i)
		sbx_spare_table_mark_dirty(meta->regions[i], rebuild->spare_blocks[i]);
}

struct sbx_rebuild *sbx_rebuild_create(struct sbx_meta *meta)
{
	struct sbx_rebuild *rebuild = kzalloc(sizeof(*rebuild), GFP_KERNEL);
	unsigned int i;

	if (!rebuild)
		return NULL;
	rebuild->meta = meta;
	spin_lock_init(&rebuild->lock);
	sbx_workers_init(&rebuild->workers, fold_worker);
	for (i = 0; i < SBX_WORKERS; i++) {
		struct sbx_fold_scratch *scratch = &rebuild->scratch[i];

		scratch->node = sbx_block_alloc(GFP_KERNEL);
		scratch->index = sbx_block_alloc(GFP_KERNEL);
		scratch->leaf = sbx_block_alloc(GFP_KERNEL);
		if (!scratch->node || !scratch->index || !scratch->leaf) {
			sbx_rebuild_destroy(rebuild);
			return NULL;
		}
	}
	return rebuild;
}

void sbx_rebuild_destroy(struct sbx_rebuild *rebuild)
{
	unsigned int i;

	if (!rebuild)
		return;
	for (i = 0; i < SBX_WORKERS; i++) {
		kfree(rebuild->scratch[i].node);
		kfree(rebuild->scratch[i].index);
		kfree(rebuild->scratch[i].leaf);
	}
	kfree(rebuild);
}
