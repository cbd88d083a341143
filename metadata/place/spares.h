/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One region's pool of spares, which the papers call the rekeying journal.
 *
 * The caller serializes all calls. Only sbx_spares_init() and
 * sbx_spares_exit() may sleep.
 */
#ifndef SBX_SPARES_H
#define SBX_SPARES_H

#include <linux/list.h>

#include "../../dm-strongbox.h"

#define SBX_NO_OWNER U32_MAX

struct sbx_spare {
	struct hlist_node by_owner;
	struct list_head list;	/* free or borrowed; on neither if unused, held or merging */
	u32 place;
	u32 owner;
	struct sbx_mask away;	/* the owner's flakes that live here */
	u64 freed;		/* the epoch whose commit makes it reusable */
	bool draining;		/* its merge awaits a commit: the owner must not change */
	bool recalled;		/* the next batch must merge it */
};

struct sbx_spares {
	struct sbx_spare *table;
	struct hlist_head *owners;
	unsigned int owner_bits;
	u32 count;
	u32 nuggets;			/* that the region can have; the first spare's own place */
	struct sbx_mask whole;		/* all of a nugget's flakes */
	struct list_head free;		/* longest free first */
	struct list_head borrowed;	/* coldest first */
	u32 nr_free;
	u32 unused;			/* of those, the last ones, which were never lent */
	u32 nr_recalled;
	bool starved;			/* a borrower has found none */

	u32 to_merge;			/* what is left of the planned batch */
	u32 to_try;			/* and how many nuggets it may yet pick */
	bool merged;			/* it has freed a spare */
	int error;			/* why its last failed merge failed */
	bool recall_failed;

	u64 dirty;			/* table blocks that the next fold writes */
};

int sbx_spares_init(struct sbx_spares *spares, u32 count, u32 nuggets);
void sbx_spares_exit(struct sbx_spares *spares);

/* Recovery sets @unused and decodes entries, then links them once. False if invalid. */
bool sbx_spare_decode(struct sbx_spares *spares, u32 index, const struct sbx_disk_spare *disk);
bool sbx_spares_link(struct sbx_spares *spares);
void sbx_spare_encode(const struct sbx_spares *spares, u32 index, struct sbx_disk_spare *disk);

static inline void sbx_spare_mark_dirty(struct sbx_spares *spares, u32 index)
{
	spares->dirty |= BIT_ULL(index / SBX_SPARES_PER_BLOCK);
}

/*
 * The first spare is the reserve. All of its place has been written, so that it
 * takes writes even when a thin drive is full, and merges leave it that place.
 */
static inline struct sbx_spare *sbx_reserve_spare(const struct sbx_spares *spares)
{
	return spares->table;
}

/* Whether a shrink may make its place a home. */
static inline bool sbx_spare_may_move(const struct sbx_spares *spares,
				      const struct sbx_spare *spare)
{
	return spare != sbx_reserve_spare(spares) || spares->count == 1;
}

struct sbx_spare *sbx_spare_of(const struct sbx_spares *spares, u32 nugget);
/* NULL unless one was freed in epoch @durable or before. */
struct sbx_spare *sbx_spare_borrow(struct sbx_spares *spares, u32 nugget, u64 durable);
/* The same, for one spare and for the reserve. */
struct sbx_spare *sbx_spare_lend(struct sbx_spares *spares, struct sbx_spare *spare, u32 nugget,
				 u64 durable);
struct sbx_spare *sbx_spare_borrow_reserve(struct sbx_spares *spares, u32 nugget, u64 durable);
/* Has the next batch merge a spare, if it is borrowed. */
void sbx_spare_recall(struct sbx_spares *spares, struct sbx_spare *spare);

/* Keeps a spare from being lent or picked meanwhile. False if another has taken it out. */
bool sbx_spare_take_out(struct sbx_spare *spare);
void sbx_spare_put_back(struct sbx_spares *spares, struct sbx_spare *spare);

/* For a pool that has never lent any: holds most spares back as unused. */
void sbx_spares_hold_back(struct sbx_spares *spares);
/* If the others run short, makes unused spares free as of @epoch, and gives true. */
bool sbx_spares_draw_unused(struct sbx_spares *spares, u64 epoch);
/* Makes it the last to be merged. */
void sbx_spare_note_use(struct sbx_spares *spares, struct sbx_spare *spare);

bool sbx_spares_low(const struct sbx_spares *spares);
/* Plans a batch of merges if spares are low, and gives its size. */
u32 sbx_spares_plan(struct sbx_spares *spares);
/* The coldest, while the batch lasts. Its merge ends with one of the next two. */
struct sbx_spare *sbx_spares_pick(struct sbx_spares *spares);
void sbx_spare_release(struct sbx_spares *spares, struct sbx_spare *spare, u64 epoch);
void sbx_spare_keep(struct sbx_spares *spares, struct sbx_spare *spare, int error);
/* After a batch: the error for those who wait for a spare, or 0 if they may yet get one. */
int sbx_spares_verdict(const struct sbx_spares *spares);

#endif
