// SPDX-License-Identifier: GPL-2.0
/* Selective switching: pins that tie ranges to a crypt, and write hints. */

#include "../../crypts/table.h"
#include "../volume.h"

/* One pin can split another in two. */
static struct sbx_pins *alloc_pins(unsigned int count)
{
	struct sbx_pins *pins;

	return kvzalloc(struct_size(pins, pin, count + 2), GFP_KERNEL);
}

/* Adds a pin after the last, or joins the two. */
static void push(struct sbx_pins *pins, u64 first, u64 end, unsigned int crypt)
{
	struct sbx_pin_range *last = pins->count ? &pins->pin[pins->count - 1] : NULL;

	if (first >= end || !crypt)
		return;
	if (last && last->end == first && last->crypt == crypt)
		last->end = end;
	else
		pins->pin[pins->count++] = (struct sbx_pin_range){ first, end, crypt };
}

struct sbx_pins *sbx_pins_load(const struct sbx_volume *volume, const struct sbx_meta *meta)
{
	const struct sbx_disk_pin *disk = sbx_meta_state(meta)->pin;
	unsigned int shift = sbx_flake_sectors_shift(volume), count = 0, i;
	struct sbx_pins *pins;

	while (count < SBX_MAX_PINS && disk[count].sectors)
		count++;
	pins = alloc_pins(count);
	for (i = 0; pins && i < count; i++) {
		u64 first = le64_to_cpu(disk[i].sector) >> shift;

		push(pins, first, first + (le64_to_cpu(disk[i].sectors) >> shift), disk[i].crypt);
	}
	return pins;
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

static struct sbx_pins *with_pin(const struct sbx_pins *old, u64 first, u64 end, unsigned int crypt)
{
	struct sbx_pins *pins = alloc_pins(old->count);
	unsigned int i;

	if (!pins)
		return NULL;
	for (i = 0; i < old->count; i++)
		push(pins, old->pin[i].first, min(old->pin[i].end, first), old->pin[i].crypt);
	push(pins, first, end, crypt);
	for (i = 0; i < old->count; i++)
		push(pins, max(old->pin[i].first, end), old->pin[i].end, old->pin[i].crypt);
	return pins;
}

/* Patches the stored pins from the first to the last that differs, along with @policy. */
static int save_pins(struct sbx_volume *volume, const struct sbx_pins *pins,
		     const struct sbx_disk_policy *policy)
{
	const struct sbx_disk_pin *stored = sbx_meta_state(volume->meta)->pin;
	struct sbx_disk_pin *disk = kvcalloc(SBX_MAX_PINS, sizeof(*disk), GFP_KERNEL);
	unsigned int shift = sbx_flake_sectors_shift(volume), first = 0, end = SBX_MAX_PINS, i;
	struct sbx_patch patches[2];
	int r = 0;

	if (!disk)
		return -ENOMEM;
	for (i = 0; i < pins->count; i++) {
		disk[i].sector = cpu_to_le64(pins->pin[i].first << shift);
		disk[i].sectors = cpu_to_le64((pins->pin[i].end - pins->pin[i].first) << shift);
		disk[i].crypt = pins->pin[i].crypt;
	}
	while (first < end && !memcmp(&disk[first], &stored[first], sizeof(*disk)))
		first++;
	while (first < end && !memcmp(&disk[end - 1], &stored[end - 1], sizeof(*disk)))
		end--;
	if (first < end) {
		patches[0] = SBX_PATCH(policy, policy);
		patches[1] = SBX_PATCH(pin[first], &disk[first]);
		patches[1].bytes *= end - first;
		r = sbx_meta_patch(volume->meta, patches, ARRAY_SIZE(patches));
	}
	kvfree(disk);
	return r;
}

static int allow_on_every_side(struct sbx_volume *volume, unsigned int crypt)
{
	return sbx_allow_crypt(volume, 0, crypt) ?: sbx_allow_crypt(volume, 1, crypt);
}

static bool pins_equal(const struct sbx_pins *a, const struct sbx_pins *b)
{
	unsigned int i;

	if (a->count != b->count)
		return false;
	for (i = 0; i < a->count; i++)
		if (a->pin[i].first != b->pin[i].first || a->pin[i].end != b->pin[i].end ||
		    a->pin[i].crypt != b->pin[i].crypt)
			return false;
	return true;
}

/* Whether these nuggets' pinned flakes all have their crypt. If in doubt, says no. */
static bool pins_are_met(struct sbx_volume *volume, u64 nugget, u64 end)
{
	struct sbx_sweep sweep = { .only_read = true };

	while ((nugget = sbx_next_written(volume, volume->policy.read_side, nugget, end)) < end) {
		if (fatal_signal_pending(current) || READ_ONCE(volume->suspending) ||
		    sbx_rewrite_sides(volume, nugget++, SBX_REWRITE_PINNED, &sweep) || sweep.error)
			return false;
		cond_resched();
	}
	return true;
}

static void start_repin(struct sbx_disk_policy *policy, u64 nugget)
{
	if (!policy->repinning || nugget < le64_to_cpu(policy->repin_next))
		policy->repin_next = cpu_to_le64(nugget);
	policy->repinning = 1;
}

int sbx_pin(struct sbx_volume *volume, u64 sector, u64 sectors, unsigned int crypt)
{
	u64 size = sbx_volume_sectors(volume), nugget, end;
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	unsigned int shift = sbx_flake_sectors_shift(volume);
	struct sbx_pins *pins;
	int r;

	if (!sectors || sector >= size || sectors > size - sector)
		return sbx_deny(volume, ERANGE, "the range is empty, or ends beyond the volume");
	if (!IS_ALIGNED(sector | sectors, 1U << shift))
		return sbx_deny(volume, EINVAL, "the range must be whole flakes of %u sectors",
				1U << shift);
	r = crypt ? allow_on_every_side(volume, crypt) : 0;
	if (r)
		return r;

	pins = with_pin(volume->pins, sector >> shift, (sector + sectors) >> shift, crypt);
	if (!pins)
		return -ENOMEM;
	nugget = sector >> (shift + volume->super.nugget_shift);
	end = ((sector + sectors - 1) >> (shift + volume->super.nugget_shift)) + 1;
	if (pins_equal(pins, volume->pins)) {
		kvfree(pins);
		/* It costs no seal, unless the first time left flakes behind. */
		if (crypt && !pins_are_met(volume, nugget, end))
			start_repin(&policy, nugget);
		return sbx_policy_set(volume, &policy);
	}
	if (crypt)
		start_repin(&policy, nugget);
	/* What the range held until now is superseded, wherever a sweep has got to. */
	sbx_converge_restart(&policy);

	r = pins->count > SBX_MAX_PINS ?
	    sbx_deny(volume, EMLINK, "a volume holds at most %u pins", SBX_MAX_PINS) :
	    save_pins(volume, pins, &policy);
	if (r) {
		kvfree(pins);
		return r;
	}
	/* Or a converge that has ended could start again, and take what was pinned then. */
	if (!crypt)
		sbx_retry_forget_converge(volume);
	return sbx_policy_publish(volume, pins);
}

void sbx_pins_list(struct sbx_volume *volume, char *result, unsigned int maxlen)
{
	unsigned int shift = sbx_flake_sectors_shift(volume), sz = 0, i;

	for (i = 0; i < volume->pins->count; i++) {
		const struct sbx_pin_range *pin = &volume->pins->pin[i];

		DMEMIT("%llu %llu %s\n", pin->first << shift, (pin->end - pin->first) << shift,
		       sbx_crypt_name(pin->crypt));
	}
}

int sbx_hint(struct sbx_volume *volume, unsigned int hint, unsigned int crypt)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	int r;

