// SPDX-License-Identifier: GPL-2.0
/*
 * Lets writes go on below a block of the tree that is gone. Giving a block up loses all that it
 * leads to, so that is done only for a write or discard of the user's that has no other way.
 * It is durable before anything depends on it, in case the block ever reads well again.
 */

#include "internal.h"

/* A fold that takes nothing from the list. */
static int commit_without(struct sbx_region *region, u32 nugget, unsigned int level)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_folded *folded = &meta->fold->folded;
	int r = sbx_draft_begin(meta);

	if (r)
		return r;
	spin_lock(&meta->lock);
	sbx_log_begin_fold(meta, folded, true);
	if (sbx_log_has_room(meta, SBX_WORD_PATCH_BYTES, SBX_ROOM_NOTE)) {
		sbx_state_require(meta, SBX_INCOMPAT_REPAIRED);
		sbx_log_appended(meta);
	}
	spin_unlock(&meta->lock);

	r = sbx_draft_give_up(region, nugget, level, sbx_rebuild_scratch(meta->fold->rebuild));
	r = sbx_fold_commit_draft(meta, r);
	if (r)
		return r;

	nugget -= nugget & (BIT_ULL(level * SBX_FANOUT_SHIFT) - 1);
	DMERR_LIMIT("%s: gave up the lost %s of up to %llu nugget(s) from %llu; writes revive them",
		    meta->config.name, level ? "tree node" : "leaf",
		    BIT_ULL(level * SBX_FANOUT_SHIFT), region->first_nugget + nugget);
	meta->config.hooks->event(meta->config.hooks);
	return 0;
}

int sbx_give_up_lost(struct sbx_region *region, u32 nugget, bool leaf)
{
	struct sbx_meta *meta = region->meta;
	unsigned int try = 0;
	int refusals, r;

	/* A quiet volume has no fold to do this. */
	sbx_drive_forgive(meta->config.drive, false);
	do {
		refusals = sbx_drive_refusals(meta->config.drive);
		r = sbx_fold_finish_last(meta);
		if (!r)
			r = sbx_tree_find_lost(region, nugget, leaf,
					       sbx_rebuild_scratch(meta->fold->rebuild));
		if (r >= 0)
			r = commit_without(region, nugget, r);
	} while (r && refusals != sbx_drive_refusals(meta->config.drive) && ++try < SBX_FOLD_TRIES);
	return r;
}

/* Any place may be the home of a nugget below another lost node, so those must go too. */
static int find_homes(struct sbx_region *region, bool by_user)
{
	void *scratch = sbx_rebuild_scratch(region->meta->fold->rebuild);
	int r = sbx_fold_finish_last(region->meta);
	u32 nugget;

	while (!r && (r = sbx_orphans_find(region, scratch, &nugget)) == -EBADMSG && by_user)
		r = sbx_give_up_lost(region, nugget, false);
	return r;
}

static int revive_for(struct sbx_meta *meta, const struct sbx_waiter *waiter)
{
	struct sbx_region *region = meta->regions[waiter->lost.region];
	int r;

	/* Its side may have been dropped meanwhile. */
	if (!region || waiter->lost.nugget >= region->nuggets)
		return 0;
	if (waiter->reason == SBX_WAIT_HOME)
		return find_homes(region, waiter->by_user);
	r = sbx_give_up_lost(region, waiter->lost.nugget, waiter->reason == SBX_WAIT_LEAF);
	return r == -ENOENT ? 0 : r;
}

void sbx_revive(struct sbx_meta *meta)
{
	struct sbx_waiter *waiter;

	lockdep_assert_held(&meta->fold_lock);
	while ((waiter = sbx_log_next_to_revive(meta)))
		sbx_log_revived(meta, waiter, revive_for(meta, waiter));
}
