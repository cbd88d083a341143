/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Folds, which move what the pending list holds into the tree, and audits, which
 * have a fold renew the tree's bad blocks. metadata.h has the calls for switch/.
 *
 * fold_lock protects this part's state, but for the timing of retries, which is
 * under meta->lock. Calls sleep and need no lock, unless they say otherwise.
 */
#ifndef SBX_FOLD_H
#define SBX_FOLD_H

#include "../core/core.h"

/* Whatever fails to be made must be destroyed all the same. */
int sbx_fold_create(struct sbx_meta *meta);
void sbx_fold_destroy(struct sbx_meta *meta);
/* A read-only volume needs no buffers. Allocating twice is harmless. */
int sbx_fold_allocate(struct sbx_meta *meta);
/* Once meta->running is false. */
void sbx_fold_stop(struct sbx_meta *meta);

/* Under fold_lock. On success, no entry from before the call is left in the list, but copies. */
int sbx_fold_locked(struct sbx_meta *meta);
/* Likewise. The last fold's tree may be the drive's by now, and must then be taken up. */
int sbx_fold_finish_last(struct sbx_meta *meta);
/*
 * Likewise, right after a fold: sbx_draft_prune() in a commit of its own. Even after an
 * error it may be @pruned, which is to say that every later commit has that tree.
 */
int sbx_fold_prune(struct sbx_region *region, u32 nuggets, bool *pruned);

/* The rest are under meta->lock, and never sleep. This one takes up a fold that had failed. */
void sbx_fold_start(struct sbx_meta *meta);
void sbx_fold_status(const struct sbx_meta *meta, struct sbx_meta_status *status);
/* The log's fold_is_due hook. */
void sbx_fold_schedule(struct sbx_meta *meta, bool awaited);
/* The drive is back, so a fold that has failed is tried again within a second. */
void sbx_fold_end_rest(struct sbx_meta *meta);

#endif
