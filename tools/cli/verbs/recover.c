// SPDX-License-Identifier: GPL-2.0
/*
 * strongbox recover. The module does the work, in a short-lived mapping whose
 * override names one commit and one counter value, and so cannot be replayed.
 */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cli/confirm.h"
#include "cli/verbs.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "core/mapping/mapping.h"
#include "core/mapping/refusal.h"
#include "core/mapping/table.h"
#include "core/strongboxtab.h"

/* The counter that a volume is leaving. */
struct former {
	struct counter *counter;	/* NULL if there is none, or it is out of reach */
	struct counter_reading reading;
};

static int open_once(struct target *target, const struct counter *counter)
{
	char name[32];

	snprintf(name, sizeof(name), "strongbox-recover-%d", getpid());
	target->hidden = true;
	return target_load_keys(target, counter, KEY_FOR_PROCESS) ?: target_map(target, name) ?:
	       mapper_remove(name, false);
}

static int accept_at(struct target *target, const struct counter *counter, uint64_t value)
{
	uint64_t version = le64toh(target->commit.version);
	const char *path = target->volume->drive.path;
	char name[COMMIT_NAME];
	int status;

	if (counter->spec.kind != SBX_COUNTER_NONE && version > value + 1)
		return refusal_counter_behind(target, value);
	if (version >= value) {
		printf("%s is not rolled back: there is nothing to accept.\n", path);
		return 0;
	}
	target_add_option(target, "accept_rollback:%s:%" PRIu64, commit_name(&target->commit, name),
			  value);
	status = confirm("%s is at version %" PRIu64 ", and its counter at %" PRIu64 ".\n"
			 "This makes the old state the current one. Later copies will not open.",
			 path, version, value) ?: open_once(target, counter);
	if (!status)
		inform("%s opens again, in its old state.", path);
	return status;
}

static int accept_rollback(struct target *target)
{
	struct counter_reading reading;
	struct counter *counter = NULL;
	int status;

	status = target_choose_counter(target, NULL) ?:
		 binding_of(target->volume, &target->counter, &target->commit, &counter);
	if (!status) {
		status = counter_inspect(counter, &reading);
		if (reading.gone)
			complain("With no counter there is no rollback to accept: use --rebind.");
		else if (status)
			complain("That may pass, so try again.");
	}
	if (!status)
		status = accept_at(target, counter, reading.value);
	secret_free(counter);
	return status;
}

/* A rebind would make an image from before an earlier one, or before a reformat, current. */
static int choose_as_listed(struct target *target)
{
	char listed[SBX_COUNTER_TEXT], own[ESCAPED_SIZE(SBX_COUNTER_TEXT)];
	const struct volume *volume = target->volume;
	bool found = false;
	int status = commit_newest(volume, &target->commit) ?:
		     strongboxtab_counter(volume, NULL, &target->counter, &found);

	if (status || !found || commit_bound_to(volume, &target->counter, &target->commit))
		return status;
	print_escaped(own, target->commit.counter_text, SBX_COUNTER_TEXT);
	return fail(STATUS_COUNTER,
		    "%s is bound to the counter %s, but strongboxtab names %s.\n"
		    "Unless that entry is wrong, this is an image from before a rebind or reformat.\n"
		    "To trust it all the same, add --counter %s.",
		    volume->drive.path, own, counter_place(&target->counter, listed), own);
}

/* Not reaching it is no error: that is the usual reason for a rebind. */
static int find_former(struct target *target, struct former *former)
{
	const struct volume *volume = target->volume;
	int status;

	status = option(OPT_COUNTER) ? target_choose_counter(target, NULL) :
				       choose_as_listed(target);
	if (status || le32toh(target->commit.binding.kind) == SBX_COUNTER_NONE)
		return status;
	report_mute(true);
	if (target->counter.kind == SBX_COUNTER_NONE || !counter_is_complete(&target->counter))
		status = commit_counter(&target->commit, &target->counter);
	if (!status)
		status = binding_of(volume, &target->counter, &target->commit, &former->counter);
	/* --rpmb-key-file is the new chip's. */
	if (former->counter && chip_key_recall(volume, former->counter))
		status = 0;
	if (status || counter_inspect(former->counter, &former->reading)) {
		secret_free(former->counter);
		former->counter = NULL;
	}
	report_mute(false);
	return 0;
}

static int confirm_rebind(const struct target *target, const struct former *former)
{
	uint64_t version = le64toh(target->commit.version);
	const char *path = target->volume->drive.path;

	if (former->counter && version < former->reading.value)
		warning("%s is also rolled back: it is at version %" PRIu64 ", its counter at %"
			PRIu64 ".", path, version, former->reading.value);
	else if (!former->counter && le32toh(target->commit.binding.kind) != SBX_COUNTER_NONE)
		warning("the old counter is out of reach, so nothing shows that this state is the latest.%s",
			former->reading.gone ? "" :
			"\nIf it may come back, stop here: `open` works again once it has.");
	return confirm("This trusts the state on %s as it is, and binds it to a new counter.", path);
}

