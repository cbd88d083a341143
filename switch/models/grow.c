// SPDX-License-Identifier: GPL-2.0
/*
 * Growing: a further region for each side, after its last nugget. A new region
 * is unused and so needs no blocks; one commit adds it with the new size.
 */

#include "models.h"

/* Unless a size is asked for, a gap that holds less is not worth a region entry. */
#define LEAST_NUGGETS 16

struct growth {
	const struct sbx_parts *parts;
	unsigned int sides;
	const struct sbx_region *last[SBX_SIDES];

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
	const struct sbx_region *region;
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

/* Places the regions that a volume of @nuggets lacks. False if the drive has no room. */
static bool plan_growth(struct growth *growth, u64 nuggets)
{
	unsigned int i;

	growth->count = 0;
	for (i = 0; i < growth->sides; i++) {
		struct sbx_disk_region *disk = &growth->disk[growth->count];
		const struct sbx_region *last = growth->last[i];
		u64 more = nuggets - end_of_region(last);

		if (nuggets <= end_of_region(last))
			continue;
		if (more > SBX_MAX_NUGGETS)
			return false;
		disk->first_nugget = cpu_to_le64(end_of_region(last));
		disk->nuggets = cpu_to_le32(more);
		disk->spares = cpu_to_le32(sbx_default_spares(more));
		disk->expansion = cpu_to_le16(last->expansion);
		disk->side = last->side;
		if (sbx_meta_place_region(growth->parts->table->meta, disk, growth->disk,
					  growth->count))
			return false;
		growth->after[growth->count++] = last;
	}
	return true;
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
	r = sbx_policy_add_regions(parts->policy, growth->disk, crypts, growth->count, &patch);
	if (r == -EMLINK)
		return sbx_deny(parts->table, EMLINK,
				"cannot grow again: a volume has at most %u regions",
				SBX_MAX_REGIONS);
	return r;
}

static int grow_to(struct growth *growth, u64 sectors)
{
	const struct sbx_parts *parts = growth->parts;
	u64 now = sbx_volume_sectors(parts->table);

	if (!IS_ALIGNED(sectors, sbx_flake_sector(parts->table, 0, 1)))
		return sbx_deny(parts->table, EINVAL, "the size must be whole flakes");
	if (sectors < now)
		return sbx_deny(parts->table, ERANGE, "a volume cannot shrink: it has %llu sectors",
				now);
	if (sectors == now)
		return 0;
	find_last_regions(growth);
	if (!plan_growth(growth, div_u64(sectors - 1, sbx_nugget_sectors(parts->table)) + 1))
		return sbx_deny(parts->table, ENOSPC,
				"the drive has room to grow to %llu sectors at most",
				sbx_flake_sector(parts->table, most_nuggets(growth), 0));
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
		if (nuggets - sbx_volume_nuggets(parts->table) < LEAST_NUGGETS)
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
