// SPDX-License-Identifier: GPL-2.0
/*
 * Folds the pending list into the tree, while writes and commits go on.
 *
 * Nothing reads the new tree until its commit is durable. It holds every entry
 * from before the fold began, but for those that are carried forward, and may
 * hold later ones: those stay in the list, and since entries set values
 * outright, applying one twice is harmless.
 */

#include "internal.h"

#define SHORTEST_REST	HZ
#define LONGEST_REST	(32 * HZ)

/* Takes up the new tree, once its commit is durable. */
static void finish_fold(struct sbx_meta *meta)
{
	struct sbx_folded *folded = &meta->fold->folded;
	unsigned int i;

	spin_lock(&meta->lock);
	sbx_draft_adopt(meta);
	sbx_log_cut(meta, folded);
	spin_unlock(&meta->lock);
	folded->written = false;

	sbx_for_each_region(meta, i)
		sbx_folding_retire(meta->regions[i]);
}

int sbx_fold_finish_last(struct sbx_meta *meta)
{
	int r = sbx_meta_needs_recheck(meta) ? sbx_meta_commit(meta) : sbx_log_settle(meta);

	/* That commit may have met a bad slot of the ring. */
	if (!r && sbx_meta_needs_recheck(meta))
		r = sbx_meta_commit(meta);
	if (!r && meta->fold->folded.written)
		finish_fold(meta);
	return r;
}

int sbx_fold_commit_draft(struct sbx_meta *meta, int error)
{
	struct sbx_folded *folded = &meta->fold->folded;
	int r = error ?: sbx_draft_write_root(meta, &folded->root);

	if (!r)
		r = sbx_log_commit_fold(meta, folded);
	if (!folded->written)
		sbx_draft_drop(meta);
	if (!r)
		finish_fold(meta);
	return r;
}

int sbx_fold_prune(struct sbx_region *region, u32 nuggets, bool *pruned)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_fold *fold = meta->fold;
	int r = sbx_draft_begin(meta);

	*pruned = false;
	if (r)
		return r;
	spin_lock(&meta->lock);
	sbx_log_begin_fold(meta, &fold->folded, true);
	spin_unlock(&meta->lock);
	r = sbx_draft_prune(region, nuggets, sbx_rebuild_scratch(fold->rebuild));
	r = sbx_fold_commit_draft(meta, r);
	*pruned = !r || fold->folded.written;
	return r;
}

static int fold_list(struct sbx_meta *meta)
{
	struct sbx_fold *fold = meta->fold;
	struct sbx_folded *folded = &fold->folded;
	u64 end;
	int r;

	r = sbx_draft_begin(meta);
	if (r)
		return r;
	sbx_recount_locked(meta);
	spin_lock(&meta->lock);
	sbx_log_begin_fold(meta, folded, false);
	spin_unlock(&meta->lock);
	end = folded->end;

	r = sbx_rebuild_tree(fold->rebuild, &folded->root);
	if (r == SBX_STAYS) {
		sbx_carry_forward(meta, folded);
		r = folded->end > sbx_list_start(meta->list) ? 0 : -EIO;
	}
	if (!r)
		r = sbx_log_commit_fold(meta, folded);
	if (!folded->written)
		sbx_rebuild_undo(fold->rebuild);
	if (r)
		return r == -ENOSPC ? r : -EIO;
	finish_fold(meta);
	return folded->end == end ? 0 : -EIO;
}

/* What stays below a lost node fills the list in the end. Then a write cannot go on without. */
static bool makes_room_by_loss(struct sbx_meta *meta, u64 start, int error)
{
	u32 nugget;
	struct sbx_region *region = sbx_rebuild_take_lost(meta->fold->rebuild, &nugget);
	bool starved;

	spin_lock(&meta->lock);
	starved = sbx_log_starves_user(meta, start, error);
	spin_unlock(&meta->lock);
	return region && starved && !sbx_give_up_lost(region, nugget, false);
}

/* The write that finds a bad block spoils its fold, and the next try keeps clear of that block. */
static int try_to_fold(struct sbx_meta *meta, u64 start)
{
	struct sbx_drive *drive = meta->config.drive;
	unsigned int try = 0;
	int refusals, r;
	bool again;

	sbx_drive_forgive(drive, false);
	do {
		refusals = sbx_drive_refusals(drive);
		r = sbx_fold_finish_last(meta);
		if (!r)
			r = fold_list(meta);
		again = makes_room_by_loss(meta, start, r) ||
			(r && refusals != sbx_drive_refusals(drive));
	} while (again && ++try < SBX_FOLD_TRIES);
	return r;
}

