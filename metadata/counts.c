// SPDX-License-Identifier: GPL-2.0
/*
 * How many flakes each crypt holds. A count may be too high, for a flake that was
 * replaced while its leaf could not be read, and is mended once the leaf can.
 */

#include "core.h"

/* Then the count is given up, so that folds need not carry the nugget for ever. */
#define RECOUNT_TRIES 16

static void list_number(struct sbx_meta *meta, const __le64 *field, u64 value)
{
	__le64 disk = cpu_to_le64(value);
	struct sbx_patch patch = { (u8 *)field - (u8 *)meta->state, sizeof(disk), &disk };

	sbx_state_put(meta, &patch);
}

static __le64 *count_of(struct sbx_region *region, unsigned int crypt)
{
	return &region->meta->state->region[region->index].flakes[crypt];
}

static u64 count_plus(const __le64 *count, int flakes)
{
	return max_t(s64, le64_to_cpu(*count) + flakes, 0);
}

void sbx_count_flakes(struct sbx_region *region, unsigned int crypt, int flakes)
{
	const __le64 *count = count_of(region, crypt), *used = &region->meta->state->crypts_used;

	region->counted |= BIT_ULL(crypt);
	list_number(region->meta, count, count_plus(count, flakes));
	if (flakes > 0 && !(le64_to_cpu(*used) & BIT_ULL(crypt)))
		list_number(region->meta, used, le64_to_cpu(*used) | BIT_ULL(crypt));
}

void sbx_recount_flakes(struct sbx_region *region, unsigned int crypt, int flakes)
{
	__le64 *count = count_of(region, crypt);

	if (!crypt || !flakes)
		return;
	*count = cpu_to_le64(count_plus(count, flakes));
	sbx_state_mark_dirty(region->meta, (u8 *)count - (u8 *)region->meta->state, sizeof(*count));
	region->recounted |= BIT_ULL(crypt);
}

/* What finds no room reaches the drive with the next fold. */
void sbx_list_recounts(struct sbx_meta *meta)
{
	unsigned int i;

	sbx_for_each_region(meta, i) {
		struct sbx_region *region = meta->regions[i];

		while (region->recounted &&
		       sbx_has_room(meta, SBX_COUNT_PATCH_BYTES, SBX_ROOM_NOTE)) {
			sbx_count_flakes(region, __ffs64(region->recounted), 0);
			region->recounted &= region->recounted - 1;
			sbx_list_changed(meta, true);
		}
	}
}

static bool has_uncounted(struct sbx_region *region, struct sbx_nugget *nugget, void *mask)
{
	*(struct sbx_mask *)mask = nugget->uncounted;
	return sbx_mask_any(nugget->uncounted);
}

/* Folds leave such a nugget out, so the tree still has the records that were replaced. */
static void recount_region(struct sbx_region *region)
{
	struct sbx_meta *meta = region->meta;
	struct sbx_nugget *nugget;
	u8 counts[SBX_MAX_CRYPTS];
	struct sbx_mask mask;
	unsigned int crypt;
	u32 index = 0;

	while ((nugget = sbx_nugget_scan(region, &index, has_uncounted, &mask))) {
		int r = sbx_past_records(region, nugget->index, mask, 0, NULL, counts);

		spin_lock(&meta->lock);
		nugget->recounts = r ? nugget->recounts + 1 : 0;
		if (r && nugget->recounts < RECOUNT_TRIES)
			meta->uncounted = true;
		else
			nugget->uncounted = sbx_mask_minus(nugget->uncounted, mask);
		for (crypt = 1; !r && crypt < SBX_MAX_CRYPTS; crypt++)
			sbx_recount_flakes(region, crypt, -counts[crypt]);
		spin_unlock(&meta->lock);
	}
}

void sbx_recount_locked(struct sbx_meta *meta)
{
	unsigned int i;
	bool needed;

	lockdep_assert_held(&meta->fold_lock);
	spin_lock(&meta->lock);
	needed = meta->uncounted;
	meta->uncounted = false;
	spin_unlock(&meta->lock);
	if (!needed)
		return;
	sbx_for_each_region(meta, i)
		recount_region(meta->regions[i]);
	spin_lock(&meta->lock);
	sbx_list_recounts(meta);
	spin_unlock(&meta->lock);
}

void sbx_meta_recount(struct sbx_meta *meta)
{
	mutex_lock(&meta->fold_lock);
	sbx_recount_locked(meta);
	mutex_unlock(&meta->fold_lock);
}
