// SPDX-License-Identifier: GPL-2.0
/* Rewrites damaged flakes from the other side of a mirror. The queue lives in memory alone. */

#include "internal.h"

/* If the queue is full, a later read or a scrub finds the damage again. */
void sbx_heal_note_damage(struct sbx_jobs *jobs, u64 nugget)
{
	if (jobs->table->read_only || !sbx_has_live_mirror(jobs->published))
		return;
	spin_lock(&jobs->lock);
	if ((kfifo_is_empty(&jobs->damaged) || jobs->last_damaged != nugget) &&
	    kfifo_put(&jobs->damaged, nugget))
		jobs->last_damaged = nugget;
	spin_unlock(&jobs->lock);
	sbx_jobs_wake(jobs, &sbx_heal_job);
}

static unsigned int damaged_nuggets(struct sbx_jobs *jobs)
{
	unsigned int count;

	spin_lock(&jobs->lock);
	count = kfifo_len(&jobs->damaged);
	spin_unlock(&jobs->lock);
	return count;
}

static bool heal_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	*done = 0;
	*total = sbx_flake_sector(jobs->table, damaged_nuggets(jobs), 0);
	return *total;
}

static int heal_step(struct sbx_jobs *jobs)
{
	u64 nugget;
	bool got;
	int r;

	spin_lock(&jobs->lock);
	got = kfifo_get(&jobs->damaged, &nugget);
	spin_unlock(&jobs->lock);
	if (!got || !sbx_has_live_mirror(jobs->published) ||
	    nugget >= sbx_volume_nuggets(jobs->table))
		return 0;
	r = sbx_rewrite_sides(jobs->io, nugget, SBX_REWRITE_DAMAGED, NULL);
	if (r < 0)
		sbx_heal_note_damage(jobs, nugget);
	return r;
}

const struct sbx_job sbx_heal_job = { "heal", true, heal_pending, heal_step };
