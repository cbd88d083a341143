// SPDX-License-Identifier: GPL-2.0
/* Sets of pins. A set never changes once it is made; an edit makes another. */

#include "../../crypts/table.h"
#include "internal.h"

/* One pin can split another in two. */
static struct sbx_pins *alloc_pins(unsigned int count)
{
	struct sbx_pins *pins;

	return kvzalloc(struct_size(pins, pin, count + 2), GFP_KERNEL);
}

void sbx_pins_free(struct sbx_pins *pins)
{
	kvfree(pins);
}

/* Adds a pin after the last, or joins the two. */
static void append_pin(struct sbx_pins *pins, u64 first, u64 end, unsigned int crypt)
{
	struct sbx_pin_range *last = pins->count ? &pins->pin[pins->count - 1] : NULL;

	if (first >= end || !crypt)
		return;
	if (last && last->end == first && last->crypt == crypt)
		last->end = end;
	else
		pins->pin[pins->count++] = (struct sbx_pin_range){ first, end, crypt };
}

struct sbx_pins *sbx_pins_load(const struct sbx_table *table, const struct sbx_meta *meta)
{
	const struct sbx_disk_pin *disk = sbx_meta_state(meta)->pin;
	unsigned int shift = sbx_flake_sectors_shift(table), count = 0, i;
	struct sbx_pins *pins;

	while (count < SBX_MAX_PINS && disk[count].sectors)
		count++;
	pins = alloc_pins(count);
	if (!pins)
		return NULL;
	for (i = 0; i < count; i++) {
		u64 first = le64_to_cpu(disk[i].sector) >> shift;
		u64 flakes = le64_to_cpu(disk[i].sectors) >> shift;

		append_pin(pins, first, first + flakes, disk[i].crypt);
	}
	return pins;
}

/* Patches the stored pins from the first to the last that differs, along with @next. */
int sbx_pins_save(const struct sbx_table *table, const struct sbx_pins *pins,
		  const struct sbx_disk_policy *next)
{
	unsigned int shift = sbx_flake_sectors_shift(table), first = 0, last = SBX_MAX_PINS - 1, i;
	const struct sbx_disk_pin *stored = sbx_meta_state(table->meta)->pin;
	struct sbx_patch patches[2];
	struct sbx_disk_pin *disk;
	int r;

	if (pins->count > SBX_MAX_PINS)
		return sbx_deny(table, EMLINK, "a volume holds at most %u pins", SBX_MAX_PINS);
	disk = kvcalloc(SBX_MAX_PINS, sizeof(*disk), GFP_KERNEL);
	if (!disk)
		return -ENOMEM;
	for (i = 0; i < pins->count; i++) {
		disk[i].sector = cpu_to_le64(pins->pin[i].first << shift);
		disk[i].sectors = cpu_to_le64((pins->pin[i].end - pins->pin[i].first) << shift);
		disk[i].crypt = pins->pin[i].crypt;
	}
	while (first < last && !memcmp(&disk[first], &stored[first], sizeof(*disk)))
		first++;
	while (first < last && !memcmp(&disk[last], &stored[last], sizeof(*disk)))
		last--;

	patches[0] = SBX_PATCH(policy, next);
	patches[1] = SBX_PATCH(pin[first], &disk[first]);
	patches[1].bytes *= last - first + 1;
	r = sbx_meta_patch(table->meta, patches, ARRAY_SIZE(patches));
	kvfree(disk);
	return r;
}

const struct sbx_pin_range *sbx_pin_from(const struct sbx_pins *pins, u64 flake)
{
	unsigned int low = 0, high = pins->count;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (pins->pin[middle].end > flake)
			high = middle;
		else
			low = middle + 1;
	}
	return low < pins->count ? &pins->pin[low] : NULL;
}

static const struct sbx_pins *published_pins(const struct sbx_policy *policy)
{
	sbx_assert_control(policy->table);
	return policy->pins;
}

struct sbx_pins *sbx_pins_edit(const struct sbx_policy *policy, u64 first, u64 end,
			       unsigned int crypt)
{
	const struct sbx_pins *old = published_pins(policy);
	struct sbx_pins *pins = alloc_pins(old->count);
	unsigned int i;

	if (!pins)
		return NULL;
	for (i = 0; i < old->count; i++)
		append_pin(pins, old->pin[i].first, min(old->pin[i].end, first), old->pin[i].crypt);
	append_pin(pins, first, end, crypt);
	for (i = 0; i < old->count; i++)
		append_pin(pins, max(old->pin[i].first, end), old->pin[i].end, old->pin[i].crypt);
	return pins;
}

bool sbx_pins_are_published(const struct sbx_policy *policy, const struct sbx_pins *pins)
{
	const struct sbx_pins *old = published_pins(policy);
	unsigned int i;

	if (pins->count != old->count)
		return false;
	for (i = 0; i < pins->count; i++)
		if (pins->pin[i].first != old->pin[i].first ||
		    pins->pin[i].end != old->pin[i].end || pins->pin[i].crypt != old->pin[i].crypt)
			return false;
	return true;
}

u64 sbx_pinned_crypts(const struct sbx_policy *policy)
{
	const struct sbx_pins *pins = published_pins(policy);
	unsigned int i;
	u64 crypts = 0;

	for (i = 0; i < pins->count; i++)
		crypts |= BIT_ULL(pins->pin[i].crypt);
	return crypts;
}

bool sbx_next_pinned(const struct sbx_policy *policy, u64 *nugget, u64 *end)
{
	unsigned int shift = policy->table->super.nugget_shift;
	const struct sbx_pin_range *pin = sbx_pin_from(published_pins(policy), *nugget << shift);

	if (!pin)
		return false;
	*nugget = max(*nugget, pin->first >> shift);
	*end = ((pin->end - 1) >> shift) + 1;
	return true;
}

void sbx_pins_list(const struct sbx_policy *policy, char *result, unsigned int maxlen)
{
	unsigned int shift = sbx_flake_sectors_shift(policy->table), sz = 0, i;
	const struct sbx_pins *pins = published_pins(policy);

	for (i = 0; i < pins->count; i++) {
		const struct sbx_pin_range *pin = &pins->pin[i];

		DMEMIT("%llu %llu %s\n", pin->first << shift, (pin->end - pin->first) << shift,
		       sbx_crypt_name(pin->crypt));
	}
}
