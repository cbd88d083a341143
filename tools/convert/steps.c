// SPDX-License-Identifier: GPL-2.0
/*
 * The steps. Each reads its input, and then announces that the one before has ended, with a
 * digest of that input. So a step is only ever done again from the very same input.
 */
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "convert/conversion.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"

#define SUMMARY_COPIES 3

struct run {
	struct conversion *conversion;
	const struct dossier *dossier;
	uint8_t *plain, *cells;
	uint8_t *before;		/* one more cell, after those of a batch */
	enum extent_kind *kinds;	/* for each 512 bytes of @plain */
	uint8_t moves[SBX_HASH_SIZE];	/* the digest of this step's moves, ... */
	uint8_t input[SBX_HASH_SIZE];	/* ... and of all that it reads */
	struct summary summary;		/* of the step before */
	bool has_summary;
	bool is_repeat;			/* an earlier run may have begun this step, ... */
	const uint8_t *expected;	/* ... and has left this digest of its input, or NULL */
};

static enum extent_kind worst_of(const enum extent_kind *kinds, size_t count)
{
	enum extent_kind worst = EXTENT_ZEROS;
	size_t i;

	static_assert(EXTENT_ZEROS < EXTENT_DATA && EXTENT_DATA < EXTENT_LOST, "the worst counts");
	for (i = 0; i < count; i++)
		worst = MAX(worst, kinds[i]);
	return worst;
}

static struct error *report_lost(struct run *run, uint64_t offset, size_t sectors)
{
	struct conversion *conversion = run->conversion;
	uint64_t base = offset / SECTOR_SIZE;
	size_t first, end;

	for (first = 0; first < sectors; first = end + 1) {
		for (end = first; end < sectors && run->kinds[end] == EXTENT_LOST;)
			end++;
		if (end == first)
			continue;
		if (!conversion->request->accept_loss)
			return refuse_loss(fail(STATUS_DAMAGED,
						"Sectors %" PRIu64 " to %" PRIu64 " of the old volume cannot be read.",
						base + first, base + end - 1));
		warning("sectors %" PRIu64 " to %" PRIu64 " cannot be read, and give errors until they are rewritten.",
			base + first, base + end - 1);
		conversion->lost += (end - first) * SECTOR_SIZE;
	}
	return NULL;
}

/* What an earlier run has converted is better than input that is lost, or may have changed. */
static void prefer_converted(struct run *run, uint32_t batch, enum extent_kind least)
{
	const struct cells *cells = &run->conversion->cells;
	uint32_t first = batch * run->dossier->batch;
	size_t sectors = cells->flake / SECTOR_SIZE, at, i;
	enum extent_kind *kinds;

	for (at = 0; first + at / cells->nugget < batch_end(run->dossier, batch); at += cells->flake) {
		kinds = run->kinds + at / SECTOR_SIZE;
		if (worst_of(kinds, sectors) < least ||
		    !cells_read_flake(cells, first + at / cells->nugget, at % cells->nugget / cells->flake,
				      run->plain + at))
			continue;
		for (i = 0; i < sectors; i++)
			kinds[i] = EXTENT_DATA;
	}
}

static struct error *read_batch(struct run *run, uint32_t batch)
{
	struct conversion *conversion = run->conversion;
	size_t size = run->dossier->batch * conversion->cells.nugget, length, i;
	uint64_t offset = (uint64_t)batch * size, copied = le64toh(run->dossier->copied);
	struct error *err;

	length = offset < copied ? MIN(size, copied - offset) : 0;
	memset(run->plain + length, 0, size - length);
	for (i = length / SECTOR_SIZE; i < size / SECTOR_SIZE; i++)
		run->kinds[i] = EXTENT_ZEROS;
	if (!length)
		return NULL;
	err = source_read(&conversion->source, offset, length, run->plain, run->kinds);
	if (!err && run->is_repeat)
		prefer_converted(run, batch, EXTENT_LOST);
	err = err ?: report_lost(run, offset, length / SECTOR_SIZE);
	if (!err)
		input_digest(conversion, run->plain, length, run->input);
	return err;
}

static struct error *check_repeat(struct run *run, uint32_t step)
{
	struct conversion *conversion = run->conversion;

	if (run->expected && !CRYPTO_memcmp(run->expected, run->input, sizeof(run->input)))
		return NULL;
	if (!conversion->request->accept_loss)
		return error_add(drive_unless_unreadable(drive_of(conversion), refuse_stale(conversion)),
				 "Or else the data that comes next has been damaged. --accept-loss takes it as it is.");
	warning("the data that comes next may have changed since the conversion stopped.");
	prefer_converted(run, step, EXTENT_ZEROS);
	return NULL;
}

static struct error *read_input(struct run *run, uint32_t step)
{
	struct conversion *conversion = run->conversion;
	struct error *err;

