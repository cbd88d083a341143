// SPDX-License-Identifier: GPL-2.0
/*
 * Forward switching: new writes use the active crypt at once, and nuggets that
 * I/O touches are re-ciphered behind it. Their queue is best effort, and lives
 * in memory alone.
 */

#include "../volume.h"

#define RECENT		4096
#define QUEUED		4096

const char *const sbx_forward_names[SBX_FORWARD_REREAD + 1] = {
	[SBX_FORWARD_OFF] = "off",
	[SBX_FORWARD_WRITE] = "write",
	[SBX_FORWARD_READ] = "read",
	[SBX_FORWARD_REREAD] = "reread",
};

struct recent {
	u64 key;		/* the nugget + 1 */
	struct sbx_mask read;
	bool queued;		/* now or before, so that pinned flakes cost one look only */
};

struct sbx_touches {
	spinlock_t lock;	/* all below */
	DECLARE_KFIFO(queue, u64, QUEUED);
	u64 served;		/* since the queue was last empty */
	struct recent recent[RECENT];
};

struct sbx_touches *sbx_touches_create(void)
{
	struct sbx_touches *touches = kvzalloc(sizeof(*touches), GFP_KERNEL);

	if (touches) {
		spin_lock_init(&touches->lock);
		INIT_KFIFO(touches->queue);
	}
	return touches;
}

void sbx_touches_reset(struct sbx_touches *touches)
{
	spin_lock(&touches->lock);
	memset(touches->recent, 0, sizeof(touches->recent));
	spin_unlock(&touches->lock);
}

/* @read is empty for a write. A second read is one that repeats a flake. */
void sbx_note_touch(struct sbx_volume *volume, u64 nugget, struct sbx_mask read)
{
	struct sbx_touches *touches = volume->touches;
	struct recent *recent = &touches->recent[nugget % RECENT];
	enum sbx_forward mode = volume->policy.forward;
	bool is_read = sbx_mask_any(read), wanted;

	if (volume->read_only || mode == SBX_FORWARD_OFF || (is_read && mode == SBX_FORWARD_WRITE))
		return;
	spin_lock(&touches->lock);
	if (recent->key != nugget + 1)
		*recent = (struct recent){ .key = nugget + 1 };
	wanted = !recent->queued && (!is_read || mode == SBX_FORWARD_READ ||
				     sbx_mask_any(sbx_mask_and(recent->read, read)));
	recent->read = sbx_mask_or(recent->read, read);
	wanted = wanted && kfifo_put(&touches->queue, nugget);
	recent->queued |= wanted;
	spin_unlock(&touches->lock);
	if (wanted)
		sbx_jobs_wake(volume, &sbx_forward_job);
}

static bool forward_pending(struct sbx_volume *volume, u64 *done, u64 *total)
{
	struct sbx_touches *touches = volume->touches;
	unsigned int queued;

	spin_lock(&touches->lock);
	if (volume->policy.forward == SBX_FORWARD_OFF)
		kfifo_reset(&touches->queue);
	queued = kfifo_len(&touches->queue);
	if (!queued)
		touches->served = 0;
	*done = sbx_flake_sector(volume, touches->served, 0);
	*total = sbx_flake_sector(volume, touches->served + queued, 0);
	spin_unlock(&touches->lock);
	return queued;
}

static int forward_step(struct sbx_volume *volume)
{
	struct sbx_touches *touches = volume->touches;
	struct sbx_sweep sweep = {};
	struct recent *recent;
	u64 nugget;
	bool got;
	int r;

	spin_lock(&touches->lock);
	got = kfifo_get(&touches->queue, &nugget);
	touches->served += got;
	spin_unlock(&touches->lock);
	if (!got)
		return 0;
	r = sbx_rewrite_sides(volume, nugget, SBX_REWRITE_STALE, &sweep);

	/* After an error, the next touch queues it again. */
	recent = &touches->recent[nugget % RECENT];
	spin_lock(&touches->lock);
	if ((r < 0 || sweep.error) && recent->key == nugget + 1)
		recent->queued = false;
	spin_unlock(&touches->lock);
	return r;
}

const struct sbx_job sbx_forward_job = { "forward", true, forward_pending, forward_step };

int sbx_switch_crypt(struct sbx_volume *volume, unsigned int crypt)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	int r = sbx_allow_crypt(volume, policy.read_side, crypt);

	if (r)
		return r;
	if (policy.crypt[policy.read_side] == crypt)
		return sbx_policy_set(volume, &policy);
	policy.crypt[policy.read_side] = crypt;
	sbx_converge_restart(&policy);
	return sbx_converge_supersede(volume, &policy);
}

int sbx_switch_forward(struct sbx_volume *volume, enum sbx_forward mode)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);

	policy.forward = mode;
	return sbx_policy_set(volume, &policy);
}
