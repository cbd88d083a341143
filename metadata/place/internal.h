/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of place/ share. It is all under meta->lock, unless it says otherwise. */
#ifndef SBX_PLACE_INTERNAL_H
#define SBX_PLACE_INTERNAL_H

#include <linux/mempool.h>
#include <linux/rbtree.h>

#include "../tree/tree.h"
#include "place.h"
#include "slots.h"
#include "spares.h"

/* What a level-1 pointer or a change says of a nugget. */
struct sbx_summary {
	u32 home;
	u8 crypt;
	struct sbx_disk_vacancies vacancies;	/* an active nugget has its shuffle instead */
	struct sbx_mask written;
};

#define SBX_NO_PLACE U32_MAX

/* Where a nugget's written flakes are, or were. */
struct sbx_placement {
	u32 place[SBX_PLACES];
	struct sbx_mask flakes[SBX_PLACES];
	struct sbx_slots slots;		/* that those at home hold, or may */
};

static inline struct sbx_mask sbx_flakes_at(const struct sbx_placement *placement, u32 place)
{
	if (placement->place[SBX_HOME] == place)
		return placement->flakes[SBX_HOME];
	return placement->place[SBX_AWAY] == place ? placement->flakes[SBX_AWAY] : SBX_NO_FLAKES;
}

static inline struct sbx_slots sbx_slots_at(const struct sbx_placement *placement, u32 place)
{
	if (placement->place[SBX_HOME] == place)
		return placement->slots;
	return sbx_slots_of(sbx_flakes_at(placement, place));
}

/* An active nugget: one that the list mentions, or that is being changed. It overrides the tree. */
struct sbx_nugget {
	struct rb_node node;
	u32 index;
	u32 users;
	struct sbx_summary now;
	u64 last;		/* the start of its newest change, if no commit holds that */
	u64 listed;		/* and its end */
	struct sbx_chain chain;
	struct sbx_shuffle shuffle;
	struct sbx_slots claimed;	/* at home, by writes that are not applied yet */

	/* As of @epoch: what that began with, and what the last durable commit refers to. */
	u64 epoch;
	struct sbx_placement closed;
	struct sbx_placement durable;

	u64 user_wrote;			/* the end of the user's newest write in the list */
	struct sbx_mask missing;	/* they must go back to the last durable commit */
	struct sbx_mask uncounted;	/* the crypts that the tree gives them still count them */
	u8 recounts;			/* tries that have failed to mend that */
	bool has_learnt;		/* more of its slots than those placements know */
	bool was_wide;			/* uncommitted changes have replaced expansion bytes */

	struct sbx_folding folding;
};

struct sbx_region_places {
	struct rb_root active;		/* of struct sbx_nugget */
	struct sbx_spares spares;
	u64 counted;			/* crypts whose count has changed */
	u64 recounted;			/* crypts whose count of flakes the list lacks */
	u32 *orphans;			/* places whose nuggets were lost with a node */
	unsigned int nr_orphans;
	bool strayed;			/* a nugget has got a home on the wrong side of the end */
	bool surplus_is_held;		/* none may just now */
};

struct sbx_placer {
	struct sbx_meta *meta;
	mempool_t nugget_pool;
	bool uncounted;			/* some nugget may have such flakes */
	u64 merge_attempt;
	u64 merges;
	struct sbx_buffer *recheck_buffer;	/* the running recheck's alone */
	struct work_struct provision_work;
};

static inline struct sbx_spares *sbx_spares_of(const struct sbx_region *region)
{
	return &region->places->spares;
}

static inline struct sbx_spare *sbx_change_spare(const struct sbx_change *change)
{
	return sbx_spare_of(sbx_spares_of(change->region), change->nugget);
}

/* Needs no lock. */
static inline sector_t sbx_place_sector(const struct sbx_region *region, u32 place)
{
	return place == SBX_NO_PLACE ? 0 : sbx_place_start(&region->layout, place);
}

static inline void sbx_note_substitutes(const struct sbx_region *region, struct sbx_places *places)
{
	const struct sbx_meta_config *config = &region->meta->config;
	unsigned int place;

	places->substituted = false;
	for (place = 0; place < SBX_PLACES; place++)
		places->substituted |= sbx_mask_any(places->flakes[place]) &&
				       sbx_drive_has_substitute(config->drive,
								places->sector[place],
								config->super->flake_shift);
}

