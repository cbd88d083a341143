// SPDX-License-Identifier: GPL-2.0
/* Runs background jobs a step at a time, resting for the user's I/O and the table's cap. */

#include "../volume.h"

/* While the user is busy, a job rests this many times as long as it worked. */
#define YIELD_FACTOR	4
/* Nobody waits for Forward switching to finish. */
#define FORWARD_YIELD_FACTOR 10
#define RETRY_NS	(5ULL * NSEC_PER_SEC)
/* Lets a sequential overwrite finish a nugget before it is looked at. */
#define SETTLE_DELAY	(HZ / 10)

/*
 * Most urgent first: the first two withdraw data from a crypt that the user
 * distrusts. I/O can renew heal and forward without end, so they come late.
 */
static const struct sbx_job *const jobs[] = {
	&sbx_repin_job, &sbx_drop_job, &sbx_fill_job, &sbx_converge_job, &sbx_erase_job,
	&sbx_retry_job, &sbx_heal_job, &sbx_forward_job, &sbx_scrub_job,
};

/* The index of the first job with work to do, leaving out those in @skip; or -1. */
static int first_pending(struct sbx_volume *volume, unsigned long skip, u64 *done, u64 *total)
{
	unsigned int i;

	lockdep_assert_held(&volume->control);
	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		if (!(skip & BIT(i)) && (sbx_volume_is_writable(volume) || !jobs[i]->writes) &&
		    jobs[i]->pending(volume, done, total))
			return i;
	return -1;
}

/* Gives whether there is one. */
static bool show_next_job(struct sbx_volume *volume)
{
	struct sbx_jobs *state = &volume->jobs;
	const char *before, *name;
	u64 done, total;
	int next;

	spin_lock(&volume->lock);
	state->woken = NULL;
	spin_unlock(&volume->lock);
	next = first_pending(volume, 0, &done, &total);

	spin_lock(&volume->lock);
	before = state->name;
	name = next < 0 ? state->woken : jobs[next]->name;
	state->name = name;
	state->done = next < 0 ? 0 : min(done, total);
	state->total = next < 0 ? 0 : total;
	spin_unlock(&volume->lock);
	if (before && before != name && before != sbx_forward_job.name)
		sbx_raise_event(volume);
	return next >= 0;
}

void sbx_jobs_update(struct sbx_volume *volume)
{
	volume->jobs.stalled = 0;
	if (show_next_job(volume) && volume->active)
		mod_delayed_work(system_unbound_wq, &volume->jobs.work, 0);
}

void sbx_jobs_wake(struct sbx_volume *volume, const struct sbx_job *job)
{
	spin_lock(&volume->lock);
	volume->jobs.woken = job->name;
	if (!volume->jobs.name)
		volume->jobs.name = job->name;
	spin_unlock(&volume->lock);
	queue_delayed_work(system_unbound_wq, &volume->jobs.work, SETTLE_DELAY);
}

/* The rest outlasts the job, or work that comes a nugget at a time would escape the cap. */
static void owe_rest(struct sbx_volume *volume, const struct sbx_job *job, u64 started_ns,
		     unsigned int flakes)
{
	unsigned int kibps = volume->options.background_kibps;
	unsigned long user_ios = READ_ONCE(volume->user_ios);
	struct sbx_jobs *state = &volume->jobs;
	u64 period = ktime_get_ns() - started_ns;

	if (user_ios != state->user_ios)
		period *= 1 + (job == &sbx_forward_job ? FORWARD_YIELD_FACTOR : YIELD_FACTOR);
	state->user_ios = user_ios;
	if (kibps)
		period = max(period, mul_u64_u32_div((u64)flakes << volume->super.flake_shift,
						     NSEC_PER_SEC, kibps) / 1024);
	state->rest_until_ns = max(state->rest_until_ns, started_ns) + period;
}

static int run_step(struct sbx_volume *volume, const struct sbx_job *job)
{
	u64 started = ktime_get_ns();
	int r = 0;

	/* What the drive may have dropped would look like damage. */
	if (job->writes && sbx_meta_needs_recheck(volume->meta))
		r = sbx_meta_commit(volume->meta);
	sbx_work_was_lost(volume);
	r = r ?: job->step(volume);

	owe_rest(volume, job, started, max(r, 0));
	if (r >= 0)
		return 0;
	DMERR_LIMIT("%s: job %s met an error (%pe)", volume->name, job->name, ERR_PTR(r));
	spin_lock(&volume->lock);
	volume->jobs.errors++;
	spin_unlock(&volume->lock);
	return r;
}

/* Rounds down, so that short rests add up until they are worth a timer. */
static unsigned long jiffies_until(u64 ns)
{
	u64 now = ktime_get_ns();

	return ns > now ? nsecs_to_jiffies(ns - now) : 0;
}

/* Gives the delay before the next turn. */
static unsigned long take_turn(struct sbx_volume *volume)
{
	struct sbx_jobs *state = &volume->jobs;
	unsigned long rest = jiffies_until(state->rest_until_ns);
	u64 done, total;
	int next;

	if (rest)
		return rest;
	if (!jiffies_until(state->retry_ns))
		state->stalled = 0;
	next = first_pending(volume, state->stalled, &done, &total);
	if (next < 0)
		return state->stalled ? jiffies_until(state->retry_ns) : 0;

	/* A flake with one good copy left cannot wait for a job that takes hours. */
	if (jobs[next] != &sbx_heal_job && sbx_volume_is_writable(volume) &&
	    sbx_heal_job.pending(volume, &done, &total))
		run_step(volume, &sbx_heal_job);
	if (run_step(volume, jobs[next])) {
		if (!state->stalled)
			state->retry_ns = ktime_get_ns() + RETRY_NS;
		state->stalled |= BIT(next);
	}
	return jiffies_until(state->rest_until_ns);
}

/* No I/O depends on a job that is not running, so jobs need no rescuer. */
static void job_work(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(to_delayed_work(work), struct sbx_volume,
						 jobs.work);

	sbx_control_lock(volume);
	if (volume->active) {
		unsigned long delay = take_turn(volume);

		if (show_next_job(volume))
			mod_delayed_work(system_unbound_wq, &volume->jobs.work, delay);
	}
	sbx_control_unlock(volume);
}

void sbx_jobs_init(struct sbx_volume *volume)
{
	INIT_DELAYED_WORK(&volume->jobs.work, job_work);
	INIT_KFIFO(volume->jobs.damaged);
	sbx_retry_init(volume);
}
