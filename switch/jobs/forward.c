// SPDX-License-Identifier: GPL-2.0
/*
 * Forward switching: new writes use the active crypt at once, and nuggets that
 * I/O accesses are re-ciphered behind it. Their queue is best effort, and lives
 * in memory alone.
 */

#include "internal.h"

#define RECENT		4096
#define QUEUED		4096

struct recent {
	u64 key;		/* the nugget + 1 */
	struct sbx_mask read;
	bool queued;		/* now or before, so that pinned flakes cost one look only */
};

struct sbx_accesses {
	spinlock_t lock;	/* all below */
	DECLARE_KFIFO(queue, u64, QUEUED);
	u64 served;		/* since the queue was last empty */
	struct recent recent[RECENT];
};

struct sbx_accesses *sbx_accesses_create(void)
{
	struct sbx_accesses *accesses = kvzalloc(sizeof(*accesses), GFP_KERNEL);

	if (accesses) {
		spin_lock_init(&accesses->lock);
		INIT_KFIFO(accesses->queue);
	}
	return accesses;
}

void sbx_accesses_reset(struct sbx_accesses *accesses)
{
	spin_lock(&accesses->lock);
	memset(accesses->recent, 0, sizeof(accesses->recent));
	spin_unlock(&accesses->lock);
}

/* A second read is one that repeats a flake. */
void sbx_forward_note_access(struct sbx_jobs *jobs, u64 nugget, struct sbx_mask read)
{
	struct sbx_accesses *accesses = jobs->accesses;
	struct recent *recent = &accesses->recent[nugget % RECENT];
	enum sbx_forward mode = jobs->published->forward;
	bool is_read = sbx_mask_any(read), wanted;

	if (jobs->table->read_only || mode == SBX_FORWARD_OFF ||
	    (is_read && mode == SBX_FORWARD_WRITE))
		return;
	spin_lock(&accesses->lock);
	if (recent->key != nugget + 1)
		*recent = (struct recent){ .key = nugget + 1 };
	wanted = !recent->queued && (!is_read || mode == SBX_FORWARD_READ ||
				     sbx_mask_any(sbx_mask_and(recent->read, read)));
	recent->read = sbx_mask_or(recent->read, read);
	wanted = wanted && kfifo_put(&accesses->queue, nugget);
	recent->queued |= wanted;
	spin_unlock(&accesses->lock);
	if (wanted)
		sbx_jobs_wake(jobs, &sbx_forward_job);
}

static bool forward_pending(struct sbx_jobs *jobs, u64 *done, u64 *total)
{
	struct sbx_accesses *accesses = jobs->accesses;
	unsigned int queued;

	spin_lock(&accesses->lock);
	if (jobs->published->forward == SBX_FORWARD_OFF)
		kfifo_reset(&accesses->queue);
	queued = kfifo_len(&accesses->queue);
	if (!queued)
		accesses->served = 0;
	*done = sbx_flake_sector(jobs->table, accesses->served, 0);
	*total = sbx_flake_sector(jobs->table, accesses->served + queued, 0);
	spin_unlock(&accesses->lock);
	return queued;
}

static int forward_step(struct sbx_jobs *jobs)
{
	struct sbx_accesses *accesses = jobs->accesses;
	struct sbx_pass pass = {};
	struct recent *recent;
	u64 nugget;
	bool got;
	int r;

	spin_lock(&accesses->lock);
	got = kfifo_get(&accesses->queue, &nugget);
	accesses->served += got;
	spin_unlock(&accesses->lock);
	if (!got)
		return 0;
	r = sbx_rewrite_sides(jobs->io, nugget, SBX_REWRITE_STALE, &pass);

	/* After an error, the next access queues it again. */
	recent = &accesses->recent[nugget % RECENT];
	spin_lock(&accesses->lock);
	if ((r < 0 || pass.error) && recent->key == nugget + 1)
		recent->queued = false;
	spin_unlock(&accesses->lock);
	return r;
}

const struct sbx_job sbx_forward_job = { "forward", true, forward_pending, forward_step };