static inline bool sbx_region_has_place(const struct sbx_region *region, u32 place)
{
	return place < READ_ONCE(region->nuggets) ||
	       place - region->layout.capacity < region->nr_spares;
}

/* Its written flakes that are not in @spare, which may be NULL. */
static inline struct sbx_mask sbx_flakes_at_home(const struct sbx_nugget *nugget,
						 const struct sbx_spare *spare)
{
	return spare ? sbx_mask_minus(nugget->now.written, spare->away) : nugget->now.written;
}

/* change.c. Takes the lock and the nugget. The lock is held on return, even after an error. */
int sbx_change_begin(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block);
/* Drops the lock, and after an error the change too. Gives @error back. */
int sbx_change_unlock(struct sbx_change *change, int error);
int sbx_change_reserve(struct sbx_change *change, u32 bytes, struct sbx_waiter *waiter);
void sbx_change_release(struct sbx_change *change, bool applied);
/* Lists the records of its flakes, with their nugget as it now is. */
void sbx_change_list_records(const struct sbx_change *change, struct sbx_spare *spare);
/* Reads which slots its nugget's flakes have, as far as it can. Drops the lock. */
int sbx_change_map_slots(struct sbx_change *change, bool may_block);
/* For one of the reasons that a lost block gives. */
int sbx_change_await_revival(struct sbx_change *change, struct sbx_waiter *waiter,
			     enum sbx_wait_reason reason);

/* choose.c. A trial, so that a write that must wait is not encrypted first. May drop the lock. */
int sbx_change_try_places(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block);
int sbx_change_await_merge(struct sbx_change *change, struct sbx_waiter *waiter);
/* Refuses a spare that a forged table has put on the nugget's home. NULL is allowed. */
int sbx_change_check_spare(const struct sbx_change *change, const struct sbx_spare *spare);
/* Warns, and gives true, if what the change writes breaks the rule in place.h. */
bool sbx_change_breaks_rule(const struct sbx_change *change);

/* entry.c. Appends the nugget as it now is. The caller appends @count records, and expansion. */
void sbx_entry_append(struct sbx_region *region, struct sbx_nugget *nugget, struct sbx_spare *spare,
		      unsigned int first, unsigned int count, unsigned int expansion);
/* Makes the nugget's newest change, which no commit holds, say what the nugget now is. */
void sbx_entry_amend(struct sbx_region *region, struct sbx_nugget *nugget);
/* Lists how many spares are unused, and adds SBX_PROVISIONED_* bits. Needs room for a word. */
void sbx_list_spares_note(struct sbx_region *region, u8 provisioned);

/* recheck.c and revert.c. They sleep, and take the lock. */
void sbx_recheck_free(struct sbx_placer *placer);
/* Takes the nugget's missing flakes back to the last durable commit. */
int sbx_revert(struct sbx_region *region, struct sbx_nugget *nugget);

/* The flakes that a recheck handles at a time: the first of @mask, and its neighbours. */
#define SBX_RECHECK_FLAKES 32

static inline struct sbx_mask sbx_recheck_take(struct sbx_meta *meta, struct sbx_mask *mask)
{
	unsigned int first = sbx_mask_next(*mask, 0);
	struct sbx_mask part = sbx_mask_and(*mask, sbx_mask_range(first, SBX_RECHECK_FLAKES));

	meta->placer->recheck_buffer->first = first;
	*mask = sbx_mask_minus(*mask, part);
	return part;
}

/* orphans.c. Gives the nugget a home if it has none. */
int sbx_change_ensure_home(struct sbx_change *change, struct sbx_waiter *waiter);

/* surplus.c. The first needs no lock under control. */
bool sbx_place_is_surplus(const struct sbx_region *region, u32 place);
void sbx_note_new_home(struct sbx_region *region, const struct sbx_nugget *nugget);

/* provision.c */
void sbx_provision_work(struct work_struct *work);

/* counts.c. This one needs room in the list. */
void sbx_count_flakes(struct sbx_region *region, unsigned int crypt, int flakes);
/* Changes a count in memory alone, until the next call lists all such counts. */
void sbx_recount_flakes(struct sbx_region *region, unsigned int crypt, int flakes);
void sbx_list_recounts(struct sbx_meta *meta);

