// SPDX-License-Identifier: GPL-2.0
/*
 * Moves all that has the old master key to the current one, in these phases:
 *
 *   sweeping   writes each flake and each block of the tree anew
 *   checking   looks at every record and pointer again, since the rest is final
 *   erasing    erases what has been replaced
 *   wiping     forgets the old key, in memory and in the superblock
 *
 * What cannot be read today may be read tomorrow, so it keeps the old key alive. A check that
 * finds any leads to an early erasure, and then to *waiting*: looks after rests that double.
 * Once one of those achieves something, it all goes round again.
 */

#include "internal.h"

#define FIRST_REST	(5UL * HZ)
#define LONGEST_REST	(24UL * 60 * 60 * HZ)

static const char *const phase_names[] = {
	[SBX_REKEY_SWEEPING] = "sweeping",
	[SBX_REKEY_CHECKING] = "checking",
	[SBX_REKEY_ERASING] = "erasing",
	[SBX_REKEY_ERASING_EARLY] = "erasing",
	[SBX_REKEY_WAITING] = "waiting",
};

/* Whether something may have the old key. */
static bool is_unfinished(const struct sbx_jobs *jobs, const struct sbx_disk_policy *policy)
{
	return policy->rekeys != jobs->table->super.disk->rekeys;
}

const char *sbx_rekey_phase_name(struct sbx_jobs *jobs)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);

	if (is_unfinished(jobs, &policy))
		return phase_names[policy.rekey];
	return sbx_super_has_old_master(jobs->table->super.disk) ? "wiping" : NULL;
}

bool sbx_rekey_is_under_way(struct sbx_jobs *jobs)
{
	return sbx_rekey_phase_name(jobs);
}

/* Only its own job can erase it, and that goes first unless it is stuck. */
static bool has_dropped_side(const struct sbx_disk_policy *policy)
{
	return sbx_mirror_state(policy) == SBX_SIDE_ERASING;
}

static void rest_rekey(struct sbx_jobs *jobs)
{
	struct sbx_rekey *rekey = &jobs->rekey;

	rekey->rest = clamp(2 * rekey->rest, FIRST_REST, LONGEST_REST);
	rekey->resting = true;
	rekey->ahead = 0;
	rekey->missed = false;
	mod_delayed_work(system_unbound_wq, &rekey->alarm, rekey->rest);
}

void sbx_rekey_wake(struct sbx_jobs *jobs)
{
	sbx_assert_control(jobs->table);
	jobs->rekey.rest = 0;
	jobs->rekey.resting = false;
	sbx_jobs_update(jobs);
}

/* Moves @position on to a nugget that was ever used, and gives its region. NULL at the end. */
static struct sbx_region *seek_used(struct sbx_jobs *jobs, __le64 *position, u32 *nugget)
{
	while (!sbx_position_is_end(*position)) {
		u64 index = sbx_position_region(*position), step = sbx_position_step(*position);
		struct sbx_region *region = sbx_meta_region(jobs->table->meta, index);

		if (region && step < region->nuggets) {
			*nugget = sbx_nugget_seek(region, step, region->nuggets, SBX_SEEK_USED);
			*position = sbx_position(index, *nugget);
			if (*nugget < region->nuggets)
				return region;
		}
		*position = sbx_position(index + 1, 0);
	}
	return NULL;
}

/*
 * Gives the flakes that it has moved to the current key, or would with @pass->only_read.
 * Sets @pass->error if anything else of the nugget's may keep the old one.
 */
static int rekey_nugget(struct sbx_jobs *jobs, struct sbx_region *region, u32 nugget,
			struct sbx_pass *pass)
{
	int flakes = sbx_rewrite(jobs->io, region->side, region->first_nugget + nugget,
				 SBX_REWRITE_OLD_KEY, pass);
	int r;

	/* A fold takes a nugget that was written to, and all above it. */
	if (flakes)
		return flakes;
	r = sbx_region_find_old_key(region, nugget, !pass->only_read);
	if (r < 0 || (r && pass->only_read))
		pass->error = -EIO;
	/* While the whole drive fails, going on would only make for another sweep. */
	return pass->error && !sbx_drive_answers(jobs->table->drive) ? -EIO : 0;
}

