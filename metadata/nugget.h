/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What metadata/ offers to switch/ for one nugget: looking it up and changing it. place/
 * implements all but the waiting, which is the log's. Nuggets are numbered within their region.
 *
 * The caller keeps others from changing the flakes that it names, and from
 * merging their nugget, until it has finished with their places. To merge, or
 * to use free places, it must have the whole nugget to itself.
 *
 * Call from process context. Only calls with @may_block, or that say so, sleep.
 * Two errors ask for another try:
 *
 *   -SBX_EMISS    a tree block must be read; call again with @may_block
 *   -EAGAIN       let go of every lock and page, then pass @waiter to sbx_wait()
 *
 * A request keeps one waiter, which starts zeroed. If what it waited for has
 * failed, the next try that would wait gives that error instead.
 */
#ifndef SBX_NUGGET_H
#define SBX_NUGGET_H

#include "region.h"

/* A tree block is not cached, and the caller did not allow a read. */
#define SBX_EMISS ECHILD

enum sbx_wait_reason {
	SBX_WAIT_COMMIT,	/* a durable state still refers to the place */
	SBX_WAIT_MERGE,		/* no spare is free, or the nugget is being merged */
	SBX_WAIT_FOLD,		/* no room in the pending list, or no memory */
	SBX_WAIT_RECHECK,	/* a commit is reading the uncommitted flakes back */
	SBX_WAIT_HOLDER,	/* another holds the spare, or the surplus */
	SBX_WAIT_NODE,		/* a node above the nugget must be given up, if it is gone */
	SBX_WAIT_LEAF,		/* or its leaf, which alone says which slots are free */
	SBX_WAIT_HOME,		/* its home was lost with a node, and no other is known */
};

struct sbx_waiter {
	struct list_head list;
	enum sbx_wait_reason reason;
	const struct sbx_region *region;	/* whose merges it needs */
	struct {
		u32 nugget;
		u8 region;
		u8 tries;
	} lost;					/* for the last three reasons */
	bool by_user;				/* a write or a discard of theirs */
	unsigned long ticket;
	u64 since;				/* the first attempt whose failure counts */
	int error;
	void (*wake)(struct sbx_waiter *waiter);	/* may be called under a spinlock */
};

/* Starts what the waiter needs, and calls its @wake when another try may succeed. */
void sbx_wait(struct sbx_meta *meta, struct sbx_waiter *waiter);
/* The same, but sleeps instead. */
void sbx_wait_here(struct sbx_meta *meta, struct sbx_waiter *waiter);

enum sbx_place {
	SBX_HOME,
	SBX_AWAY,	/* the borrowed spare */
	SBX_PLACES,
};

/* A set of one place's slots. Those from SBX_MAX_FLAKES on are @high. Passed by value. */
struct sbx_slots {
	struct sbx_mask low;
	u8 high;
};

/* Some flakes, by the place that each is in or goes to. */
struct sbx_places {
	sector_t sector[SBX_PLACES];	/* 0 if it has no such place */
	struct sbx_mask flakes[SBX_PLACES];
	u8 crypt;			/* of all its written flakes; 0 if they may differ */
	bool shuffled;			/* some at home may not be in their own slots */
	bool substituted;		/* some slots of the places lie elsewhere */
	struct sbx_mask unknown;	/* a lookup could not read their records, */
	int error;			/* with -EBADMSG, -EIO or -SBX_EMISS */
	bool forged;			/* it failed at a block that is not authentic */
};

static inline struct sbx_mask sbx_places_flakes(const struct sbx_places *places)
{
	return sbx_mask_or(places->flakes[SBX_HOME], places->flakes[SBX_AWAY]);
}

