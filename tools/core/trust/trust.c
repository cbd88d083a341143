// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/advice.h"
#include "core/base/notice.h"
#include "core/base/text.h"
#include "core/mapping/refusal.h"
#include "core/strongboxtab.h"
#include "core/trust/trust.h"

struct inquiry {
	struct table *table;
	const char *path;
	struct home here;
	struct ledger ledger;
};

static bool is_at_home(const struct inquiry *inquiry, const struct note *note)
{
	return note && note->state == NOTE_LIVE &&
	       home_compare(&note->home, &inquiry->here) != HOME_OTHER;
}

/* Unless it is @except or its unfinished rebind, the note of a volume that this drive should hold. */
static const struct note *find_resident(const struct inquiry *inquiry, const struct note *except)
{
	const struct note *note = inquiry->ledger.notes;

	while (note && (note == except || !is_at_home(inquiry, note) ||
			(except && !memcmp(note->replaces, except->id, SBX_ID_SIZE))))
		note = note->next;
	return note;
}

static const struct note *find_resident_with_counter(const struct inquiry *inquiry)
{
	const struct note *note = inquiry->ledger.notes;

	while (note && (note->counter.kind == SBX_COUNTER_NONE || !is_at_home(inquiry, note)))
		note = note->next;
	return note;
}

static struct error *refuse_replaced(const struct inquiry *inquiry, const struct note *resident)
{
	char counter[SBX_COUNTER_TEXT];
	struct error *err;

	err = fail(STATUS_COUNTER,
		   "%s does not hold the volume that this machine last had there, on the counter %s.\n"
		   "If you did not replace it, someone has put another image in its place.\n"
		   "If you did, name the new volume's counter with --counter.",
		   inquiry->path, counter_text(&resident->counter, counter));
	return refusal_advise_reading(err, inquiry->table);
}

static struct error *refuse_unknown(const struct inquiry *inquiry)
{
	const struct note *resident = find_resident(inquiry, NULL);
	const struct table *table = inquiry->table;
	struct sbx_counter_spec own;
	struct error *err;

	if (resident)
		return refuse_replaced(inquiry, resident);
	err = fail(STATUS_COUNTER,
		   "This machine does not know the volume on %s, so name its counter with --counter,\n"
		   "as format printed it. Once the volume has been open for writing, it is remembered.",
		   inquiry->path);
	if (table->volume->keys && !failed(commit_counter(&table->commit, &own)))
		error_add(err, "The drive says that it is %s, but an old image would name its own.",
			  own.text);
	return refusal_advise_reading(err, table);
}

/* The retired counter's place for a rebind, unless a later volume has taken that. */
static char *suggest_place(const struct inquiry *inquiry, const struct note *note,
			   char text[SBX_COUNTER_TEXT])
{
	struct sbx_counter_spec spec = note->counter;

	while (ledger_find_user(&inquiry->ledger, &spec, NULL)) {
		if (spec.kind != SBX_COUNTER_DEV)
			return strcpy(text, sbx_counter_kind_name(spec.kind));
		spec.location += SBX_DEV_SECTORS;
	}
	return counter_text(&spec, text);
}

static struct error *refuse_retired(const struct inquiry *inquiry, const struct note *note)
{
	char own[SBX_COUNTER_TEXT], next[SBX_COUNTER_TEXT];
	struct error *err;

	counter_text(&note->counter, own);
	if (note->state == NOTE_FORMING)
		return fail(STATUS_COUNTER, "The format of %s did not finish. Format it again.",
			    inquiry->path);
	err = fail(STATUS_COUNTER,
		   "The volume's counter is gone: this machine has retired %s.\n"
		   "%s holds an image from before a rebind, a reformat, an erase or a release.",
		   own, inquiry->path);
	return refusal_advise_rebind(error_set_cause(err, CAUSE_COUNTER_GONE), inquiry->table,
				     suggest_place(inquiry, note, next), own);
}

