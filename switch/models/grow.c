// SPDX-License-Identifier: GPL-2.0
/*
 * Growing: each side's last region gets more nuggets, or else a further region follows it.
 * New nuggets are unused, and so need no blocks.
 */

#include "models.h"

/* Unless a size is asked for, a gap that holds less is not worth a region entry. */
#define LEAST_NUGGETS 16
/* A small new region gets the spares for what it may grow to, up to this many. */
#define MOST_SPARES_AHEAD 128U

struct growth {
	const struct sbx_parts *parts;
	unsigned int sides;
	struct sbx_region *last[SBX_SIDES];

	unsigned int count;
	struct sbx_disk_region disk[SBX_SIDES];
	const struct sbx_region *after[SBX_SIDES];
};

static u64 end_of_region(const struct sbx_region *region)
{
	return region->first_nugget + region->nuggets;
}

static void find_last_regions(struct growth *growth)
{
	const struct sbx_parts *parts = growth->parts;
	struct sbx_region *region;
	unsigned int side;

	growth->sides = 0;
	for (side = 0; side < SBX_SIDES; side++) {
		u64 end = 0;

		if (!sbx_side_takes_writes(sbx_policy_published(parts->policy), side))
			continue;
		while ((region = sbx_meta_region_at(parts->table->meta, side, end))) {
			growth->last[growth->sides] = region;
			end = end_of_region(region);
		}
		growth->sides++;
	}
}

static bool can_grow_in_place(struct growth *growth, u64 nuggets)
{
	unsigned int i;

	for (i = 0; i < growth->sides; i++) {
		const struct sbx_region *last = growth->last[i];

		if (nuggets > end_of_region(last) &&
		    !sbx_region_can_grow(last, nuggets - last->first_nugget, growth->disk))
			return false;
	}
	return true;
}

/* A volume of format 1 keeps to the regions that older modules know, while entries are plenty. */
static bool wants_spread(const struct sbx_table *table)
{
	const struct sbx_disk_state *state = sbx_meta_state(table->meta);
	unsigned int used = 0, i;

	for (i = 0; i < SBX_MAX_REGIONS; i++)
		used += !!state->region[i].start;
	return sbx_regions_may_spread(state, table->super.disk) || used >= SBX_MAX_REGIONS / 2;
}

static void shape_region(const struct sbx_table *table, const struct sbx_region *last, u32 more,
			 struct sbx_disk_region *disk)
{
	u32 spares = sbx_default_spares(more);

	*disk = (struct sbx_disk_region){
		.first_nugget = cpu_to_le64(end_of_region(last)),
		.nuggets = cpu_to_le32(more),
		.expansion = cpu_to_le16(last->expansion),
		.side = last->side,
		.free_slots = last->free_slots,
	};
	if (wants_spread(table)) {
		unsigned int fewer = sbx_default_free_slots(table->super.disk,
							    end_of_region(last) + more);

		sbx_spread_region(disk);
		spares = max(spares, min(sbx_default_spares(le32_to_cpu(disk->capacity)),
					 MOST_SPARES_AHEAD));
		if (last->free_slots == sbx_default_free_slots(table->super.disk, last->nuggets))
			disk->free_slots = fewer;
	}
	disk->spares = cpu_to_le32(spares);
}

/* Places them as if each had up to @slack more nuggets. */
static bool place_regions(struct growth *growth, u32 slack)
{
	__le32 nuggets[SBX_SIDES];
	bool fits = true;
	unsigned int i;

	for (i = 0; i < growth->count; i++) {
		struct sbx_disk_region *disk = &growth->disk[i];

		nuggets[i] = disk->nuggets;
		if (disk->capacity)
			le32_add_cpu(&disk->nuggets, min(slack, le32_to_cpu(disk->capacity) -
								le32_to_cpu(disk->nuggets)));
		fits = fits && !sbx_meta_place_region(growth->parts->table->meta, disk,
						      growth->disk, i);
	}
	for (i = 0; i < growth->count; i++)
		growth->disk[i].nuggets = nuggets[i];
	return fits;
}

/* Places the regions that a volume of @nuggets lacks, if any. False if the drive has no room. */
static bool plan_growth(struct growth *growth, u64 nuggets)
{
	unsigned int i;
	u32 slack;

	growth->count = 0;
	if (can_grow_in_place(growth, nuggets))
		return true;
	for (i = 0; i < growth->sides; i++) {
		const struct sbx_region *last = growth->last[i];
		u64 more = nuggets - end_of_region(last);

		if (nuggets <= end_of_region(last))
			continue;
		if (more > SBX_MAX_NUGGETS)
			return false;
		shape_region(growth->parts->table, last, more, &growth->disk[growth->count]);
		growth->after[growth->count++] = last;
	}
	/* Or one side's region would keep the other's from growing. */
	for (slack = growth->count > 1 ? le32_to_cpu(growth->disk->capacity) : 0; slack; slack /= 2)
		if (place_regions(growth, slack))
			return true;
	return place_regions(growth, 0);
}

