/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Places: where each flake is, and where it may be written. This part owns the nuggets
 * that are active in memory, the spares, and their entries in the pending list. It
 * implements nugget.h for the data path. Here is what the rest of metadata/ may call.
 *
 * It keeps the design's one rule. A flake's place is "recoverable" while the last durable
 * commit, or a commit in flight, has the flake there, and is then never written.
 *
 * meta->lock protects all of its state. Calls take that lock themselves, and may
 * sleep, unless they say otherwise.
 */
#ifndef SBX_PLACE_H
#define SBX_PLACE_H

#include "../log/log.h"

/* nugget.c. What all volumes share. */
int sbx_place_module_init(void);
void sbx_place_module_exit(void);

/* place.c. The life cycle. Whatever fails to be made must be freed all the same. */
int sbx_placer_create(struct sbx_meta *meta);
void sbx_placer_destroy(struct sbx_meta *meta);
int sbx_place_add_region(struct sbx_region *region);
void sbx_place_free_region(struct sbx_region *region);
/* Under meta->lock. */
void sbx_place_status(const struct sbx_meta *meta, struct sbx_meta_status *status);

/* The spare table. The next fold writes its dirty blocks, of which a mask has a bit for each. */
void sbx_spare_table_mark_dirty(struct sbx_region *region, u64 blocks);
u64 sbx_spare_table_take_dirty(struct sbx_region *region);
void sbx_spare_table_encode(struct sbx_region *region, unsigned int block, void *data);

/* replay.c. For recovery, which has the metadata to itself. Both log why they refuse. */
int sbx_spare_table_load(struct sbx_region *region, unsigned int block, const void *data);
/* Once the patches are replayed and every table is loaded: applies the list's changes. */
int sbx_place_replay(struct sbx_meta *meta);

/* provision.c. The first comes before any change. */
void sbx_provision_at_open(struct sbx_meta *meta);
/* Readies the spares of a region that is about to be added, and notes the outcome in @disk. */
void sbx_provision_new_region(struct sbx_region *region, struct sbx_disk_region *disk);
/* The log's next_change hook. */
void sbx_provision_start(struct sbx_meta *meta);
void sbx_provision_wait(struct sbx_meta *meta);

/* recheck.c. A read-only volume needs no buffer. Allocating twice is harmless. */
int sbx_recheck_allocate(struct sbx_meta *meta);
/* The log's recheck hook. */
int sbx_recheck(struct sbx_meta *meta, bool flush_failed);

/* store.c. The tree's substitute hook. */
int sbx_substitute_block(struct sbx_meta *meta, u64 block, void *data);

/* change.c. Lists the nugget unchanged, so that the next fold rewrites the nodes above it. */
int sbx_nugget_relist(struct sbx_region *region, u32 nugget);

/* surplus.c. Under meta->lock. Whether no spare is in the way, and no nugget has strayed. */
bool sbx_surplus_is_vacant(const struct sbx_region *region);
/* Whether a surplus nugget is active. */
bool sbx_surplus_is_listed(const struct sbx_region *region);
/* Once the region is cut. */
void sbx_surplus_forget(struct sbx_region *region);

/* All that follows is for the running fold and its workers, under fold_lock. */

/* counts.c. Reads the leaves that could not be read when their flakes were replaced. */
void sbx_recount_locked(struct sbx_meta *meta);

/*
 * orphans.c. Finds places for nuggets that have no home, unless some are known. With
 * -EBADMSG, @lost is below a node that reads wrong. @scratch is a block.
 */
int sbx_orphans_find(struct sbx_region *region, struct sbx_disk_node *scratch, u32 *lost);

/* folding.c. A nugget that the list mentions. The fold has these fields to itself. */
struct sbx_folding {
	u32 nugget;
	bool stays;		/* out of this fold: the drive fails on its leaf or a node */
	bool has_pointer;
	struct sbx_folding *next;
	struct sbx_disk_pointer pointer;
};

/* Chains them all in order, reset. They last until sbx_folding_retire(). */
struct sbx_folding *sbx_folding_chain(struct sbx_region *region);
/* Sets what a pointer says of the nugget. False if it has no written flake. */
bool sbx_folding_describe(struct sbx_region *region, const struct sbx_folding *folding,
			  struct sbx_disk_pointer *pointer);
/* Whether its old leaf must stay, since only that says which crypts count some flakes. */
bool sbx_folding_needs_old_leaf(struct sbx_region *region, const struct sbx_folding *folding);

/* One block of a nugget's leaf: its records, or some flakes' expansion bytes. */
struct sbx_leaf_part {
	struct sbx_region *region;
	const struct sbx_folding *folding;
	unsigned int first;
	unsigned int count;
	bool is_records;

	struct sbx_mask written;
	struct sbx_mask unlisted;	/* written, and known to the old block alone */
	bool changed;
	bool committed;			/* a durable commit holds all that the list has for it */
};

/* Says what the list has for the block, and with @data, copies that in. */
void sbx_folding_gather(struct sbx_leaf_part *part, void *data);
/* Learns from the new @records which slots are free, and says so in @vacancies. */
void sbx_folding_learn_slots(const struct sbx_leaf_part *part,
			     const struct sbx_disk_record *records,
			     struct sbx_disk_vacancies *vacancies);
/* Frees the nuggets that the list no longer mentions. */
void sbx_folding_retire(struct sbx_region *region);

/*
 * carry.c. Lists again what the nuggets that stay have before @folded->end, and
 * lowers that to how far there was room.
 */
void sbx_carry_forward(struct sbx_meta *meta, struct sbx_folded *folded);

#endif
