/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Background work, and the changes of policy that start and end it.
 *
 * One job runs at a time, a step at a time, and each step holds control. So
 * control protects the jobs' state, but for what I/O adds to and the status shows,
 * which spinlocks of this part protect.
 *
 * Calls are under control and may sleep, unless they say otherwise.
 */
#ifndef SBX_JOBS_H
#define SBX_JOBS_H

#include "../io/io.h"

struct sbx_jobs;

/* These three are not under control. The first gives NULL if there is no memory. */
struct sbx_jobs *sbx_jobs_create(const struct sbx_table *table, struct sbx_policy *policy,
				 struct sbx_io *io);
/* NULL is allowed. */
void sbx_jobs_destroy(struct sbx_jobs *jobs);
/* Once the table is inactive, and I/O and the metadata are stopped: they can wake a job. */
void sbx_jobs_stop(struct sbx_jobs *jobs);

/* Shows the next job in the status, and starts it, even if it has just failed. */
void sbx_jobs_update(struct sbx_jobs *jobs);
/* Whether reverts have undone work since the last call. The sweeps then start again. */
bool sbx_work_was_lost(struct sbx_jobs *jobs);

/* Hands the saved policy to I/O and to the jobs. Then seals. */
int sbx_jobs_publish(struct sbx_jobs *jobs);
/* Saves @next and any new @pins, and publishes them. Takes @pins over, even if it fails. */
int sbx_jobs_set_policy(struct sbx_jobs *jobs, const struct sbx_disk_policy *next,
			struct sbx_pins *pins);
/* The same, for a change that calls off what an earlier converge has left. */
int sbx_jobs_supersede(struct sbx_jobs *jobs, const struct sbx_disk_policy *next,
		       struct sbx_pins *pins);

int sbx_converge(struct sbx_jobs *jobs, bool start);
/* Edits a policy whose flakes must all be looked at again. */
void sbx_converge_restart(struct sbx_disk_policy *policy);

/* Until the old master key is gone. Never sleeps. */
bool sbx_rekey_is_under_way(struct sbx_jobs *jobs);
/* Has a rekey that waits look again now. */
void sbx_rekey_wake(struct sbx_jobs *jobs);

/* Until no region reaches beyond the volume's last nugget. Neither sleeps. */
bool sbx_shrink_is_under_way(const struct sbx_jobs *jobs);
void sbx_shrink_restart(struct sbx_jobs *jobs);

int sbx_scrub_start(struct sbx_jobs *jobs);
void sbx_scrub_stop(struct sbx_jobs *jobs);
void sbx_scrub_list(struct sbx_jobs *jobs, char *result, unsigned int maxlen);

/* These two need a range lock or control, and never sleep. @read is empty for a write. */
void sbx_forward_note_access(struct sbx_jobs *jobs, u64 nugget, struct sbx_mask read);
void sbx_heal_note_damage(struct sbx_jobs *jobs, u64 nugget);

/* The rest need no lock, and never sleep. */

/* Looks for work at once. May be called under a spinlock. */
void sbx_jobs_poll(struct sbx_jobs *jobs);

struct sbx_jobs_status {
	const char *name;	/* of the next job, or NULL */
	u64 done;		/* sectors */
	u64 total;
	u64 errors;
	u64 skips;
	u32 rekeys;		/* that have begun */
	const char *rekey;	/* the phase of the last, or NULL if it is over */
};

void sbx_jobs_status(struct sbx_jobs *jobs, struct sbx_jobs_status *status);

#endif