/* Its commit is the newest, of another binding. */
static struct error *refuse_other_counter(const struct inquiry *inquiry)
{
	const struct table *table = inquiry->table;
	const struct note *note = ledger_find(&inquiry->ledger, table->volume,
					      table->commit.binding.id);
	char named[SBX_COUNTER_TEXT], own[SBX_COUNTER_TEXT];
	struct error *err;

	if (!is_at_home(inquiry, note))
		return refusal_other_counter(table);
	err = fail(STATUS_COUNTER,
		   "%s is bound to the counter %s, not to %s.\n"
		   "That is how this machine left it, so correct the strongboxtab, or --counter.",
		   inquiry->path, counter_text(&note->counter, own),
		   counter_text(&table->counter, named));
	return refusal_advise_rebind(err, table, named, own);
}

static struct error *take_named(struct inquiry *inquiry)
{
	struct table *table = inquiry->table;
	struct error *err = NULL;

	if (table->counter.kind != SBX_COUNTER_NONE && !table->counter.has_location)
		return fail(STATUS_USAGE,
			    "Name the counter in full: only a new one may leave its place open.");
	if (!counter_is_complete(&table->counter))
		err = counter_locate(&table->counter);
	if (!err && !commit_bound_to(table->volume, &table->counter, &table->commit))
		return refuse_other_counter(inquiry);
	return err;
}

static struct error *take_remembered(struct inquiry *inquiry)
{
	struct table *table = inquiry->table;
	const struct note *note = ledger_find(&inquiry->ledger, table->volume,
					      table->commit.binding.id);

	if (!note)
		return refuse_unknown(inquiry);
	table->counter = note->counter;
	return take_named(inquiry);
}

static struct error *judge_binding(struct inquiry *inquiry, bool named, struct standing *standing)
{
	const struct table *table = inquiry->table;
	const uint8_t *id = table->commit.binding.id;
	struct note *note = ledger_find(&inquiry->ledger, table->volume, id);
	bool is_typed = table->settings->has_counter && !table->settings->counter_is_listed;
	/* Who names no counter asks for no check, and a copy can then lock nothing out. */
	bool unchecked = named && table->counter.kind == SBX_COUNTER_NONE;
	const struct note *resident;

	if (note && note->state != NOTE_LIVE && !(unchecked && is_typed))
		return refuse_retired(inquiry, note);
	if (!note && !named)
		return refuse_unknown(inquiry);
	/* With no counter, anybody can make a volume that fits an entry, and give it any id. */
	if (unchecked && !is_typed && !(note && note->counter.kind == SBX_COUNTER_NONE)) {
		resident = find_resident_with_counter(inquiry);
		if (resident)
			return refuse_replaced(inquiry, resident);
	}
	note = ledger_get(&inquiry->ledger, table->volume, id);
	note->counter = table->counter;
	copies_judge(table->volume, &inquiry->here, note, standing);
	/* An entry may have been found by the UUID or label that the image brought along. */
	resident = standing->is_copy && !is_typed ? find_resident(inquiry, note) : NULL;
	if (resident)
		return refuse_replaced(inquiry, resident);
	if (unchecked && !standing->origin_is_open)
		standing->is_copy = false;
	return NULL;
}

struct error *trust_choose_counter(struct table *table, const char *name, struct standing *standing)
{
	struct inquiry inquiry = { .table = table, .path = table->volume->drive.path };
	bool named = table->settings->has_counter;
	struct standing unwanted;
	struct error *err;

	standing = standing ?: &unwanted;
	*standing = (struct standing){};
	table->name = name;
	err = commit_newest(table->volume, &table->commit);
	if (err)
		return err;
	if (table->settings->ignore_counter) {
		warning("the counter is ignored, so this may be an old state of the volume.");
		table->counter = (struct sbx_counter_spec){ .kind = SBX_COUNTER_NONE };
		return NULL;
	}
	if (!named) {
		err = strongboxtab_counter(table->volume, name, &table->counter, &named);
		if (err)
			return err;
	}
	home_of(&table->volume->drive, &inquiry.here);
	ledger_load(&inquiry.ledger);
	err = named ? take_named(&inquiry) : take_remembered(&inquiry);
	if (!err)
		err = judge_binding(&inquiry, named, standing);
	ledger_free(&inquiry.ledger);
	return err;
}

