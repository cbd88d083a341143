/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of jobs/ share. Calls are under control, unless they say otherwise. */
#ifndef SBX_JOBS_INTERNAL_H
#define SBX_JOBS_INTERNAL_H

#include <linux/kfifo.h>

#include "jobs.h"

/* A job's pass over the nuggets. Its saved progress stops at the first that it could not read. */
struct sbx_sweep {
	struct sbx_pass pass;	/* its @left and @missed are of the nugget in hand */
	u64 ahead;		/* after an error, where the pass has got to */
};

enum sbx_sweep_kind {
	SBX_SWEEP_PIN,
	SBX_SWEEP_FILL,
	SBX_SWEEP_CONVERGE,
	SBX_SWEEPS,
};

#define SBX_RETRY_BITS 4096

/* Nuggets share a bit if their numbers are equal modulo SBX_RETRY_BITS. */
struct sbx_retry {
	DECLARE_BITMAP(left[SBX_SWEEPS], SBX_RETRY_BITS);
	/* In this pass too. Converge has no row: only another converge clears its bits. */
	DECLARE_BITMAP(failed[SBX_SWEEP_CONVERGE], SBX_RETRY_BITS);
	struct delayed_work alarm;
	unsigned long rest;	/* jiffies, before this pass */
	bool due;
	bool own_converge;	/* it started the last one, so the rests go on growing */
	u64 unconverged;	/* no fewer than the flakes that converge has left */
	u64 still_bad;		/* of those, so far in this pass */
	u64 next;
};

/* What a rekey keeps in memory about what it could not read or erase. */
struct sbx_rekey {
	struct delayed_work alarm;
	unsigned long rest;	/* jiffies, before this look */
	bool resting;
	__le64 first;		/* where the last check failed */
	__le64 ahead;		/* where the look has got to, or 0 */
	bool missed;		/* so far in it */
	unsigned int failures;	/* of erasing, in a row */
};

/* How far a shrink has got with one region. */
struct sbx_shrink {
	const struct sbx_region *region;	/* only to compare */
	u32 needed;
	struct sbx_vacated vacated;
	bool is_vacant;				/* durably */
	u64 cell;				/* the next to erase */
	unsigned int failures;			/* of erasing, in a row */
};

struct sbx_jobs {
	/* Constant. */
	const struct sbx_table *table;
	struct sbx_policy *policy;
	const struct sbx_disk_policy *published;
	struct sbx_io *io;
	struct sbx_accesses *accesses;	/* forward.c's, with its own lock */
	struct delayed_work work;

	/* Under control. */
	unsigned long submitted;	/* the user's bios, as of the last step */
	u64 rest_until_ns;
	unsigned long stalled;		/* a bit for each job that has met an error */
	u64 retry_ns;			/* when those may run again */
	struct sbx_sweep sweep[SBX_SWEEPS];
	struct sbx_retry retry;
	struct sbx_rekey rekey;
	struct sbx_shrink shrink;
	struct sbx_scrub *scrub;	/* scrub.c's; NULL before the first */

	spinlock_t lock;		/* all below */
	struct sbx_jobs_status shown;
	const char *woken;		/* a job that I/O asked for while the next was chosen */
	DECLARE_KFIFO(damaged, u64, 1024);	/* nuggets to heal */
	u64 last_damaged;
};

struct sbx_job {
	const char *name;
	bool writes;
	/* False if there is nothing to do; otherwise gives its progress in sectors. */
	bool (*pending)(struct sbx_jobs *jobs, u64 *done, u64 *total);
	/* Does a bounded amount of work, and gives the flakes that it moved, or an error. */
	int (*step)(struct sbx_jobs *jobs);
};

extern const struct sbx_job sbx_repin_job, sbx_fill_job, sbx_drop_job, sbx_forward_job;
extern const struct sbx_job sbx_converge_job, sbx_erase_job, sbx_heal_job, sbx_scrub_job;
extern const struct sbx_job sbx_retry_job, sbx_rekey_job, sbx_shrink_job;

