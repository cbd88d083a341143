// SPDX-License-Identifier: GPL-2.0
/* The nuggets that are active in memory, and which of their places recovery could return to. */

#include "internal.h"

/* With no free memory, a fold comes after this many nuggets have changed. */
#define RESERVED_NUGGETS 512
/* Nuggets that one hold of the lock may visit. */
#define SCAN_BATCH 256

static struct kmem_cache *nugget_slab;

int sbx_place_module_init(void)
{
	nugget_slab = KMEM_CACHE(sbx_nugget, 0);
	return nugget_slab ? 0 : -ENOMEM;
}

void sbx_place_module_exit(void)
{
	kmem_cache_destroy(nugget_slab);
}

int sbx_nugget_pool_init(struct sbx_placer *placer)
{
	return mempool_init_slab_pool(&placer->nugget_pool, RESERVED_NUGGETS, nugget_slab);
}

struct sbx_nugget *sbx_nugget_new(void)
{
	return kmem_cache_alloc(nugget_slab, GFP_KERNEL);
}

struct sbx_nugget *sbx_nugget_from(const struct sbx_region *region, u32 index)
{
	struct rb_node *node = region->places->active.rb_node;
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
	rb_add(&nugget->node, &region->places->active, comes_before);
}

void sbx_nugget_set(struct sbx_region *region, struct sbx_nugget *nugget,
		    const struct sbx_summary *summary)
{
	nugget->now = *summary;
	sbx_shuffle_decode(&nugget->shuffle, region, &summary->vacancies, summary->written);
}

void sbx_nugget_learn(struct sbx_region *region, struct sbx_nugget *nugget, struct sbx_mask known,
		      const u8 slots[SBX_MAX_FLAKES])
{
	const struct sbx_spare *spare = sbx_spare_of(sbx_spares_of(region), nugget->index);

	sbx_shuffle_learn(&nugget->shuffle, sbx_flakes_at_home(nugget, spare), known, slots);
	nugget->has_learnt = true;
}

/* @test may free the nugget, if it gives false. */
struct sbx_nugget *sbx_nugget_scan(struct sbx_region *region, u32 *index,
				   bool (*test)(struct sbx_region *, struct sbx_nugget *, void *),
				   void *context)
{
	struct sbx_nugget *nugget, *next;
	bool found = false;

	do {
		unsigned int budget = SCAN_BATCH;

		spin_lock(&region->meta->lock);
		for (nugget = sbx_nugget_from(region, *index); nugget && budget--; nugget = next) {
			next = rb_entry_safe(rb_next(&nugget->node), struct sbx_nugget, node);
			*index = nugget->index + 1;
			found = test(region, nugget, context);
			if (found)
				break;
		}
		spin_unlock(&region->meta->lock);
		cond_resched();
	} while (nugget && !found);
	return nugget;
}

void sbx_nugget_retire(struct sbx_region *region, struct sbx_nugget *nugget)
{
	if (nugget->users || nugget->listed > sbx_list_start(region->meta->list))
		return;
	rb_erase(&nugget->node, &region->places->active);
	mempool_free(nugget, &region->meta->placer->nugget_pool);
}

void sbx_nugget_put(struct sbx_region *region, struct sbx_nugget *nugget)
{
	nugget->users--;
	sbx_nugget_retire(region, nugget);
}

int sbx_nugget_get(struct sbx_region *region, u32 index, struct sbx_nugget **result,
		   struct sbx_waiter *waiter, bool may_block)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_summary summary;
	struct sbx_nugget *nugget;
	u64 generation = U64_MAX;
	int r;

	while (!(nugget = sbx_nugget_find(region, index))) {
		/* Only a fold moves a change out of sight, from memory into the tree. */
		if (generation == sbx_tree_generation(meta)) {
			nugget = mempool_alloc(&meta->placer->nugget_pool,
					       GFP_NOWAIT | __GFP_NOWARN);
			if (!nugget)
				return sbx_must_wait(meta, waiter, SBX_WAIT_FOLD);
			sbx_nugget_insert(region, nugget, index);
			sbx_nugget_set(region, nugget, &summary);
			break;
		}
		spin_unlock(&meta->lock);
		r = sbx_summary_get(region, index, &summary, &generation, may_block);
		spin_lock(&meta->lock);
		if (r)
			return r;
	}
	nugget->users++;
	*result = nugget;
	return 0;
}

const struct sbx_placement *sbx_nugget_placements(struct sbx_region *region,
						  struct sbx_nugget *nugget,
						  struct sbx_placement *live)
{
	const struct sbx_spare *spare = sbx_spare_of(sbx_spares_of(region), nugget->index);
	const struct sbx_epochs *epochs = sbx_log_epochs(region->meta);
	struct sbx_mask written = nugget->now.written;