/* A rebind would make an image from before an earlier one, or before a reformat, current. */
static struct error *need_latest_binding(const struct inquiry *inquiry, const char *spec)
{
	struct table *table = inquiry->table;
	const struct note *note = ledger_find(&inquiry->ledger, table->volume,
					      table->commit.binding.id);
	char expected[SBX_COUNTER_TEXT], own[ESCAPED_SIZE(SBX_COUNTER_TEXT)];
	const struct note *resident = find_resident(inquiry, note);
	struct error *err;
	bool listed;

	err = strongboxtab_counter(table->volume, NULL, &table->counter, &listed);
	if (err)
		return err;
	if (listed && !commit_bound_to(table->volume, &table->counter, &table->commit)) {
		counter_place(&table->counter, expected);
	} else if (resident && home_compare(&resident->home, &inquiry->here) == HOME_SURE) {
		counter_place(&resident->counter, expected);
	} else {
		if (!listed && note)
			table->counter = note->counter;
		return NULL;
	}
	if (is_at_home(inquiry, note)) {
		table->counter = note->counter;
		return NULL;
	}
	print_escaped(own, table->commit.counter_text, SBX_COUNTER_TEXT);
	err = fail(STATUS_COUNTER,
		   "%s has a binding to the counter %s, but this machine expects one to %s.\n"
		   "Unless that is wrong, this is an image from before a rebind or reformat.",
		   inquiry->path, own, expected);
	return advise(err, "To trust it all the same", "strongbox recover %s --rebind %s --counter %s",
		      inquiry->path, spec, own);
}

struct error *trust_choose_former(struct table *table, const char *spec, struct standing *standing)
{
	struct inquiry inquiry = { .table = table, .path = table->volume->drive.path };
	struct note *note;
	struct error *err;

	err = commit_newest(table->volume, &table->commit);
	if (err)
		return err;
	home_of(&table->volume->drive, &inquiry.here);
	ledger_load(&inquiry.ledger);
	err = table->settings->has_counter ? take_named(&inquiry) :
					     need_latest_binding(&inquiry, spec);
	if (err)
		goto out;
	/* Only the counter's own answer, under the volume's keys, will be believed. */
	if (table->counter.kind == SBX_COUNTER_NONE || !counter_is_complete(&table->counter))
		error_free(commit_counter(&table->commit, &table->counter));
	note = ledger_get(&inquiry.ledger, table->volume, table->commit.binding.id);
	note->counter = table->counter;
	copies_judge(table->volume, &inquiry.here, note, standing);
out:
	ledger_free(&inquiry.ledger);
	return err;
}

void trust_settle(struct retirement *retirement, struct note *note)
{
	struct error *err = retire_others_for(retirement, note);
	char text[SBX_COUNTER_TEXT];

	if (!err)
		return;
	/* A note that stayed as forming would have the finished volume refused. */
	note_remove(note);
	warning_from(error_join(fail(STATUS_USAGE,
				     "to open the volume, name its counter, %s, with --counter or in the strongboxtab.",
				     counter_text(&note->counter, text)), err));
}

void trust_check_tab(const struct volume *volume, const struct sbx_counter_spec *counter)
{
	char text[SBX_COUNTER_TEXT];
	struct sbx_counter_spec listed;
	bool found;

	if (failed(strongboxtab_counter(volume, NULL, &listed, &found)) || !found ||
	    counter_is_same_place(&listed, counter) ||
	    (listed.kind == SBX_COUNTER_NONE && counter->kind == SBX_COUNTER_NONE))
		return;
	warning("the strongboxtab names another counter for %s. Change that to counter=%s.",
		volume->drive.path, counter_text(counter, text));
}

struct error *trust_refuse_copy(const struct table *table, const struct standing *standing)
{
	const char *path = table->volume->drive.path;

