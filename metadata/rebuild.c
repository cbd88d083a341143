// SPDX-License-Identifier: GPL-2.0
/*
 * Builds a fold's new tree, a level at a time, in the slots that the old one does
 * not use. A nugget whose old leaf or node cannot be read stays as the old tree
 * has it: the error may pass, and its other flakes depend on that block.
 */

#include "core.h"
#include "lanes.h"

/* Not an error: the nugget stays out of this fold. */
#define STAYS 1

struct scratch {
	struct sbx_disk_node *node;
	struct sbx_disk_node *index;
	void *leaf;
};

struct sbx_rebuild {
	struct sbx_lanes lanes;
	struct scratch scratch[SBX_LANES];
	struct sbx_region *region;
	unsigned int level;

	struct sbx_disk_node *old_root;
	struct sbx_disk_pointer old_root_pointer;
	unsigned long state_blocks;	/* that it has written */

	spinlock_t lock;	/* all below */
	struct sbx_nugget *next;
	int error;
	bool some_stay;
};

/* Writes a block, and keeps it cached if its predecessor was. */
static int renew(struct sbx_meta *meta, struct sbx_link *link, void *data)
{
	bool was_cached = sbx_cache_holds(meta->cache, link->pointer.hash);
	struct sbx_disk_pointer old = link->pointer;
	int r = sbx_tree_write(meta->config.drive, link, data);

	if (!r && was_cached && !sbx_pointer_is_null(&link->pointer)) {
		/* Lookups walk the old nodes until the fold ends, but seldom need an old leaf. */
		if (link->area->copies == 1)
			sbx_cache_demote(meta->cache, old.hash);
		sbx_cache_offer(meta->cache, link->pointer.hash, data);
	}
	return r;
}

static int read_old_leaf(struct sbx_meta *meta, const struct sbx_link *link, void *data)
{
	if (!sbx_cache_read(meta->cache, link, 0, data, SBX_BLOCK_SIZE, false))
		return 0;
	return sbx_tree_read(meta->config.drive, link, data) ? STAYS : 0;
}

/* One block of a nugget's leaf: its records, or some flakes' expansion bytes. */
struct leaf_part {
	struct sbx_region *region;
	const struct sbx_nugget *nugget;
	unsigned int first;
	unsigned int count;
	bool is_records;

	struct sbx_mask written;
	struct sbx_mask unlisted;	/* written, and known to the old block alone */
	bool changed;
	bool committed;			/* a durable commit holds all that the list has for it */
};

/* Surveys what the list has for the block, and with @data, copies that in. */
static void gather(struct leaf_part *part, void *data)
{
	struct sbx_meta *meta = part->region->meta;
	struct sbx_search search;
	unsigned int flake;

	spin_lock(&meta->lock);
	part->written = sbx_mask_and(part->nugget->now.written,
				     sbx_mask_range(part->first, part->count));
	sbx_search_start(&search, &part->nugget->chain, part->written);
	while (sbx_search_next(&meta->list, &search)) {
		if (!part->is_records && !search.expansion)
			continue;
		part->changed = true;
		if (data && part->is_records)
			sbx_search_records(&meta->list, &search, data);
		else if (data)
			for (flake = 0; sbx_mask_seek(search.found, &flake); flake++)
				sbx_search_expansion(&meta->list, &search, flake,
						     data + (flake - part->first) *
							    part->region->expansion);
	}
	part->unlisted = search.wanted;
	part->committed = part->nugget->listed <= meta->list.durable;
	spin_unlock(&meta->lock);
}

/* Clears the records of unwritten flakes. Gives the others' one crypt, or 0. */
static u8 tidy_records(struct sbx_disk_record *records, struct sbx_mask written)
{
	unsigned int flake;
	u64 crypts = 0;

	for (flake = 0; flake < SBX_MAX_FLAKES; flake++) {
		if (sbx_mask_test(written, flake))
			crypts |= BIT_ULL(sbx_record_crypt(&records[flake]));
		else
			memset(&records[flake], 0, sizeof(*records));
	}
	return hweight64(crypts) == 1 ? __ffs64(crypts) : 0;
}

static int fold_part(struct leaf_part *part, struct sbx_link *link, void *data, u8 *crypt)
{
	struct sbx_meta *meta = part->region->meta;
	int r = 0;

	gather(part, NULL);
	if (!part->changed)
		return 0;
	if (sbx_mask_any(part->unlisted))
		r = read_old_leaf(meta, link, data);
	else
		memset(data, 0, SBX_BLOCK_SIZE);
	if (r)
		return r;

	/* Whatever was written since the survey is in the list too. */
	gather(part, data);
	if (part->is_records) {
		u8 uniform = tidy_records(data, part->written);

		*crypt = *crypt ?: uniform;
	}
	return renew(meta, link, data);
}