static int enter_phase(struct sbx_jobs *jobs, struct sbx_disk_policy *policy,
		       enum sbx_rekey_phase phase, __le64 next)
{
	policy->rekey = phase;
	policy->rekey_next = next;
	jobs->rekey.ahead = 0;
	jobs->rekey.missed = false;
	/* Merges help with an erasure. */
	if (sbx_rekey_is_erasing(policy) != sbx_rekey_is_erasing(jobs->published))
		return sbx_jobs_set_policy(jobs, policy, NULL);
	return sbx_policy_save(jobs->policy, policy, NULL);
}

/* Until all that the pass has seen is durable, a revert could bring an old flake back. */
static int finish_pass(struct sbx_jobs *jobs, struct sbx_disk_policy *policy,
		       enum sbx_rekey_phase next)
{
	int r = sbx_meta_renew_head(jobs->table->meta);

	if (!r)
		r = sbx_commit_work(jobs);
	return r <= 0 ? r : enter_phase(jobs, policy, next, 0);
}

/*
 * The old key can forge whatever still has it, and its commits could be opened again. The
 * rest does not depend on this, and does it again.
 */
static void secure_head(struct sbx_meta *meta)
{
	if (!sbx_meta_renew_head(meta))
		sbx_meta_erase_past(meta);
}

static int sweep_step(struct sbx_jobs *jobs, struct sbx_disk_policy *policy)
{
	struct sbx_pass pass = {};
	struct sbx_region *region;
	u32 nugget;
	int r;

	if (!policy->rekey_next)
		secure_head(jobs->table->meta);
	region = seek_used(jobs, &policy->rekey_next, &nugget);
	if (!region)
		return finish_pass(jobs, policy, SBX_REKEY_CHECKING);
	r = rekey_nugget(jobs, region, nugget, &pass);
	if (r < 0)
		return r;
	le64_add_cpu(&policy->rekey_next, 1);
	return sbx_save_progress(jobs, policy, r);
}

static int check_step(struct sbx_jobs *jobs, struct sbx_disk_policy *policy)
{
	struct sbx_pass pass = { .only_read = true };
	u32 nugget;
	struct sbx_region *region = seek_used(jobs, &policy->rekey_next, &nugget);
	int r;

	if (!region)
		return finish_pass(jobs, policy, SBX_REKEY_ERASING);
	r = rekey_nugget(jobs, region, nugget, &pass);
	if (r < 0)
		return r;
	if (r)
		return enter_phase(jobs, policy, SBX_REKEY_SWEEPING, policy->rekey_next);
	if (!pass.error) {
		le64_add_cpu(&policy->rekey_next, 1);
		return sbx_save_progress(jobs, policy, 1);
	}
	DMWARN("%s: the rekey must wait: the nugget at sector %llu of side %u may need the old key",
	       jobs->table->name, sbx_flake_sector(jobs->table, region->first_nugget + nugget, 0),
	       region->side);
	jobs->rekey.first = policy->rekey_next;
	return enter_phase(jobs, policy, SBX_REKEY_ERASING_EARLY, 0);
}

/*
 * A rekey cannot be stopped, so a block that is bad for good must not hold it for ever. If
 * the tree is at fault the check has met that too, and there will be another erasure.
 */
static int excuse_erasure(struct sbx_jobs *jobs, int result)
{
	return sbx_excuse_erasure(jobs, "rekey", &jobs->rekey.failures, result);
}

