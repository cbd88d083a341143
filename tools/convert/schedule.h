/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which of the old bytes must make way, and where to. The drive is cut into chunks. Batches
 * of nuggets are converted from the last to the first, and step n writes batch n and clears the
 * room of batch n - 1. No step writes where it reads, so each can be done again.
 *
 * It all follows from the dossier and the needs, so a later run works it out again. No I/O.
 */
#ifndef TOOLS_CONVERT_SCHEDULE_H
#define TOOLS_CONVERT_SCHEDULE_H

#include "convert/disk.h"

#define MAX_MOVES 1024

struct move {
	uint32_t from, to;
};

struct schedule {
	struct work *work;
	const struct cells *cells;
	uint32_t chunks;
	uint32_t *where;	/* for each chunk of the old drive */
	uint32_t *holds;	/* the other way round, or NO_CHUNK */
	uint32_t cursor;
	uint32_t step;		/* the next. At first it is the number of batches */
	unsigned int move_count;
	struct move moves[MAX_MOVES];
};

/* @work has its chunk size. Close it even on failure. Closing takes a zeroed one too. */
struct error *schedule_open(struct schedule *schedule, struct work *work, const struct cells *cells);
void schedule_close(struct schedule *schedule);

/*
 * Completes the dossier with the first work area, the stash and the size of a batch, and leaves
 * the stash's moves planned. False if the drive has too little unused room to get to the end.
 */
bool schedule_choose(struct schedule *schedule, unsigned int sector_size);
/* To the first step, with the stash in place. It does not look at the needs. */
void schedule_rewind(struct schedule *schedule);
/* Lists the step's moves. False if they find no room. */
bool schedule_plan(struct schedule *schedule);
/* Once those are made. */
void schedule_advance(struct schedule *schedule);

static inline uint32_t count_batches(const struct dossier *dossier)
{
	return sbx_divide_up(le32toh(dossier->region.nuggets), dossier->batch);
}

/* Of nuggets. */
static inline uint32_t batch_end(const struct dossier *dossier, uint32_t batch)
{
	uint32_t end = (batch + 1) * dossier->batch, nuggets = le32toh(dossier->region.nuggets);

	return end < nuggets ? end : nuggets;
}

#endif
