// SPDX-License-Identifier: GPL-2.0
/*
 * Changes the policy under load, in this order:
 *
 *   1. Save it. The pending list then has it before any write follows it, so no
 *      commit can claim a mirror that has missed a write.
 *   2. Quiesce I/O, and publish it.
 *   3. Have the jobs look at it afresh.
 *   4. Seal, so that no rollback can bring the old one back.
 */

#include "internal.h"

static int publish_with_pins(struct sbx_jobs *jobs, struct sbx_pins *pins)
{
	struct sbx_pins *old;

	sbx_io_quiesce(jobs->io);
	old = sbx_policy_publish(jobs->policy, pins);
	sbx_accesses_reset(jobs->accesses);
	sbx_io_unquiesce(jobs->io);
	sbx_pins_free(old);

	sbx_sweeps_reset(jobs);
	sbx_jobs_update(jobs);
	sbx_raise_event(jobs->table);
	return sbx_meta_seal(jobs->table->meta) ? -EIO : 0;
}

int sbx_jobs_publish(struct sbx_jobs *jobs)
{
	return publish_with_pins(jobs, NULL);
}

static int change_policy(struct sbx_jobs *jobs, const struct sbx_disk_policy *next,
			 struct sbx_pins *pins, bool supersede)
{
	int r = sbx_policy_save(jobs->policy, next, pins);

	if (r) {
		sbx_pins_free(pins);
		return r;
	}
	if (supersede)
		sbx_retry_forget_converge(jobs);
	return publish_with_pins(jobs, pins);
}

int sbx_jobs_set_policy(struct sbx_jobs *jobs, const struct sbx_disk_policy *next,
			struct sbx_pins *pins)
{
	return change_policy(jobs, next, pins, false);
}

int sbx_jobs_supersede(struct sbx_jobs *jobs, const struct sbx_disk_policy *next,
		       struct sbx_pins *pins)
{
	return change_policy(jobs, next, pins, true);
}

/* I/O does not read the progress, so it need not be published. */
int sbx_save_progress(struct sbx_jobs *jobs, const struct sbx_disk_policy *policy, int flakes)
{
	int r = sbx_policy_save(jobs->policy, policy, NULL);

	if (r)
		return r;
	return flakes;
}