/* A drive that fails every other write must not keep the folds running. */
static unsigned long hurried_rest(const struct sbx_fold *fold)
{
	unsigned long since = jiffies - fold->hurried_at;

	return since < SHORTEST_REST ? SHORTEST_REST - since : 0;
}

int sbx_fold_locked(struct sbx_meta *meta)
{
	u64 start = sbx_list_start(meta->list), attempt;
	struct sbx_fold *fold = meta->fold;
	bool hurried;
	int r;

	lockdep_assert_held(&meta->fold_lock);
	spin_lock(&meta->lock);
	attempt = sbx_log_attempt(meta);
	hurried = fold->hurry;
	fold->hurry = false;
	spin_unlock(&meta->lock);

	r = try_to_fold(meta, start);
	if (r)
		sbx_drive_forgive(meta->config.drive, true);
	fold->rest = r ? clamp_t(unsigned long, 2 * fold->rest, SHORTEST_REST, LONGEST_REST) : 0;

	spin_lock(&meta->lock);
	if (r && hurried)
		fold->hurried_at = jiffies;
	sbx_note_outcome(meta, &fold->error, r, "fold");
	sbx_log_end_fold(meta, attempt, start, r);
	if (r && meta->running)
		mod_delayed_work(sbx_queue_of(meta), &fold->work,
				 fold->hurry ? hurried_rest(fold) : fold->rest);
	spin_unlock(&meta->lock);
	return r;
}

int sbx_meta_fold(struct sbx_meta *meta)
{
	int r;

	/* Or its entry would be left in the list. */
	sbx_provision_wait(meta);
	mutex_lock(&meta->fold_lock);
	sbx_drive_forgive(meta->config.drive, true);
	r = sbx_fold_locked(meta);
	mutex_unlock(&meta->fold_lock);
	return r;
}

static void fold_work(struct work_struct *work)
{
	struct sbx_fold *fold = container_of(to_delayed_work(work), struct sbx_fold, work);
	struct sbx_meta *meta = fold->meta;
	bool due;

	mutex_lock(&meta->fold_lock);
	sbx_revive(meta);
	spin_lock(&meta->lock);
	due = sbx_log_wants_fold(meta) || fold->error;
	spin_unlock(&meta->lock);
	if (due)
		sbx_fold_locked(meta);
	mutex_unlock(&meta->fold_lock);
}

void sbx_fold_schedule(struct sbx_meta *meta, bool awaited)
{
	/* A full list alone does not cut short the rest that follows a failed fold. */
	if (awaited)
		mod_delayed_work(sbx_queue_of(meta), &meta->fold->work, 0);
	else
		queue_delayed_work(sbx_queue_of(meta), &meta->fold->work, 0);
}

void sbx_fold_end_rest(struct sbx_meta *meta)
{
	struct sbx_fold *fold = meta->fold;

	lockdep_assert_held(&meta->lock);
	if (!meta->running || fold->hurry)
		return;
	fold->hurry = true;
	if (fold->error)
		mod_delayed_work(sbx_queue_of(meta), &fold->work, hurried_rest(fold));
}

void sbx_meta_drive_is_back(struct sbx_meta *meta)
{
	spin_lock(&meta->lock);
	sbx_fold_end_rest(meta);
	spin_unlock(&meta->lock);
}

void sbx_fold_start(struct sbx_meta *meta)
{
	lockdep_assert_held(&meta->lock);
	if (meta->fold->error)
		queue_delayed_work(sbx_queue_of(meta), &meta->fold->work, 0);
}

void sbx_fold_stop(struct sbx_meta *meta)
{
	cancel_delayed_work_sync(&meta->fold->work);
}

void sbx_fold_status(const struct sbx_meta *meta, struct sbx_meta_status *status)
{
	lockdep_assert_held(&meta->lock);
	status->folds = sbx_tree_generation(meta);
	if (!status->error)
		status->error = meta->fold->error;
}

int sbx_fold_create(struct sbx_meta *meta)
{
	struct sbx_fold *fold = kzalloc(sizeof(*fold), GFP_KERNEL);

	if (!fold)
		return -ENOMEM;
	fold->meta = meta;
	INIT_DELAYED_WORK(&fold->work, fold_work);
	meta->fold = fold;
	return 0;
}

int sbx_fold_allocate(struct sbx_meta *meta)
{
	if (!meta->fold->rebuild)
		meta->fold->rebuild = sbx_rebuild_create(meta);
	return meta->fold->rebuild ? 0 : -ENOMEM;
}

void sbx_fold_destroy(struct sbx_meta *meta)
{
	if (meta->fold)
		sbx_rebuild_destroy(meta->fold->rebuild);
	kfree(meta->fold);
}
