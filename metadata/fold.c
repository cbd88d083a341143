// SPDX-License-Identifier: GPL-2.0
/*
 * Folds the pending list into the tree, while writes and commits go on.
 *
 * The new tree is built in the slots that the old one does not use, a level at
 * a time, and nothing reads it until its commit is durable. It holds every
 * entry from before the fold began, and may hold later ones: those stay in the
 * list, and since entries set values outright, applying one twice is harmless.
 */

#include "core.h"
#include "lanes.h"

/* Nuggets that one hold of the lock may visit. */
#define SCAN_BATCH 256

struct scratch {
	struct sbx_disk_node *node;
	struct sbx_disk_node *index;
	void *leaf;
};

struct sbx_fold {
	struct sbx_lanes lanes;
	struct scratch scratch[SBX_LANES];
	struct sbx_region *region;
	unsigned int level;

	spinlock_t lock;	/* the next two */
	struct sbx_nugget *next;
	int error;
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

/* A leaf block that is gone for good counts as zeros, which mark its records lost. */
static int read_old_leaf(struct sbx_meta *meta, const struct sbx_link *link, void *data)
{
	int r;

	if (!sbx_cache_read(meta->cache, link, 0, data, SBX_BLOCK_SIZE, false))
		return 0;
	r = sbx_tree_insist(meta->config.drive, link, data);
	if (r != -EBADMSG)
		return r;
	DMERR_LIMIT("%s: a leaf block is lost; its flakes read as errors until rewritten",
		    meta->config.name);
	memset(data, 0, SBX_BLOCK_SIZE);
	return 0;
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
	*pointer = link.pointer;
	pointer->touched = 1;
	return r;
}

/* The number, within @level, of the node above the nugget. */
static u32 node_of(const struct sbx_nugget *nugget, unsigned int level)
{
	return (u64)nugget->index >> (level * SBX_FANOUT_SHIFT);
}

/*
 * Rewrites the node above the nuggets from @first up to @end. After it, @first
 * stands for them all in the fold's chain, and carries the node's pointer.
 */
static int fold_node(struct sbx_fold *fold, struct sbx_nugget *first, struct sbx_nugget *end,
		     const struct scratch *scratch)
{
	struct sbx_disk_node *node = scratch->node;
	struct sbx_region *region = fold->region;
	struct sbx_nugget *nugget;
	struct sbx_link link;
	unsigned int child;
	u64 used = 0;
	int r;

	r = sbx_region_descend(region, &region->tree, first->index, fold->level, &link, true) ?:
	    sbx_cache_read(region->meta->cache, &link, 0, node, SBX_BLOCK_SIZE, true);
	for (nugget = first; !r && nugget != end; nugget = nugget->fold_next) {
		child = node_of(nugget, fold->level - 1) % SBX_FANOUT;
		if (fold->level == 1)
			r = fold_nugget(region, nugget, &node->child[child], scratch);
		else
			node->child[child] = nugget->folded;
		cond_resched();
	}
	if (r)
		return r;

	for (child = 0; child < SBX_FANOUT; child++)
		if (node->child[child].used[0] || node->child[child].used[1])
			used |= BIT_ULL(child);
	link.pointer.used[0] = cpu_to_le64(used);
	r = renew(region->meta, &link, node);
	first->folded = link.pointer;
	first->fold_next = end;
	return r;
}

static void fold_lane(struct sbx_lanes *lanes, unsigned int lane)
{
	struct sbx_fold *fold = container_of(lanes, struct sbx_fold, lanes);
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

/* Calls @visit, under the lock, on each active nugget in order. It may free that nugget. */
static void scan(struct sbx_region *region,
		 void (*visit)(struct sbx_region *, struct sbx_nugget *, void *), void *context)
{
	struct sbx_nugget *nugget, *next;
	u32 index = 0;

	do {
		unsigned int budget = SCAN_BATCH;

		spin_lock(&region->meta->lock);
		for (nugget = sbx_nugget_from(region, index); nugget && budget--; nugget = next) {
			next = rb_entry_safe(rb_next(&nugget->node), struct sbx_nugget, node);
			index = nugget->index + 1;
			visit(region, nugget, context);
		}
		spin_unlock(&region->meta->lock);
		cond_resched();
	} while (nugget);
}

/* Only a fold frees a nugget that the list mentions, so the chain needs no references. */
static void enlist(struct sbx_region *region, struct sbx_nugget *nugget, void *context)
{
	struct sbx_nugget ***tail = context;

	if (nugget->listed <= region->meta->list.start)
		return;
	nugget->fold_next = NULL;
	**tail = nugget;
	*tail = &nugget->fold_next;
}

static void retire(struct sbx_region *region, struct sbx_nugget *nugget, void *context)
{
	sbx_nugget_retire(region, nugget);
}

static unsigned int lanes_for(const struct sbx_nugget *nugget, unsigned int level)
{
	unsigned int nodes = 1;

	for (; nugget->fold_next && nodes < SBX_LANES; nugget = nugget->fold_next)
		nodes += node_of(nugget, level) != node_of(nugget->fold_next, level);
	return nodes;
}

/* Returns 1 if the region's top block has changed. */
static int fold_tree(struct sbx_fold *fold, struct sbx_region *region)
{
	struct sbx_nugget *first = NULL, **tail = &first;

	scan(region, enlist, &tail);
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
	region->top->child[SBX_TOP_TREE] = first->folded;
	return 1;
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

static int fold_region(struct sbx_meta *meta, struct sbx_region *region)
{
	struct sbx_link link = sbx_top_link(region);
	int r = fold_tree(meta->fold, region);
	u64 dirty;

	if (r < 0)
		return r;
	spin_lock(&meta->lock);
	dirty = region->spares.dirty;
	region->spares.dirty = 0;
	spin_unlock(&meta->lock);
	if (!r && !dirty)
		return 0;

	for (r = 0; !r && dirty; dirty &= dirty - 1)
		r = fold_spare_block(region, __ffs64(dirty), meta->fold->scratch[0].leaf);
	r = r ?: sbx_tree_write(meta->config.drive, &link, region->top);
	meta->root->child[SBX_ROOT_REGIONS + region->index] = link.pointer;
	return r;
}

static int fold_state_block(struct sbx_meta *meta, unsigned int block)
{
	struct sbx_link link = sbx_state_link(meta, block);
	void *data = meta->fold->scratch[0].leaf;
	bool dirty;
	int r;

	spin_lock(&meta->lock);
	dirty = __test_and_clear_bit(block, &meta->state_dirty);
	if (dirty)
		memcpy(data, (u8 *)meta->state + block * SBX_BLOCK_SIZE, SBX_BLOCK_SIZE);
	spin_unlock(&meta->lock);

	r = dirty ? sbx_tree_write(meta->config.drive, &link, data) : 0;
	meta->root->child[block] = link.pointer;
	return r;
}

static int write_new_tree(struct sbx_meta *meta)
{
	struct sbx_link link = sbx_root_link(meta);
	unsigned int i;
	int r = 0;

	for (i = 0; !r && i < SBX_MAX_REGIONS; i++) {
		if (meta->regions[i])
			r = fold_region(meta, meta->regions[i]);
		else
			memset(&meta->root->child[SBX_ROOT_REGIONS + i], 0, sizeof(link.pointer));
	}
	for (i = 0; !r && i < SBX_STATE_BLOCKS; i++)
		r = fold_state_block(meta, i);
	r = r ?: sbx_tree_write(meta->config.drive, &link, meta->root);
	meta->root_pointer = link.pointer;
	return r;
}

int sbx_fold_locked(struct sbx_meta *meta)
{
	unsigned int i;
	u64 folded;
	int r;

	lockdep_assert_held(&meta->fold_lock);
	spin_lock(&meta->lock);
	folded = meta->list.end;
	r = meta->failure ? -EIO : 0;
	spin_unlock(&meta->lock);

	r = r ?: write_new_tree(meta) ?: sbx_commit(meta, SBX_COMMIT_FOLD, folded);
	if (r) {
		sbx_meta_fail(meta, "fold_failed", r);
		return -EIO;
	}

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i)
		meta->regions[i]->tree = meta->regions[i]->top->child[SBX_TOP_TREE];
	meta->list.start = folded;
	meta->generation++;
	spin_unlock(&meta->lock);

	sbx_for_each_region(meta, i)
		scan(meta->regions[i], retire, NULL);

	spin_lock(&meta->lock);
	sbx_wake(&meta->for_room);
	spin_unlock(&meta->lock);
	return 0;
}

int sbx_meta_fold(struct sbx_meta *meta)
{
	int r;

	mutex_lock(&meta->fold_lock);
	r = sbx_fold_locked(meta);
	mutex_unlock(&meta->fold_lock);
	return r;
}

static void fold_work(struct work_struct *work)
{
	struct sbx_meta *meta = container_of(work, struct sbx_meta, fold_work);
	bool due;

	mutex_lock(&meta->fold_lock);
	spin_lock(&meta->lock);
	/* Each change during a fold asks for another. */
	due = sbx_fold_is_due(meta);
	if (due && meta->list.start == meta->list.end) {
		sbx_wake(&meta->for_room);
		due = false;
	}
	spin_unlock(&meta->lock);
	if (due)
		sbx_fold_locked(meta);
	mutex_unlock(&meta->fold_lock);
}

int sbx_fold_init(struct sbx_meta *meta)
{
	struct sbx_fold *fold;
	unsigned int i;

	mutex_init(&meta->fold_lock);
	INIT_WORK(&meta->fold_work, fold_work);
	if (meta->config.read_only)
		return 0;

	fold = kzalloc(sizeof(*fold), GFP_KERNEL);
	meta->fold = fold;
	if (!fold)
		return -ENOMEM;
	spin_lock_init(&fold->lock);
	sbx_lanes_init(&fold->lanes, meta->queue, fold_lane);
	for (i = 0; i < SBX_LANES; i++) {
		struct scratch *scratch = &fold->scratch[i];

		scratch->node = sbx_block_alloc(GFP_KERNEL);
		scratch->index = sbx_block_alloc(GFP_KERNEL);
		scratch->leaf = sbx_block_alloc(GFP_KERNEL);
		if (!scratch->node || !scratch->index || !scratch->leaf)
			return -ENOMEM;
	}
	return 0;
}

void sbx_fold_exit(struct sbx_meta *meta)
{
	unsigned int i;

	for (i = 0; meta->fold && i < SBX_LANES; i++) {
		kfree(meta->fold->scratch[i].node);
		kfree(meta->fold->scratch[i].index);
		kfree(meta->fold->scratch[i].leaf);
	}
	kfree(meta->fold);
}
