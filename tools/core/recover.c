// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "core/fallback.h"
#include "core/mapping/refusal.h"
#include "core/recover.h"
#include "core/trust/trust.h"

struct recovery {
	const struct recover_request *request;
	struct recover_result *result;
	struct volume volume;
	struct table table;
	struct standing standing;

	struct counter *former;	/* the volume's counter so far; NULL if none, or out of reach */
	uint64_t former_value;
	bool former_is_gone;
	struct counter *next;	/* the one to bind to */
};

static struct error *open_once(struct table *table, const struct counter *counter)
{
	char name[32];
	struct error *err;

	snprintf(name, sizeof(name), "strongbox-recover-%d", getpid());
	table->hidden = true;
	err = table_load_keys(table, counter, KEY_FOR_PROCESS);
	if (err)
		return err;
	err = table_map(table, name);
	if (err)
		return err;
	return devmapper_remove(name, false);
}

/* Sets the table's commit to the one that the counter is for. */
static struct error *read_former(struct recovery *recovery)
{
	return binding_read(&recovery->volume, recovery->former, &recovery->table.commit,
			    &recovery->former_value);
}

static struct error *explain_dead_end(const struct table *table)
{
	struct sbx_disk_state state;
	struct error *err = state_read(table->volume, &table->commit, &state);

	if (!err)
		err = fail(STATUS_DAMAGED, "%s is damaged, or cannot be read in part.",
			   table->volume->drive.path);
	return error_add(err, "No older commit loads either.");
}

/* Says all that is given up. @value is the counter's. */
static struct error *confirm_rollback(const struct recovery *recovery,
				      const struct fallback *choice, uint64_t value, bool hidden)
{
	const struct table *table = &recovery->table;
	uint64_t version = le64toh(choice->commit.version);
	const char *path = recovery->volume.drive.path;
	confirm_fn *confirm = recovery->request->confirm;
	char text[FALLBACK_TEXT];

	if (recovery->standing.is_copy && table->counter.kind != SBX_COUNTER_NONE)
		warning("%s is a copy, and the drive that has been live so far will no longer open.",
			path);
	if (hidden)
		warning("a block of %s cannot be read. Any newer commit in it is given up.", path);
	if (choice->given_up)
		warning("the newest state of %s is damaged.\n%s", path,
			fallback_describe(choice, text));
	if (table->counter.kind == SBX_COUNTER_NONE || version >= value)
		return confirm("This makes commit %" PRIu64 " the current state of %s, for good.",
			       (uint64_t)le64toh(choice->commit.sequence), path);
	return confirm("%s is at version %" PRIu64 ", and its counter at %" PRIu64 ".\n"
		       "This makes the old state the current one. Later copies will not open.",
		       path, version, value);
}

/* Its two seals leave every other copy behind. */
static struct error *open_as_live(struct recovery *recovery)
{
	struct table *table = &recovery->table;
	struct error *err;

	/* Or the former drive would be rolled back, and this one still a copy. */
	if (recovery->standing.is_copy) {
		err = trust_need_movable(&recovery->volume, table->commit.binding.id);
		if (err)
			return err;
	}
	err = open_once(table, recovery->former);
	if (!err)
		trust_remember(table);
	return err;
}

static struct error *make_live(struct recovery *recovery)
{
	const char *path = recovery->volume.drive.path;
	struct error *err;

	err = recovery->request->confirm("This makes %s the volume's live drive.%s", path,
					 recovery->table.counter.kind == SBX_COUNTER_NONE ? "" :
					 " Any other will count as rolled back.");
	if (err)
		return err;
	err = open_as_live(recovery);
	if (!err)
		inform("%s is the live drive.", path);
	return err;
}

static struct error *refuse_old(const struct table *table, uint64_t value)
{
	struct error *err;

	err = fail(STATUS_ROLLBACK,
		   "%s holds an old state: it is at version %" PRIu64 ", but its counter is at %"
		   PRIu64 ".", table->volume->drive.path, (uint64_t)le64toh(table->commit.version),
		   value);
	return refusal_advise_rollback(err, table);
}

static struct error *accept_at(struct recovery *recovery, uint64_t value)
{
	struct table *table = &recovery->table;
	enum sbx_version_verdict verdict = sbx_judge_version(&table->commit, value);
	bool hidden = commit_may_be_hidden(&recovery->volume);
	const char *path = recovery->volume.drive.path;
	char name[COMMIT_NAME];
	struct fallback choice;
	struct error *err;