	live->place[SBX_HOME] = nugget->now.home;
	live->place[SBX_AWAY] = spare ? spare->place : SBX_NO_PLACE;
	live->flakes[SBX_AWAY] = spare ? sbx_mask_and(spare->away, written) : SBX_NO_FLAKES;
	live->flakes[SBX_HOME] = sbx_mask_minus(written, live->flakes[SBX_AWAY]);
	live->slots = nugget->shuffle.on ? nugget->shuffle.taken :
					   sbx_slots_of(live->flakes[SBX_HOME]);

	/* What was noted of the commits is vague, and with nothing to commit no epoch would end. */
	if (nugget->has_learnt && nugget->listed <= sbx_list_durable(region->meta->list)) {
		nugget->has_learnt = false;
		nugget->epoch = 0;
	}
	/* Every change comes through here first, so each commit since saw it as it is. */
	if (nugget->epoch != epochs->open) {
		if (epochs->durable >= nugget->epoch)
			nugget->durable = *live;
		else if (epochs->durable + 1 == nugget->epoch)
			nugget->durable = nugget->closed;
		nugget->closed = *live;
		nugget->epoch = epochs->open;
	}
	return epochs->durable + 1 == epochs->open ? &nugget->closed : &nugget->durable;
}

/* @durable is what sbx_nugget_placements() has just returned. */
static struct sbx_slots recoverable_at(const struct sbx_epochs *epochs,
				       const struct sbx_nugget *nugget,
				       const struct sbx_placement *durable, u32 place)
{
	struct sbx_slots slots = sbx_slots_at(durable, place);

	if (durable == &nugget->closed || epochs->abandoned)
		return slots;
	return sbx_slots_or(slots, sbx_slots_at(&nugget->closed, place));
}

void sbx_nugget_places(struct sbx_region *region, struct sbx_nugget *nugget,
		       struct sbx_placement *live, struct sbx_slots recoverable[SBX_PLACES])
{
	const struct sbx_placement *durable = sbx_nugget_placements(region, nugget, live);
	const struct sbx_epochs *epochs = sbx_log_epochs(region->meta);
	unsigned int place;

	for (place = 0; place < SBX_PLACES; place++) {
		recoverable[place] = recoverable_at(epochs, nugget, durable, live->place[place]);
		/* A commit that is about to start must not have to wait for more writes. */
		if (epochs->closing)
			recoverable[place] = sbx_slots_or(recoverable[place],
							  sbx_slots_at(live, live->place[place]));
	}
}

bool sbx_nugget_is_recoverable(struct sbx_region *region, struct sbx_nugget *nugget,
			       struct sbx_slots home, struct sbx_mask away)
{
	const struct sbx_epochs *epochs = sbx_log_epochs(region->meta);
	const struct sbx_placement *durable;
	struct sbx_placement now;

	durable = sbx_nugget_placements(region, nugget, &now);
	return sbx_slots_meet(home, recoverable_at(epochs, nugget, durable, now.place[SBX_HOME])) ||
	       (sbx_mask_any(away) &&
		sbx_slots_meet(sbx_slots_of(away),
			       recoverable_at(epochs, nugget, durable, now.place[SBX_AWAY])));
}

/* Of the flakes at home, those whose slots are not among @before. No change leaves one unmapped. */
static struct sbx_mask in_new_slots(const struct sbx_shuffle *shuffle, struct sbx_mask home,
				    struct sbx_slots before)
{
	struct sbx_mask in_own = sbx_mask_minus(home, sbx_mask_or(shuffle->displaced,
								   shuffle->unmapped));
	struct sbx_mask moved = sbx_mask_minus(in_own, before.low);
	unsigned int flake;

	for (flake = 0; sbx_mask_seek(shuffle->displaced, &flake); flake++)
		if (shuffle->slot[flake] != SBX_NO_SLOT &&
		    !sbx_slots_test(before, shuffle->slot[flake]))
			sbx_mask_set(&moved, flake);
	return moved;
}

/* Nothing is written where that commit has a flake, so one that is still there is unchanged. */
struct sbx_mask sbx_nugget_uncommitted(struct sbx_region *region, struct sbx_nugget *nugget)
{
	struct sbx_mask moved = nugget->now.written;
	const struct sbx_placement *durable;
	struct sbx_placement now;
	unsigned int place;

	durable = sbx_nugget_placements(region, nugget, &now);
	for (place = 0; place < SBX_PLACES; place++) {
		struct sbx_mask before = sbx_flakes_at(durable, now.place[place]);

		moved = sbx_mask_minus(moved, sbx_mask_and(now.flakes[place], before));
	}
	return sbx_mask_or(moved, in_new_slots(&nugget->shuffle, now.flakes[SBX_HOME],
					       sbx_slots_at(durable, now.place[SBX_HOME])));
}
