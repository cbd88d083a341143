// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <sys/param.h>

#include "convert/schedule.h"

#define BATCH_BYTES (16 * MIB)

/* Of chunks. */
struct span {
	uint32_t first, end;
};

struct error *schedule_open(struct schedule *schedule, struct work *work, const struct cells *cells)
{
	schedule->work = work;
	schedule->cells = cells;
	schedule->chunks = count_chunks(&work->dossier);
	schedule->where = calloc(schedule->chunks, sizeof(*schedule->where));
	schedule->holds = calloc(schedule->chunks, sizeof(*schedule->holds));
	return schedule->where && schedule->holds ? NULL : fail_memory();
}

void schedule_close(struct schedule *schedule)
{
	free(schedule->where);
	free(schedule->holds);
	schedule->where = NULL;
	schedule->holds = NULL;
}

static struct span span_of(const struct schedule *schedule, uint64_t start, uint64_t length)
{
	unsigned int shift = schedule->work->dossier.chunk_shift;

	return (struct span){ start >> shift, ((start + length - 1) >> shift) + 1 };
}

static bool has(struct span span, uint32_t chunk)
{
	return chunk >= span.first && chunk < span.end;
}

static struct span home_of(const struct schedule *schedule)
{
	const struct dossier *dossier = &schedule->work->dossier;

	return span_of(schedule, le64toh(dossier->home), 2 * work_size(dossier));
}

static struct span room_of(const struct schedule *schedule, uint32_t first, uint32_t end)
{
	const struct cells *cells = schedule->cells;
	uint64_t start = cells_start(cells, first);

	return span_of(schedule, start, cells_start(cells, end - 1) + cells->cell - start);
}

static uint32_t need_at(const struct schedule *schedule, uint32_t chunk)
{
	uint32_t old = schedule->holds[chunk];

	return old == NO_CHUNK ? NEED_NONE : le32toh(schedule->work->needs[old]);
}

/* Whether it may be overwritten, if all from nugget @done on is converted. */
static bool is_free(const struct schedule *schedule, uint32_t chunk, uint32_t done)
{
	const struct dossier *dossier = &schedule->work->dossier;

	if (need_at(schedule, chunk) < done || has(span_of(schedule, 0, HEADER_SIZE), chunk) ||
	    has(home_of(schedule), chunk) ||
	    chunk >= le64toh(dossier->drive_size) >> dossier->chunk_shift)
		return false;
	if (done < schedule->cells->count)
		return true;
	/* Until converted cells show otherwise, a replayed marker can have the start undone. */
	if (need_at(schedule, chunk) == NEED_UNTIL_BEGUN)
		return false;
	return !dossier->first_work ||
	       !has(span_of(schedule, le64toh(dossier->first_work), sizeof(struct work)), chunk);
}

static bool add_move(struct schedule *schedule, uint32_t from, uint32_t done, struct span taken)
{
	uint32_t left = schedule->chunks - (taken.end - taken.first), *to = &schedule->cursor;

	for (; left && schedule->move_count < MAX_MOVES; left--, ++*to) {
		if (has(taken, *to))
			*to = taken.end;
		if (*to == schedule->chunks)
			*to = 0;
		if (!is_free(schedule, *to, done))
			continue;
		schedule->moves[schedule->move_count++] = (struct move){ from, *to };
		schedule->holds[*to] = schedule->holds[from];
		return true;
	}
	return false;
}

static void apply_moves(struct schedule *schedule)
{
	const struct move *move;

	for (move = schedule->moves; move < schedule->moves + schedule->move_count; move++) {
		schedule->where[schedule->holds[move->to]] = move->to;
		schedule->holds[move->from] = NO_CHUNK;
	}
	schedule->move_count = 0;
}

static void forget_moves(struct schedule *schedule)
{
	uint32_t chunk;

	for (chunk = 0; chunk < schedule->chunks; chunk++) {
		schedule->where[chunk] = chunk;
		schedule->holds[chunk] = chunk;
	}
	schedule->cursor = 0;
	schedule->move_count = 0;
}

void schedule_rewind(struct schedule *schedule)
{
	const struct dossier *dossier = &schedule->work->dossier;
	struct span home = home_of(schedule);
	uint32_t from, to;

	forget_moves(schedule);
	for (from = home.first; from < home.end; from++) {
		to = le32toh(dossier->stash[from - home.first]);
		schedule->holds[from] = NO_CHUNK;
		if (to == NO_CHUNK)
			continue;
		schedule->where[from] = to;
		schedule->holds[to] = from;
	}
	schedule->step = count_batches(dossier);
}

bool schedule_plan(struct schedule *schedule)
{
	const struct dossier *dossier = &schedule->work->dossier;
	uint32_t step = schedule->step, first, end, chunk;
	struct span room, taken;

	if (!step)
		return true;
	first = (step - 1) * dossier->batch;
	end = batch_end(dossier, step - 1);
	room = room_of(schedule, first, end);
	taken = room_of(schedule, first, schedule->cells->count);
	for (chunk = room.first; chunk < room.end; chunk++) {
		if (need_at(schedule, chunk) < end &&
		    !add_move(schedule, chunk, batch_end(dossier, step), taken))
			return false;
	}
	return true;
}

void schedule_advance(struct schedule *schedule)
{
	apply_moves(schedule);
	schedule->step--;
}

/*
 * This and the stash are written while the drive is still the old volume's. It stays off the
 * last cell, so that putting it back cannot hide that the first batch was written.
 */
static bool choose_first_work(struct schedule *schedule)
{
	struct dossier *dossier = &schedule->work->dossier;
	uint32_t wanted = span_of(schedule, 0, sizeof(struct work)).end, run = 0, chunk;
	struct span last = room_of(schedule, schedule->cells->count - 1, schedule->cells->count);

	dossier->first_work = 0;
	for (chunk = schedule->chunks; chunk && run < wanted;)
		run = is_free(schedule, --chunk, NEED_NONE) && !has(last, chunk) ? run + 1 : 0;
	dossier->first_work = htole64((uint64_t)chunk << dossier->chunk_shift);
	return run == wanted;
}

static bool choose_stash(struct schedule *schedule)
{
	__le32 *stash = schedule->work->dossier.stash;
	struct span home = home_of(schedule);
	uint32_t chunk;

	forget_moves(schedule);
	for (chunk = home.first; chunk < home.end; chunk++, stash++) {
		*stash = htole32(NO_CHUNK);
		if (need_at(schedule, chunk) >= NEED_UNTIL_BEGUN)
			continue;
		if (!add_move(schedule, chunk, NEED_NONE, home))
			return false;
		*stash = htole32(schedule->cursor);
	}
	return true;
}

static bool gets_to_the_end(struct schedule *schedule)
{
	for (schedule_rewind(schedule); schedule->step; schedule_advance(schedule)) {
		if (!schedule_plan(schedule))
			return false;
	}
	return true;
}

bool schedule_choose(struct schedule *schedule, unsigned int sector_size)
{
	struct dossier *dossier = &schedule->work->dossier;
	size_t nugget = schedule->cells->nugget;

	forget_moves(schedule);
	if (!choose_first_work(schedule) || !choose_stash(schedule))
		return false;
	for (dossier->batch = MIN(MAX_BATCH, BATCH_BYTES / nugget);
	     dossier->batch * nugget >= sector_size; dossier->batch /= 2) {
		if (gets_to_the_end(schedule))
			return choose_stash(schedule);
	}
	return false;
}