	if (verdict == SBX_VERSION_COUNTER_BEHIND)
		return refusal_counter_behind(table, le64toh(table->commit.version), value);
	if (recovery->request->make_live)
		return verdict == SBX_VERSION_CURRENT ? make_live(recovery) : refuse_old(table, value);
	fallback_choose(table, 0, &choice);
	if (!choice.found)
		return explain_dead_end(table);
	if (verdict == SBX_VERSION_CURRENT && !choice.given_up && !hidden) {
		if (recovery->standing.is_copy)
			return make_live(recovery);
		recovery->result->was_current = true;
		return NULL;
	}

	err = confirm_rollback(recovery, &choice, value, hidden);
	if (err)
		return err;
	table->commit = choice.commit;
	table_add_option(table, "accept_rollback:%s:%" PRIu64, commit_name(&table->commit, name),
			 value);
	err = open_as_live(recovery);
	if (!err)
		inform("%s opens again, in its old state.", path);
	return err;
}

static struct error *accept_rollback(struct recovery *recovery)
{
	struct table *table = &recovery->table;
	struct error *err;

	err = unlock_volume(&recovery->volume, &recovery->request->key);
	if (err)
		return err;
	err = trust_choose_counter(table, NULL, &recovery->standing);
	if (err)
		return err;
	if (recovery->standing.origin_is_open)
		return error_add(trust_refuse_copy(table, &recovery->standing), "Close that first.");
	err = binding_alloc(&table->counter, &table->settings->access, &recovery->former);
	if (err)
		return err;
	err = binding_of(&recovery->volume, recovery->former, &table->commit);
	if (err)
		return err;
	err = read_former(recovery);
	if (error_is(err, CAUSE_COUNTER_GONE))
		return error_add(err,
				 "With no counter there is no rollback to accept: use --rebind.");
	if (err)
		return err;
	/* With no counter, the highest version stands for its value. */
	if (table->counter.kind == SBX_COUNTER_NONE)
		return accept_at(recovery, le64toh(table->commit.version));
	return accept_at(recovery, recovery->former_value);
}

static void forget_former(struct recovery *recovery)
{
	secret_free(recovery->former);
	recovery->former = NULL;
}

static struct error *reach_former(struct recovery *recovery)
{
	struct table *table = &recovery->table;
	struct error *err;

	if (table->counter.kind == SBX_COUNTER_NONE || !counter_is_complete(&table->counter))
		return commit_counter(&table->commit, &table->counter);
	err = binding_alloc(&table->counter, &table->settings->access, &recovery->former);
	if (err)
		return err;
	err = binding_of(&recovery->volume, recovery->former, &table->commit);
	/* The key file is the new chip's. */
	if (chip_key_recall(&recovery->volume, recovery->former))
		error_free(err);
	else if (err)
		return err;
	return read_former(recovery);
}

/* Not reaching it is no error: that is the usual reason for a rebind. */
static struct error *find_former(struct recovery *recovery)
{
	struct table *table = &recovery->table;
	struct error *err;

	err = trust_choose_former(table, recovery->request->rebind, &recovery->standing);
	if (err || le32toh(table->commit.binding.kind) == SBX_COUNTER_NONE)
		return err;
	err = reach_former(recovery);
	/* It may well be there, and would go on opening old images. */
	if (error_is(err, CAUSE_NO_PART))
		return err;
	/* This may be a backup of a volume that is open, and needs the counter. */
	if (!err)
		return binding_need_unused(&recovery->former->spec);
	recovery->former_is_gone = err->cause == CAUSE_COUNTER_GONE;
	forget_former(recovery);
	error_free(err);
	return NULL;
}

/* A copy that is bound elsewhere goes its own way, and leaves the live drive alone. */
static bool takes_over(const struct recovery *recovery)
{
	return !recovery->standing.is_copy ||
	       counter_is_same_place(&recovery->table.counter, &recovery->next->spec);
}

static struct error *confirm_rebind(const struct recovery *recovery)
{
	const struct sbx_disk_commit *commit = &recovery->table.commit;
	const char *path = recovery->volume.drive.path;
	confirm_fn *confirm = recovery->request->confirm;
	uint64_t value = recovery->former_value;

	if (recovery->standing.is_copy && recovery->former)
		warning("%s is a copy. %s", path,
			takes_over(recovery) ?
				"The live drive will lose its counter, and no longer open." :
				"It will get a counter of its own, and the live drive keeps its.");
	if (recovery->former && sbx_judge_version(commit, value) == SBX_VERSION_ROLLED_BACK)
		warning("%s is also rolled back: it is at version %" PRIu64 ", its counter at %"
			PRIu64 ".", path, (uint64_t)le64toh(commit->version), value);
	else if (!recovery->former && le32toh(commit->binding.kind) != SBX_COUNTER_NONE)
		warning("the old counter is out of reach, so nothing shows that this state is the latest.%s",
			recovery->former_is_gone ?
				"" :
				"\nIf it may come back, stop here: `open` works again once it has.");
	return confirm("This trusts the state on %s as it is, and binds it to a new counter.",
		       path);
}

