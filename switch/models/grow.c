// SPDX-License-Identifier: GPL-2.0
/*
 * Growing: a further region for each side, after its last nugget. A new region
 * is untouched and so needs no blocks; one commit adds it with the new size.
 */

#include <linux/random.h>

#include "../volume.h"

/* Unless a size is asked for, a gap that holds less is not worth a region entry. */
#define LEAST_NUGGETS 16

struct growth {
	struct sbx_volume *volume;
	unsigned int sides;
	const struct sbx_region *last[SBX_SIDES];

	unsigned int count;
	struct sbx_disk_region disk[SBX_SIDES];
	const struct sbx_region *after[SBX_SIDES];
};

static u64 end_of(const struct sbx_region *region)
{
	return region->first_nugget + region->nuggets;
}

static void find_last_regions(struct growth *growth)
{
	struct sbx_volume *volume = growth->volume;
	const struct sbx_region *region;
	unsigned int side;

	growth->sides = 0;
	for (side = 0; side < SBX_SIDES; side++) {
		u64 end = 0;

		if (!sbx_side_takes_writes(&volume->policy, side))
			continue;
		while ((region = sbx_meta_region_at(volume->meta, side, end))) {
			growth->last[growth->sides] = region;
			end = end_of(region);
		}
		growth->sides++;
	}
}

/* Places the regions that a volume of @nuggets lacks. False if the drive has no room. */
static bool plan(struct growth *growth, u64 nuggets)
{
	unsigned int i;

	growth->count = 0;
	for (i = 0; i < growth->sides; i++) {
		struct sbx_disk_region *disk = &growth->disk[growth->count];
		const struct sbx_region *last = growth->last[i];
		u64 more = nuggets - end_of(last);

		if (nuggets <= end_of(last))
			continue;
		if (more > SBX_MAX_NUGGETS)
			return false;
		disk->first_nugget = cpu_to_le64(end_of(last));
		disk->nuggets = cpu_to_le32(more);
		disk->spares = cpu_to_le32(sbx_default_spares(more));
		disk->expansion = cpu_to_le16(last->expansion);
		disk->side = last->side;
		if (sbx_meta_place_region(growth->volume->meta, disk, growth->disk, growth->count))
			return false;
		growth->after[growth->count++] = last;
	}
	return true;
}

static u64 most_nuggets(struct growth *growth)
{
	u64 fits = sbx_volume_nuggets(growth->volume), limit = fits + SBX_MAX_NUGGETS;

	while (fits < limit) {
		u64 middle = limit - (limit - fits) / 2;

		if (plan(growth, middle))
			fits = middle;
		else
			limit = middle - 1;
	}
	return fits;
}

/* Whatever crypt a write may choose in the region before must work in the new one. */
static int make_cipher(struct growth *growth, unsigned int i, struct sbx_cipher **result)
{
	struct sbx_volume *volume = growth->volume;
	u64 crypts = sbx_cipher_enabled(volume->cipher[growth->after[i]->index]);
	struct sbx_disk_region *disk = &growth->disk[i];
	struct sbx_cipher *cipher;

	get_random_bytes(disk->salt, sizeof(disk->salt));
	cipher = sbx_cipher_make(volume, disk->salt, crypts);
	if (IS_ERR(cipher))
		return PTR_ERR(cipher);
	*result = cipher;
	return 0;
}

/* No table maps the new nuggets yet, and jobs wait for us, so their ciphers may come last. */
static int carry_out(struct growth *growth, u64 sectors)
{
	struct sbx_cipher *ciphers[SBX_SIDES] = {};
	struct sbx_volume *volume = growth->volume;
	__le64 size = cpu_to_le64(sectors);
	struct sbx_patch patch = SBX_PATCH(sectors, &size);
	unsigned int i;
	int r = 0;

	for (i = 0; !r && i < growth->count; i++)
		r = make_cipher(growth, i, &ciphers[i]);
	r = r ?: sbx_meta_add_regions(volume->meta, growth->disk, growth->count, &patch, 1);
	for (i = 0; i < growth->count; i++) {
		const struct sbx_region *last = growth->after[i];

		if (r)
			sbx_cipher_destroy(ciphers[i]);
		else
			volume->cipher[sbx_meta_region_at(volume->meta, last->side,
							  end_of(last))->index] = ciphers[i];
	}
	if (r == -EMLINK)
		DMERR("%s: cannot grow again: a volume has at most %u regions", volume->name,
		      SBX_MAX_REGIONS);
	return r;
}

static int grow_to(struct growth *growth, u64 sectors)
{
	struct sbx_volume *volume = growth->volume;
	u64 now = sbx_volume_sectors(volume);

	if (!IS_ALIGNED(sectors, sbx_flake_sector(volume, 0, 1)))
		return sbx_deny(volume, EINVAL, "the size must be whole flakes");
	if (sectors < now)
		return sbx_deny(volume, ERANGE, "a volume cannot shrink: it has %llu sectors", now);
	if (sectors == now)
		return 0;
	find_last_regions(growth);
	if (!plan(growth, div_u64(sectors - 1, sbx_volume_nugget_sectors(volume)) + 1))
		return sbx_deny(volume, ENOSPC,
				"the drive has room to grow to %llu sectors at most",
				sbx_flake_sector(volume, most_nuggets(growth), 0));
	return carry_out(growth, sectors);
}

/* A dropped mirror may have left several gaps. Filling all of them keeps this idempotent. */
static int grow_to_fit(struct growth *growth)
{
	struct sbx_volume *volume = growth->volume;
	bool grown = false;

	for (;;) {
		u64 nuggets;
		int r;

		find_last_regions(growth);
		nuggets = most_nuggets(growth);
		if (nuggets - sbx_volume_nuggets(volume) < LEAST_NUGGETS)
			return 0;
		r = grow_to(growth, sbx_flake_sector(volume, nuggets, 0));
		if (r)
			return grown && r == -EMLINK ? 0 : r;
		grown = true;
	}
}

int sbx_grow(struct sbx_volume *volume, const u64 *sectors)
{
	struct growth *growth;
	int r;

	if (volume->policy.side_state[!volume->policy.read_side] == SBX_SIDE_ERASING)
		return sbx_deny(volume, EBUSY, "the last mirror is still being erased");
	growth = kzalloc(sizeof(*growth), GFP_KERNEL);
	if (!growth)
		return -ENOMEM;
	growth->volume = volume;
	r = sectors ? grow_to(growth, *sectors) : grow_to_fit(growth);
	kfree(growth);
	return r ?: sbx_policy_publish(volume, NULL);
}
