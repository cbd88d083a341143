/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where each block lies: arithmetic on checked geometry, shared by the module
 * and the tool. No 64-bit division, for the sake of 32-bit kernels.
 *
 * The two formats differ only in the numbers that these layouts hold.
 */
#ifndef SBX_LAYOUT_H
#define SBX_LAYOUT_H

#include "format.h"
#include "portable.h"

/* Regions start on a multiple of the largest nugget. */
#define SBX_REGION_ALIGN	128

/* Where a block of metadata may be. It has two slots, unless it is a spill block. */
struct sbx_site {
	__u64 block;	/* slot 0 of copy 0 */
	__u64 step;	/* to slot 1 */
	__u64 apart;	/* to copy 1, or 0 if it has none */
};

static inline __u64 sbx_site_block(struct sbx_site site, unsigned int slot)
{
	return site.block + slot * site.step;
}

static inline __u64 sbx_align(__u64 value, __u64 power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline __u32 sbx_divide_up(__u32 value, __u32 divisor)
{
	return value / divisor + !!(value % divisor);
}

/* The root block, then the state's. */
#define SBX_STATE_AREA		(1 + SBX_STATE_BLOCKS)

struct sbx_head_layout {
	__u32 far;
	__u32 spill_slots;
	__u32 state;
	__u32 spill;
	__u32 first_substitute;
	__u32 substitutes;
	__u32 end;	/* the least start of a region */
};

static inline void sbx_lay_out_head(struct sbx_head_layout *head,
				    const struct sbx_disk_super *super)
{
	head->far = le16_to_cpu(super->far);
	head->spill_slots = le32_to_cpu(super->spill_slots);
	head->state = SBX_RING_START + le16_to_cpu(super->ring_slots);
	head->spill = head->state + 4 * SBX_STATE_AREA;
	head->end = sbx_align(head->spill + head->spill_slots + (head->far ?: head->spill_slots),
			      SBX_REGION_ALIGN);
	head->first_substitute = head->spill + (head->far ? 1 : 2) * head->spill_slots;
	head->substitutes = head->far ? SBX_MAX_SUBSTITUTES : head->end - head->first_substitute;
}

static inline __u64 sbx_ring_block(const struct sbx_head_layout *head, unsigned int slot)
{
	return SBX_RING_START + slot + (slot & 1) * head->far;
}

static inline struct sbx_site sbx_state_site(const struct sbx_head_layout *head, unsigned int index)
{
	return (struct sbx_site){ head->state + index, SBX_STATE_AREA,
				  head->far ?: 2 * SBX_STATE_AREA };
}

static inline struct sbx_site sbx_spill_site(const struct sbx_head_layout *head, __u64 chunk)
{
	return (struct sbx_site){ head->spill + (chunk & (head->spill_slots - 1)), 0,
				  head->far ?: head->spill_slots };
}

/*
 * The body is a row of cells, one for each place. In a spread region the spares' come first, so
 * that it can grow. Each ends with a leaf, and the nodes' second copy lies between two of them.
 */
struct sbx_region_layout {
	__u64 start;
	__u64 body;
	__u64 end;
	__u32 capacity;		/* the first spare's own place */

	struct sbx_site nodes;	/* the top block, the spare table, the tree by level */
	__u32 spare_blocks;
	__u32 depth;				/* levels of nodes; level 1 names nuggets */
	__u32 level_start[SBX_MAX_DEPTH + 1];	/* within @nodes */

	__u32 cell_sectors;
	__u32 first_cell;	/* of place 0 */
	__u32 first_spare_cell;
	__u32 split;		/* cells from this one on lie @gap blocks further */
	__u64 gap;

	struct sbx_site leaves;	/* nugget 0's first block, if it were before the split */
	__u32 leaf_stride;
	__u32 leaf_blocks;	/* for each nugget */
	__u32 expansions_per_block;
};

static inline struct sbx_site sbx_node_site(const struct sbx_region_layout *layout, __u32 index)
{
	return (struct sbx_site){ layout->nodes.block + index, layout->nodes.step,
				  layout->nodes.apart };
}

static inline __u64 sbx_gap_before(const struct sbx_region_layout *layout, __u32 cell)
{
	return cell >= layout->split ? layout->gap : 0;
}

static inline struct sbx_site sbx_leaf_site(const struct sbx_region_layout *layout, __u32 nugget,
					    unsigned int block)
{
	__u64 first = layout->leaves.block + (__u64)nugget * layout->leaf_stride +
		      sbx_gap_before(layout, layout->first_cell + nugget);

	return (struct sbx_site){ first + block, layout->leaves.step, 0 };
}

/* The first sector of a cell that the region has. */
static inline __u64 sbx_cell_start(const struct sbx_region_layout *layout, __u32 cell)
{
	return (layout->body + sbx_gap_before(layout, cell)) * SBX_BLOCK_SECTORS +
	       (__u64)cell * layout->cell_sectors;
}

/* And of a place. */
static inline __u64 sbx_place_start(const struct sbx_region_layout *layout, __u32 place)
{
	return sbx_cell_start(layout, place < layout->capacity ? layout->first_cell + place :
				      layout->first_spare_cell + (place - layout->capacity));
}

/* The slot of its place that holds a flake. */
static inline unsigned int sbx_record_slot(const struct sbx_disk_record *record, unsigned int flake)
{
	unsigned int stored = le16_to_cpu(record->info) & SBX_RECORD_SLOT;

	return stored ? (stored >> SBX_RECORD_SLOT_SHIFT) - 1 : flake;
}

/* layout.c. For an entry that is valid. */
void sbx_lay_out_entry(const struct sbx_disk_super *super, const struct sbx_disk_region *region,
		       struct sbx_region_layout *layout);

/* What new volumes and regions get. */
__u32 sbx_default_spill(__u64 drive_blocks);
__u16 sbx_default_far(__u64 drive_blocks);
__u32 sbx_default_spares(__u32 nuggets);
/* For a volume of @nuggets. */
unsigned int sbx_default_free_slots(const struct sbx_disk_super *super, __u64 nuggets);
/* Makes a region that has its first nugget and its nuggets a spread one, with room to grow. */
void sbx_spread_region(struct sbx_disk_region *region);

static inline unsigned int sbx_record_parity(const struct sbx_disk_record *record)
{
	return !!(le16_to_cpu(record->info) & SBX_RECORD_PARITY);
}

static inline unsigned int sbx_mac_parity(const __u8 mac[SBX_HASH_SIZE])
{
	return !!(mac[SBX_NONCE_SIZE - 1] & SBX_NONCE_PARITY);
}

#endif