/* The progress of a job that goes by regions has one above this bit, and a step within it below. */
#define SBX_POSITION_SHIFT 40

static inline __le64 sbx_position(u64 region, u64 step)
{
	return cpu_to_le64(region << SBX_POSITION_SHIFT | step);
}

static inline u64 sbx_position_region(__le64 position)
{
	return le64_to_cpu(position) >> SBX_POSITION_SHIFT;
}

static inline u64 sbx_position_step(__le64 position)
{
	return le64_to_cpu(position) & (BIT_ULL(SBX_POSITION_SHIFT) - 1);
}

static inline bool sbx_position_is_end(__le64 position)
{
	return sbx_position_region(position) >= SBX_MAX_REGIONS;
}

/* Erasures count them as a spread region has them: the spares', and then the nuggets'. */
static inline u64 sbx_cells_in(const struct sbx_region *region)
{
	return region ? (u64)region->nr_spares + region->nuggets : 0;
}

/* erase.c. The first never sleeps. */
void sbx_erase_progress(struct sbx_jobs *jobs, __le64 next, u64 *done, u64 *total);
/*
 * Takes the step at @next, which is not the end, and moves that on even if it fails.
 * With @records, it also erases those that were replaced.
 */
int sbx_erase_some(struct sbx_jobs *jobs, __le64 *next, bool records);
/* Moves @step past the cells that have never held ciphertext. */
u64 sbx_next_used_cell(struct sbx_region *region, u64 step);
/* Gives the @result of an erasure, or 0 once that has failed often enough on a working drive. */
int sbx_excuse_erasure(struct sbx_jobs *jobs, const char *job, unsigned int *failures, int result);

/* rekey.c. The first never sleeps, and gives NULL if none is under way. */
const char *sbx_rekey_phase_name(struct sbx_jobs *jobs);
/* These two are not under control. */
void sbx_rekey_init(struct sbx_jobs *jobs);
void sbx_rekey_stop(struct sbx_jobs *jobs);

/* scheduler.c. For I/O that has just given @job something to do. Needs no lock; never sleeps. */
void sbx_jobs_wake(struct sbx_jobs *jobs, const struct sbx_job *job);

/* Counts what a job has left behind. Never sleeps. */
void sbx_jobs_note_skip(struct sbx_jobs *jobs);

/* publish.c. Ends a step: saves the progress in @policy, and gives @flakes or an error. */
int sbx_save_progress(struct sbx_jobs *jobs, const struct sbx_disk_policy *policy, int flakes);

/* sweep.c. Only the last two sleep. */
/* The nugget to go on from, given the saved progress. */
u64 sbx_sweep_next(const struct sbx_sweep *sweep, __le64 saved);
/* Goes on to @next, and updates @saved unless a nugget was skipped. */
void sbx_sweep_advance(struct sbx_jobs *jobs, enum sbx_sweep_kind kind, __le64 *saved, u64 next);
void sbx_sweeps_reset(struct sbx_jobs *jobs);
/* Commits. Gives 1 if all work so far is durable, 0 if some was lost, or an error. */
int sbx_commit_work(struct sbx_jobs *jobs);
/* At the last nugget: sets the policy @done if all is durable. Else the job goes on, or rests. */
int sbx_sweep_finish(struct sbx_jobs *jobs, struct sbx_sweep *sweep,
		     const struct sbx_disk_policy *done);

/* retry.c. The first two never sleep. */
void sbx_retry_later(struct sbx_jobs *jobs, enum sbx_sweep_kind kind, u64 nugget,
		     unsigned int flakes);
void sbx_retry_forget_converge(struct sbx_jobs *jobs);
/* These two are not under control. What is left at a stop is due at the resume. */
void sbx_retry_init(struct sbx_jobs *jobs);
void sbx_retry_stop(struct sbx_jobs *jobs);

/* forward.c. The first is not under control, and gives NULL if there is no memory. */
struct sbx_accesses *sbx_accesses_create(void);
void sbx_accesses_reset(struct sbx_accesses *accesses);

#endif