/* Whether one bio can move them all. */
static inline bool sbx_places_are_in_one_piece(const struct sbx_places *places)
{
	struct sbx_mask all = sbx_places_flakes(places);
	unsigned int first = sbx_mask_next(all, 0);

	if (sbx_mask_any(places->flakes[SBX_HOME]) && sbx_mask_any(places->flakes[SBX_AWAY]))
		return false;
	if (places->shuffled || places->substituted)
		return sbx_mask_weight(all) <= 1;
	return first + sbx_mask_run(all, first) >= sbx_mask_end(all);
}

/*
 * Says where the written flakes of @mask are, and with @buffer, puts their
 * records, slots and expansion bytes in it. A record that is lost or unknown has crypt 0.
 * An error means that a tree node is not to be had, and only @places->forged is set.
 */
int sbx_nugget_lookup(struct sbx_region *region, u32 nugget, struct sbx_mask mask,
		      struct sbx_places *places, struct sbx_buffer *buffer, bool may_block);

/* Has the leaf of a shuffled nugget cached. It needs no lock, but the region must last. */
int sbx_nugget_warm(struct sbx_region *region, u32 nugget, bool may_block);

enum sbx_seek {
	SBX_SEEK_WRITTEN,	/* has a written flake */
	SBX_SEEK_USED,	/* has, or once had */
};

/*
 * The first nugget from @nugget on that may be of that kind, or @end. It stops
 * at one whose tree node is unreadable. Sleeps.
 */
u32 sbx_nugget_seek(struct sbx_region *region, u32 nugget, u32 end, enum sbx_seek kind);

/* Some slots of a place, counted from @sector. */
struct sbx_piece_of_place {
	sector_t sector;
	struct sbx_mask slots;
};

/* Each place has two: the flakes' own slots, and those after them. */
struct sbx_free_places {
	struct sbx_piece_of_place piece[2 * SBX_PLACES];
};

/*
 * The slots that no state, durable or not, refers to. With @to_trim, leaves out
 * those that an overwrite on a full thin drive would need. Sleeps.
 */
int sbx_nugget_free_places(struct sbx_region *region, u32 nugget, bool to_trim,
			   struct sbx_free_places *free);

/* While stopped: a bit for each crypt whose count has changed, which a revert may undo. */
u64 sbx_region_counted_crypts(const struct sbx_region *region);

/* The spares from this one on were never lent. It only grows. */
u32 sbx_spares_used(struct sbx_region *region);
/*
 * Keeps an earlier spare from being lent until it is let go, and gives its first
 * sector. -EBUSY if it is borrowed, by the nugget that is then in @owner.
 */
int sbx_spare_hold(struct sbx_region *region, u32 index, sector_t *sector, u32 *owner,
		   struct sbx_waiter *waiter);
void sbx_spare_let_go(struct sbx_region *region, u32 index);

/* What the log knows of a change that is under way. */
struct sbx_log_user {
	u32 reserved;	/* bytes of the list */
	bool entered;
	bool in_place;
};

/*
 * A write is prepared, encrypted, claimed, issued and applied. A discard, which
 * has no crypts, is prepared and applied. Whatever was prepared and is not
 * applied must be aborted.
 */
struct sbx_change {
	struct sbx_region *region;
	u32 nugget;
	struct sbx_mask mask;
	u64 crypts;			/* a bit for each id among the new records */
	struct sbx_buffer *buffer;	/* has the records, by the time they are applied */
	struct sbx_places places;	/* where to write; its crypt is set when applied */
	bool by_job;			/* never replaces a flake that no commit holds yet */
	bool use_reserve;		/* another spare has refused this write */
	bool in_one_piece;		/* -SBX_EMISS unless its places are */
	bool relocates;			/* set if a merge's step gives flakes other slots */
	bool was_empty;			/* set when applied: the nugget had no written flake */

	/* private: */
	struct sbx_nugget *held;
	struct sbx_log_user user;
	u16 expansion;			/* bytes that its entries keep for each flake */
	struct sbx_slots slots;		/* that it writes at home */
	bool has_claimed;		/* and keeps other writes from */
	bool keeps_spare;		/* a merge makes the spare the new home */
	u8 replaced[SBX_MAX_CRYPTS];	/* flakes that each crypt loses */
	struct sbx_mask uncounted;	/* and those whose crypt could not be read */
};

