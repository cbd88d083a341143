// SPDX-License-Identifier: GPL-2.0
/* Runs background jobs a step at a time, resting for the user's I/O and the table's cap. */

#include "internal.h"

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
static const struct sbx_job *const all_jobs[] = {
	&sbx_repin_job, &sbx_drop_job, &sbx_fill_job, &sbx_converge_job, &sbx_erase_job,
	&sbx_rekey_job, &sbx_shrink_job, &sbx_retry_job, &sbx_heal_job, &sbx_forward_job,
	&sbx_scrub_job,
};

/* The index of the first job with work to do, leaving out those in @skip; or -1. */
static int first_pending_job(struct sbx_jobs *jobs, unsigned long skip, u64 *done, u64 *total)
{
	unsigned int i;

	sbx_assert_control(jobs->table);
	for (i = 0; i < ARRAY_SIZE(all_jobs); i++)
		if (!(skip & BIT(i)) &&
		    (sbx_meta_is_writable(jobs->table->meta) || !all_jobs[i]->writes) &&
		    all_jobs[i]->pending(jobs, done, total))
			return i;
	return -1;
}

/* Gives whether there is one. */
static bool show_next_job(struct sbx_jobs *jobs)
{
	const char *before, *name, *rekey = sbx_rekey_phase_name(jobs);
	u64 done, total;
	int next;

	spin_lock(&jobs->lock);
	jobs->woken = NULL;
	spin_unlock(&jobs->lock);
	next = first_pending_job(jobs, 0, &done, &total);

	spin_lock(&jobs->lock);
	before = jobs->shown.name;
	name = next < 0 ? jobs->woken : all_jobs[next]->name;
	jobs->shown.name = name;
	jobs->shown.rekeys = le32_to_cpu(jobs->table->super.disk->rekeys);
	jobs->shown.rekey = rekey;
	jobs->shown.done = next < 0 ? 0 : min(done, total);
	jobs->shown.total = next < 0 ? 0 : total;
	spin_unlock(&jobs->lock);
	if (before && before != name && before != sbx_forward_job.name)
		sbx_raise_event(jobs->table);
	return next >= 0;
}

void sbx_jobs_update(struct sbx_jobs *jobs)
{
	sbx_assert_control(jobs->table);
	jobs->stalled = 0;
	if (show_next_job(jobs) && jobs->table->active)
		sbx_jobs_poll(jobs);
}

void sbx_jobs_poll(struct sbx_jobs *jobs)
{
	mod_delayed_work(system_unbound_wq, &jobs->work, 0);
}

void sbx_jobs_wake(struct sbx_jobs *jobs, const struct sbx_job *job)
{
	spin_lock(&jobs->lock);
	jobs->woken = job->name;
	if (!jobs->shown.name)
		jobs->shown.name = job->name;
	spin_unlock(&jobs->lock);
	queue_delayed_work(system_unbound_wq, &jobs->work, SETTLE_DELAY);
}

void sbx_jobs_note_skip(struct sbx_jobs *jobs)
{
	spin_lock(&jobs->lock);
	jobs->shown.skips++;
	spin_unlock(&jobs->lock);
}

/* The rest outlasts the job, or work that comes a nugget at a time would escape the cap. */
static void owe_rest(struct sbx_jobs *jobs, const struct sbx_job *job, u64 started_ns,
		     unsigned int flakes)
{
	unsigned int kibps = jobs->table->options.background_kibps;
	unsigned long submitted = sbx_io_submitted(jobs->io);
	u64 bytes = (u64)flakes << jobs->table->super.flake_shift;
	u64 period = ktime_get_ns() - started_ns;

	if (submitted != jobs->submitted)
		period *= 1 + (job == &sbx_forward_job ? FORWARD_YIELD_FACTOR : YIELD_FACTOR);
	jobs->submitted = submitted;
	if (kibps)
		period = max(period, mul_u64_u32_div(bytes, NSEC_PER_SEC, kibps) / 1024);
	jobs->rest_until_ns = max(jobs->rest_until_ns, started_ns) + period;
}