static int fold_wide_leaf(struct leaf_part *records, struct sbx_link *link,
			  const struct scratch *scratch)
{
	const struct sbx_region_layout *layout = &records->region->layout;
	struct sbx_meta *meta = records->region->meta;
	unsigned int child;
	int r;

	gather(records, NULL);
	if (!records->changed)
		return 0;
	r = read_old_leaf(meta, link, scratch->index);
	/* With no index, either slot of a block may be in use, unless no commit needs any. */
	if (r && records->committed && !sbx_mask_any(records->unlisted)) {
		memset(scratch->index, 0, SBX_BLOCK_SIZE);
		r = 0;
	}

	for (child = 0; !r && child < layout->leaf_blocks - 1; child++) {
		struct sbx_link below = { link->area, link->index + 1 + child,
					  scratch->index->child[child] };
		struct leaf_part part = *records;

		if (child != SBX_INDEX_RECORDS) {
			part.count = layout->expansions_per_block;
			part.first = (child - SBX_INDEX_EXPANSION) * part.count;
			part.is_records = false;
			part.changed = false;
		}
		r = fold_part(&part, &below, scratch->leaf, &link->pointer.crypt);
		scratch->index->child[child] = below.pointer;
	}
	return r ?: renew(meta, link, scratch->index);
}

/* Only the old leaf says which crypts still count those flakes. */
static bool has_uncounted(struct sbx_meta *meta, const struct sbx_nugget *nugget)
{
	bool has;

	spin_lock(&meta->lock);
	has = sbx_mask_any(nugget->uncounted);
	spin_unlock(&meta->lock);
	return has;
}

static int fold_nugget(struct sbx_region *region, const struct sbx_nugget *nugget,
		       struct sbx_disk_pointer *pointer, const struct scratch *scratch)
{
	struct sbx_link link = { &region->layout.leaves,
				 (u64)nugget->index * region->layout.leaf_blocks, *pointer };
	struct leaf_part records = {
		.region = region, .nugget = nugget, .count = SBX_MAX_FLAKES, .is_records = true,
	};
	struct sbx_meta *meta = region->meta;
	bool empty;
	int r = 0;

	if (has_uncounted(meta, nugget))
		return STAYS;
	spin_lock(&meta->lock);
	link.pointer.home = sbx_nugget_disk_home(nugget);
	link.pointer.crypt = nugget->now.crypt;
	sbx_mask_to_disk(link.pointer.used, nugget->now.written);
	empty = !sbx_mask_any(nugget->now.written);
	spin_unlock(&meta->lock);

	if (empty)
		link.pointer = (struct sbx_disk_pointer){ .home = link.pointer.home };
	else if (region->expansion)
		r = fold_wide_leaf(&records, &link, scratch);
	else
		r = fold_part(&records, &link, scratch->leaf, &link.pointer.crypt);
	if (r)
		return r;
	if (has_uncounted(meta, nugget))
		return STAYS;
	*pointer = link.pointer;
	pointer->touched = 1;
	return 0;
}

/* The number, within @level, of the node above the nugget. */
static u32 node_of(const struct sbx_nugget *nugget, unsigned int level)
{
	return (u64)nugget->index >> (level * SBX_FANOUT_SHIFT);
}

static void leave_out(struct sbx_rebuild *fold, struct sbx_nugget *nugget)
{
	nugget->stays = true;
	spin_lock(&fold->lock);
	fold->some_stay = true;
	spin_unlock(&fold->lock);
}

static int fold_children(struct sbx_rebuild *fold, struct sbx_nugget *first, struct sbx_nugget *end,
			 const struct scratch *scratch)
{
	struct sbx_nugget *nugget;
	int r = 0;

	for (nugget = first; r >= 0 && nugget != end; nugget = nugget->fold_next) {
		struct sbx_disk_pointer *child =
			&scratch->node->child[node_of(nugget, fold->level - 1) % SBX_FANOUT];

		if (fold->level == 1)
			r = fold_nugget(fold->region, nugget, child, scratch);
		else if (nugget->has_folded)
			*child = nugget->folded;
		if (r == STAYS)
			leave_out(fold, nugget);
		cond_resched();
	}
	return min(r, 0);
}

/* Above level 1 the node has been read before, so a failure is new, and ends the fold. */
static int skip_node(struct sbx_rebuild *fold, struct sbx_nugget *first, struct sbx_nugget *end)
{
	for (; first != end; first = first->fold_next) {
		if (first->has_folded)
			return -EIO;
		if (fold->level == 1)
			leave_out(fold, first);
	}
	return 0;
}

