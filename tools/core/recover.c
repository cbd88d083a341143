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
#include "core/strongboxtab.h"

struct recovery {
	const struct recover_request *request;
	struct recover_result *result;
	struct volume volume;
	struct table table;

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
		err = fail(STATUS_DAMAGED, "%s is damaged.", table->volume->drive.path);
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
	fallback_choose(table, 0, &choice);
	if (!choice.found)
		return explain_dead_end(table);
	if (verdict == SBX_VERSION_CURRENT && !choice.given_up && !hidden) {
		recovery->result->was_current = true;
		return NULL;
	}

	err = confirm_rollback(recovery, &choice, value, hidden);
	if (err)
		return err;
	table->commit = choice.commit;
	table_add_option(table, "accept_rollback:%s:%" PRIu64, commit_name(&table->commit, name),
			 value);
	err = open_once(table, recovery->former);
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
	err = table_choose_counter(table, NULL);
	if (err)
		return err;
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

/* A rebind would make an image from before an earlier one, or before a reformat, current. */
static struct error *choose_as_listed(struct table *table)
{
	char listed[SBX_COUNTER_TEXT], own[ESCAPED_SIZE(SBX_COUNTER_TEXT)];
	const struct volume *volume = table->volume;
	bool found = false;
	struct error *err;

	err = commit_newest(volume, &table->commit);
	if (!err)
		err = strongboxtab_counter(volume, NULL, &table->counter, &found);
	if (err || !found || commit_bound_to(volume, &table->counter, &table->commit))
		return err;
	print_escaped(own, table->commit.counter_text, SBX_COUNTER_TEXT);
	return fail(STATUS_COUNTER,
		    "%s is bound to the counter %s, but strongboxtab names %s.\n"
		    "Unless that entry is wrong, this is an image from before a rebind or reformat.\n"
		    "To trust it all the same, add --counter %s.",
		    volume->drive.path, own, counter_place(&table->counter, listed), own);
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

	if (table->counter.kind == SBX_COUNTER_NONE || !counter_is_complete(&table->counter)) {
		err = commit_counter(&table->commit, &table->counter);
		if (err)
			return err;
	}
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

	if (table->settings->has_counter)
		err = table_choose_counter(table, NULL);
	else
		err = choose_as_listed(table);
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

static struct error *confirm_rebind(const struct recovery *recovery)
{
	const struct sbx_disk_commit *commit = &recovery->table.commit;
	const char *path = recovery->volume.drive.path;
	confirm_fn *confirm = recovery->request->confirm;
	uint64_t value = recovery->former_value;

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

/* Should the rebind then fail, the volume merely has no counter, and can be rebound again. */
static struct error *make_room(struct recovery *recovery)
{
	struct error *err;

	if (!recovery->former ||
	    !counter_is_same_place(&recovery->former->spec, &recovery->next->spec))
		return NULL;
	err = counter_release(recovery->former, OWNER_THIS);
	forget_former(recovery);
	return err;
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

static void retire_former(const struct recovery *recovery)
{
	if (recovery->former &&
	    failed(error_report(move_on(recovery->former, &recovery->table.commit))))
		warning("the old counter has not moved on, so it may still open an old image.");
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

static struct error *bind_to(struct table *table, struct counter *counter)
{
	char text[SBX_COUNTER_TEXT];
	struct error *err;
	uint64_t value;

	err = counter_create(counter, &value);
	if (err)
		return err;
	err = open_rebound(table, counter, value);
	if (!err)
		return NULL;
	if (commit_has_binding(table->volume, counter))
		return error_add(err,
				 "The volume is bound to %s, but that is not sealed yet:\n"
				 "try again to open it with that counter. The old one has not moved on,\n"
				 "so it may still open an old image until `strongbox counter release`.",
				 counter_text(&counter->spec, text));
	if (err->status == STATUS_COUNTER)
		error_add(err, "That may pass, so try again.");
	err = error_join(err, counter_release(counter, OWNER_THIS));
	return error_join(err, chip_key_forget(table->volume, counter->id, false));
}

static struct error *rebind(struct recovery *recovery)
{
	const struct recover_request *request = recovery->request;
	struct volume *volume = &recovery->volume;
	struct sbx_counter_spec spec;
	struct error *err;

	err = binding_choose(volume, request->rebind, &spec);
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

	interrupt_defer();
	err = make_room(recovery);
	if (err)
		return err;
	err = bind_to(&recovery->table, recovery->next);
	if (err)
		return err;
	counter_text(&recovery->next->spec, recovery->result->counter);
	retire_former(recovery);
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
