// SPDX-License-Identifier: GPL-2.0
/* strongbox suspend and resume: no key stays in memory between the two. */
#include <string.h>

#include "interrupt.h"
#include "mapping.h"
#include "refusal.h"
#include "target.h"
#include "turn.h"
#include "verbs.h"

static int run_suspend(char **operands)
{
	struct mapping mapping, stopped;
	int error, status = mapping_claim(&mapping, operands[0]);

	if (status)
		return status;
	if (mapping_is(&mapping, "locked"))
		return fail(STATUS_USAGE, "%s is suspended already.", mapping.name);
	interrupt_defer();
	error = mapper_suspend(mapping.name);
	if (error)
		return fail_errno(error, "Cannot suspend %s", mapping.name);
	/* Wiping changes what the status says. */
	stopped.name = mapping.name;
	status = mapping_refresh(&stopped);
	/* A table that waits to go live has keys of its own. */
	error = mapper_clear(mapping.name) ?: mapping_send(&mapping, NULL, "key wipe");
	if (error) {
		if (!mapping.status.suspended)
			mapper_resume(mapping.name);
		return fail_errno(error, "Cannot wipe the keys of %s", mapping.name);
	}
	mapping_drop_key(&mapping);
	status = status ?: mapping_report_end(&stopped, "suspended with its keys wiped",
					      !mapping_number(&stopped, "unsealed"));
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
