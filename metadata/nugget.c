// SPDX-License-Identifier: GPL-2.0
/* The nuggets that are active in memory, and which of their places are guarded. */

#include "core.h"

/* With no free memory, a fold comes after this many nuggets have changed. */
#define RESERVED_NUGGETS 512

static struct kmem_cache *nugget_slab;

int sbx_meta_module_init(void)
{
	nugget_slab = KMEM_CACHE(sbx_nugget, 0);
	return nugget_slab ? 0 : -ENOMEM;
}

void sbx_meta_module_exit(void)
{
	kmem_cache_destroy(nugget_slab);
}

int sbx_nugget_pool_init(struct sbx_meta *meta)
{
	return mempool_init_slab_pool(&meta->nugget_pool, RESERVED_NUGGETS, nugget_slab);
}

struct sbx_nugget *sbx_nugget_new(void)
{
	return kmem_cache_alloc(nugget_slab, GFP_KERNEL);
}

struct sbx_nugget *sbx_nugget_from(const struct sbx_region *region, u32 index)
{
	struct rb_node *node = region->active.rb_node;
	struct sbx_nugget *best = NULL;

	while (node) {
		struct sbx_nugget *nugget = rb_entry(node, struct sbx_nugget, node);

		if (nugget->index == index)
			return nugget;
		if (nugget->index > index)
			best = nugget;
		node = nugget->index > index ? node->rb_left : node->rb_right;
	}
	return best;
}

struct sbx_nugget *sbx_nugget_find(const struct sbx_region *region, u32 index)
{
	struct sbx_nugget *nugget = sbx_nugget_from(region, index);

	return nugget && nugget->index == index ? nugget : NULL;
}

static bool comes_before(struct rb_node *a, const struct rb_node *b)
{
	return rb_entry(a, struct sbx_nugget, node)->index <
	       rb_entry(b, struct sbx_nugget, node)->index;
}

void sbx_nugget_insert(struct sbx_region *region, struct sbx_nugget *nugget, u32 index)
{
	memset(nugget, 0, sizeof(*nugget));
	nugget->index = index;
	rb_add(&nugget->node, &region->active, comes_before);
}

void sbx_nugget_retire(struct sbx_region *region, struct sbx_nugget *nugget)
{
	if (nugget->users || nugget->listed > region->meta->list.start)
		return;
	rb_erase(&nugget->node, &region->active);
	mempool_free(nugget, &region->meta->nugget_pool);
}

void sbx_nugget_put(struct sbx_region *region, struct sbx_nugget *nugget)
{
	nugget->users--;
	sbx_nugget_retire(region, nugget);
}

int sbx_nugget_hold(struct sbx_region *region, u32 index, struct sbx_nugget **held,
		    struct sbx_waiter *waiter, bool may_block)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_summary summary;
	struct sbx_nugget *nugget;
	u64 generation = U64_MAX;
	int r;

	while (!(nugget = sbx_nugget_find(region, index))) {
		/* Only a fold moves a change out of sight, from memory into the tree. */
		if (generation == meta->generation) {
			nugget = mempool_alloc(&meta->nugget_pool, GFP_NOWAIT | __GFP_NOWARN);
			if (!nugget)
				return sbx_must_wait(meta, waiter, SBX_WAIT_FOLD);
			sbx_nugget_insert(region, nugget, index);
			nugget->now = summary;
			break;
		}
		spin_unlock(&meta->lock);
		r = sbx_summary_get(region, index, &summary, &generation, may_block);
		spin_lock(&meta->lock);
		if (r)
			return r;
	}
	nugget->users++;
	*held = nugget;
	return 0;
}

void sbx_nugget_places(struct sbx_region *region, struct sbx_nugget *nugget,
		       struct sbx_mask live[SBX_PLACES], struct sbx_mask guarded[SBX_PLACES])
{
	const struct sbx_spare *spare = sbx_spare_of(&region->spares, nugget->index);
	const struct sbx_meta *meta = region->meta;
	struct sbx_mask (*committed)[SBX_PLACES] = nugget->committed;
	unsigned int place;

	lockdep_assert_held(&meta->lock);
	live[SBX_AWAY] = spare ? sbx_mask_and(spare->away, nugget->now.written) : SBX_NO_FLAKES;
	live[SBX_HOME] = sbx_mask_minus(nugget->now.written, live[SBX_AWAY]);

	for (place = 0; place < SBX_PLACES; place++) {
		/* Every change comes through here first, so each commit since saw it as it is. */
		if (nugget->epoch != meta->epoch) {
			committed[1][place] = nugget->epoch + 1 == meta->epoch ?
					      committed[0][place] : live[place];
			committed[0][place] = live[place];
		}
		guarded[place] = committed[0][place];
		if (meta->durable + 1 < meta->epoch)
			guarded[place] = sbx_mask_or(guarded[place], committed[1][place]);
		/* A commit that is about to start must not have to wait for more writes. */
		if (meta->closing)
			guarded[place] = sbx_mask_or(guarded[place], live[place]);
	}
	nugget->epoch = meta->epoch;
}

int sbx_nugget_free_places(struct sbx_region *region, u32 index, struct sbx_places *places)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_mask all = sbx_all_flakes(meta);
	struct sbx_mask live[SBX_PLACES], guarded[SBX_PLACES] = {};
	struct sbx_nugget *nugget;
	unsigned int place;
	int r;

	r = sbx_nugget_lookup(region, index, all, places, NULL, true);
	if (r)
		return r;
	spin_lock(&meta->lock);
	nugget = sbx_nugget_find(region, index);
	if (nugget)
		sbx_nugget_places(region, nugget, live, guarded);
	r = meta->failure ? -EIO : 0;
	spin_unlock(&meta->lock);

	for (place = 0; place < SBX_PLACES; place++) {
		struct sbx_mask taken = sbx_mask_or(places->flakes[place], guarded[place]);

		places->flakes[place] = sbx_mask_minus(places->sector[place] ? all : taken, taken);
	}
	return r;
}

int sbx_spare_pin(struct sbx_region *region, u32 index, sector_t *sector, u32 *owner,
		  struct sbx_waiter *waiter)
{
	struct sbx_spare *spare = &region->spares.table[index];
	struct sbx_meta *meta = region->meta;
	int r = 0;

	spin_lock(&meta->lock);
	if (meta->failure)
		r = -EIO;
	else if (spare->owner != SBX_NO_OWNER)
		r = -EBUSY;
	else if (spare->freed > meta->durable)
		r = sbx_must_wait(meta, waiter, SBX_WAIT_COMMIT);
	else
		list_del(&spare->list);
	*sector = sbx_place_sector(region, spare->place);
	*owner = spare->owner;
	spin_unlock(&meta->lock);
	return r;
}

void sbx_spare_unpin(struct sbx_region *region, u32 index)
{
	struct sbx_meta *meta = region->meta;

	spin_lock(&meta->lock);
	list_add(&region->spares.table[index].list, &region->spares.free);
	sbx_wake(&meta->for_place);
	spin_unlock(&meta->lock);
}
