// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "convert/tree.h"

static struct error *store(const struct volume *volume, struct sbx_site site, const void *block,
			   uint8_t hash[SBX_HASH_SIZE])
{
	uint64_t offset = volume->offset + site.block * SBX_BLOCK_SIZE;

	return block_make_mac(volume->keys, block, site.block, hash) ?:
	       drive_write(&volume->drive, offset, block, SBX_BLOCK_SIZE) ?:
	       drive_write(&volume->drive, offset + site.apart * SBX_BLOCK_SIZE, block, SBX_BLOCK_SIZE);
}

static struct error *enter(struct tree *tree, unsigned int level, uint32_t position,
			   const struct sbx_disk_pointer *pointer);

static struct error *close_node(struct tree *tree, unsigned int level)
{
	const struct sbx_region_layout *layout = &tree->cells->layout;
	struct sbx_disk_pointer pointer = { .used[0] = htole64(tree->level[level].used) };
	uint32_t index = tree->level[level].index;
	struct error *err;

	if (!tree->level[level].used)
		return NULL;
	err = store(tree->cells->volume, sbx_node_site(layout, layout->level_start[level] + index),
		    &tree->level[level].node, pointer.hash);
	memset(&tree->level[level], 0, sizeof(tree->level[level]));
	return err ?: enter(tree, level + 1, index, &pointer);
}

static struct error *enter(struct tree *tree, unsigned int level, uint32_t position,
			   const struct sbx_disk_pointer *pointer)
{
	struct error *err = NULL;

	if (tree->level[level].index != position / SBX_FANOUT)
		err = close_node(tree, level);
	tree->level[level].index = position / SBX_FANOUT;
	tree->level[level].used |= 1ULL << position % SBX_FANOUT;
	tree->level[level].node.child[position % SBX_FANOUT] = *pointer;
	return err;
}

struct error *tree_add(struct tree *tree, uint32_t nugget, const struct leaf_facts *facts)
{
	uint64_t written = __builtin_popcountll(facts->written[0]) +
			   __builtin_popcountll(facts->written[1]);
	struct sbx_disk_pointer pointer = {
		.used = { facts->written[0], facts->written[1] },
		.crypt = le64toh(facts->sound) == written ? tree->cells->plan->crypt : 0,
		.ever_used = 1,
	};

	if (!written)
		return NULL;
	memcpy(pointer.hash, facts->hash, SBX_HASH_SIZE);
	tree->flakes += le64toh(facts->sound);
	return enter(tree, 1, nugget, &pointer);
}

struct error *tree_finish(struct tree *tree, struct plan *plan)
{
	const struct sbx_region_layout *layout = &tree->cells->layout;
	const struct volume *volume = tree->cells->volume;
	unsigned int top = layout->depth + 1, level;
	struct sbx_disk_node root = {};
	struct sbx_head_layout head;
	struct error *err = NULL;

	for (level = 1; level < top && !err; level++)
		err = close_node(tree, level);
	if (err || !tree->level[top].used)
		return err;
	plan->region.flakes[plan->crypt] = htole64(tree->flakes);
	sbx_lay_out_head(&head, &volume->super);
	return store(volume, sbx_node_site(layout, 0), &tree->level[top].node,
		     root.child[SBX_ROOT_REGIONS].hash) ?:
	       store(volume, sbx_state_site(&head, 0), &root, plan->root_hash);
}