/* Records go too: with one, the old key could confirm a guess at what a flake held. */
static int rekey_erase_step(struct sbx_jobs *jobs, struct sbx_disk_policy *policy)
{
	int r;

	if (!sbx_position_is_end(policy->rekey_next)) {
		r = excuse_erasure(jobs, sbx_erase_some(jobs, &policy->rekey_next, true));
		return r < 0 ? r : sbx_save_progress(jobs, policy, r);
	}
	r = sbx_meta_erase_past(jobs->table->meta);
	r = excuse_erasure(jobs, sbx_erase_replaced(jobs->io, 0, U64_MAX) ?: r);
	if (r)
		return r;
	if (policy->rekey == SBX_REKEY_ERASING_EARLY || has_dropped_side(policy)) {
		r = enter_phase(jobs, policy, SBX_REKEY_WAITING, 0);
		if (!r)
			rest_rekey(jobs);
		return r;
	}
	policy->rekeys = jobs->table->super.disk->rekeys;
	return enter_phase(jobs, policy, SBX_REKEY_SWEEPING, 0);
}

/* A sweep that saves no progress, and erases nothing, for as long as it achieves nothing. */
static int wait_step(struct sbx_jobs *jobs, struct sbx_disk_policy *policy)
{
	struct sbx_rekey *rekey = &jobs->rekey;
	__le64 position = rekey->ahead ?: rekey->first;
	struct sbx_pass pass = {};
	u32 nugget;
	struct sbx_region *region = seek_used(jobs, &position, &nugget);
	int r;

	if (!region && (rekey->missed || has_dropped_side(policy))) {
		rest_rekey(jobs);
		return 0;
	}
	if (!region)
		return enter_phase(jobs, policy, SBX_REKEY_SWEEPING, position);
	r = rekey_nugget(jobs, region, nugget, &pass);
	if (r < 0)
		return r;
	le64_add_cpu(&position, 1);
	if (r)
		return enter_phase(jobs, policy, SBX_REKEY_SWEEPING, position) ?: r;
	rekey->ahead = position;
	rekey->missed |= !!pass.error;
	return 1;
}

/* Sealed first, so that no commit which needs the key can be current again. */
static int wipe_step(struct sbx_jobs *jobs)
{
	struct sbx_meta *meta = jobs->table->meta;
	int r;

	if (sbx_meta_seal(meta))
		return -EIO;
	r = sbx_meta_drop_old_master(meta);
	if (r)
		return r;
	jobs->table->hooks->rekeyed(jobs->table);
	jobs->rekey.rest = 0;
	return sbx_meta_seal(meta) ? -EIO : 0;
}

static int rekey_step(struct sbx_jobs *jobs)
{
	struct sbx_disk_policy policy = sbx_policy_saved(jobs->policy);

	if (!is_unfinished(jobs, &policy))
		return wipe_step(jobs);
	switch (policy.rekey) {
	case SBX_REKEY_SWEEPING:
		return sweep_step(jobs, &policy);
	case SBX_REKEY_CHECKING:
		return check_step(jobs, &policy);
	case SBX_REKEY_WAITING:
		return wait_step(jobs, &policy);
	default:
		return rekey_erase_step(jobs, &policy);
	}
}

static bool rekey_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	if (jobs->rekey.resting || !sbx_rekey_is_under_way(jobs))
		return false;
	/* The other phases count no spares, which makes little difference. */
	sbx_erase_progress(jobs, jobs->rekey.ahead ?: sbx_policy_saved(jobs->policy).rekey_next,
			   done, total);
	return true;
}

const struct sbx_job sbx_rekey_job = { "rekey", true, rekey_pending, rekey_step };

static void rekey_alarm(struct work_struct *work)
{
	struct sbx_jobs *jobs = container_of(to_delayed_work(work), struct sbx_jobs, rekey.alarm);

	sbx_control_lock(jobs->table);
	jobs->rekey.resting = false;
	if (jobs->table->active)
		sbx_jobs_update(jobs);
	sbx_control_unlock(jobs->table);
}

void sbx_rekey_init(struct sbx_jobs *jobs)
{
	INIT_DELAYED_WORK(&jobs->rekey.alarm, rekey_alarm);
}

void sbx_rekey_stop(struct sbx_jobs *jobs)
{
	cancel_delayed_work_sync(&jobs->rekey.alarm);
	sbx_control_lock(jobs->table);
	jobs->rekey.resting = false;
	sbx_control_unlock(jobs->table);
}
