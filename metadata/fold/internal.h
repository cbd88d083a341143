/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of fold/ share. All of it sleeps, within a fold. */
#ifndef SBX_FOLD_INTERNAL_H
#define SBX_FOLD_INTERNAL_H

#include "../place/place.h"
#include "../tree/tree.h"
#include "fold.h"

/* Not an error: a nugget stays out of this fold. */
#define SBX_STAYS 1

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
/* Drops the draft, and leaves its blocks to the next fold. */
void sbx_rebuild_undo(struct sbx_rebuild *rebuild);

#endif
