// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/secret.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "core/strongboxtab.h"
#include "core/trust/former.h"

static void read_entry(struct former *former)
{
	const struct volume blank = { .drive = *former->drive };
	const struct tab_entry *entry;
	struct tab tab;

	error_free(tab_load(&tab));
	entry = tab_find_drive(&tab, former->is_shown ? &former->volume : &blank);
	if (entry && entry->option[TAB_COUNTER]) {
		former->is_listed = true;
		former->listed = entry->counter;
		former->by_path = entry->device[0] == '/';
		former->by_uuid = !strncmp(entry->device, "UUID=", 5);
		former->by_label = !strncmp(entry->device, "LABEL=", 6);
	}
	tab_free(&tab);
}

static bool shows(const struct former *former, const struct note *note)
{
	return former->is_shown && note_is_shown_by(note, &former->volume);
}

/* Whatever the ledger says, a counter that is moved from another drive is that drive's. */
static bool is_written_elsewhere(const struct former *former, const struct note *note)
{
	struct home writer;

	return copies_find_writer(&note->counter, &writer) &&
	       home_compare(&writer, &former->retirement.here) == HOME_OTHER;
}

/* An old backup may be in the dock that the live drive was in. */
static bool is_older(const struct former *former, const struct note *note)
{
	return le64toh(former->commit.version) < note->version;
}

static bool belongs_here(const struct former *former, const struct note *note)
{
	enum likeness likeness = home_compare(&note->home, &former->retirement.here);

	if (likeness == HOME_OTHER || note->state != NOTE_LIVE)
		return likeness != HOME_OTHER;
	if (likeness == HOME_LIKELY && (!shows(former, note) || is_older(former, note)))
		return false;
	return !is_written_elsewhere(former, note);
}

static unsigned int rank_of(const struct former *former, const struct note *note)
{
	if (!note)
		return 0;
	return 1 + (note->state != NOTE_RETIRED) + 2 * shows(former, note);
}

static void doom(struct former *former, struct note *note)
{
	note->doomed = true;
	if (rank_of(former, note) > rank_of(former, former->own))
		former->own = note;
}

static bool names_own_place(const struct former *former, const struct sbx_counter_spec *spec)
{
	return spec->has_location &&
	       sbx_commit_is_bound_to(&former->commit, spec->kind, spec->location);
}

/* A note of the drive's binding whose counter something trusted names, or NULL. */
static struct note *find_claim(struct former *former)
{
	struct ledger *ledger = &former->retirement.ledger;
	const uint8_t *id = former->commit.binding.id;
	struct note *note = ledger_find(ledger, &former->volume, id);
	struct sbx_counter_spec spec = former->listed;

	if (note)
		return note->state == NOTE_LIVE && !note->doomed ? note : NULL;
	if (!former->is_listed || !names_own_place(former, &spec))
		spec = former->given;
	if (!names_own_place(former, &spec) || ledger_find_user(ledger, &spec, NULL) ||
	    (!counter_is_complete(&spec) && failed(counter_locate(&spec))))
		return NULL;
	note = ledger_get(ledger, &former->volume, id);
	note->counter = spec;
	note->home = former->retirement.here;
	return note;
}

static void survey(struct former *former)
{
	struct note *note;

	former->own = NULL;
	former->claimed = NULL;
	for (note = former->retirement.ledger.notes; note; note = note->next) {
		if (belongs_here(former, note))
			doom(former, note);
	}
	note = former->is_shown ? find_claim(former) : NULL;
	if (!note)
		return;
	copies_judge(&former->volume, &former->retirement.here, note, &former->standing);
	if (former->standing.is_copy || is_written_elsewhere(former, note))
		return;
	former->claimed = note;
	if (former->is_proven || (former->by_path && !is_older(former, note) &&
				  counter_is_same_place(&former->listed, &note->counter)))
		former_believe(former);
}

void former_find(struct former *former, const struct drive *drive,
		 const struct sbx_counter_spec *given, const struct counter_access *access)
{
	*former = (struct former){ .drive = drive };
	if (given)
		former->given = *given;
	former->is_shown = !failed(volume_find(&former->volume, drive->path, DRIVE_SALVAGE)) &&
			   !failed(commit_newest(&former->volume, &former->commit));
	read_entry(former);
	retire_begin(&former->retirement, drive, &former->volume, access);
	survey(former);
}

void former_refresh(struct former *former)
{
	ledger_free(&former->retirement.ledger);
	ledger_load(&former->retirement.ledger);
	survey(former);
}