	if (crypt && !__is_defined(SBX_HAVE_WRITE_HINT))
		return sbx_deny(volume, EOPNOTSUPP, "this kernel's bios carry no write hint");
	r = crypt ? allow_on_every_side(volume, crypt) : 0;
	if (r)
		return r;
	policy.hint[hint] = crypt;
	if (!(sbx_hinted_crypts(&volume->policy) & ~sbx_hinted_crypts(&policy)))
		return sbx_policy_set(volume, &policy);
	/* A sweep has passed over flakes that no hint holds any more. */
	sbx_converge_restart(&policy);
	return sbx_converge_supersede(volume, &policy);
}

static bool repin_pending(struct sbx_volume *volume, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);

	*done = sbx_flake_sector(volume, le64_to_cpu(policy.repin_next), 0);
	*total = sbx_volume_sectors(volume);
	return policy.repinning;
}

static int repin_step(struct sbx_volume *volume)
{
	struct sbx_sweep *sweep = &volume->jobs.sweep[SBX_SWEEP_PIN];
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	u64 nugget = min(sbx_sweep_next(sweep, policy.repin_next), sbx_volume_nuggets(volume)), end;
	unsigned int shift = volume->super.nugget_shift;
	const struct sbx_pin_range *pin = sbx_pin_from(volume->pins, nugget << shift);
	int r = 0;

	if (!pin) {
		r = sbx_sweep_finish(volume, sweep);
		policy.repinning = 0;
		policy.repin_next = 0;
		return r <= 0 ? r : sbx_policy_set(volume, &policy);
	}
	end = ((pin->end - 1) >> shift) + 1;
	nugget = sbx_next_written(volume, policy.read_side, max(nugget, pin->first >> shift), end);
	if (nugget < end)
		r = sbx_rewrite_sides(volume, nugget++, SBX_REWRITE_PINNED, sweep);
	if (r < 0)
		return r;
	sbx_sweep_advance(volume, SBX_SWEEP_PIN, &policy.repin_next, nugget);
	return sbx_policy_save(volume, &policy) ?: r;
}

const struct sbx_job sbx_repin_job = { "pin", true, repin_pending, repin_step };