/*
 * Rewrites the node above the nuggets from @first up to @end. After it, @first
 * stands for them all in the fold's chain, and carries the node's pointer.
 */
static int fold_node(struct sbx_rebuild *fold, struct sbx_nugget *first, struct sbx_nugget *end,
		     const struct scratch *scratch)
{
	struct sbx_disk_node *node = scratch->node;
	struct sbx_region *region = fold->region;
	struct sbx_link link;
	unsigned int child;
	u64 used = 0;
	int r;

	if (sbx_region_descend(region, &region->tree, first->index, fold->level, &link, true) ||
	    sbx_cache_read(region->meta->cache, &link, 0, node, SBX_BLOCK_SIZE, true)) {
		r = skip_node(fold, first, end);
		first->fold_next = end;
		return r;
	}
	r = fold_children(fold, first, end, scratch);
	if (r)
		return r;

	for (child = 0; child < SBX_FANOUT; child++)
		if (node->child[child].used[0] || node->child[child].used[1])
			used |= BIT_ULL(child);
	link.pointer.used[0] = cpu_to_le64(used);
	r = renew(region->meta, &link, node);
	first->folded = link.pointer;
	first->has_folded = true;
	first->fold_next = end;
	return r;
}

static void fold_lane(struct sbx_lanes *lanes, unsigned int lane)
{
	struct sbx_rebuild *fold = container_of(lanes, struct sbx_rebuild, lanes);
	struct sbx_nugget *first, *end;
	int r = 0;

	for (;;) {
		spin_lock(&fold->lock);
		fold->error = fold->error ?: r;
		first = fold->error ? NULL : fold->next;
		end = first;
		while (end && node_of(end, fold->level) == node_of(first, fold->level))
			end = end->fold_next;
		fold->next = end;
		spin_unlock(&fold->lock);
		if (!first)
			return;
		r = fold_node(fold, first, end, &fold->scratch[lane]);
	}
}

/* Only a fold frees a nugget that the list mentions, so the chain needs no references. */
static bool enlist(struct sbx_region *region, struct sbx_nugget *nugget, void *context)
{
	struct sbx_nugget ***tail = context;

	if (nugget->listed > region->meta->list.start) {
		nugget->stays = false;
		nugget->has_folded = false;
		nugget->fold_next = NULL;
		**tail = nugget;
		*tail = &nugget->fold_next;
	}
	return false;
}

static unsigned int lanes_for(const struct sbx_nugget *nugget, unsigned int level)
{
	unsigned int nodes = 1;

	for (; nugget->fold_next && nodes < SBX_LANES; nugget = nugget->fold_next)
		nodes += node_of(nugget, level) != node_of(nugget->fold_next, level);
	return nodes;
}

/* Returns 1 if the region's top block has changed. */
static int fold_tree(struct sbx_rebuild *fold, struct sbx_region *region)
{
	struct sbx_nugget *first = NULL, **tail = &first;
	u32 index = 0;

	sbx_nugget_scan(region, &index, enlist, &tail);
	if (!first)
		return 0;
	fold->region = region;
	fold->error = 0;
	for (fold->level = 1; fold->level <= region->layout.depth; fold->level++) {
		fold->next = first;
		sbx_lanes_run(&fold->lanes, lanes_for(first, fold->level));
		if (fold->error)
			return fold->error;
	}
	if (first->has_folded)
		region->top->child[SBX_TOP_TREE] = first->folded;
	return first->has_folded;
}

static int fold_spare_block(struct sbx_region *region, unsigned int block,
			    struct sbx_disk_spare *entries)
{
	u32 first = block * SBX_SPARES_PER_BLOCK, i;
	struct sbx_link link = sbx_spare_table_link(region, block);
	struct sbx_meta *meta = region->meta;
	int r;

	memset(entries, 0, SBX_BLOCK_SIZE);
	spin_lock(&meta->lock);
	for (i = 0; i < SBX_SPARES_PER_BLOCK && first + i < region->spares.count; i++)
		sbx_spare_encode(&region->spares, first + i, &entries[i]);
	spin_unlock(&meta->lock);

	r = sbx_tree_write(meta->config.drive, &link, entries);
	region->top->child[SBX_TOP_SPARES + block] = link.pointer;
	return r;
}

