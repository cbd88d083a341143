/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where each block lies: arithmetic on checked geometry, shared by the module
 * and the tool. No 64-bit division, for the sake of 32-bit kernels.
 */
#ifndef SBX_LAYOUT_H
#define SBX_LAYOUT_H

#include "format.h"

/* Regions start on a multiple of the largest nugget. */
#define SBX_REGION_ALIGN	128

/* An array of blocks with two slots each, stored in one or two copies. */
struct sbx_area {
	__u64 start;
	__u64 count;
	unsigned int copies;
};

static inline __u64 sbx_area_block(const struct sbx_area *area, __u64 index,
				   unsigned int slot, unsigned int copy)
{
	return area->start + (2 * copy + slot) * area->count + index;
}

static inline __u64 sbx_area_end(const struct sbx_area *area)
{
	return area->start + 2 * area->copies * area->count;
}

static inline __u64 sbx_align(__u64 value, __u64 power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

struct sbx_head_layout {
	struct sbx_area state;	/* the root block, then the state's blocks */
	__u64 spill;		/* slot s, copy c is at spill + c * slots + s */
	__u64 end;		/* the least start of a region */
};

static inline void sbx_lay_out_head(struct sbx_head_layout *head, __u32 ring_slots,
				    __u32 spill_slots)
{
	head->state.start = SBX_RING_START + ring_slots;
	head->state.count = 1 + SBX_STATE_BLOCKS;
	head->state.copies = 2;
	head->spill = sbx_area_end(&head->state);
	head->end = sbx_align(head->spill + 2 * spill_slots, SBX_REGION_ALIGN);
}

struct sbx_region_shape {
	__u64 start;
	__u32 nuggets;
	__u32 spares;
	__u32 expansion;
	unsigned int flake_shift;
	unsigned int nugget_shift;
};

struct sbx_region_layout {
	struct sbx_area nodes;	/* the top block, the spare table, the tree by level */
	struct sbx_area leaves;
	__u32 spare_blocks;
	__u32 depth;				/* levels of nodes; level 1 names nuggets */
	__u32 level_start[SBX_MAX_DEPTH + 1];	/* within @nodes */
	__u32 leaf_blocks;			/* for each nugget */
	__u32 expansions_per_block;
	__u64 body;
	__u64 end;
};

static inline void sbx_lay_out_region(struct sbx_region_layout *layout,
				      const struct sbx_region_shape *shape)
{
	unsigned int nugget_bytes_shift = shape->flake_shift + shape->nugget_shift;
	__u64 body_bytes = ((__u64)shape->nuggets + shape->spares) << nugget_bytes_shift;
	__u32 width = shape->nuggets, next;

	layout->spare_blocks = (shape->spares + SBX_SPARES_PER_BLOCK - 1) / SBX_SPARES_PER_BLOCK;
	next = 1 + layout->spare_blocks;
	layout->depth = 0;
	do {
		width = (width + SBX_FANOUT - 1) >> SBX_FANOUT_SHIFT;
		layout->level_start[++layout->depth] = next;
		next += width;
	} while (width > 1);
	layout->nodes.start = shape->start;
	layout->nodes.count = next;
	layout->nodes.copies = 2;

	layout->leaf_blocks = 1;
	layout->expansions_per_block = 0;
	if (shape->expansion) {
		__u32 per_block = SBX_BLOCK_SIZE / shape->expansion;

		layout->expansions_per_block = per_block;
		layout->leaf_blocks = 2 + ((1U << shape->nugget_shift) + per_block - 1) / per_block;
	}
	layout->leaves.start = sbx_area_end(&layout->nodes);
	layout->leaves.count = (__u64)shape->nuggets * layout->leaf_blocks;
	layout->leaves.copies = 1;

	layout->body = sbx_align(sbx_area_end(&layout->leaves), SBX_REGION_ALIGN);
	layout->end = layout->body + (sbx_align(body_bytes, SBX_BLOCK_SIZE) >> SBX_BLOCK_SHIFT);
}

/* 1% of the body, at least 128 (an eighth of a small one), at most 8192. */
static inline __u32 sbx_default_spares(__u32 nuggets)
{
	__u32 least = nuggets / 8 < 128 ? nuggets / 8 : 128;
	__u32 spares = nuggets / 100 > least ? nuggets / 100 : least;

	if (spares > SBX_MAX_SPARES)
		return SBX_MAX_SPARES;
	return spares ? spares : 1;
}

/* A thousandth of the drive, within the format's bounds. */
static inline __u32 sbx_default_spill(__u64 drive_blocks)
{
	__u32 slots = SBX_MIN_SPILL;

	while (slots < SBX_MAX_SPILL && (__u64)slots * 2 * 1024 <= drive_blocks)
		slots *= 2;
	return slots;
}

#endif
