/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The Merkle tree on the drive, as of the last fold: its root, each region's top
 * block, and a cache of the blocks below those. It knows nothing of the pending list.
 *
 * Every block has two slots. A fold writes a "draft" of the next tree to the slots
 * that the current one does not use, and nothing but the fold reads that until it is
 * adopted. Lookups therefore walk the tree with no lock. Two folds later its slots
 * may be rewritten, so a walk that fails must start again if the generation has changed.
 *
 * fold_lock protects the root, the top blocks and the draft. A region's highest
 * pointer and the generation change under both that and meta->lock. The cache has a
 * spinlock of its own, which is innermost.
 *
 * A read that fails gives -EBADMSG if each copy is wrong or has a medium error, or
 * else -EIO. Calls may sleep unless they say otherwise.
 */
#ifndef SBX_TREE_H
#define SBX_TREE_H

#include "../core/core.h"

/* A block's position, and what its parent says of it. */
struct sbx_link {
	struct sbx_site site;
	struct sbx_disk_pointer pointer;
};

static inline bool sbx_link_is_leaf(const struct sbx_link *link)
{
	return !link->site.apart;
}

static inline struct sbx_link sbx_leaf_link(const struct sbx_region *region, u32 nugget,
					    unsigned int block,
					    const struct sbx_disk_pointer *pointer)
{
	return (struct sbx_link){ sbx_leaf_site(&region->layout, nugget, block), *pointer };
}

static inline bool sbx_pointer_is_null(const struct sbx_disk_pointer *pointer)
{
	return !memchr_inv(pointer->hash, 0, SBX_HASH_SIZE);
}

/* Writes a region's block that the drive refuses to a substitute. May give -SBX_EREFUSED too. */
typedef int sbx_substitute_hook(struct sbx_meta *meta, u64 block, void *data);

/* cache.c. What all volumes share. */
int sbx_tree_module_init(void);
void sbx_tree_module_exit(void);

/* tree.c. The life cycle. Whatever fails to be made must be freed all the same. */
int sbx_tree_create(struct sbx_meta *meta, sbx_substitute_hook *substitute);
void sbx_tree_destroy(struct sbx_meta *meta);
/* While stopped: starts afresh, with the cache that the next table asks for. */
int sbx_tree_move(struct sbx_meta *meta, const struct sbx_meta_config *config);
int sbx_tree_add_region(struct sbx_region *region);
void sbx_tree_free_region(struct sbx_region *region);

/* For recovery, which has the metadata to itself. Each needs the one before it. */
int sbx_tree_load_root(struct sbx_meta *meta, const struct sbx_disk_pointer *root);
int sbx_tree_read_state(struct sbx_meta *meta, unsigned int block, void *data);
int sbx_tree_load_top(struct sbx_region *region);
int sbx_tree_read_spares(struct sbx_region *region, unsigned int block, void *data);

/* Lookups. These two need either lock, and never sleep. */
const struct sbx_disk_pointer *sbx_tree_highest(const struct sbx_region *region);
/* Counts the trees that were adopted. */
u64 sbx_tree_generation(const struct sbx_meta *meta);

/* These two give -SBX_EMISS rather than sleep, unless @may_block. */
/* Finds the node of @level above @nugget, or for level 0, its first leaf block. */
int sbx_tree_descend(struct sbx_region *region, const struct sbx_disk_pointer *highest, u32 nugget,
		     unsigned int level, struct sbx_link *link, bool may_block);
/* Copies part of a block, through the cache. */
int sbx_tree_read(struct sbx_meta *meta, const struct sbx_link *link, unsigned int offset,
		  void *out, unsigned int bytes, bool may_block);

/*
 * draft.c. Under fold_lock. Write each block at most once, since a second write would go
 * to the current tree's slot, and write it before its parent. A draft must be adopted or
 * dropped before the next begins.
 */
int sbx_draft_begin(struct sbx_meta *meta);
/* The fold's workers may call these two together. The first keeps the leaf out of the cache. */
int sbx_draft_read_leaf(struct sbx_meta *meta, const struct sbx_link *link, void *data);
/* Writes a leaf block or a node, and updates @link's pointer. -SBX_EREFUSED: nothing takes it. */
int sbx_draft_write(struct sbx_meta *meta, struct sbx_link *link, void *data);
/* Gives up the block of @level above @nugget, and writes the nodes above that. */
int sbx_draft_give_up(struct sbx_region *region, u32 nugget, unsigned int level,
		      struct sbx_disk_node *scratch);
/* Makes all but the first @nuggets unused, each with the place of its own number as its home. */
int sbx_draft_prune(struct sbx_region *region, u32 nuggets, struct sbx_disk_node *scratch);
void sbx_draft_set_highest(struct sbx_region *region, const struct sbx_disk_pointer *highest);
int sbx_draft_write_spares(struct sbx_region *region, unsigned int block, void *data);
int sbx_draft_write_top(struct sbx_region *region);
int sbx_draft_write_state(struct sbx_meta *meta, unsigned int block, void *data);
int sbx_draft_write_root(struct sbx_meta *meta, struct sbx_disk_pointer *root);
/* Under meta->lock too, once the draft's commit is durable. Never sleeps. */
void sbx_draft_adopt(struct sbx_meta *meta);
/* Only if no commit that names it can be on the drive. */
void sbx_draft_drop(struct sbx_meta *meta);

/* check.c. Under fold_lock. These read every copy into @scratch, and say what needs renewal. */
/* The root and the state. Gives a bit for each block of the state. */
unsigned long sbx_tree_check_head(struct sbx_meta *meta, void *scratch);
/* The top block and the spare table. Gives a bit for each block of that table. */
u64 sbx_tree_check_top(struct sbx_region *region, void *scratch);
/* The nodes above @nugget. */
bool sbx_tree_check_path(struct sbx_region *region, u32 nugget, void *scratch);
/*
 * Looks for a block on the way down to @nugget that is gone for good, as far as can be
 * told, and gives its level. -ENOENT if all read well. Only with @leaf does level 0 count.
 * There must be no draft: this writes to a free block beside one that reads wrong.
 */
int sbx_tree_find_lost(struct sbx_region *region, u32 nugget, bool leaf, void *scratch);
/* Needs no lock. Later lookups then check the drive. */
void sbx_tree_drop_cache(struct sbx_meta *meta);

/* old-key.c. Under fold_lock. What a rekey has yet to renew. The first three never sleep. */
bool sbx_pointer_has_old_key(const struct sbx_meta *meta, const struct sbx_disk_pointer *pointer);
/* These two give bits as their counterparts in check.c do. */
unsigned long sbx_tree_old_head(struct sbx_meta *meta);
u64 sbx_tree_old_top(struct sbx_region *region);
/* Gives 1 if @nugget's leaf or a node above it is old, or an error. @scratch is a block. */
int sbx_tree_old_path(struct sbx_region *region, u32 nugget, void *scratch);
/* Zeroes the records that its leaf had before. There must be no draft. */
int sbx_tree_erase_past_records(struct sbx_region *region, u32 nugget, void *scratch);

#endif