	if (!standing->origin[0])
		return fail(STATUS_BUSY, "%s is a copy, and not the volume's live drive.", path);
	return fail(STATUS_BUSY, "%s is a copy: the volume's live drive %s %s.", path,
		    standing->origin_is_open ? "is open, on" : "was last seen as", standing->origin);
}

struct error *trust_advise_making_live(struct error *err, const struct table *table)
{
	char counter[SBX_COUNTER_TEXT];

	return advise(err, "To make it the live one", "strongbox recover %s --make-live --counter %s",
		      table->volume->drive.path,
		      table->settings->has_counter ? counter_text(&table->counter, counter) : NULL);
}

static bool is_up_to_date(const struct note *note, const struct sbx_counter_spec *counter,
			  const struct home *here)
{
	char noted[SBX_COUNTER_TEXT], used[SBX_COUNTER_TEXT];

	return note->state == NOTE_LIVE && !strcmp(note->home.id, here->id) &&
	       !strcmp(note->home.path, here->path) && note->home.start == here->start &&
	       !strcmp(counter_text(&note->counter, noted), counter_text(counter, used));
}

/* A rebind that was cut off has left two bindings, and the one that is written to wins. */
static void finish_rebind(struct retirement *retirement, struct note *winner)
{
	struct note *note;

	for (note = retirement->ledger.notes; note; note = note->next)
		note->doomed = note != winner && note->state != NOTE_RETIRED &&
			       !memcmp(note->uuid, winner->uuid, SBX_ID_SIZE) &&
			       (!memcmp(note->id, winner->replaces, SBX_ID_SIZE) ||
				!memcmp(note->replaces, winner->id, SBX_ID_SIZE));
	retire_doomed(retirement);
	if (is_zero(winner->replaces, SBX_ID_SIZE))
		return;
	memset(winner->replaces, 0, SBX_ID_SIZE);
	error_free(note_save(winner));
}

void trust_remember(const struct table *table)
{
	const uint8_t *id = table->commit.binding.id;
	const struct volume *volume = table->volume;
	bool counts = volume->keys && table->counter.kind != SBX_COUNTER_NONE;
	struct retirement retirement;
	struct error *err = NULL;
	struct note *note;

	retire_begin(&retirement, &volume->drive, volume, &table->settings->access);
	note = ledger_find(&retirement.ledger, volume, id);
	/* Without the keys, the id is only what the drive claims. */
	if (!volume->keys && note && note->state != NOTE_LIVE)
		goto out;
	note = ledger_get(&retirement.ledger, volume, id);
	if (counts || !is_up_to_date(note, &table->counter, &retirement.here)) {
		if (counts)
			note->version = le64toh(table->commit.version) + 1;
		note->counter = table->counter;
		err = retire_others_for(&retirement, note);
	}
	if (volume->keys)
		finish_rebind(&retirement, note);
out:
	retire_end(&retirement);
	/* An initramfs or a read-only root goes by its strongboxtab. */
	if (err && err->cause != CAUSE_NO_LEDGER)
		warning_from(err);
	else
		error_free(err);
}

struct error *trust_need_movable(const struct volume *volume, const uint8_t id[SBX_ID_SIZE])
{
	const struct note *note;
	struct ledger ledger;
	struct error *err;

	ledger_load(&ledger);
	note = ledger_find(&ledger, volume, id);
	err = note ? note_save(note) : NULL;
	ledger_free(&ledger);
	return err;
}

/* With no counter a copy opens for writing too, and must not take the origin's place. */
static bool is_unbound_copy(const struct table *table)
{
	struct standing standing = {};
	const struct note *note;
	struct ledger ledger;
	struct home here;

	if (table->counter.kind != SBX_COUNTER_NONE)
		return false;
	home_of(&table->volume->drive, &here);
	ledger_load(&ledger);
	note = ledger_find(&ledger, table->volume, table->commit.binding.id);
	if (note)
		copies_judge(table->volume, &here, note, &standing);
	ledger_free(&ledger);
	return standing.is_copy;
}

void trust_remember_opened(const struct table *table)
{
	if (!is_unbound_copy(table))
		trust_remember(table);
}
