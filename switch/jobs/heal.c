// SPDX-License-Identifier: GPL-2.0
/* Rewrites damaged flakes from the other side of a mirror. The queue lives in memory alone. */

#include "../volume.h"

/* If the queue is full, a later read or a scrub finds the damage again. */
void sbx_note_damage(struct sbx_volume *volume, u64 nugget)
{
	struct sbx_jobs *jobs = &volume->jobs;

	if (volume->read_only || !sbx_has_live_mirror(&volume->policy))
		return;
	spin_lock(&volume->lock);
	if ((kfifo_is_empty(&jobs->damaged) || jobs->last_damaged != nugget) &&
	    kfifo_put(&jobs->damaged, nugget))
		jobs->last_damaged = nugget;
	spin_unlock(&volume->lock);
	sbx_jobs_wake(volume, &sbx_heal_job);
}

static unsigned int damaged_nuggets(struct sbx_volume *volume)
{
	unsigned int count;

	spin_lock(&volume->lock);
	count = kfifo_len(&volume->jobs.damaged);
	spin_unlock(&volume->lock);
	return count;
}

static bool heal_pending(struct sbx_volume *volume, u64 *done, u64 *total)
{
	*done = 0;
	*total = sbx_flake_sector(volume, damaged_nuggets(volume), 0);
	return *total;
}

static int heal_step(struct sbx_volume *volume)
{
	u64 nugget;
	bool got;
	int r;

	spin_lock(&volume->lock);
	got = kfifo_get(&volume->jobs.damaged, &nugget);
	spin_unlock(&volume->lock);
	if (!got || !sbx_has_live_mirror(&volume->policy))
		return 0;
	r = sbx_rewrite_sides(volume, nugget, SBX_REWRITE_DAMAGED, NULL);
	if (r < 0)
		sbx_note_damage(volume, nugget);
	return r;
}

const struct sbx_job sbx_heal_job = { "heal", true, heal_pending, heal_step };