/* The note of the binding that the drive has had so far, or NULL if that is to stay. */
static struct note *doom_former(const struct recovery *recovery, struct retirement *retirement)
{
	const struct table *table = &recovery->table;
	const uint8_t *id = table->commit.binding.id;
	struct note *note = ledger_find(&retirement->ledger, table->volume, id);
	bool was_refused = note && note->state != NOTE_LIVE;

	if (!takes_over(recovery))
		return NULL;
	if (!note) {
		if (!counter_is_complete(&table->counter))
			return NULL;
		note = ledger_get(&retirement->ledger, table->volume, id);
		note->counter = table->counter;
		note->home = retirement->here;
		note->state = NOTE_RETIRED;
	}
	/* A place is released only while it is known to be this binding's. */
	if (recovery->former) {
		note->counter = recovery->former->spec;
		note->state = was_refused ? NOTE_RETIRING : NOTE_LIVE;
	} else if (recovery->former_is_gone) {
		note->state = NOTE_RETIRED;
	}
	note->doomed = true;
	return note;
}

/* The bindings of an unfinished rebind, and the later one of a drive that was set back. */
static void doom_successors(const struct recovery *recovery, struct retirement *retirement)
{
	const struct table *table = &recovery->table;
	enum likeness likeness;
	struct note *note;

	for (note = retirement->ledger.notes; note; note = note->next) {
		likeness = home_compare(&note->home, &retirement->here);
		if (likeness == HOME_OTHER || memcmp(note->uuid, table->volume->super.uuid, SBX_ID_SIZE) ||
		    !memcmp(note->id, table->commit.binding.id, SBX_ID_SIZE))
			continue;
		/* Under a mere name, this may be a backup where the live drive was. */
		note->doomed = likeness == HOME_SURE || note->state == NOTE_FORMING ||
			       !memcmp(note->replaces, table->commit.binding.id, SBX_ID_SIZE);
	}
}

/* Two steps put it past any commit that it could have vouched for. */
static struct error *move_on(const struct counter *counter, const struct sbx_disk_commit *commit)
{
	struct error *err;
	uint64_t value;

	err = counter_read(counter, &value);
	if (err)
		return err;
	/* Steps would only bring a counter that was reset closer to the old images. */
	if (sbx_judge_version(commit, value) == SBX_VERSION_COUNTER_BEHIND)
		return counter_release(counter, OWNER_THIS);
	err = counter_advance(counter, value);
	if (err)
		return err;
	return counter_advance(counter, value + 1);
}

static void retire_former(const struct recovery *recovery, struct note *note)
{
	const struct counter *former = recovery->former;
	char place[SBX_COUNTER_TEXT];

	note->doomed = false;
	if (note->state == NOTE_RETIRED || note->counter.kind == SBX_COUNTER_NONE) {
		retire_set_state(note, NOTE_RETIRED);
		return;
	}
	retire_set_state(note, NOTE_RETIRING);
	if (!former)
		return;
	if (!failed(error_report(counter_release(former, OWNER_THIS)))) {
		retire_set_state(note, NOTE_RETIRED);
		return;
	}
	/* That needs no owner's password. */
	if (failed(error_report(move_on(former, &recovery->table.commit))))
		warning("the old counter has not moved on, so it may still open an old image.");
	else
		warning("the old counter opens no old image, but keeps its place, %s.",
			counter_place(&former->spec, place));
}

static struct error *open_rebound(struct table *table, const struct counter *counter,
				  uint64_t value)
{
	char name[COMMIT_NAME], id[HEX_SIZE(SBX_ID_SIZE)], text[SBX_COUNTER_TEXT];
	const struct volume *volume = table->volume;
	struct error *err;

	table->counter = counter->spec;
	table_add_option(table, "rebind:%s:%" PRIu64 ":%s", commit_name(&table->commit, name),
			 value, print_hex(id, counter->id, SBX_ID_SIZE));
	err = counter_print(&counter->spec, text);
	if (err)
		return err;
	err = chip_key_store(volume, counter);
	if (err)
		return err;
	err = open_once(table, counter);
	if (err)
		return err;
	if (!commit_has_binding(volume, counter))
		return fail(STATUS_USAGE, "%s changed meanwhile, and was not rebound.",
			    volume->drive.path);
	return NULL;
}

