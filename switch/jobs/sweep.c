// SPDX-License-Identifier: GPL-2.0
/*
 * What the jobs that pass over every nugget share. A nugget that cannot be read
 * does not hold up the others, but the job comes back to it: for ever after an
 * I/O error, and once more after a failed check or a medium error. What fails
 * then is left to retry.c.
 */

#include "../volume.h"

u64 sbx_sweep_next(const struct sbx_sweep *sweep, __le64 saved)
{
	return sweep->error ? max(sweep->ahead, le64_to_cpu(saved)) : le64_to_cpu(saved);
}

void sbx_sweep_skip(struct sbx_sweep *sweep, int error, struct sbx_mask flakes)
{
	if (!sweep)
		return;
	sweep->missed += sbx_mask_weight(flakes);
	if (error == -EIO || !sweep->second)
		sweep->error = error;
	else
		sweep->left = true;
}

void sbx_sweep_advance(struct sbx_volume *volume, enum sbx_sweep_kind kind, __le64 *saved,
		       u64 next)
{
	struct sbx_sweep *sweep = &volume->jobs.sweep[kind];

	if (sweep->left)
		sbx_retry_later(volume, kind, next - 1, sweep->missed);
	sweep->left = false;
	sweep->missed = 0;
	if (sweep->error)
		sweep->ahead = next;
	else
		*saved = cpu_to_le64(next);
}

void sbx_sweeps_reset(struct sbx_volume *volume)
{
	memset(volume->jobs.sweep, 0, sizeof(volume->jobs.sweep));
	volume->jobs.retry.next = 0;
}

bool sbx_work_was_lost(struct sbx_volume *volume)
{
	bool lost = sbx_meta_take_reverts(volume->meta);

	if (lost)
		sbx_sweeps_reset(volume);
	return lost;
}

int sbx_sweep_finish(struct sbx_volume *volume, struct sbx_sweep *sweep)
{
	int r = sweep->error;

	if (r) {
		*sweep = (struct sbx_sweep){ .second = true };
		return r;
	}
	sbx_meta_recount(volume->meta);
	/* Until the work is durable, a failed flush can undo it. */
	return sbx_meta_commit(volume->meta) ?: !sbx_work_was_lost(volume);
}
