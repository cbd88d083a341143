// SPDX-License-Identifier: GPL-2.0
/* Runs background jobs a step at a time, resting for the user's I/O and the table's cap. */

#include "volume.h"

/* While the user is busy, a job rests this many times as long as it worked. */
#define YIELD_FACTOR	4
#define RETRY_DELAY	(5 * HZ)

/* Most urgent first: the first two withdraw data from a crypt that the user distrusts. */
static const struct sbx_job *const jobs[] = {
	&sbx_repin_job, &sbx_drop_job, &sbx_fill_job, &sbx_converge_job, &sbx_forward_job,
	&sbx_erase_job, &sbx_scrub_job,
};

static const struct sbx_job *show_next_job(struct sbx_volume *volume)
{
	bool writable = !volume->read_only && !sbx_meta_failure(volume->meta);
	const struct sbx_job *job = NULL;
	u64 done = 0, total = 0;
	const char *before;
	unsigned int i;

	lockdep_assert_held(&volume->control);
	for (i = 0; !job && i < ARRAY_SIZE(jobs); i++)
		if ((writable || !jobs[i]->writes) && jobs[i]->pending(volume, &done, &total))
			job = jobs[i];

	spin_lock(&volume->lock);
	before = volume->jobs.name;
	volume->jobs.name = job ? job->name : NULL;
	volume->jobs.done = job ? min(done, total) : 0;
	volume->jobs.total = job ? total : 0;
	spin_unlock(&volume->lock);
	if (before && before != sbx_forward_job.name && (!job || before != job->name))
		sbx_raise_event(volume);
	return job;
}

void sbx_jobs_update(struct sbx_volume *volume)
{
	if (show_next_job(volume) && volume->active)
		queue_delayed_work(system_unbound_wq, &volume->jobs.work, 0);
}

static unsigned long rest_after(struct sbx_volume *volume, u64 worked_ns, unsigned int flakes)
{
	unsigned long user_ios = READ_ONCE(volume->user_ios), rest;
	unsigned int kibps = volume->options.background_kibps;
	struct sbx_jobs *state = &volume->jobs;
	u64 owed = user_ios != state->user_ios ? worked_ns * YIELD_FACTOR : 0;

	state->user_ios = user_ios;
	if (kibps) {
		u64 allowed_ns = mul_u64_u32_div((u64)flakes << volume->super.flake_shift,
						 NSEC_PER_SEC, kibps) / 1024;

		if (allowed_ns > worked_ns)
			owed = max(owed, allowed_ns - worked_ns);
	}
	state->debt_ns += owed;
	rest = nsecs_to_jiffies(state->debt_ns);
	state->debt_ns -= min(state->debt_ns, jiffies_to_nsecs(rest));
	return rest;
}

static void run_step(struct sbx_volume *volume)
{
	const struct sbx_job *job = show_next_job(volume);
	u64 started = ktime_get_ns();
	unsigned long rest;
	int r;

	if (!job)
		return;
	r = job->step(volume);
	if (r < 0)
		DMERR_LIMIT("%s: job %s met an error (%pe), and will try again", volume->name,
			    job->name, ERR_PTR(r));
	rest = r < 0 ? RETRY_DELAY : rest_after(volume, ktime_get_ns() - started, r);
	if (show_next_job(volume))
		mod_delayed_work(system_unbound_wq, &volume->jobs.work, rest);
}

/* No I/O depends on a job that is not running, so jobs need no rescuer. */
static void job_work(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(to_delayed_work(work), struct sbx_volume,
						 jobs.work);

	sbx_message_begin(volume, SBX_NEED_NOTHING);
	if (volume->active)
		run_step(volume);
	sbx_message_end(volume);
}

void sbx_jobs_init(struct sbx_volume *volume)
{
	INIT_DELAYED_WORK(&volume->jobs.work, job_work);
}
