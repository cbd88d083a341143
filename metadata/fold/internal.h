/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of fold/ share. All of it sleeps, within a fold. */
#ifndef SBX_FOLD_INTERNAL_H
#define SBX_FOLD_INTERNAL_H

#include "../place/place.h"
#include "../tree/tree.h"
#include "fold.h"

/* Not an error: a nugget stays out of this fold. */
#define SBX_STAYS 1

/* Tries of a fold that keep finding blocks which refuse writes, or which must be given up. */
#define SBX_FOLD_TRIES 8

struct sbx_fold {
	struct sbx_meta *meta;
	struct delayed_work work;
	struct sbx_rebuild *rebuild;
	struct sbx_folded folded;	/* if still written, its commit was owed */
	unsigned long rest;		/* before the next try, after a failure */

	/* Under meta->lock. */
	int error;			/* of the last attempt */
	bool hurry;			/* the drive has come back since the last fold began */
	unsigned long hurried_at;	/* when such a fold last failed */
};

/* fold.c. Ends a fold that takes nothing from the list. After an @error, it drops the draft. */
int sbx_fold_commit_draft(struct sbx_meta *meta, int error);

/* revive.c. Gives up what is gone on the way to @nugget. -ENOENT if nothing is. */
int sbx_give_up_lost(struct sbx_region *region, u32 nugget, bool leaf);
/* Serves those who wait for that, or for a home. */
void sbx_revive(struct sbx_meta *meta);

/* One worker's blocks. */
struct sbx_fold_scratch {
	struct sbx_disk_node *node;
	struct sbx_disk_node *index;
	void *leaf;
};

/* leaf.c. Writes the nugget's new leaf and updates @pointer, or gives SBX_STAYS. */
int sbx_fold_nugget(struct sbx_region *region, const struct sbx_folding *folding,
		    struct sbx_disk_pointer *pointer, const struct sbx_fold_scratch *scratch);

/* rebuild.c */
struct sbx_rebuild *sbx_rebuild_create(struct sbx_meta *meta);
void sbx_rebuild_destroy(struct sbx_rebuild *rebuild);
/* Writes the draft that has begun, and sets @root. SBX_STAYS: some nuggets stay out of it. */
int sbx_rebuild_tree(struct sbx_rebuild *rebuild, struct sbx_disk_pointer *root);
/* Whether that met a node that reads wrong, and above which nugget. It says so once. */
struct sbx_region *sbx_rebuild_take_lost(struct sbx_rebuild *rebuild, u32 *nugget);
/* A block for use between folds. */
void *sbx_rebuild_scratch(struct sbx_rebuild *rebuild);
/* Drops the draft, and leaves its blocks to the next fold. */
void sbx_rebuild_undo(struct sbx_rebuild *rebuild);

#endif
