// SPDX-License-Identifier: GPL-2.0
/* strongbox export: a volume's plaintext, with no module. The drive and counter are only read. */
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "cli/verbs.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/binding.h"
#include "core/mapping/table.h"
#include "rescue/sink.h"
#include "rescue/walk.h"

struct export {
	struct walk *walk;
	struct sink sink;
	bool shows_progress;
	time_t shown;
	/* In sectors: the lost range that may still grow, and the sum of all. */
	uint64_t lost_start, lost_length, lost;
};

static int judge_counter(const struct target *target, uint64_t value)
{
	uint64_t version = le64toh(target->commit.version);
	const char *path = target->volume->drive.path;

	if (version < value)
		return fail(STATUS_ROLLBACK, "%s has been rolled back: it is at version %" PRIu64
			    ", but its counter is at %" PRIu64 ".", path, version, value);
	if (version - value > 1)
		return fail(STATUS_COUNTER, "The counter was reset: it is at %" PRIu64
			    ", behind the volume's version %" PRIu64 ".", value, version);
	return 0;
}

/* Chooses the commit that the module would open, and refuses what it would refuse. */
static int check_rollback(struct target *target)
{
	struct counter *counter = NULL;
	int status = target_choose_counter(target, NULL);
	uint64_t value;

	if (!status && target->counter.kind != SBX_COUNTER_NONE)
		status = binding_of(target->volume, &target->counter, &target->commit, &counter) ?:
			 counter_read(counter, &value) ?: judge_counter(target, value);
	secret_free(counter);
	if (status && status != STATUS_DAMAGED)
		complain("To export it with no check for rollback, add --ignore-counter.");
	return status;
}

static void report_rollback(const struct target *target)
{
	char counter[SBX_COUNTER_TEXT];

	counter_print(&target->counter, counter);
	if (target->counter.kind != SBX_COUNTER_NONE)
		complain("Rollback was checked: the counter %s accepts this state.", counter);
	else
		complain("Rollback was not checked: %s.", option(OPT_IGNORE_COUNTER) ?
			 "the counter was ignored" : "the volume has no counter");
}

static void clear_progress(struct export *export)
{
	if (export->shown)
		fputs("\r\033[K", stderr);
	export->shown = 0;
}

static void show_progress(struct export *export)
{
	uint64_t done = export->sink.position, total = walk_size(export->walk);
	char done_text[SIZE_TEXT], total_text[SIZE_TEXT];

	if (!export->shows_progress || export->shown == time(NULL))
		return;
	export->shown = time(NULL);
	fprintf(stderr, "\r\033[Kexport: %.1f%%, %s of %s", 100.0 * done / total,
		print_size(done_text, done), print_size(total_text, total));
}

static void list_lost(struct export *export)
{
	if (!export->lost_length)
		return;
	clear_progress(export);
	fprintf(export->sink.path ? stdout : stderr, "%" PRIu64 " %" PRIu64 "\n",
		export->lost_start, export->lost_length);
	fflush(stdout);
	export->lost += export->lost_length;
	export->lost_length = 0;
}

static int copy(struct export *export)
{
	struct extent extent;
	int status;

	for (;;) {
		status = walk_next(export->walk, &extent);
		if (status || !extent.length)
			return status;
		if (extent.kind == EXTENT_LOST) {
			export->lost_start = extent.offset / SECTOR_SIZE - export->lost_length;
			export->lost_length += extent.length / SECTOR_SIZE;
		} else {
			list_lost(export);
		}
		status = sink_write(&export->sink, extent.kind == EXTENT_DATA ? extent.data : NULL,
				    extent.length);
		if (!status && interrupt_is_pending())
			status = fail(STATUS_USAGE, "Interrupted.");
		if (status)
			return status;
		show_progress(export);
	}
}

static int conclude(const struct export *export, const char *drive)
{
	char size[SIZE_TEXT];

	if (walk_mirrored(export->walk))
		warning("the side to read is damaged: %s came from its mirror.",
			print_size(size, walk_mirrored(export->walk)));
	if (export->lost)
		return fail(STATUS_DAMAGED,
			    "%" PRIu64 " sectors of %s cannot be read, and are zeros in the export.",
			    export->lost, drive);
	if (export->sink.path)
		inform("%s holds all %s of %s.", export->sink.path,
		       print_size(size, walk_size(export->walk)), drive);
	return 0;
}

static int export_to(const struct target *target, const char *name)
{
	struct export export = { .shows_progress = isatty(STDERR_FILENO) && !option(OPT_BATCH_MODE) };
	int status, closed;

	status = walk_start(&export.walk, target->volume, &target->commit) ?:
		 sink_open(&export.sink, name, walk_size(export.walk));
	if (status) {
		walk_end(export.walk);
		return status;
	}
	report_rollback(target);
	/* A write to a pipe may block for ever, so there a signal keeps its usual effect. */
	if (export.sink.path)
		interrupt_defer();
	status = copy(&export);
	list_lost(&export);
	clear_progress(&export);
	closed = sink_close(&export.sink);
	if (status && !closed)
		complain("The export is incomplete: it has the first %" PRIu64 " of %" PRIu64
			 " bytes.", export.sink.position, walk_size(export.walk));
	status = status ?: closed ?: conclude(&export, target->volume->drive.path);
	walk_end(export.walk);
	return status;
}

static int run(char **operands)
{
	struct volume volume = {};
	struct target target;
	int status;

	status = target_init(&target, &volume) ?:
		 volume_find(&volume, operands[0], DRIVE_EXCLUSIVE | DRIVE_SALVAGE) ?:
		 sink_check(operands[1], &volume.drive) ?: volume_unlock(&volume);
	if (!status && le64toh(volume.super.blocks) > (volume.drive.size - volume.offset) /
						      SBX_BLOCK_SIZE)
		warning("%s is truncated.", volume.drive.path);
	status = status ?: check_rollback(&target) ?: export_to(&target, operands[1]);
	volume_close(&volume);
	return status;
}

const struct verb verb_export = {
	.name = "export",
	.operands = "DEV FILE",
	.least = 2,
	.most = 2,
	.summary = "write the plaintext to a new file, with no module",
	.options = OPTIONS(OPT_COUNTER, OPT_RPMB_KEY_FILE, OPT_IGNORE_COUNTER, OPTS_UNLOCK),
	.run = run,
};