static int run_job_step(struct sbx_jobs *jobs, const struct sbx_job *job)
{
	u64 started = ktime_get_ns();
	int r = 0;

	/* What the drive may have dropped would look like damage. */
	if (job->writes && sbx_meta_needs_recheck(jobs->table->meta))
		r = sbx_meta_commit(jobs->table->meta);
	sbx_work_was_lost(jobs);
	if (!r)
		r = job->step(jobs);

	owe_rest(jobs, job, started, max(r, 0));
	if (r >= 0)
		return 0;
	DMERR_LIMIT("%s: job %s met an error (%pe)", jobs->table->name, job->name, ERR_PTR(r));
	spin_lock(&jobs->lock);
	jobs->shown.errors++;
	spin_unlock(&jobs->lock);
	return r;
}

/* Rounds down, so that short rests add up until they are worth a timer. */
static unsigned long jiffies_until(u64 ns)
{
	u64 now = ktime_get_ns();

	return ns > now ? nsecs_to_jiffies(ns - now) : 0;
}

/* Gives the delay before the next turn. */
static unsigned long take_turn(struct sbx_jobs *jobs)
{
	unsigned long rest = jiffies_until(jobs->rest_until_ns);
	u64 done, total;
	int next;

	if (rest)
		return rest;
	if (!jiffies_until(jobs->retry_ns))
		jobs->stalled = 0;
	next = first_pending_job(jobs, jobs->stalled, &done, &total);
	if (next < 0)
		return jobs->stalled ? jiffies_until(jobs->retry_ns) : 0;

	/* A flake with one good copy left cannot wait for a job that takes hours. */
	if (all_jobs[next] != &sbx_heal_job && sbx_meta_is_writable(jobs->table->meta) &&
	    sbx_heal_job.pending(jobs, &done, &total))
		run_job_step(jobs, &sbx_heal_job);
	if (run_job_step(jobs, all_jobs[next])) {
		if (!jobs->stalled)
			jobs->retry_ns = ktime_get_ns() + RETRY_NS;
		jobs->stalled |= BIT(next);
	}
	return jiffies_until(jobs->rest_until_ns);
}

/* No I/O depends on a job that is not running, so jobs need no rescuer. */
static void job_work(struct work_struct *work)
{
	struct sbx_jobs *jobs = container_of(to_delayed_work(work), struct sbx_jobs, work);

	sbx_control_lock(jobs->table);
	if (jobs->table->active) {
		unsigned long delay = take_turn(jobs);

		if (show_next_job(jobs))
			mod_delayed_work(system_unbound_wq, &jobs->work, delay);
	}
	sbx_control_unlock(jobs->table);
}

void sbx_jobs_status(struct sbx_jobs *jobs, struct sbx_jobs_status *status)
{
	spin_lock(&jobs->lock);
	*status = jobs->shown;
	spin_unlock(&jobs->lock);
}

struct sbx_jobs *sbx_jobs_create(const struct sbx_table *table, struct sbx_policy *policy,
				 struct sbx_io *io)
{
	struct sbx_jobs *jobs = kvzalloc(sizeof(*jobs), GFP_KERNEL);

	if (!jobs)
		return NULL;
	jobs->accesses = sbx_accesses_create();
	if (!jobs->accesses) {
		kvfree(jobs);
		return NULL;
	}
	jobs->table = table;
	jobs->policy = policy;
	jobs->published = sbx_policy_published(policy);
	jobs->io = io;
	spin_lock_init(&jobs->lock);
	INIT_DELAYED_WORK(&jobs->work, job_work);
	INIT_KFIFO(jobs->damaged);
	sbx_retry_init(jobs);
	sbx_rekey_init(jobs);
	return jobs;
}

void sbx_jobs_stop(struct sbx_jobs *jobs)
{
	/* What is cancelled here may be waiting for it. */
	lockdep_assert_not_held(&jobs->table->control->lock);
	sbx_retry_stop(jobs);
	sbx_rekey_stop(jobs);
	cancel_delayed_work_sync(&jobs->work);
}

void sbx_jobs_destroy(struct sbx_jobs *jobs)
{
	if (!jobs)
		return;
	WARN_ON_ONCE(cancel_delayed_work_sync(&jobs->retry.alarm));
	WARN_ON_ONCE(cancel_delayed_work_sync(&jobs->rekey.alarm));
	WARN_ON_ONCE(cancel_delayed_work_sync(&jobs->work));
	kvfree(jobs->scrub);
	kvfree(jobs->accesses);
	kvfree(jobs);
}
