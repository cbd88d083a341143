/* SPDX-License-Identifier: GPL-2.0 */
/* Writing a new volume's tree above its leaves, with one node of each level in memory. */
#ifndef TOOLS_CONVERT_TREE_H
#define TOOLS_CONVERT_TREE_H

#include "convert/cells.h"

/* Start with only @cells set. */
struct tree {
	const struct cells *cells;
	uint64_t flakes;
	struct {
		uint32_t index;
		uint64_t used;
		struct sbx_disk_node node;
	} level[SBX_MAX_DEPTH + 2];	/* from 1 on; the last in use is the top block */
};

/* In ascending order. Nuggets that have no flake may be left out. */
struct error *tree_add(struct tree *tree, uint32_t nugget, const struct leaf_facts *facts);
/* Writes the rest, and enters the root and the count of flakes in @plan. It does not flush. */
struct error *tree_finish(struct tree *tree, struct plan *plan);

#endif