void former_close(struct former *former)
{
	retire_end(&former->retirement);
	secret_free(former->chip);
	volume_close(&former->volume);
}

const struct sbx_counter_spec *former_counter(const struct former *former)
{
	const struct note *note = former->claimed ?: former->own;

	if (former->is_listed && (former->by_path || !(former->by_uuid || former->by_label) || note))
		return &former->listed;
	if (!note || note->counter.kind == SBX_COUNTER_NONE ||
	    (note->state != NOTE_LIVE &&
	     ledger_find_user(&former->retirement.ledger, &note->counter, note)))
		return NULL;
	return &note->counter;
}

bool former_keeps_chip_key(const struct former *former)
{
	const struct note *note = former->claimed ?: former->own;
	const struct counter_access *access = former->retirement.access;
	struct counter *counter;
	bool is_missing;

	if (!note || note->counter.kind != SBX_COUNTER_RPMB || access->rpmb_key_file ||
	    !chip_key_has_copy(&former->volume) ||
	    failed(binding_alloc(&note->counter, access, &counter)))
		return false;
	is_missing = failed(chip_key_find(&former->volume, counter));
	secret_free(counter);
	return is_missing;
}

static bool is_vouched_for(struct former *former)
{
	const struct volume *volume = &former->volume;
	struct sbx_disk_commit commit = former->commit;
	struct counter *counter;
	uint64_t value;
	bool current;

	if (failed(binding_alloc(&former->claimed->counter, former->retirement.access, &counter)))
		return false;
	current = commit_bound_to(volume, &counter->spec, &commit) &&
		  !failed(binding_of(volume, counter, &commit)) &&
		  !failed(binding_read(volume, counter, &commit, &value)) &&
		  !memcmp(commit.binding.id, former->claimed->id, SBX_ID_SIZE) &&
		  sbx_judge_version(&commit, value) == SBX_VERSION_CURRENT;
	secret_free(counter);
	return current;
}

/* Now, since the copy is about to be overwritten. */
static void keep_chip_key(struct former *former)
{
	const struct sbx_counter_spec rpmb = { .kind = SBX_COUNTER_RPMB };
	const struct counter_access no_file = {};

	if (!chip_key_has_copy(&former->volume) ||
	    failed(binding_alloc(&rpmb, &no_file, &former->chip)))
		return;
	if (!failed(binding_of(&former->volume, former->chip, &former->commit)))
		former->retirement.chip = former->chip->chip;
}

struct error *former_unlock(struct former *former, const struct key_source *key)
{
	struct error *err;

	if (!former->is_shown || former->volume.keys)
		return NULL;
	err = unlock_volume(&former->volume, key);
	if (err)
		return err;
	keep_chip_key(former);
	if (former->claimed && is_vouched_for(former))
		former_believe(former);
	return NULL;
}

void former_believe(struct former *former)
{
	if (!former->claimed)
		return;
	former->is_proven = true;
	former->claimed->state = NOTE_LIVE;
	doom(former, former->claimed);
	former->claimed = NULL;
}

/* Enough are kept to say why the image from just before does not open. */
static void forget_older(const struct former *former)
{
	const struct note *note;

	for (note = former->retirement.ledger.notes; note; note = note->next) {
		if (note->doomed && note->state == NOTE_RETIRED && note != former->own)
			note_remove(note);
	}
}

/* The place that the former volume named was free, and the drive's new volume has taken it. */
static bool has_successor_at(const struct former *former, const struct sbx_counter_spec *place)
{
	const struct note *user = ledger_find_user(&former->retirement.ledger, place, NULL);

	return user && memcmp(user->id, former->commit.binding.id, SBX_ID_SIZE) &&
	       home_compare(&user->home, &former->retirement.here) != HOME_OTHER;
}

void former_retire(struct former *former)
{
	const char *path = former->drive->path;
	struct sbx_counter_spec named;

	retire_doomed(&former->retirement);
	forget_older(former);
	if (!former->is_shown || failed(commit_counter(&former->commit, &named)) ||
	    named.kind == SBX_COUNTER_NONE || has_successor_at(former, &named) ||
	    (former->own && !memcmp(former->own->id, former->commit.binding.id, SBX_ID_SIZE)))
		return;
	if (former->standing.is_copy)
		remark("%s held only a copy, so the counter of the volume stays.", path);
	else
		warning("nothing shows that the counter %s, which %s named, was that drive's own.\n"
			"It stays, and `counter release` frees it if no volume needs it.",
			named.text, path);
}