/* -ENODATA: a discard that would change nothing. */
int sbx_change_prepare(struct sbx_change *change, struct sbx_waiter *waiter, bool may_block);
/* Claims places for all or none. A commit may now wait for the write, so issue it at once. */
int sbx_changes_claim(struct sbx_change *changes, unsigned int count, struct sbx_waiter *waiter);

static inline bool sbx_change_is_awaited(const struct sbx_change *change)
{
	return change->user.in_place;
}

/* Issues a write and waits for it. Finds substitutes for the slots that refuse it. */
int sbx_store_flakes(struct sbx_meta *meta, blk_opf_t opf, sector_t place,
		     struct sbx_buffer *buffer, struct sbx_mask mask);
/* The same commit will carry all of them. */
void sbx_changes_apply(struct sbx_change *changes, unsigned int count);
/* If a claimed write was to replace flakes in place, the next commit checks them first. */
void sbx_changes_abort(struct sbx_change *changes, unsigned int count);

/* Plans a batch of merges, and gives its size. */
unsigned int sbx_merges_plan(struct sbx_meta *meta);
/* Sets the region and nugget of the batch's next merge, which must be applied or given up. */
bool sbx_merge_pick(struct sbx_meta *meta, struct sbx_change *change);
/*
 * Sets @change->mask to the flakes to copy, and @from and @to to their places:
 * the cheaper way round, or @other_way. Apply the merge once they are copied, or
 * abort it like a change. If it @relocates, that was only a step: prepare the next. Sleeps.
 */
int sbx_merge_prepare(struct sbx_change *change, bool other_way, sector_t *from, sector_t *to,
		      struct sbx_waiter *waiter);
/* Such a step spans at most this many flakes. */
#define SBX_MERGE_FLAKES 32
/* Once it has read them into @buffer, which must last until it is applied: sets their slots. */
void sbx_merge_relocate(struct sbx_change *change, struct sbx_buffer *buffer);
void sbx_merge_apply(struct sbx_change *change);
/* The nugget stays as it is, and keeps its spare. */
void sbx_merge_give_up(struct sbx_change *change, int error);
/* Starts the commit that makes the batch's spares reusable, and wakes those who wait. */
void sbx_merges_finish(struct sbx_meta *meta);

/*
 * Its nuggets that lie within the volume. The others are "surplus", and so are the places with
 * their numbers. The caller keeps the volume's size steady, here and in all that follows.
 */
u32 sbx_region_needed(const struct sbx_region *region);
/* Gives whether the nugget's home is a surplus place, or an error. Sleeps. */
int sbx_surplus_has_home_of(struct sbx_region *region, u32 nugget);
/* Whether such an answer may have changed for the worse since the last call. */
bool sbx_surplus_take_strays(struct sbx_region *region);
/*
 * In place of sbx_merge_pick(), while no batch runs. The first picks a merge that frees a spare
 * of the surplus. The second picks one that helps @change->nugget out of its home, which may be
 * another nugget's. -ENODATA: there is none, or spares must trade first.
 */
int sbx_surplus_pick(struct sbx_change *change);
int sbx_surplus_pick_for(struct sbx_change *change, struct sbx_waiter *waiter);
/* Whether a free spare has a surplus place. */
bool sbx_surplus_wants_trade(struct sbx_region *region);
/* Gives that place to a surplus nugget, for its home. -ENODATA if that would not help. Sleeps. */
int sbx_surplus_trade(struct sbx_region *region, u32 nugget, struct sbx_waiter *waiter);
/* False if a spare is in the way, or a nugget has strayed. Else none can, until it is let go. */
bool sbx_surplus_hold(struct sbx_region *region);
void sbx_surplus_let_go(struct sbx_region *region);

#endif