/*
 * Both notes are live until the drive has the new binding, so after a crash either opens.
 * Should a rebind in place fail, the volume merely has no counter, and can be rebound again.
 */
static struct error *bind_to(struct recovery *recovery, struct retirement *retirement)
{
	struct note *former = doom_former(recovery, retirement), *note;
	struct counter *counter = recovery->next;
	struct table *table = &recovery->table;
	char text[SBX_COUNTER_TEXT];
	struct error *err;
	uint64_t value;

	doom_successors(recovery, retirement);
	note = ledger_get(&retirement->ledger, table->volume, counter->id);
	if (former)
		memcpy(note->replaces, former->id, SBX_ID_SIZE);
	err = retire_create(retirement, note, counter, &value);
	if (err)
		return err;
	trust_settle(retirement, note);
	err = open_rebound(table, counter, value);
	if (!err) {
		if (former)
			retire_former(recovery, former);
		retire_doomed(retirement);
		memset(note->replaces, 0, SBX_ID_SIZE);
		retire_set_state(note, NOTE_LIVE);
		return NULL;
	}
	if (commit_has_binding(table->volume, counter))
		return error_add(err,
				 "The volume is bound to %s, but that is not sealed yet:\n"
				 "try again to open it with that counter. Until then, the old one\n"
				 "may still open an old image.",
				 counter_text(&counter->spec, text));
	if (table->volume->drive.failure->error)
		return error_add(err,
				 "The drive cannot be read, and may be bound to %s by now.\n"
				 "That counter stays. Once the drive works, try again.",
				 counter_text(&counter->spec, text));
	if (err->status == STATUS_COUNTER)
		error_add(err, "That may pass, so try again.");
	err = error_join(err, retire_abandon(note, counter));
	return error_join(err, chip_key_forget(table->volume, counter->id, false));
}

/* A rebind in place first releases the counter, so it must not fail on the drive afterwards. */
static struct error *try_out(const struct recovery *recovery)
{
	struct table trial = recovery->table;

	if (!recovery->former || !counter_is_same_place(&recovery->former->spec, &recovery->next->spec))
		return NULL;
	trial.readonly = true;
	trial.counter = (struct sbx_counter_spec){ .kind = SBX_COUNTER_NONE };
	table_add_option(&trial, "ignore_counter");
	return open_once(&trial, NULL);
}

static struct error *rebind(struct recovery *recovery)
{
	const struct recover_request *request = recovery->request;
	struct volume *volume = &recovery->volume;
	struct retirement retirement;
	struct sbx_counter_spec spec;
	struct error *err;

	err = counter_parse(&spec, request->rebind);
	if (err)
		return err;
	err = binding_check(volume, &spec, request->settings.access.force);
	if (err)
		return err;
	err = unlock_volume(volume, &request->key);
	if (err)
		return err;
	err = find_former(recovery);
	if (err)
		return err;
	err = binding_alloc(&spec, &request->settings.access, &recovery->next);
	if (err)
		return err;
	err = binding_new(volume, recovery->next);
	if (err)
		return err;
	err = confirm_rebind(recovery);
	if (err)
		return err;
	err = try_out(recovery);
	if (err)
		return err;

	interrupt_defer();
	retire_begin(&retirement, &volume->drive, volume, &request->settings.access);
	if (recovery->former && recovery->former->spec.kind == SBX_COUNTER_RPMB)
		retirement.chip = recovery->former->chip;
	err = bind_to(recovery, &retirement);
	retire_end(&retirement);
	if (err)
		return err;
	counter_text(&recovery->next->spec, recovery->result->counter);
	trust_check_tab(volume, &recovery->next->spec);
	return chip_key_forget(volume, recovery->next->id, true);
}

struct error *recover_volume(const struct recover_request *request, struct recover_result *result)
{
	struct recovery recovery = { .request = request, .result = result };
	struct error *err;

	*result = (struct recover_result){};
	table_init(&recovery.table, &recovery.volume, &request->settings);
	err = volume_find(&recovery.volume, request->drive, DRIVE_EXCLUSIVE | VOLUME_KEYSLOTS);
	if (err)
		goto out;
	snprintf(result->drive, sizeof(result->drive), "%s", recovery.volume.drive.path);
	err = request->rebind ? rebind(&recovery) : accept_rollback(&recovery);
out:
	secret_free(recovery.next);
	secret_free(recovery.former);
	volume_close(&recovery.volume);
	return err;
}
