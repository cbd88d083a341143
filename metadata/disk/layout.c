// SPDX-License-Identifier: GPL-2.0
/* The layout of a region, and the shapes that new volumes and regions get. */

#include "layout.h"

#define SECTOR_BITS	9
#define MIB_BLOCKS	256

static __u32 capped_at(__u64 value, __u32 limit)
{
	return value < limit ? value : limit;
}

static __u32 raised_to(__u32 value, __u32 limit)
{
	return value > limit ? value : limit;
}

static void lay_out_nodes(struct sbx_region_layout *layout, const struct sbx_disk_region *region)
{
	__u32 width = layout->capacity, next;

	layout->spare_blocks = sbx_divide_up(le32_to_cpu(region->spares), SBX_SPARES_PER_BLOCK);
	next = 1 + layout->spare_blocks;
	do {
		width = sbx_divide_up(width, SBX_FANOUT);
		layout->level_start[++layout->depth] = next;
		next += width;
	} while (width > 1);
	layout->nodes.block = layout->start;
	layout->nodes.step = next;
	layout->nodes.apart = 2 * layout->nodes.step;
}

/* Both copies of the nodes, then all leaves, then the places with nothing between them. */
static void lay_out_packed(struct sbx_region_layout *layout, __u32 cells)
{
	layout->leaves.block = layout->start + 2 * layout->nodes.apart;
	layout->leaves.step = (__u64)layout->capacity * layout->leaf_blocks;
	layout->leaf_stride = layout->leaf_blocks;
	layout->first_spare_cell = layout->capacity;
	layout->body = sbx_align(layout->leaves.block + 2 * layout->leaves.step, SBX_REGION_ALIGN);
	layout->end = layout->body +
		      sbx_align((__u64)cells * layout->cell_sectors, SBX_BLOCK_SECTORS) /
		      SBX_BLOCK_SECTORS;
}

static void lay_out_spread(struct sbx_region_layout *layout, __u32 cells, __u32 spares, __u32 far)
{
	__u32 place_blocks = sbx_divide_up(layout->cell_sectors, SBX_BLOCK_SECTORS);
	__u32 stride = place_blocks + 2 * layout->leaf_blocks;

	layout->cell_sectors = stride * SBX_BLOCK_SECTORS;
	layout->first_cell = spares;
	layout->gap = 2 * layout->nodes.step;
	layout->body = layout->start + layout->gap;
	layout->split = layout->gap < far ? sbx_divide_up(far - layout->gap, stride) : 0;
	layout->nodes.apart = layout->gap + layout->split * stride;
	layout->leaves.block = layout->body + spares * stride + place_blocks;
	layout->leaves.step = layout->leaf_blocks;
	layout->leaf_stride = stride;
	layout->end = layout->body + layout->gap + (__u64)raised_to(cells, layout->split) * stride;
}

void sbx_lay_out_entry(const struct sbx_disk_super *super, const struct sbx_disk_region *region,
		       struct sbx_region_layout *layout)
{
	__u32 nuggets = le32_to_cpu(region->nuggets), spares = le32_to_cpu(region->spares);
	__u32 flakes = 1U << super->nugget_shift, expansion = le16_to_cpu(region->expansion);

	*layout = (struct sbx_region_layout){
		.start = le64_to_cpu(region->start),
		.capacity = le32_to_cpu(region->capacity) ?: nuggets,
		.cell_sectors = (flakes + region->free_slots) << (super->flake_shift - SECTOR_BITS),
		.leaf_blocks = 1,
	};
	if (expansion) {
		layout->expansions_per_block = SBX_BLOCK_SIZE / expansion;
		layout->leaf_blocks = 2 + sbx_divide_up(flakes, layout->expansions_per_block);
	}
	lay_out_nodes(layout, region);
	if (region->capacity)
		lay_out_spread(layout, nuggets + spares, spares, le16_to_cpu(super->far));
	else
		lay_out_packed(layout, nuggets + spares);
}

/* A smaller drive cannot spare the room between the head's two copies. */
__u16 sbx_default_far(__u64 drive_blocks)
{
	return drive_blocks > 64 * MIB_BLOCKS ? SBX_FAR : 0;
}

/*
 * A thousandth of the drive, within the format's bounds. From 256 MiB on, it is enough
 * to carry what is rewritten of all the leaves that one erase block can take.
 */
__u32 sbx_default_spill(__u64 drive_blocks)
{
	__u32 slots = drive_blocks < 256 * MIB_BLOCKS ? SBX_MIN_SPILL : 4 * SBX_MIN_SPILL;

	while (slots < SBX_MAX_SPILL && (__u64)slots * 2 * 1024 <= drive_blocks)
		slots *= 2;
	return slots;
}

/* A two-hundredth of the body. A smaller one gets a sixtieth up to 128, or an eighth up to 32. */
__u32 sbx_default_spares(__u32 nuggets)
{
	__u32 least = raised_to(capped_at(nuggets / 60, 128), capped_at(nuggets / 8, 32));

	return capped_at(raised_to(nuggets / 200, raised_to(least, 1)), SBX_MAX_SPARES);
}

/* The fewer nuggets there are, the more often each is written between two commits. */
unsigned int sbx_default_free_slots(const struct sbx_disk_super *super, __u64 nuggets)
{
	unsigned int in_largest = nuggets < 16384 ? SBX_MAX_FREE_SLOTS : SBX_MAX_FREE_SLOTS / 2;

	return in_largest >> (SBX_MAX_NUGGET_SHIFT - super->nugget_shift);
}

/* The volume at least triples before it needs another region, so their number is no limit. */
void sbx_spread_region(struct sbx_disk_region *region)
{
	__u64 total = le64_to_cpu(region->first_nugget) + le32_to_cpu(region->nuggets);
	__u32 capacity = capped_at(sbx_align(2 * total, SBX_FANOUT), SBX_MAX_NUGGETS);

	region->capacity = cpu_to_le32(capacity);
}
