// SPDX-License-Identifier: GPL-2.0
/*
 * Folds the pending list into the tree, while writes and commits go on.
 *
 * Nothing reads the new tree until its commit is durable. It holds every entry
 * from before the fold began, but for those that are carried forward, and may
 * hold later ones: those stay in the list, and since entries set values
 * outright, applying one twice is harmless.
 */

#include "core.h"

#define SHORTEST_REST	HZ
#define LONGEST_REST	(32 * HZ)

struct sbx_fold {
	struct sbx_rebuild *rebuild;
	struct sbx_folded folded;	/* if still written, its commit was owed */
	u32 carried;
	unsigned long rest;		/* before the next try, after a failure */

	/* Under meta->lock. */
	bool hurry;			/* the drive has come back since the last fold began */
	unsigned long hurried_at;	/* when such a fold last failed */
};

static bool retire(struct sbx_region *region, struct sbx_nugget *nugget, void *context)
{
	sbx_nugget_retire(region, nugget);
	return false;
}

/* Takes up the new tree, once its commit is durable. */
static void finish(struct sbx_meta *meta)
{
	struct sbx_fold *fold = meta->fold;
	unsigned int i;

	spin_lock(&meta->lock);
	sbx_for_each_region(meta, i)
		meta->regions[i]->tree = meta->regions[i]->top->child[SBX_TOP_TREE];
	meta->list.start = fold->folded.end;
	meta->carried = fold->carried;
	meta->generation++;
	spin_unlock(&meta->lock);
	fold->folded.written = false;

	sbx_for_each_region(meta, i) {
		u32 index = 0;

		sbx_nugget_scan(meta->regions[i], &index, retire, NULL);
	}
}

/* The last fold's tree may be the drive's by now, and this one must not overwrite it. */
static int catch_up(struct sbx_meta *meta)
{
	int r = sbx_meta_needs_recheck(meta) ? sbx_meta_commit(meta) : sbx_commit_settle(meta);

	if (!r && meta->fold->folded.written)
		finish(meta);
	return r;
}

static int fold_list(struct sbx_meta *meta)
{
	struct sbx_fold *fold = meta->fold;
	struct sbx_folded *folded = &fold->folded;
	u64 end;
	int r;

	sbx_recount_locked(meta);
	spin_lock(&meta->lock);
	end = meta->list.end;
	folded->faults = meta->checked;
	spin_unlock(&meta->lock);
	folded->end = end;
	fold->carried = 0;

	r = sbx_rebuild_tree(meta, fold->rebuild);
	if (r > 0) {
		folded->end = sbx_carry_forward(meta, end, &fold->carried);
		r = folded->end > meta->list.start ? 0 : -EIO;
	}
	r = r ?: sbx_commit(meta, SBX_COMMIT_FOLD, folded);
	if (!folded->written)
		sbx_rebuild_undo(meta, fold->rebuild);
	if (r)
		return r == -ENOSPC ? r : -EIO;
	finish(meta);
	return folded->end == end ? 0 : -EIO;
}

/* A drive that fails every other write must not keep the folds running. */
static unsigned long hurried_rest(const struct sbx_fold *fold)
{
	unsigned long since = jiffies - fold->hurried_at;

	return since < SHORTEST_REST ? SHORTEST_REST - since : 0;
}

int sbx_fold_locked(struct sbx_meta *meta)
{
	struct sbx_fold *fold = meta->fold;
	u64 start = meta->list.start, attempt;
	bool hurried;
	int r;

	lockdep_assert_held(&meta->fold_lock);
	spin_lock(&meta->lock);
	attempt = ++meta->attempts;
	hurried = fold->hurry;
	fold->hurry = false;
	spin_unlock(&meta->lock);

	r = catch_up(meta) ?: fold_list(meta);
	fold->rest = r ? clamp_t(unsigned long, 2 * fold->rest, SHORTEST_REST, LONGEST_REST) : 0;

	spin_lock(&meta->lock);
	if (r && hurried)
		fold->hurried_at = jiffies;
	sbx_note_outcome(meta, &meta->fold_error, r, "fold");
	/* Waiting is in vain unless it has freed more than it carried. */
	if ((r || meta->carried) && meta->list.start - start <= meta->carried)
		sbx_fail_waiters(&meta->for_room, attempt, NULL, r);
	sbx_wake(&meta->for_room);
	if (r && meta->running)
		mod_delayed_work(meta->queue, &meta->fold_work,
				 fold->hurry ? hurried_rest(fold) : fold->rest);
	/* What it carried is in no commit if it failed. */
	if (r && meta->dirty)
		sbx_start_commit(meta);
	spin_unlock(&meta->lock);
	return r;
}

int sbx_meta_fold(struct sbx_meta *meta)
{
	int r;

	/* Or its entry would be left in the list. */
	flush_work(&meta->provision_work);
	mutex_lock(&meta->fold_lock);
	r = sbx_fold_locked(meta);
	mutex_unlock(&meta->fold_lock);
	return r;
}

void sbx_fold_end_rest(struct sbx_meta *meta)
{
	lockdep_assert_held(&meta->lock);
	if (!meta->running || meta->fold->hurry)
		return;
	meta->fold->hurry = true;
	if (meta->fold_error)
		mod_delayed_work(meta->queue, &meta->fold_work, hurried_rest(meta->fold));
}

void sbx_meta_drive_is_back(struct sbx_meta *meta)
{
	spin_lock(&meta->lock);
	sbx_fold_end_rest(meta);
	spin_unlock(&meta->lock);
}

void sbx_fold_work(struct work_struct *work)
{
	struct sbx_meta *meta = container_of(to_delayed_work(work), struct sbx_meta, fold_work);
	bool due;

	mutex_lock(&meta->fold_lock);
	spin_lock(&meta->lock);
	/* Each change during a fold asks for another. */
	due = sbx_fold_is_due(meta);
	if (due && meta->list.start == meta->list.end) {
		sbx_wake(&meta->for_room);
		due = false;
	}
	due |= !!meta->fold_error;
	spin_unlock(&meta->lock);
	if (due)
		sbx_fold_locked(meta);
	mutex_unlock(&meta->fold_lock);
}

int sbx_fold_init(struct sbx_meta *meta)
{
	meta->fold = meta->fold ?: kzalloc(sizeof(*meta->fold), GFP_KERNEL);
	if (!meta->fold)
		return -ENOMEM;
	meta->fold->rebuild = meta->fold->rebuild ?: sbx_rebuild_create(meta);
	return meta->fold->rebuild ? 0 : -ENOMEM;
}

void sbx_fold_exit(struct sbx_meta *meta)
{
	if (meta->fold)
		sbx_rebuild_destroy(meta->fold->rebuild);
	kfree(meta->fold);
}
