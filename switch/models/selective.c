// SPDX-License-Identifier: GPL-2.0
/* Selective switching: pins that tie ranges to a crypt, and write hints. */

#include <linux/sched/signal.h>

#include "models.h"

/* Crypt 0 needs nothing. */
static int allow_on_every_side(const struct sbx_parts *parts, unsigned int crypt)
{
	unsigned int side;
	int r = 0;

	for (side = 0; crypt && !r && side < SBX_SIDES; side++)
		r = sbx_allow_crypt(parts->policy, side, crypt);
	return r;
}

/* Whether these nuggets' pinned flakes all have their crypt. If in doubt, says no. */
static bool pins_are_met(const struct sbx_parts *parts, u64 nugget, u64 end)
{
	struct sbx_pass pass = { .only_read = true };

	while ((nugget = sbx_next_written(parts->io, nugget, end)) < end) {
		if (fatal_signal_pending(current) || READ_ONCE(parts->table->suspending) ||
		    sbx_rewrite_sides(parts->io, nugget++, SBX_REWRITE_PINNED, &pass) || pass.error)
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

int sbx_pin(const struct sbx_parts *parts, u64 sector, u64 sectors, unsigned int crypt)
{
	u64 size = sbx_volume_sectors(parts->table), nugget, end;
	struct sbx_disk_policy policy = sbx_policy_saved(parts->policy);
	unsigned int shift = sbx_flake_sectors_shift(parts->table);
	struct sbx_pins *pins;
	int r;

	if (!sectors || sector >= size || sectors > size - sector)
		return sbx_deny(parts->table, ERANGE,
				"the range is empty, or ends beyond the volume");
	if (!IS_ALIGNED(sector | sectors, 1U << shift))
		return sbx_deny(parts->table, EINVAL,
				"the range must be whole flakes of %u sectors", 1U << shift);
	r = allow_on_every_side(parts, crypt);
	if (r)
		return r;

	pins = sbx_pins_edit(parts->policy, sector >> shift, (sector + sectors) >> shift, crypt);
	if (!pins)
		return -ENOMEM;
	nugget = sector >> (shift + parts->table->super.nugget_shift);
	end = ((sector + sectors - 1) >> (shift + parts->table->super.nugget_shift)) + 1;
	if (sbx_pins_are_published(parts->policy, pins)) {
		sbx_pins_free(pins);
		/* It costs no seal, unless the first time left flakes behind. */
		if (crypt && !pins_are_met(parts, nugget, end))
			start_repin(&policy, nugget);
		return sbx_jobs_set_policy(parts->jobs, &policy, NULL);
	}
	/* What the range held until now is superseded, wherever a sweep has got to. */
	sbx_converge_restart(&policy);
	/* Or a converge that has ended could start again, and take what was pinned then. */
	if (!crypt)
		return sbx_jobs_supersede(parts->jobs, &policy, pins);
	start_repin(&policy, nugget);
	return sbx_jobs_set_policy(parts->jobs, &policy, pins);
}

int sbx_hint(const struct sbx_parts *parts, unsigned int hint, unsigned int crypt)
{
	struct sbx_disk_policy policy = sbx_policy_saved(parts->policy);
	u64 hinted;
	int r;

	if (crypt && !__is_defined(SBX_HAVE_WRITE_HINT))
		return sbx_deny(parts->table, EOPNOTSUPP, "this kernel's bios carry no write hint");
	r = allow_on_every_side(parts, crypt);
	if (r)
		return r;
	hinted = sbx_hinted_crypts(sbx_policy_published(parts->policy));
	policy.hint[hint] = crypt;
	if (!(hinted & ~sbx_hinted_crypts(&policy)))
		return sbx_jobs_set_policy(parts->jobs, &policy, NULL);
	/* A sweep has passed over flakes that no hint holds any more. */
	sbx_converge_restart(&policy);
	return sbx_jobs_supersede(parts->jobs, &policy, NULL);
}