/* lookup.c. All but the first take meta->lock. They wait for the drive unless told not to. */
bool sbx_summary_decode(const struct sbx_region *region, u32 nugget, __le32 home, u8 crypt,
			const __le64 written[2], struct sbx_summary *summary);
/* Also gives the tree's generation that the summary belongs to. */
int sbx_summary_get(struct sbx_region *region, u32 nugget, struct sbx_summary *summary,
		    u64 *generation, bool may_block);
/* Counts the crypts of these written flakes, but for those that it gives as @unknown. */
int sbx_count_crypts(struct sbx_region *region, u32 nugget, struct sbx_mask mask,
		     u8 counts[SBX_MAX_CRYPTS], struct sbx_mask *unknown, bool may_block);
/* Gives the slots of the written flakes, but for those that @places has as unknown. */
int sbx_look_up_slots(struct sbx_region *region, u32 nugget, struct sbx_places *places,
		      u8 slots[SBX_MAX_FLAKES], bool may_block);
/*
 * Gives the records that an active nugget's flakes had when the list ended at
 * @before, in @buffer or as @counts. With 0, those that the tree has.
 */
int sbx_past_records(struct sbx_region *region, u32 nugget, struct sbx_mask mask, u64 before,
		     struct sbx_buffer *buffer, u8 counts[SBX_MAX_CRYPTS]);

/* nugget.c. The first two sleep, and need no lock. */
int sbx_nugget_pool_init(struct sbx_placer *placer);
/* For recovery: leaves the reserve alone. */
struct sbx_nugget *sbx_nugget_new(void);
/* Drops the lock to look in the tree. */
int sbx_nugget_get(struct sbx_region *region, u32 index, struct sbx_nugget **result,
		   struct sbx_waiter *waiter, bool may_block);
void sbx_nugget_put(struct sbx_region *region, struct sbx_nugget *nugget);
/* The first at or after @index. */
struct sbx_nugget *sbx_nugget_from(const struct sbx_region *region, u32 index);
struct sbx_nugget *sbx_nugget_find(const struct sbx_region *region, u32 index);
void sbx_nugget_insert(struct sbx_region *region, struct sbx_nugget *nugget, u32 index);
/* For one that has just become active, or that recovery finds in the list. */
void sbx_nugget_set(struct sbx_region *region, struct sbx_nugget *nugget,
		    const struct sbx_summary *summary);
/* Takes in the slots of the @known flakes. */
void sbx_nugget_learn(struct sbx_region *region, struct sbx_nugget *nugget, struct sbx_mask known,
		      const u8 slots[SBX_MAX_FLAKES]);
/* Frees it, unless it is in use or the list still mentions it. */
void sbx_nugget_retire(struct sbx_region *region, struct sbx_nugget *nugget);
/* Gives where its flakes are, and returns where the last durable commit has them. */
const struct sbx_placement *sbx_nugget_placements(struct sbx_region *region,
						  struct sbx_nugget *nugget,
						  struct sbx_placement *live);
/* Gives where its flakes are, and the slots of each place that are recoverable or about to be. */
void sbx_nugget_places(struct sbx_region *region, struct sbx_nugget *nugget,
		       struct sbx_placement *live, struct sbx_slots recoverable[SBX_PLACES]);
/* Whether any of these slots of its places is recoverable. */
bool sbx_nugget_is_recoverable(struct sbx_region *region, struct sbx_nugget *nugget,
			       struct sbx_slots home, struct sbx_mask away);
/* The flakes that were written or moved since the last durable commit. */
struct sbx_mask sbx_nugget_uncommitted(struct sbx_region *region, struct sbx_nugget *nugget);
/* The first at or after *@index for which @test holds. Takes and drops meta->lock, and sleeps. */
struct sbx_nugget *sbx_nugget_scan(struct sbx_region *region, u32 *index,
				   bool (*test)(struct sbx_region *, struct sbx_nugget *, void *),
				   void *context);

static inline __le32 sbx_nugget_disk_home(const struct sbx_nugget *nugget)
{
	if (nugget->now.home == SBX_NO_PLACE)
		return cpu_to_le32(SBX_NO_HOME);
	return cpu_to_le32(nugget->now.home == nugget->index ? 0 : nugget->now.home + 1);
}

#endif
