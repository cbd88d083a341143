// SPDX-License-Identifier: GPL-2.0
/* The switching policy: which crypt a flake gets, and how the policy changes under load. */

#include "../volume.h"

void sbx_plan(const struct sbx_volume *volume, const struct sbx_region *region, u64 nugget,
	      struct sbx_mask mask, unsigned int hinted_crypt, struct sbx_plan *plan)
{
	unsigned int first = sbx_mask_next(mask, 0), end = sbx_mask_end(mask);
	bool hinted = hinted_crypt && (region->crypts & BIT_ULL(hinted_crypt));
	unsigned int usual = hinted ? hinted_crypt : volume->policy.crypt[region->side];
	u64 base = nugget << volume->super.nugget_shift;
	const struct sbx_pins *pins = volume->pins;
	const struct sbx_pin_range *pin;

	memset(plan->crypt + first, usual, end - first);
	plan->crypts = 0;
	plan->pinned = SBX_NO_FLAKES;
	for (pin = sbx_pin_from(pins, base + first);
	     pin && pin < pins->pin + pins->count && pin->first < base + end; pin++) {
		unsigned int from = max(pin->first, base + first) - base;
		unsigned int count = min(pin->end, base + end) - base - from;

		memset(plan->crypt + from, pin->crypt, count);
		plan->pinned = sbx_mask_or(plan->pinned, sbx_mask_range(from, count));
		plan->crypts |= BIT_ULL(pin->crypt);
	}
	mask = sbx_mask_minus(mask, plan->pinned);
	if (sbx_mask_any(mask))
		plan->crypts |= BIT_ULL(usual);
	plan->hinted = hinted ? mask : SBX_NO_FLAKES;
}

int sbx_encrypt_planned(struct sbx_volume *volume, const struct sbx_region *region,
			const struct sbx_plan *plan, struct sbx_flakes *flakes)
{
	struct sbx_mask all = flakes->mask;
	unsigned int flake;
	u64 left;
	int r = 0;

	for (left = plan->crypts; !r && left; left &= left - 1) {
		unsigned int crypt = __ffs64(left);

		if (plan->crypts != BIT_ULL(crypt)) {
			flakes->mask = SBX_NO_FLAKES;
			for (flake = 0; sbx_mask_seek(all, &flake); flake++)
				if (plan->crypt[flake] == crypt)
					sbx_mask_set(&flakes->mask, flake);
		}
		r = sbx_flakes_encrypt(volume->cipher[region->index], crypt, flakes);
	}
	for (flake = 0; sbx_mask_seek(plan->hinted, &flake); flake++)
		flakes->buffer->records[flake].info |= cpu_to_le16(SBX_RECORD_PINNED);
	return r;
}

struct sbx_disk_policy sbx_policy_copy(const struct sbx_volume *volume)
{
	lockdep_assert_held(&volume->control);
	return sbx_meta_policy(volume->meta);
}

int sbx_policy_save(struct sbx_volume *volume, const struct sbx_disk_policy *policy)
{
	struct sbx_patch patch = SBX_PATCH(policy, policy);
	struct sbx_disk_policy saved = sbx_policy_copy(volume);

	if (!memcmp(policy, &saved, sizeof(saved)))
		return 0;
	return sbx_meta_patch(volume->meta, &patch, 1);
}

/*
 * The list has the new policy before any write follows it, so no commit can
 * claim a mirror that has missed a write.
 */
int sbx_policy_publish(struct sbx_volume *volume, struct sbx_pins *pins)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	struct sbx_range everything;

	sbx_range_wait(&volume->ranges, &everything, 0, U64_MAX, false);
	spin_lock(&volume->lock);
	volume->policy = policy;
	if (pins)
		swap(volume->pins, pins);
	spin_unlock(&volume->lock);
	sbx_touches_reset(volume->touches);
	sbx_range_unlock(&volume->ranges, &everything);
	kvfree(pins);

	sbx_sweeps_reset(volume);
	sbx_jobs_update(volume);
	sbx_raise_event(volume);
	return sbx_meta_seal(volume->meta) ? -EIO : 0;
}

int sbx_policy_set(struct sbx_volume *volume, const struct sbx_disk_policy *policy)
{
	return sbx_policy_save(volume, policy) ?: sbx_policy_publish(volume, NULL);
}
