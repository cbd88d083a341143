// SPDX-License-Identifier: GPL-2.0
/* strongbox suspend and resume: no key stays in memory between the two. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/verbs.h"
#include "core/base/interrupt.h"
#include "core/mapping/fault.h"
#include "core/mapping/refusal.h"
#include "core/mapping/table.h"
#include "core/mapping/turn.h"

/* dmsetup takes no turns, and may be loading or resuming a table. That gets a few seconds. */
#define WIPE_TRIES	100
#define WIPE_PAUSE_US	50000

/* A module that predates the message can tell only of a table that is loaded already. */
static bool is_only_table(const struct mapping *mapping)
{
	char *reply;
	int error = mapping_send(mapping, &reply, "key others");
	bool only = error ? error == EINVAL : !strcmp(reply, "0");

	free(reply);
	return only;
}

/* Returns 0 or an errno, which is EINVAL if somebody else got in between. */
static int wipe_once(struct mapping *mapping)
{
	/* The sources go first, so that no new table can copy a key from them. */
	int error = mapper_suspend(mapping->name) ?: mapping_send(mapping, NULL, "key wipe");

	if (error)
		return error;
	mapping_drop_key(mapping);
	return mapper_clear(mapping->name) ?: is_only_table(mapping) ? 0 : EINVAL;
}

/* Leaves the status in @mapping as the one that proves it. */
static int wipe(struct mapping *mapping)
{
	const struct mapper_device *device = &mapping->status;
	int tries, error, status;

	for (tries = 0; tries < WIPE_TRIES; tries++) {
		error = wipe_once(mapping);
		if (error && error != EINVAL)
			return fail_errno(error, "Cannot suspend %s and wipe its keys", mapping->name);
		status = mapping_refresh(mapping);
		if (status)
			return status;
		if (!error && device->suspended && !device->has_inactive_table &&
		    mapping_is(mapping, "locked"))
			return 0;
		usleep(WIPE_PAUSE_US);
	}
	return fail(STATUS_BUSY,
		    "The keys of %s are not all wiped: another program is changing its table.\n"
		    "Run this again when that has ended.", mapping->name);
}

static int run_suspend(char **operands)
{
	struct mapping mapping;
	int status = mapping_claim(&mapping, operands[0]);
	bool was_locked, was_running, old_fault;
	char text[FAULT_TEXT];

	if (status)
		return status;
	was_locked = mapping_is(&mapping, "locked");
	was_running = !mapping.status.suspended;
	interrupt_defer();
	/*
	 * Suspending seals, but only the status tells how that went. A fault that is
	 * there already may be that of a write which was refused, and has cost nothing.
	 */
	old_fault = fault_is_shown(&mapping) && !mapping_send(&mapping, NULL, "seal") &&
		    !mapping_refresh(&mapping) && fault_is_shown(&mapping);
	/* Even a locked volume may have been given a table with a key since. */
	status = wipe(&mapping);
	if (status) {
		if (was_running && !mapping_is(&mapping, "locked"))
			mapper_resume(mapping.name);
		return status;
	}
	if (was_locked)
		return fail(STATUS_USAGE, "%s is suspended already.", mapping.name);
	status = fault_report_end(&mapping, "suspended with its keys wiped",
				  fault_cause(&mapping, text), old_fault,
				  !mapping_number(&mapping, "unsealed"));
	if (!status)
		inform("%s is suspended, and its keys are wiped.", mapping.name);
	return status;
}

static int restart(const struct mapping *mapping, const struct target *target)
{
	struct mapper_refusal refusal = { .at_resume = true };

	interrupt_defer();
	refusal.error = mapping_send(mapping, NULL, "key set %s", target->key);
	if (!refusal.error) {
		refusal.error = mapper_resume(mapping->name);
		if (refusal.error)
			mapping_send(mapping, NULL, "key wipe");
	}
	return refusal.error ? refusal_explain(target, &refusal) : 0;
}

static int need_suspended(const struct mapping *mapping)
{
	if (!mapping->status.suspended)
		return fail(STATUS_USAGE, "%s is not suspended.", mapping->name);
	return 0;
}

static int unlock(struct mapping *mapping)
{
	struct volume volume = {};
	struct target target;
	char path[PATH_MAX];
	int status;

	turn_end();
	status = target_init(&target, &volume) ?: mapping_drive_path(mapping, path) ?:
		 volume_find(&volume, path, 0);
	if (!status && volume.offset != mapping->offset * SECTOR_SIZE)
		status = fail(STATUS_DEVICE,
			      "%s has an offset of its own: use dmsetup's `key set` message.",
			      mapping->name);
	if (!status && !strstr(mapping->options, "ignore_counter"))
		status = counter_parse(&target.counter, mapping->counter);
	if (!status)
		status = target_unlock(&target) ?: mapping_reclaim(mapping) ?: need_suspended(mapping);
	if (!status) {
		/* It only picks among copies of the RPMB key: the module judges the drive. */
		commit_bound_to(&volume, &target.counter, &target.commit);
		status = target_load_keys(&target, NULL, KEY_FOR_PROCESS) ?:
			 restart(mapping, &target);
	}
	volume_close(&volume);
	return status;
}

static int run_resume(char **operands)
{
	struct mapping mapping;
	int error, status = mapping_claim(&mapping, operands[0]) ?: need_suspended(&mapping);

	if (status)
		return status;
	if (mapping_is(&mapping, "locked")) {
		status = unlock(&mapping);
	} else {
		error = mapper_resume(mapping.name);
		status = error ? fail_errno(error, "Cannot resume %s", mapping.name) : 0;
	}
	if (!status)
		inform("%s is running again.", mapping.name);
	return status;
}

const struct verb verb_suspend = {
	.name = "suspend",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "freeze all I/O, and wipe the keys from memory",
	.run = run_suspend,
};

const struct verb verb_resume = {
	.name = "resume",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "restore the keys, and let I/O go on",
	.options = OPTIONS(OPTS_UNLOCK, OPT_RPMB_KEY_FILE),
	.run = run_resume,
};