static int fold_region(struct sbx_rebuild *fold, struct sbx_region *region)
{
	struct sbx_link link = sbx_top_link(region);
	struct sbx_meta *meta = region->meta;
	int r = fold_tree(fold, region);
	u64 dirty;

	if (r < 0)
		return r;
	spin_lock(&meta->lock);
	dirty = region->spares.dirty;
	region->spares.dirty = 0;
	spin_unlock(&meta->lock);
	region->folded_spare_blocks = dirty;
	if (!r && !dirty)
		return 0;

	for (r = 0; !r && dirty; dirty &= dirty - 1)
		r = fold_spare_block(region, __ffs64(dirty), fold->scratch[0].leaf);
	r = r ?: sbx_tree_write(meta->config.drive, &link, region->top);
	meta->root->child[SBX_ROOT_REGIONS + region->index] = link.pointer;
	return r;
}

static int fold_state_block(struct sbx_meta *meta, struct sbx_rebuild *fold, unsigned int block)
{
	struct sbx_link link = sbx_state_link(meta, block);
	void *data = fold->scratch[0].leaf;
	bool dirty;
	int r;

	spin_lock(&meta->lock);
	dirty = __test_and_clear_bit(block, &meta->state_dirty);
	if (dirty)
		memcpy(data, (u8 *)meta->state + block * SBX_BLOCK_SIZE, SBX_BLOCK_SIZE);
	spin_unlock(&meta->lock);

	fold->state_blocks |= dirty ? BIT(block) : 0;
	r = dirty ? sbx_tree_write(meta->config.drive, &link, data) : 0;
	meta->root->child[block] = link.pointer;
	return r;
}

static void remember_old_blocks(struct sbx_meta *meta, struct sbx_rebuild *fold)
{
	unsigned int i;

	*fold->old_root = *meta->root;
	fold->old_root_pointer = meta->root_pointer;
	fold->state_blocks = 0;
	sbx_for_each_region(meta, i) {
		*meta->regions[i]->old_top = *meta->regions[i]->top;
		meta->regions[i]->folded_spare_blocks = 0;
	}
}

int sbx_rebuild_tree(struct sbx_meta *meta, struct sbx_rebuild *fold)
{
	struct sbx_link link = sbx_root_link(meta);
	unsigned int i;
	int r = 0;

	remember_old_blocks(meta, fold);
	fold->some_stay = false;
	for (i = 0; !r && i < SBX_MAX_REGIONS; i++) {
		if (meta->regions[i])
			r = fold_region(fold, meta->regions[i]);
		else
			memset(&meta->root->child[SBX_ROOT_REGIONS + i], 0, sizeof(link.pointer));
	}
	for (i = 0; !r && i < SBX_STATE_BLOCKS; i++)
		r = fold_state_block(meta, fold, i);
	r = r ?: sbx_tree_write(meta->config.drive, &link, meta->root);
	meta->root_pointer = link.pointer;
	return r ?: fold->some_stay;
}

void sbx_rebuild_undo(struct sbx_meta *meta, struct sbx_rebuild *fold)
{
	unsigned int i;

	*meta->root = *fold->old_root;
	meta->root_pointer = fold->old_root_pointer;
	sbx_for_each_region(meta, i)
		memcpy(meta->regions[i]->top, meta->regions[i]->old_top, SBX_BLOCK_SIZE);

	spin_lock(&meta->lock);
	meta->state_dirty |= fold->state_blocks;
	sbx_for_each_region(meta, i)
		meta->regions[i]->spares.dirty |= meta->regions[i]->folded_spare_blocks;
	spin_unlock(&meta->lock);
}

struct sbx_rebuild *sbx_rebuild_create(struct sbx_meta *meta)
{
	struct sbx_rebuild *fold = kzalloc(sizeof(*fold), GFP_KERNEL);
	unsigned int i;

	if (!fold)
		return NULL;
	spin_lock_init(&fold->lock);
	sbx_lanes_init(&fold->lanes, meta->queue, fold_lane);
	fold->old_root = sbx_block_alloc(GFP_KERNEL);
	if (!fold->old_root)
		goto fail;
	for (i = 0; i < SBX_LANES; i++) {
		struct scratch *scratch = &fold->scratch[i];

		scratch->node = sbx_block_alloc(GFP_KERNEL);
		scratch->index = sbx_block_alloc(GFP_KERNEL);
		scratch->leaf = sbx_block_alloc(GFP_KERNEL);
		if (!scratch->node || !scratch->index || !scratch->leaf)
			goto fail;
	}
	return fold;

fail:
	sbx_rebuild_destroy(fold);
	return NULL;
}

void sbx_rebuild_destroy(struct sbx_rebuild *fold)
{
	unsigned int i;

	if (!fold)
		return;
	for (i = 0; i < SBX_LANES; i++) {
		kfree(fold->scratch[i].node);
		kfree(fold->scratch[i].index);
		kfree(fold->scratch[i].leaf);
	}
	kfree(fold->old_root);
	kfree(fold);
}