	if (!schedule_plan(&conversion->schedule))
		return fail(STATUS_TOO_NEW, "Another version of this tool has planned the conversion.");
	drive_forget_failure(drive_of(conversion));
	err = input_digest_moves(conversion, run->moves);
	memcpy(run->input, run->moves, sizeof(run->input));
	if (!err && step < count_batches(run->dossier))
		err = read_batch(run, step);
	/* A marker may be of a start that was undone, whose keys know none of a later one's cells. */
	if (!err && step && step + 1 >= count_batches(run->dossier))
		err = conversion_digest_room(conversion, step - 1, run->input);
	if (err || !run->is_repeat)
		return err;
	return check_repeat(run, step) ?: marker_mend(conversion);
}

static uint64_t summary_offset(const struct conversion *conversion, uint32_t batch, unsigned int copy)
{
	const struct dossier *dossier = &conversion->work->dossier;
	uint32_t first = batch * dossier->batch, last = batch_end(dossier, batch) - 1;

	return cells_unused_block(&conversion->cells,
				  first + (last - first) * copy / (SUMMARY_COPIES - 1));
}

static bool read_copy(const struct conversion *conversion, uint32_t batch, unsigned int copy,
		      struct summary *summary)
{
	return drive_read(drive_of(conversion), summary_offset(conversion, batch, copy), summary,
			  sizeof(*summary)) && le64toh(summary->batch) == batch &&
	       mac_follows(conversion->format.volume.keys, LABEL_SUMMARY, summary,
			   offsetof(struct summary, mac));
}

bool summary_read(const struct conversion *conversion, uint32_t batch, struct summary *summary)
{
	unsigned int copy = 0;

	while (copy < SUMMARY_COPIES && !read_copy(conversion, batch, copy, summary))
		copy++;
	return copy < SUMMARY_COPIES;
}

static struct error *write_summary(struct run *run)
{
	const struct conversion *conversion = run->conversion;
	struct summary *summary = &run->summary;
	struct error *err = NULL;
	unsigned int copy;

	memcpy(summary->next_input, run->input, sizeof(run->input));
	derive_mac(conversion->format.volume.keys, LABEL_SUMMARY, summary,
		   offsetof(struct summary, mac), summary->mac);
	for (copy = 0; run->has_summary && copy < SUMMARY_COPIES && !err; copy++)
		err = drive_write(drive_of(conversion),
				  summary_offset(conversion, le64toh(summary->batch), copy), summary,
				  sizeof(*summary));
	return err ?: drive_sync(drive_of(conversion));
}

/* Markers announce the first two steps, and summaries the others. */
static struct error *announce(struct run *run, uint32_t step)
{
	struct conversion *conversion = run->conversion;
	struct marker *marker = &conversion->marker;
	uint32_t batches = count_batches(run->dossier);

	if (step + 1 < batches)
		return write_summary(run);
	memcpy(marker->next_input, run->input, sizeof(run->input));
	marker->phase = htole64(step == batches ? PHASE_BEGUN : PHASE_MOVING);
	if (step == batches)
		return marker_write(conversion, 0);
	marker->work = run->dossier->home;
	marker->apart = htole64(work_size(run->dossier));
	return marker_write(conversion, 0) ?: marker_write(conversion, SECOND_MARKER);
}

static struct error *encode(struct run *run, uint32_t nugget, unsigned int index)
{
	const struct cells *cells = &run->conversion->cells;
	const enum extent_kind *sectors = run->kinds + index * cells->nugget / SECTOR_SIZE;
	enum extent_kind kinds[SBX_MAX_FLAKES] = {};
	uint8_t *cell = run->cells + index * cells->cell, *before = NULL;
	size_t i;

	for (i = 0; i < cells->nugget / cells->flake; i++)
		kinds[i] = worst_of(sectors + i * cells->flake / SECTOR_SIZE, cells->flake / SECTOR_SIZE);
	memcpy(cell, run->plain + index * cells->nugget, cells->nugget);
	/* A whole batch must stay the same, since its summary may exist and be put back. */
	if (run->is_repeat) {
		before = run->before;
		input_read_loosely(run->conversion, cells_start(cells, nugget), before, cells->cell);
	}
	return cells_encode(cells, nugget, kinds, before, cell, &run->summary.leaf[index]);
}

static struct error *write_batch(struct run *run, uint32_t batch)
{
	const struct cells *cells = &run->conversion->cells;
	uint32_t first = batch * run->dossier->batch, count = batch_end(run->dossier, batch) - first;
	struct error *err = NULL;
	unsigned int i, together;

	run->summary = (struct summary){ .batch = htole64(batch) };
	run->has_summary = true;
	for (i = 0; i < count && !err; i++)
		err = encode(run, first + i, i);
	for (i = 0; i < count && !err; i += together) {
		together = cells_adjacent(cells, first + i, first + count);
		err = drive_write(drive_of(run->conversion), cells_start(cells, first + i),
				  run->cells + i * cells->cell, together * cells->cell);
	}
	return err;
}

