// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/crypt.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/binding.h"
#include "core/mapping/mapping.h"
#include "core/mapping/refusal.h"
#include "core/volume/state.h"
#include "crypts/list.h"
#include "crypts/wrappers/crypt.h"
#include "metadata/disk/refusal.h"

#define SEE_LOG " The kernel's log (dmesg) says more."

static int advise_rebind(const struct target *target, const char *spec)
{
	const char *path = target->volume->drive.path;

	return fail(STATUS_COUNTER,
		    "  To bind the volume anew:  strongbox recover %s --rebind %s\n"
		    "  To read it as it is:      strongbox open %s NAME --ignore-counter",
		    path, spec, path);
}

/* A rebind gives up the check for rollback, so a fault that may pass must not lead to one. */
static int advise_patience(const struct target *target)
{
	return fail(STATUS_COUNTER,
		    "That may pass, so try again." SEE_LOG "\n"
		    "  To read it meanwhile:     strongbox open %s NAME --ignore-counter\n"
		    "If the counter never comes back, see `recover` in strongbox(8).",
		    target->volume->drive.path);
}

int refusal_other_counter(const struct target *target)
{
	char named[SBX_COUNTER_TEXT], own[ESCAPED_SIZE(SBX_COUNTER_TEXT)];

	counter_print(&target->counter, named);
	print_escaped(own, target->commit.counter_text, SBX_COUNTER_TEXT);
	complain("%s is bound to the counter %s, not to %s.\n"
		 "Unless you named the wrong one, it is an image from before a rebind or reformat.",
		 target->volume->drive.path, own, named);
	return advise_rebind(target, named);
}

int refusal_counter_behind(const struct target *target, uint64_t value)
{
	char named[SBX_COUNTER_TEXT];

	counter_print(&target->counter, named);
	complain("The counter %s was reset, or restored from a copy: it is at %" PRIu64 ",\n"
		 "behind the volume's version %" PRIu64 ".",
		 named, value, (uint64_t)le64toh(target->commit.version));
	return advise_rebind(target, named);
}

/* The errno says only that the counter disagrees, so look at it to say how. */
static int read_counter(const struct target *target, struct counter_reading *reading)
{
	struct counter *counter = NULL;
	int status = STATUS_DENIED;

	if (target->volume->keys)
		status = binding_of(target->volume, &target->counter, &target->commit, &counter) ?:
			 counter_inspect(counter, reading);
	secret_free(counter);
	return status;
}

static int explain_rollback(const struct target *target)
{
	const char *path = target->volume->drive.path;
	bool muted = report_mute(true);
	char counter[48] = "ahead";
	struct counter_reading reading;

	if (!read_counter(target, &reading))
		snprintf(counter, sizeof(counter), "at %" PRIu64, reading.value);
	report_mute(muted);
	return fail(STATUS_ROLLBACK,
		    "%s has been rolled back: it is at version %" PRIu64 ", but its counter is %s.\n"
		    "If you did not restore a backup, someone has put an old copy in its place.\n"
		    "  To accept the old state:  strongbox recover %s --accept-rollback\n"
		    "  To read it as it is:      strongbox open %s NAME --ignore-counter",
		    path, (uint64_t)le64toh(target->commit.version), counter, path, path);
}

static int explain_counter(const struct target *target, bool at_resume)
{
	struct counter_reading reading = {};
	char named[SBX_COUNTER_TEXT];
	int status;

	counter_print(&target->counter, named);
	if (!at_resume) {
		complain("The counter %s is not on this machine, or this kernel cannot reach it.",
			 named);
		return advise_patience(target);
	}
	/* The commit is still the old counter's, and the new one was there a moment ago. */
	if (strstr(target->options, " rebind:"))
		return fail(STATUS_COUNTER, "The module cannot use the new counter %s now." SEE_LOG,
			    named);
	status = read_counter(target, &reading);
	if (!status && le64toh(target->commit.version) > reading.value + 1)
		return refusal_counter_behind(target, reading.value);
	if (!status && reading.worn_out && !target->readonly) {
		complain("The counter %s is worn out: it takes no more writes.\n"
			 "--readonly still opens the volume.", named);
		return advise_rebind(target, "SPEC");
	}
	if (!status) {
		complain("The module could not use the counter %s, although that is in place.%s",
			 named, target->readonly ? "" :
			 "\nWhile it takes no writes, --readonly still opens the volume.");
		return advise_patience(target);
	}
	if (!reading.gone) {
		complain("The counter %s cannot be read now.", named);
		return advise_patience(target);
	}
	complain("The volume's counter is gone from %s: it was cleared or replaced,\n"
		 "or this is not the machine that it was made on.", named);
	/* Another volume may hold that place by now, so leave the choice of one open. */
	return advise_rebind(target, target->counter.kind == SBX_COUNTER_DEV ?
			     named : counter_kind_name(target->counter.kind));
}

/* The errno has no name in it, but only a crypt that opens a kernel's cipher can be missing. */
static int explain_missing_cipher(const struct target *target)
{
	struct sbx_disk_state *state = malloc(sizeof(*state));
	char names[SBX_NR_CRYPTS * CRYPT_NAME] = "", *next = names;
	const struct volume *volume = target->volume;
	bool muted = report_mute(true);
	uint64_t used = 0;
	size_t i;

	if (state && volume->keys && !state_read(volume, &target->commit, state))
		used = le64toh(state->crypts_used);
	report_mute(muted);
	free(state);
	for (i = 0; i < SBX_NR_CRYPTS; i++) {
		const struct sbx_crypt_facts *facts = &sbx_crypt_list[i];

		if (used >> facts->id & 1 && sbx_crypt_find(facts->id)->open)
			next += sprintf(next, "%s%s", next > names ? " or " : "", facts->name);
	}
	return fail(STATUS_USAGE,
		    "This kernel lacks the cipher for %s, which %s uses." SEE_LOG "\n"
		    "`strongbox export` can read the volume all the same.",
		    *names ? names : "a crypt", volume->drive.path);
}

int refusal_explain(const struct target *target, const struct mapper_refusal *refusal)
{
	const char *path = target->volume->drive.path;

	switch (refusal->error) {
	case SBX_EROLLBACK:
		return explain_rollback(target);
	case SBX_ECOUNTER:
		return explain_counter(target, refusal->at_resume);
	case SBX_EWRONGKEY:
		return fail(STATUS_DENIED, "The module has rejected the key for %s.", path);
	case ENOKEY:
		return fail(STATUS_DENIED, "The module cannot find a key in the keyring." SEE_LOG);
	case SBX_ENOVOLUME:
		return fail(STATUS_DEVICE,
			    "The module finds no volume on %s, or its sectors are larger than the flakes.",
			    path);
	case SBX_EINUSE:
		return fail(STATUS_BUSY, "The volume on %s, or a clone of it, is open already.",
			    path);
	case SBX_ETRUNCATED:
		return fail(STATUS_DAMAGED, "%s is truncated, or has no space left." SEE_LOG, path);
	case SBX_EDAMAGED:
		return fail(STATUS_DAMAGED, "%s is damaged." SEE_LOG, path);
	case SBX_ETOONEW:
		return fail(STATUS_TOO_NEW,
			    "%s uses a feature or crypt that is too new for this module." SEE_LOG,
			    path);
	case SBX_ENOCRYPT:
		return explain_missing_cipher(target);
	}
	if (!mapper_has_target(TARGET))
		return fail(STATUS_USAGE,
			    "This kernel has no strongbox target. Try `modprobe dm-strongbox`.");
	return fail_errno(refusal->error, "The module has refused %s (see dmesg)", path);
}
