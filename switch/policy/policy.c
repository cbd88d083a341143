// SPDX-License-Identifier: GPL-2.0
/* Keeps the saved and the published policy, and plans each write by the latter. */

#include "internal.h"

struct sbx_policy *sbx_policy_create(const struct sbx_table *table)
{
	struct sbx_policy *policy = kzalloc(sizeof(*policy), GFP_KERNEL);

	if (!policy)
		return NULL;
	policy->table = table;
	spin_lock_init(&policy->lock);
	return policy;
}

void sbx_policy_destroy(struct sbx_policy *policy)
{
	if (!policy)
		return;
	sbx_ciphers_drop(policy);
	sbx_pins_free(policy->pins);
	kfree(policy);
}

const struct sbx_disk_policy *sbx_policy_published(const struct sbx_policy *policy)
{
	return &policy->published;
}

void sbx_plan(const struct sbx_policy *policy, const struct sbx_region *region, u64 nugget,
	      struct sbx_mask mask, unsigned int write_hint, struct sbx_plan *plan)
{
	unsigned int hinted_crypt = write_hint < SBX_HINTS ? policy->published.hint[write_hint] : 0;
	unsigned int first = sbx_mask_next(mask, 0), end = sbx_mask_end(mask);
	bool hinted = hinted_crypt && (region->crypts & BIT_ULL(hinted_crypt));
	unsigned int usual = hinted ? hinted_crypt : policy->published.crypt[region->side];
	u64 base = nugget << policy->table->super.nugget_shift;
	const struct sbx_pins *pins = policy->pins;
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

int sbx_encrypt_planned(const struct sbx_policy *policy, const struct sbx_region *region,
			const struct sbx_plan *plan, struct sbx_flakes *flakes)
{
	struct sbx_mask all = flakes->mask;
	unsigned int flake;
	u64 left;
	int r = 0;

	/* With no crypt, the buffer would go to the drive as it is. */
	if (WARN_ON_ONCE(!plan->crypts))
		return -EIO;
	for (left = plan->crypts; !r && left; left &= left - 1) {
		unsigned int crypt = __ffs64(left);

		if (plan->crypts != BIT_ULL(crypt)) {
			flakes->mask = SBX_NO_FLAKES;
			for (flake = 0; sbx_mask_seek(all, &flake); flake++)
				if (plan->crypt[flake] == crypt)
					sbx_mask_set(&flakes->mask, flake);
		}
		r = sbx_flakes_encrypt(policy->cipher[region->index], crypt, flakes);
	}
	for (flake = 0; sbx_mask_seek(plan->hinted, &flake); flake++)
		flakes->buffer->records[flake].info |= cpu_to_le16(SBX_RECORD_HINTED);
	return r;
}

struct sbx_disk_policy sbx_policy_saved(const struct sbx_policy *policy)
{
	sbx_assert_control(policy->table);
	return sbx_meta_policy(policy->table->meta);
}

int sbx_policy_save(struct sbx_policy *policy, const struct sbx_disk_policy *next,
		    const struct sbx_pins *pins)
{
	struct sbx_patch patch = SBX_PATCH(policy, next);
	struct sbx_disk_policy saved;

	sbx_assert_control(policy->table);
	if (pins)
		return sbx_pins_save(policy->table, pins, next);
	saved = sbx_policy_saved(policy);
	if (!memcmp(next, &saved, sizeof(saved)))
		return 0;
	return sbx_meta_patch(policy->table->meta, &patch, 1);
}

static struct sbx_pins *publish_from(struct sbx_policy *policy, struct sbx_meta *meta,
				     struct sbx_pins *pins)
{
	struct sbx_disk_policy saved = sbx_meta_policy(meta);

	sbx_assert_control(policy->table);
	spin_lock(&policy->lock);
	policy->published = saved;
	if (pins)
		swap(policy->pins, pins);
	spin_unlock(&policy->lock);
	return pins;
}

struct sbx_pins *sbx_policy_publish(struct sbx_policy *policy, struct sbx_pins *pins)
{
	return publish_from(policy, policy->table->meta, pins);
}

int sbx_policy_load(struct sbx_policy *policy, struct sbx_meta *meta)
{
	struct sbx_pins *pins = sbx_pins_load(policy->table, meta);

	if (!pins)
		return -ENOMEM;
	sbx_pins_free(publish_from(policy, meta, pins));
	return 0;
}

void sbx_policy_status(struct sbx_policy *policy, struct sbx_policy_status *status)
{
	spin_lock(&policy->lock);
	status->published = policy->published;
	status->pins = policy->pins->count;
	spin_unlock(&policy->lock);
}
