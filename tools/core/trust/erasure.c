// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/notice.h"
#include "core/trust/erasure.h"
#include "core/trust/former.h"

static void try_key(struct former *former, const struct key_source *key)
{
	bool is_given = key->master_file || key->keyring_name || key->file.path;

	if (former_keeps_chip_key(former)) {
		if (!is_given && !key->ask)
			return;
		if (!is_given)
			remark("A passphrase lets the counter be released too. Without one, erasing goes on.");
	} else if (!former->claimed || !is_given) {
		return;
	}
	error_free(error_report(former_unlock(former, key)));
}

struct error *erasure_run(const struct erasure_request *request)
{
	struct sbx_counter_spec given;
	struct former former;
	struct drive drive;
	struct error *err;
	struct home writer;

	err = request->counter ? counter_parse(&given, request->counter) : NULL;
	if (err)
		return err;
	err = drive_open(&drive, request->drive, 0);
	if (err)
		return err;
	former_find(&former, &drive, request->counter ? &given : NULL, &request->access);
	if (request->access.force ||
	    (request->counter && former.claimed &&
	     counter_is_same_place(&given, &former.claimed->counter)))
		former_believe(&former);
	try_key(&former, &request->key);
	err = request->erase_slots(drive.path);
	if (err)
		goto out;
	former_refresh(&former);
	former_retire(&former);
	if (former.own && former.own->state == NOTE_RETIRING &&
	    copies_find_writer(&former.own->counter, &writer))
		remark("Its counter is released when the volume is closed.");
out:
	former_close(&former);
	drive_close(&drive);
	return err;
}

/* With a live binding at home here, the drive holds an image from before that. */
static bool is_succeeded(const struct former *former, const struct note *note)
{
	const struct note *other;
	enum likeness likeness;

	for (other = former->retirement.ledger.notes; other; other = other->next) {
		if (other->state != NOTE_LIVE)
			continue;
		likeness = home_compare(&other->home, &former->retirement.here);
		if (likeness == HOME_SURE ||
		    (likeness == HOME_LIKELY && !memcmp(other->uuid, note->uuid, SBX_ID_SIZE)))
			return true;
	}
	return false;
}

void erasure_undo(const char *name)
{
	const struct counter_access access = {};
	struct former former;
	struct drive drive;
	struct note *note;

	if (failed(drive_open(&drive, name, 0)))
		return;
	former_find(&former, &drive, NULL, &access);
	note = former.own;
	if (note && !is_succeeded(&former, note) && former.is_shown &&
	    note_is_shown_by(note, &former.volume) &&
	    (note->state == NOTE_RETIRING || note->counter.kind == SBX_COUNTER_NONE))
		retire_set_state(note, NOTE_LIVE);
	former_close(&former);
	drive_close(&drive);
}
