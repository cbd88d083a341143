// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>

#include "convert/conversion.h"
#include "core/base/interrupt.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "core/volume/super.h"

static struct error *begin(struct conversion *conversion, const char *path)
{
	struct error *err = conversion_prepare(conversion, path);

	err = err ?: conversion_start(conversion) ?: steps_run(conversion);
	if (!err || !conversion->source.is_marked || phase_of(conversion) != PHASE_STARTING)
		return err;
	return error_join(err, conversion_undo(conversion));
}

/* The second marker is written once the first says PHASE_MOVING. One that is damaged says nothing. */
static bool has_later_marker(const struct conversion *conversion)
{
	const struct drive *drive = drive_of(conversion);
	struct dossier dossier;
	struct marker second;
	bool is_there;

	error_free(marker_read(drive, SECOND_MARKER, &second, &is_there));
	if (!is_there || phase_of(conversion) != PHASE_MOVING)
		return is_there;
	return memcmp(second.dossier_hash, conversion->marker.dossier_hash, SBX_HASH_SIZE) &&
	       marker_has_dossier(drive, &second, &dossier);
}

static struct error *go_on(struct conversion *conversion, bool *is_undone)
{
	const struct volume *volume = &conversion->format.volume;
	struct error *err = work_resume(conversion) ?: turn_take_keyslots(&volume->drive);

	if (err)
		return err;
	interrupt_defer();
	/* What a killed run has written may not be durable yet. */
	err = drive_sync(&volume->drive);
	if (err)
		return err;
	*is_undone = phase_of(conversion) == PHASE_STARTING;
	if (has_later_marker(conversion) ||
	    super_is_superseded(&volume->drive, volume->offset, &volume->super))
		return refuse_stale(conversion);
	if (*is_undone)
		return work_load_secrets(conversion) ?: conversion_check_undo(conversion) ?:
		       conversion_undo(conversion);
	remark("Going on with the conversion of %s.", volume->drive.path);
	if (phase_of(conversion) == PHASE_MOVING &&
	    super_survives(&volume->drive, volume->offset, &volume->super))
		return NULL;
	return steps_resume(conversion);
}

/* The second marker can outlive a conversion that was given up, under new content. */
static struct error *check_lone_marker(const struct drive *drive, const struct marker *marker)
{
	struct content content = {};
	struct dossier dossier;

	drive_forget_failure(drive);
	if (!marker_has_dossier(drive, marker, &dossier))
		return drive_unless_unreadable(drive, fail(STATUS_DAMAGED,
			"%s shows a conversion that cannot be finished, since its record is gone.\n"
			"If the drive has been given new content since, zero the sector at byte %llu.",
			drive->path, SECOND_MARKER));
	error_free(content_measure(drive->path, &content));
	if (!content.marks)
		return NULL;
	return fail(STATUS_BUSY,
		    "%s shows both %s and a conversion that is not finished.\n"
		    "To go on with that, wipe the other's signature. To give it up, zero the sector at byte %llu.",
		    drive->path, content.type, SECOND_MARKER);
}

static struct error *find_marker(struct conversion *conversion, bool *is_found)
{
	const struct drive *drive = drive_of(conversion);
	bool has_first = keyslots_signature(drive) == SIGNATURE_CONVERSION;
	struct marker marker;
	struct error *err;

	*is_found = false;
	if (drive->size < HEADER_SIZE)
		return NULL;
	err = marker_read(drive, has_first ? 0 : SECOND_MARKER, &marker, is_found);
	if (err || !*is_found)
		return err;
	conversion->marker = marker;
	return has_first ? NULL : check_lone_marker(drive, &marker);
}

static struct error *conclude(struct conversion *conversion, struct error *err,
			      struct format_result *result)
{
	const char *path = drive_of(conversion)->path;
	char size[SIZE_TEXT];

	err = err ?: conversion_finish(conversion);
	conversion->request->progress(NULL, 0, 0);
	if (err && phase_of(conversion) != PHASE_STARTING)
		return error_add(error_set_status(err, err->status == STATUS_DEVICE ? STATUS_USAGE : err->status),
				 "%s is half converted. The same command goes on with it.", path);
	if (err)
		return err;
	format_describe(&conversion->format, result);
	if (conversion->lost)
		return fail(STATUS_DAMAGED, "%s is converted, but for %s that could not be read.", path,
			    print_size(size, conversion->lost));
	return NULL;
}

static struct error *attempt(struct conversion *conversion, char path[PATH_MAX], bool *is_undone,
			     struct format_result *result)
{
	struct drive *drive = &conversion->format.volume.drive;
	struct source *source = &conversion->source;
	struct error *err;
	bool has_marker;

	*is_undone = false;
	err = drive_open(drive, path, DRIVE_WRITE | DRIVE_EXCLUSIVE);
	if (err)
		return err;
	snprintf(path, PATH_MAX, "%s", drive->path);
	err = find_marker(conversion, &has_marker);
	if (err)
		return err;
	if (has_marker) {
		err = go_on(conversion, is_undone);
		return *is_undone ? err : conclude(conversion, err, result);
	}
	err = source_find(source, drive);
	if (err)
		return err;
	if (le32toh(source->old.super.version) > 1) {
		remark("%s is a StrongBox volume of format 2 already.", path);
		return NULL;
	}
	drive_close(drive);
	return conclude(conversion, begin(conversion, path), result);
}

struct error *convert_volume(const struct convert_request *request, struct format_result *result)
{
	struct passphrase passphrase = {};
	struct conversion conversion;
	char path[PATH_MAX];
	struct error *err;
	bool is_undone;

	*result = (struct format_result){};
	snprintf(path, sizeof(path), "%s", request->format.drive);
	do {
		interrupt_allow();
		conversion = (struct conversion){ .request = request, .passphrase = &passphrase };
		err = attempt(&conversion, path, &is_undone, result);
		source_close(&conversion.source);
		schedule_close(&conversion.schedule);
		cells_close(&conversion.cells);
		free(conversion.work);
		format_end(&conversion.format);
	} while (!err && is_undone);
	passphrase_free(&passphrase);
	return err;
}
