// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/advice.h"
#include "core/base/secret.h"
#include "core/base/sysfs.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "core/trust/copies.h"
#include "core/trust/retire.h"
#include "core/volume/signatures.h"

void retire_begin(struct retirement *retirement, const struct drive *drive,
		  const struct volume *volume, const struct counter_access *access)
{
	static const struct volume no_volume;

	*retirement = (struct retirement){ .volume = volume ?: &no_volume, .access = access };
	if (drive)
		home_of(drive, &retirement->here);
	ledger_load(&retirement->ledger);
}

void retire_end(struct retirement *retirement)
{
	ledger_free(&retirement->ledger);
}

void retire_set_state(struct note *note, enum note_state state)
{
	struct error *err;

	note->state = state;
	if (state == NOTE_RETIRED)
		memset(note->replaces, 0, SBX_ID_SIZE);
	err = note_save(note);
	if (err && err->cause != CAUSE_NO_LEDGER)
		warning_from(err);
	else
		error_free(err);
}

static struct error *release_counter(const struct retirement *retirement, const struct note *note)
{
	struct counter *counter;
	struct error *err;

	/* A TPM's index does not say whose it is, so go by the newer note. */
	if (note->counter.kind == SBX_COUNTER_TPM &&
	    ledger_find_user(&retirement->ledger, &note->counter, note))
		return NULL;
	err = binding_alloc(&note->counter, retirement->access, &counter);
	if (err)
		return err;
	memcpy(counter->id, note->id, SBX_ID_SIZE);
	if (retirement->chip)
		chip_key_give(counter, retirement->chip);
	err = chip_key_find(retirement->volume, counter);
	if (!err)
		err = counter_release(counter, OWNER_ID);
	secret_free(counter);
	return err;
}

static bool is_due(const struct note *note)
{
	return note->state == NOTE_RETIRING || (note->doomed && note->state != NOTE_RETIRED);
}

static struct note *find_due(const struct retirement *retirement,
			     const struct sbx_counter_spec *place)
{
	struct note *note = retirement->ledger.notes;

	while (note && !(is_due(note) && counter_is_same_place(&note->counter, place)))
		note = note->next;
	return note;
}

/* Making the counter checks this too, but by then the former one is gone. */
static struct error *need_usable_place(const struct counter *counter)
{
	char path[PATH_MAX];
	struct drive device;
	struct error *err;

	if (counter->spec.kind != SBX_COUNTER_DEV)
		return NULL;
	err = block_device_find(counter->spec.device, path);
	if (err)
		return err;
	err = drive_open(&device, path, 0);
	if (!err)
		err = signatures_protect(&device, counter->access->force);
	drive_close(&device);
	return err;
}

static struct error *make_room(struct retirement *retirement, const struct sbx_counter_spec *place)
{
	enum note_state before;
	struct note *note;
	struct error *err;

	while ((note = find_due(retirement, place))) {
		err = binding_need_unused(place);
		if (err)
			return err;
		before = note->state;
		retire_set_state(note, NOTE_RETIRING);
		err = release_counter(retirement, note);
		retire_set_state(note, err ? before : NOTE_RETIRED);
		if (err)
			return error_add(err, "The former counter could not be released, and keeps its place.");
	}
	return NULL;
}

struct error *retire_create(struct retirement *retirement, struct note *note,
			    struct counter *counter, uint64_t *value)
{
	bool reuses = find_due(retirement, &counter->spec);
	struct error *err = reuses ? need_usable_place(counter) : NULL;

	if (!err)
		err = make_room(retirement, &counter->spec);
	if (err)
		return err;
	note->counter = counter->spec;
	note->home = retirement->here;
	/* After a crash, the same command must find the place its own again. */
	if (reuses)
		retire_set_state(note, NOTE_FORMING);
	err = counter_create(counter, value);
	if (err) {
		note_remove(note);
		return err;
	}
	note->counter = counter->spec;
	retire_set_state(note, NOTE_FORMING);
	return NULL;
}

struct error *retire_abandon(const struct note *note, const struct counter *counter)
{
	struct error *err = counter_release(counter, OWNER_THIS);

	if (!err)
		note_remove(note);
	return err;
}

void retire_mark(struct retirement *retirement)
{
	struct note *note;

	for (note = retirement->ledger.notes; note; note = note->next) {
		if (note->doomed && note->state < NOTE_RETIRING)
			retire_set_state(note, note->counter.kind == SBX_COUNTER_NONE ?
						       NOTE_RETIRED : NOTE_RETIRING);
	}
}

static void warn_of_counter(const struct note *note, struct error *cause)
{
	bool lacks_key = cause->status == STATUS_DENIED;
	char place[SBX_COUNTER_TEXT];
	struct error *err;

	counter_place(&note->counter, place);
	err = fail(STATUS_COUNTER, "the counter %s could not be released.", place);
	err = error_add(error_join(err, cause),
			"Until it is, an old image may open wherever %s is not at hand.",
			ledger_path());
	if (lacks_key)
		error_add(err, "Given that key, `counter release` or the next format releases it.");
	else
		advise(err, "To release it later", "strongbox counter release %s", place);
	warning_from(err);
}

void retire_doomed(struct retirement *retirement)
{
	struct home writer;
	struct note *note;
	struct error *err;

	retire_mark(retirement);
	for (note = retirement->ledger.notes; note; note = note->next) {
		if (!note->doomed || note->state != NOTE_RETIRING)
			continue;
		/* An open volume needs it to go on, and a newer binding has a record of its own. */
		if (copies_find_writer(&note->counter, &writer) &&
		    !ledger_find_user(&retirement->ledger, &note->counter, note))
			continue;
		err = release_counter(retirement, note);
		if (err)
			warn_of_counter(note, err);
		else
			retire_set_state(note, NOTE_RETIRED);
	}
}

struct error *retire_others_for(struct retirement *retirement, struct note *note)
{
	struct note *other;
	struct error *err;

	note->state = NOTE_LIVE;
	note->home = retirement->here;
	note_locate_counter(note);
	err = note_save(note);
	for (other = retirement->ledger.notes; other && !err; other = other->next) {
		if (other == note || other->state == NOTE_RETIRED)
			continue;
		if (note->counter.kind == SBX_COUNTER_TPM &&
		    counter_is_same_place(&note->counter, &other->counter)) {
			retire_set_state(other, NOTE_RETIRED);
		} else if (other->state == NOTE_LIVE && !other->doomed &&
			   home_compare(&other->home, &note->home) == HOME_SURE) {
			/* Its counter stays: a copy of it may yet be made live. */
			other->home = (struct home){};
			retire_set_state(other, NOTE_LIVE);
		}
	}
	return err;
}

void retire_if_due(const struct sbx_counter_spec *place)
{
	const struct counter_access access = {};
	struct retirement retirement;
	struct note *note;

	if (place->kind == SBX_COUNTER_NONE)
		return;
	retire_begin(&retirement, NULL, NULL, &access);
	note = find_due(&retirement, place);
	if (note) {
		note->doomed = true;
		retire_doomed(&retirement);
	}
	retire_end(&retirement);
}

void retire_note_release(const struct sbx_counter_spec *place)
{
	struct ledger ledger;
	struct note *note;

	ledger_load(&ledger);
	for (note = ledger.notes; note; note = note->next) {
		/* A device's name may have been another's when a live note was made. */
		if (counter_is_same_place(&note->counter, place) && note->state != NOTE_RETIRED &&
		    (note->state != NOTE_LIVE || place->kind != SBX_COUNTER_DEV))
			retire_set_state(note, NOTE_RETIRED);
	}
	ledger_free(&ledger);
}