/* Should the rebind then fail, the volume merely has no counter, and can be rebound again. */
static int make_room(struct former *former, const struct counter_spec *spec)
{
	int status;

	if (!former->counter || !counter_is_same_place(&former->counter->spec, spec))
		return 0;
	status = counter_release(former->counter, OWNER_THIS);
	secret_free(former->counter);
	former->counter = NULL;
	return status;
}

/* Two steps put it past any commit that it could have vouched for. */
static void retire(const struct former *former, uint64_t version)
{
	const struct counter *counter = former->counter;
	uint64_t value;
	int status;

	if (!counter)
		return;
	status = counter_read(counter, &value);
	/* Steps would only bring a counter that was reset closer to the old images. */
	if (!status && version > value + 1)
		status = counter_release(counter, OWNER_THIS);
	else if (!status)
		status = counter_advance(counter, value) ?: counter_advance(counter, value + 1);
	if (status)
		warning("the old counter has not moved on, so it may still open an old image.");
}

static bool has_commit_for(const struct volume *volume, const struct counter *counter)
{
	struct sbx_disk_commit commit;

	return commit_bound_to(volume, &counter->spec, &commit) &&
	       !memcmp(commit.binding.id, counter->id, SBX_ID_SIZE);
}

static int bind_to(struct target *target, struct counter *counter)
{
	char name[COMMIT_NAME], id[HEX_SIZE(SBX_ID_SIZE)], text[SBX_COUNTER_TEXT];
	const struct volume *volume = target->volume;
	uint64_t value;
	int status = counter_create(counter, &value);

	if (status)
		return status;
	target->counter = counter->spec;
	target_add_option(target, "rebind:%s:%" PRIu64 ":%s", commit_name(&target->commit, name),
			  value, print_hex(id, counter->id, SBX_ID_SIZE));
	status = counter_print(&counter->spec, text) ?: chip_key_store(volume, counter) ?:
		 open_once(target, counter);
	if (!status && !has_commit_for(volume, counter))
		status = fail(STATUS_USAGE, "%s changed meanwhile, and was not rebound.",
			      volume->drive.path);
	if (!status) {
		printf("The volume's counter is %s\n", text);
	} else if (has_commit_for(volume, counter)) {
		complain("The volume is bound to %s, but that is not sealed yet:\n"
			 "try again to open it with that counter. The old one has not moved on,\n"
			 "so it may still open an old image until `strongbox counter release`.", text);
	} else {
		if (status == STATUS_COUNTER)
			complain("That may pass, so try again.");
		counter_release(counter, OWNER_THIS);
		chip_key_forget(volume, counter->id, false);
	}
	return status;
}

static int rebind(struct target *target, const struct counter_spec *spec)
{
	struct counter *counter = NULL;
	struct former former = {};
	int status;

	/* This may be a backup of a volume that is open, and needs the counter. */
	status = find_former(target, &former) ?:
		 (former.counter ? binding_need_unused(&former.counter->spec) : 0) ?:
		 binding_new(target->volume, spec, &counter) ?: confirm_rebind(target, &former);
	if (!status) {
		interrupt_defer();
		status = make_room(&former, spec) ?: bind_to(target, counter);
	}
	if (!status) {
		retire(&former, le64toh(target->commit.version));
		status = chip_key_forget(target->volume, counter->id, true);
	}
	secret_free(counter);
	secret_free(former.counter);
	return status;
}

static int run(char **operands)
{
	const char *text = option(OPT_REBIND);
	struct volume volume = {};
	struct counter_spec spec;
	struct target target;
	int status;

	if (!text == !option(OPT_ACCEPT_ROLLBACK))
		return fail(STATUS_USAGE, "Give either --accept-rollback or --rebind SPEC.");
	status = target_init(&target, &volume) ?:
		 volume_find(&volume, operands[0], DRIVE_EXCLUSIVE | VOLUME_KEYSLOTS);
	if (!status && text)
		status = binding_choose(&volume, text, &spec) ?: volume_unlock(&volume) ?:
			 rebind(&target, &spec);
	else if (!status)
		status = volume_unlock(&volume) ?: accept_rollback(&target);
	volume_close(&volume);
	return status;
}

const struct verb verb_recover = {
	.name = "recover",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "accept a restored backup, or bind to a new counter",
	.options = OPTIONS(OPT_ACCEPT_ROLLBACK, OPT_REBIND, OPT_COUNTER, OPT_RPMB_KEY_FILE,
			   OPT_NO_RPMB_KEY_COPY, OPT_TPM_OWNER_FILE, OPT_FORCE, OPTS_UNLOCK),
	.run = run,
};