static u64 most_nuggets(struct growth *growth)
{
	u64 fits = sbx_volume_nuggets(growth->parts->table), limit = fits + SBX_MAX_NUGGETS;

	while (fits < limit) {
		u64 middle = limit - (limit - fits) / 2;

		if (plan_growth(growth, middle))
			fits = middle;
		else
			limit = middle - 1;
	}
	return fits;
}

static int grow_in_place(struct growth *growth, u64 nuggets, u64 sectors)
{
	__le64 size = cpu_to_le64(sectors);
	struct sbx_patch patch = SBX_PATCH(sectors, &size);
	unsigned int i;
	int r = 0;

	for (i = 0; !r && i < growth->sides; i++)
		if (nuggets > end_of_region(growth->last[i]))
			r = sbx_region_grow(growth->last[i],
					    nuggets - growth->last[i]->first_nugget);
	return r ? r : sbx_meta_patch(growth->parts->table->meta, &patch, 1);
}

static int allow_spread(const struct sbx_table *table)
{
	const struct sbx_disk_state *state = sbx_meta_state(table->meta);

	if (sbx_regions_may_spread(state, table->super.disk))
		return 0;
	return sbx_meta_require(table->meta, SBX_INCOMPAT_SPREAD);
}

/* No table maps the new nuggets yet, and jobs wait for us, so no I/O can reach them early. */
static int add_planned_regions(struct growth *growth, u64 sectors)
{
	const struct sbx_parts *parts = growth->parts;
	struct sbx_cipher *const *ciphers = sbx_policy_ciphers(parts->policy);
	__le64 size = cpu_to_le64(sectors);
	struct sbx_patch patch = SBX_PATCH(sectors, &size);
	u64 crypts[SBX_SIDES] = {};
	unsigned int i;
	int r;

	/* Whatever crypt a write may choose in the region before must work in the new one. */
	for (i = 0; i < growth->count; i++)
		crypts[i] = sbx_cipher_enabled(ciphers[growth->after[i]->index]);
	r = growth->disk->capacity ? allow_spread(parts->table) : 0;
	if (!r)
		r = sbx_policy_add_regions(parts->policy, growth->disk, crypts, growth->count,
					   &patch);
	if (r == -EMLINK)
		return sbx_deny(parts->table, EMLINK,
				"cannot grow again: a volume has at most %u regions",
				SBX_MAX_REGIONS);
	return r;
}

static int grow_to(struct growth *growth, u64 sectors)
{
	const struct sbx_parts *parts = growth->parts;
	u64 nuggets = div_u64(sectors - 1, sbx_nugget_sectors(parts->table)) + 1;
	u64 now = sbx_volume_sectors(parts->table);

	if (!IS_ALIGNED(sectors, sbx_flake_sector(parts->table, 0, 1)))
		return sbx_deny(parts->table, EINVAL, "the size must be whole flakes");
	if (sectors < now)
		return sbx_deny(parts->table, ERANGE, "the volume has %llu sectors already", now);
	if (sectors == now)
		return 0;
	find_last_regions(growth);
	if (!plan_growth(growth, nuggets))
		return sbx_deny(parts->table, ENOSPC,
				"the drive has room to grow to %llu sectors at most",
				sbx_flake_sector(parts->table, most_nuggets(growth), 0));
	if (!growth->count)
		return grow_in_place(growth, nuggets, sectors);
	return add_planned_regions(growth, sectors);
}

/* A dropped mirror may have left several gaps. Filling all of them keeps this idempotent. */
static int grow_to_fit(struct growth *growth)
{
	const struct sbx_parts *parts = growth->parts;
	bool grown = false;

	for (;;) {
		u64 nuggets;
		int r;

		find_last_regions(growth);
		nuggets = most_nuggets(growth);
		if (nuggets == sbx_volume_nuggets(parts->table) ||
		    (nuggets - sbx_volume_nuggets(parts->table) < LEAST_NUGGETS &&
		     !can_grow_in_place(growth, nuggets)))
			return 0;
		r = grow_to(growth, sbx_flake_sector(parts->table, nuggets, 0));
		if (grown && r == -EMLINK)
			return 0;
		if (r)
			return r;
		grown = true;
	}
}

int sbx_grow(const struct sbx_parts *parts, const u64 *sectors)
{
	struct growth *growth;
	int r;

	if (sbx_mirror_state(sbx_policy_published(parts->policy)) == SBX_SIDE_ERASING)
		return sbx_deny(parts->table, EBUSY, "the last mirror is still being erased");
	growth = kzalloc(sizeof(*growth), GFP_KERNEL);
	if (!growth)
		return -ENOMEM;
	growth->parts = parts;
	if (sectors)
		r = grow_to(growth, *sectors);
	else
		r = grow_to_fit(growth);
	kfree(growth);
	if (r)
		return r;
	return sbx_jobs_publish(parts->jobs);
}
