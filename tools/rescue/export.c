// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>

#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/fallback.h"
#include "core/trust/trust.h"
#include "rescue/current.h"
#include "rescue/export.h"
#include "rescue/sink.h"
#include "rescue/walk.h"

struct export {
	const struct export_request *request;
	struct walk *walk;
	struct sink sink;
	/* In sectors: the lost range that may still grow, and the sum of all. */
	uint64_t lost_start, lost_length, lost;
};

/* Leaves @value alone unless it asks a counter. */
static struct error *choose_commit(struct table *table, bool ask_counter, uint64_t *value)
{
	struct counter *counter = NULL;
	struct error *err;

	err = trust_choose_counter(table, NULL, NULL);
	if (!err && ask_counter)
		err = current_commit(table, &counter, value);
	secret_free(counter);
	if (err && err->status != STATUS_DAMAGED && err->cause != CAUSE_UNREADABLE)
		error_add(err, "To export it with no check for rollback, add --ignore-counter.");
	return err;
}

/* Takes an older commit if that is better, of @least_version or later. */
static bool go_back(struct table *table, uint64_t least_version)
{
	char text[FALLBACK_TEXT];
	struct fallback choice;

	fallback_choose(table, least_version, &choice);
	if (!choice.found || !choice.given_up)
		return false;
	warning("the newest state of %s is damaged, so this exports an older one.\n%s",
		table->volume->drive.path, fallback_describe(&choice, text));
	table->commit = choice.commit;
	return true;
}

static void report_rollback(const struct table *table, const struct export_request *request)
{
	char counter[SBX_COUNTER_TEXT];

	if (table->counter.kind != SBX_COUNTER_NONE && request->accept_rollback)
		remark("Rollback was not checked: it was accepted.");
	else if (table->counter.kind != SBX_COUNTER_NONE)
		remark("Rollback was checked: the counter %s accepts this state.",
		       counter_text(&table->counter, counter));
	else if (table->settings->ignore_counter)
		remark("Rollback was not checked: the counter was ignored.");
	else
		remark("Rollback was not checked: the volume has no counter.");
}

static void list_lost(struct export *export)
{
	if (!export->lost_length)
		return;
	export->request->progress(NULL, 0, 0);
	export->request->lost(export->request, export->lost_start, export->lost_length);
	export->lost += export->lost_length;
	export->lost_length = 0;
}

static struct error *copy(struct export *export)
{
	struct extent extent;
	struct error *err;

	for (;;) {
		err = walk_next(export->walk, &extent);
		if (err || !extent.length)
			return err;
		if (extent.kind == EXTENT_LOST) {
			export->lost_start = extent.offset / SECTOR_SIZE - export->lost_length;
			export->lost_length += extent.length / SECTOR_SIZE;
		} else {
			list_lost(export);
		}
		err = sink_write(&export->sink, extent.kind == EXTENT_DATA ? extent.data : NULL,
				 extent.length);
		if (!err && interrupt_is_pending())
			err = fail(STATUS_USAGE, "Interrupted.");
		if (err)
			return err;
		export->request->progress("export", export->sink.position, walk_size(export->walk));
	}
}

static struct error *conclude(const struct export *export, const char *drive)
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
	return NULL;
}

static struct error *export_from(const struct table *table, const struct export_request *request)
{
	struct export export = { .request = request };
	struct error *err, *unclosed;

	err = walk_start(&export.walk, table->volume, &table->commit);
	if (err)
		goto out;
	err = sink_open(&export.sink, request->output, walk_size(export.walk));
	if (err)
		goto out;
	report_rollback(table, request);
	/* A write to a pipe may block for ever, so there a signal keeps its usual effect. */
	if (export.sink.path)
		interrupt_defer();
	err = copy(&export);
	list_lost(&export);
	request->progress(NULL, 0, 0);
	unclosed = sink_close(&export.sink);
	if (unclosed)
		err = error_join(err, unclosed);
	else if (err)
		error_add(err, "The export is incomplete: it has the first %" PRIu64 " of %" PRIu64
			  " bytes.", export.sink.position, walk_size(export.walk));
	else
		err = conclude(&export, table->volume->drive.path);
out:
	walk_end(export.walk);
	return err;
}

static struct error *export_best(struct table *table, const struct export_request *request)
{
	const char *path = table->volume->drive.path;
	bool went_back = false;
	uint64_t value = 0;
	struct error *err;

	err = choose_commit(table, !request->accept_rollback, &value);
	if (err)
		return err;
	if (commit_may_be_hidden(table->volume))
		warning("a block of %s cannot be read, and may hold a newer commit.", path);
	if (request->accept_rollback) {
		go_back(table, 0);
		return export_from(table, request);
	}
	if (!fallback_newest_has_data(table))
		went_back = go_back(table, value);
	err = export_from(table, request);
	if (err && (err->status == STATUS_DAMAGED || err->cause == CAUSE_UNREADABLE) &&
	    fallback_exists(table))
		error_add(err, "An older commit is whole. To export that one, add --accept-rollback.");
	if (went_back)
		err = error_join(err, fail(STATUS_DAMAGED,
					   "%s is damaged: the export lacks its newest writes.", path));
	return err;
}

struct error *export_volume(const struct export_request *request)
{
	struct volume volume;
	struct table table;
	struct error *err;

	table_init(&table, &volume, &request->settings);
	err = volume_find(&volume, request->drive, DRIVE_EXCLUSIVE | DRIVE_SALVAGE);
	if (err)
		goto out;
	err = sink_check(request->output, &volume.drive);
	if (err)
		goto out;
	err = unlock_volume(&volume, &request->key);
	if (err)
		goto out;
	err = export_best(&table, request);
out:
	volume_close(&volume);
	return err;
}
