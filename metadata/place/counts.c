// SPDX-License-Identifier: GPL-2.0
/*
 * How many flakes each crypt holds. A count may be too high, for a flake that was
 * replaced while its leaf could not be read, and is mended once the leaf can.
 */

#include "internal.h"

/* Then the count is given up, so that folds need not carry the nugget for ever. */
#define RECOUNT_TRIES 16

/* Gives the patch, which points to @count. */
static struct sbx_patch add_to_count(struct sbx_region *region, unsigned int crypt, int flakes,
				     __le64 *count)
{
	const struct sbx_disk_state *state = sbx_meta_state(region->meta);
	s64 old = le64_to_cpu(state->region[region->index].flakes[crypt]);

	*count = cpu_to_le64(max_t(s64, old + flakes, 0));
	return SBX_PATCH(region[region->index].flakes[crypt], count);
}

void sbx_count_flakes(struct sbx_region *region, unsigned int crypt, int flakes)
{
	__le64 used = sbx_meta_state(region->meta)->crypts_used, count;
	struct sbx_patch patch = add_to_count(region, crypt, flakes, &count);

	region->places->counted |= BIT_ULL(crypt);
	sbx_state_put(region->meta, &patch);
	if (flakes <= 0 || le64_to_cpu(used) & BIT_ULL(crypt))
		return;
	used |= cpu_to_le64(BIT_ULL(crypt));
	patch = SBX_PATCH(crypts_used, &used);
	sbx_state_put(region->meta, &patch);
}

void sbx_recount_flakes(struct sbx_region *region, unsigned int crypt, int flakes)
{
	struct sbx_patch patch;
	__le64 count;

	if (!crypt || !flakes)
		return;
	patch = add_to_count(region, crypt, flakes, &count);
	sbx_state_set(region->meta, &patch);
	region->places->recounted |= BIT_ULL(crypt);
}

u64 sbx_region_counted_crypts(const struct sbx_region *region)
{
	return region->places->counted;
}

/* What finds no room reaches the drive with the next fold. */
void sbx_list_recounts(struct sbx_meta *meta)
{
	unsigned int i;

	sbx_for_each_region(meta, i) {
		struct sbx_region *region = meta->regions[i];

		while (region->places->recounted &&
		       sbx_log_has_room(meta, SBX_WORD_PATCH_BYTES, SBX_ROOM_NOTE)) {
			sbx_count_flakes(region, __ffs64(region->places->recounted), 0);
			region->places->recounted &= region->places->recounted - 1;
			sbx_log_appended(meta);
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
			meta->placer->uncounted = true;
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
	needed = meta->placer->uncounted;
	meta->placer->uncounted = false;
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