static struct error *take_step(struct run *run, uint32_t step)
{
	struct conversion *conversion = run->conversion;
	uint64_t nugget = conversion->cells.nugget, nuggets = conversion->cells.count;
	struct error *err;

	conversion->request->progress("convert", (nuggets - batch_end(run->dossier, step)) * nugget,
				      nuggets * nugget);
	err = read_input(run, step) ?: announce(run, step);
	if (err)
		return err;
	if (interrupt_is_pending())
		return fail(STATUS_USAGE, "Interrupted.");
	err = step == count_batches(run->dossier) ? work_write_home(conversion) : write_batch(run, step);
	return err ?: input_move(conversion, run->moves) ?: drive_sync(drive_of(conversion));
}

static struct error *run_steps(struct run *run)
{
	struct conversion *conversion = run->conversion;
	struct schedule *schedule = &conversion->schedule;
	const struct cells *cells = &conversion->cells;
	size_t batch = run->dossier->batch;
	void *plain, *encoded;
	struct error *err;

	run->plain = cells_buffer(batch * cells->nugget, &plain);
	run->cells = cells_buffer((batch + 1) * cells->cell, &encoded);
	run->before = run->cells ? run->cells + batch * cells->cell : NULL;
	run->kinds = calloc(batch * cells->nugget / SECTOR_SIZE, sizeof(*run->kinds));
	err = run->plain && run->cells && run->kinds ? take_step(run, schedule->step) : fail_memory();
	while (!err && schedule->step) {
		schedule_advance(schedule);
		run->is_repeat = false;
		err = take_step(run, schedule->step);
	}
	free(run->kinds);
	secret_free(encoded);
	secret_free(plain);
	return err ?: write_summary(run);
}

struct error *steps_run(struct conversion *conversion)
{
	struct run run = { .conversion = conversion, .dossier = &conversion->work->dossier };

	return run_steps(&run);
}

/* Its data shows that, even if someone has put the summaries back as they were. */
static bool has_begun(const struct conversion *conversion, uint32_t batch)
{
	const struct dossier *dossier = &conversion->work->dossier;
	uint32_t nugget = batch * dossier->batch;
	struct summary summary;

	while (nugget < batch_end(dossier, batch) && !cells_is_written(&conversion->cells, nugget))
		nugget++;
	return nugget < batch_end(dossier, batch) || summary_read(conversion, batch, &summary);
}

static bool has_ended(const struct conversion *conversion, uint32_t batch)
{
	struct summary summary;

	return summary_read(conversion, batch, &summary) || (batch && has_begun(conversion, batch - 1));
}

bool steps_have_converted_any(const struct conversion *conversion)
{
	uint32_t last = count_batches(&conversion->work->dossier) - 1;

	return has_begun(conversion, last) || has_ended(conversion, last);
}

/* How many batches have not ended. A binary search would take a damaged stretch for the end. */
static uint32_t count_left(const struct conversion *conversion)
{
	uint32_t batches = count_batches(&conversion->work->dossier), left;
	uint64_t size = conversion->work->dossier.batch * conversion->cells.nugget;
	struct summary summary;

	for (left = 0; left < batches && !read_copy(conversion, left, 0, &summary); left++)
		conversion->request->progress("find where it stopped", left * size, batches * size);
	while (left && has_ended(conversion, left - 1))
		left--;
	return left;
}

static struct error *reopen_source(struct conversion *conversion, uint32_t step)
{
	struct schedule *schedule = &conversion->schedule;
	struct source *source = &conversion->source;
	bool has_needs = phase_of(conversion) == PHASE_MOVING;
	struct error *err;

	err = work_load_secrets(conversion) ?:
	      schedule_open(schedule, conversion->work, &conversion->cells);
	if (!err && has_needs)
		err = work_load_needs(conversion);
	if (err)
		return err;
	for (schedule_rewind(schedule); schedule->step > step; schedule_advance(schedule))
		schedule_plan(schedule);
	source->kind = conversion->work->dossier.source_kind;
	source->schedule = schedule;
	source->is_marked = true;
	err = source_open(source, &conversion->format.volume);
	return err || has_needs ? err : work_load_needs(conversion);
}

struct error *steps_resume(struct conversion *conversion)
{
	struct run run = { .conversion = conversion, .dossier = &conversion->work->dossier };
	uint32_t batches = count_batches(run.dossier), left;

	run.is_repeat = true;
	run.expected = conversion->marker.next_input;
	if (phase_of(conversion) == PHASE_BEGUN) {
		if (steps_have_converted_any(conversion))
			return refuse_stale(conversion);
		return reopen_source(conversion, batches) ?: run_steps(&run);
	}
	left = count_left(conversion);
	if (!left)
		return NULL;
	if (left < batches) {
		run.has_summary = summary_read(conversion, left, &run.summary);
		run.expected = run.has_summary ? run.summary.next_input : NULL;
	}
	return reopen_source(conversion, left - 1) ?: run_steps(&run);
}
