// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/advice.h"
#include "core/base/text.h"
#include "core/counter/vacancy.h"
#include "core/mapping/fault.h"
#include "core/mapping/mapping.h"
#include "core/mapping/refusal.h"
#include "core/system/holder.h"
#include "core/volume/state.h"
#include "metadata/disk/refusal.h"

#define SEE_LOG " The kernel's log (dmesg) says more."

/* The module's answer to the message `refusal`. */
struct reason_given {
	bool answered;
	enum sbx_cause cause;
	uint64_t version, counter;
	char crypt[32];
	char detail[256];	/* what the counter said, as a line; or empty */
};

static void ask_module(const char *name, struct reason_given *given)
{
	char *reply, *detail, word[32];
	enum sbx_cause cause;

	if (devmapper_message(name, "refusal", &reply))
		return;
	given->answered = true;
	if (sscanf(reply, "%31s version=%" SCNu64 " counter=%" SCNu64 " crypt=%31s", word,
		   &given->version, &given->counter, given->crypt) == 4) {
		for (cause = 0; cause < SBX_CAUSES; cause++) {
			if (!strcmp(word, sbx_cause_name(cause)))
				given->cause = cause;
		}
	}
	detail = strchr(reply, '\n');
	if (detail && detail[1])
		snprintf(given->detail, sizeof(given->detail), "%.250s.\n", detail + 1);
	free(reply);
}

/* The counter as the user gave it, which an advised command needs again. Else NULL. */
static const char *given_counter(const struct table *table, char text[SBX_COUNTER_TEXT])
{
	return table->settings->has_counter ? counter_text(&table->counter, text) : NULL;
}

struct error *refusal_advise_closing(struct error *err, const char *name)
{
	return advise(err, "To close it first", "strongbox close %s", name);
}

/* A suspended volume still has its drive and its name. */
static struct error *make_way(struct error *err, const struct table *table)
{
	if (!table->is_live)
		return err;
	return refusal_advise_closing(error_add(err, "If it cannot run again, unmount it, and go on:"),
				      table->name);
}

struct error *refusal_advise_reading(struct error *err, const struct table *table)
{
	return advise(err, "To read it as it is", "strongbox open %s %s --ignore-counter",
		      table->volume->drive.path, table->name ?: "rescued");
}

struct error *refusal_advise_rebind(struct error *err, const struct table *table, const char *spec,
				    const char *former)
{
	char text[SBX_COUNTER_TEXT];

	advise(make_way(err, table), "To bind the volume anew",
	       "strongbox recover %s --rebind %s --counter %s", table->volume->drive.path,
	       vacancy_near(spec, table->commit.binding.id, &table->settings->access, text), former);
	return refusal_advise_reading(err, table);
}

struct error *refusal_advise_rollback(struct error *err, const struct table *table)
{
	char counter[SBX_COUNTER_TEXT];

	return advise(make_way(err, table), "To accept the old state",
		      "strongbox recover %s --accept-rollback --counter %s",
		      table->volume->drive.path, given_counter(table, counter));
}

struct error *refusal_advise_ways_back(struct error *err, const struct table *table)
{
	char counter[SBX_COUNTER_TEXT];

	return advise(refusal_advise_rollback(err, table), "To copy that state out",
		      "strongbox export %s rescued.img --accept-rollback --counter %s",
		      table->volume->drive.path, given_counter(table, counter));
}

/* A rebind gives up the check for rollback, so a fault that may pass must not lead to one. */
static struct error *advise_patience(struct error *err, const struct table *table)
{
	error_add(err, "That may pass, so try again." SEE_LOG);
	return error_add(refusal_advise_reading(make_way(err, table), table),
			 "If the counter never comes back, see `recover` in strongbox(8).");
}

struct error *refusal_other_counter(const struct table *table)
{
	char named[SBX_COUNTER_TEXT], own[ESCAPED_SIZE(SBX_COUNTER_TEXT)];
	struct error *err;

	print_escaped(own, table->commit.counter_text, SBX_COUNTER_TEXT);
	err = fail(STATUS_COUNTER,
		   "%s is bound to the counter %s, not to %s.\n"
		   "Unless you named the wrong one, it is an image from before a rebind or reformat.",
		   table->volume->drive.path, own, counter_text(&table->counter, named));
	return refusal_advise_rebind(err, table, named, own);
}

struct error *refusal_counter_behind(const struct table *table, uint64_t version, uint64_t value)
{
	char named[SBX_COUNTER_TEXT];
	struct error *err;

	err = fail(STATUS_COUNTER,
		   "The counter %s was reset, or restored from a copy: it is at %" PRIu64 ",\n"
		   "behind the volume's version %" PRIu64 ".",
		   counter_text(&table->counter, named), value, version);
	return refusal_advise_rebind(err, table, named, given_counter(table, named));
}

/* A drive that has changed under a suspended volume comes with no numbers. */
static struct error *explain_rollback(const struct table *table, const struct reason_given *given)
{
	uint64_t version = le64toh(table->commit.version);
	const char *path = table->volume->drive.path;
	char counter[48] = "ahead";
	struct error *err;

	if (given->cause == SBX_CAUSE_ROLLBACK) {
		version = given->version;
		snprintf(counter, sizeof(counter), "at %" PRIu64, given->counter);
	}
	err = fail(STATUS_ROLLBACK,
		   "%s has been rolled back: it is at version %" PRIu64 ", but its counter is %s.\n"
		   "If you did not restore a backup, someone has put an old copy in its place,\n"
		   "or the drive has lost writes that it had acknowledged.", path, version, counter);
	return refusal_advise_reading(refusal_advise_rollback(err, table), table);
}

static struct error *explain_hidden(const struct table *table)
{
	const char *path = table->volume->drive.path;
	char counter[SBX_COUNTER_TEXT];
	struct error *err;

	err = fail(STATUS_DAMAGED,
		   "A block of %s cannot be read, and may hold its newest commit.\n"
		   "If that fault may pass, try again. --readonly still opens the volume.", path);
	return advise(make_way(err, table), "To go on without it",
		      "strongbox recover %s --accept-rollback --counter %s", path,
		      given_counter(table, counter));
}

static struct error *explain_gone(const struct table *table, const char *named, const char *detail)
{
	enum sbx_counter_kind kind = table->counter.kind;
	struct error *err;

	err = fail(STATUS_COUNTER,
		   "%sThe volume's counter is gone from %s: it was cleared or replaced,\n"
		   "or this is not the machine that it was made on.", detail, named);
	/* Another volume may hold that place by now, so leave the choice of one open. */
	return refusal_advise_rebind(error_set_cause(err, CAUSE_COUNTER_GONE), table,
			     kind == SBX_COUNTER_DEV ? named : sbx_counter_kind_name(kind),
			     table->settings->has_counter ? named : NULL);
}

static struct error *explain_counter(const struct table *table, const struct reason_given *given,
				     bool at_resume)
{
	char named[SBX_COUNTER_TEXT];
	struct error *err;

	counter_text(&table->counter, named);
	if (!at_resume) {
		err = fail(STATUS_COUNTER,
			   "The counter %s is not on this machine, or this kernel cannot reach it.",
			   named);
		return advise_patience(err, table);
	}
	/* The commit is still the old counter's, and the new one was there a moment ago. */
	if (strstr(table->options, " rebind:"))
		return fail(STATUS_COUNTER, "The module cannot use the new counter %s now." SEE_LOG,
			    named);
	if (!given->answered)
		return fail(STATUS_COUNTER, "The module cannot use the counter %s." SEE_LOG, named);

	switch (given->cause) {
	case SBX_CAUSE_COUNTER_BEHIND:
		return refusal_counter_behind(table, given->version, given->counter);
	case SBX_CAUSE_COUNTER_GONE:
		return explain_gone(table, named, given->detail);
	case SBX_CAUSE_COUNTER_WORN_OUT:
		return fail(STATUS_COUNTER,
			    "The counter %s is worn out: it takes no more writes.\n"
			    "--readonly still opens the volume. To write again, choose a counter on other\n"
			    "hardware, and give it to recover's --rebind.", named);
	case SBX_CAUSE_COUNTER_UNREADABLE:
		err = fail(STATUS_COUNTER, "%sThe counter %s cannot be read now.", given->detail,
			   named);
		return advise_patience(err, table);
	default:
		err = fail(STATUS_COUNTER,
			   "The module could not use the counter %s, although that is in place.",
			   named);
		if (!table->readonly)
			error_add(err,
				  "While it takes no writes, --readonly still opens the volume.");
		return advise_patience(err, table);
	}
}

struct error *refusal_no_module(void)
{
	return advise(fail(STATUS_USAGE, "The module is not loaded: this kernel has no strongbox target."),
		      "To load the module", "modprobe dm-strongbox");
}

struct twin {
	const char *own_name;
	char uuid[NAME_SIZE];
};

static struct error *blame_twin(const char *name, dev_t number, void *data)
{
	struct devmapper_device device;
	const struct twin *twin = data;

	(void)number;
	if (!strcmp(name, twin->own_name) || failed(devmapper_status(name, &device)) ||
	    strncmp(device.uuid, twin->uuid, strlen(twin->uuid)))
		return NULL;
	return fail(STATUS_BUSY, "Its name is %s.", name);
}

/* The module has one errno for a drive that is held and a clone that is open. */
static struct error *explain_in_use(const struct table *table, const char *name, bool at_resume)
{
	const struct drive *drive = &table->volume->drive;
	struct twin twin = { .own_name = name };
	struct error *named;

	table_uuid_start(table, twin.uuid);
	named = devmapper_each(blame_twin, &twin);
	if (!named && !at_resume && !drive_is_image(drive) && drive_is_claimed(drive))
		return holder_blame(drive->path, &drive->stat);
	return error_join(fail(STATUS_BUSY, "The volume on %s, or a clone of it, is open already%s",
			       drive->path, named ? "." : "." SEE_LOG),
			  named);
}

static struct error *explain_failing_drive(const struct table *table, const char *name, int error)
{
	const struct drive *drive = &table->volume->drive;
	struct mapping mapping = { .name = name };

	if (error == ENOSPC ||
	    (!failed(mapping_refresh(&mapping)) && mapping_field_is(&mapping, "fault", "no_space")) ||
	    (!table->readonly && drive_is_image(drive) && fault_is_full(drive->path)))
		return fail(STATUS_USAGE,
			    "%s has no space left to write in. --readonly still opens the volume.",
			    drive->path);
	return fail_errno(error, "The module cannot read or write %s (see dmesg)", drive->path);
}

/* That errno is also the one of a drive that is full. */
static struct error *explain_truncation(const struct table *table, const char *name)
{
	struct sbx_disk_state state;
	struct error *err;

	if (!table->volume->keys)
		return fail(STATUS_DAMAGED, "%s is truncated." SEE_LOG, table->volume->drive.path);
	err = state_read(table->volume, &table->commit, &state);
	return err ?: explain_failing_drive(table, name, ENOSPC);
}

static struct error *explain_missing_crypt(const struct table *table,
					   const struct reason_given *given)
{
	const char *path = table->volume->drive.path;
	char counter[SBX_COUNTER_TEXT];
	struct error *err;

	err = fail(STATUS_USAGE, "This kernel lacks the cipher for %s, which %s uses." SEE_LOG,
		   given->cause == SBX_CAUSE_MISSING_CRYPT ? given->crypt : "a crypt", path);
	return advise(make_way(err, table), "To copy the data out",
		      "strongbox export %s rescued.img --counter %s", path,
		      given_counter(table, counter));
}

struct error *refusal_explain(const struct table *table, const char *name,
			      const struct devmapper_refusal *refusal)
{
	const char *path = table->volume->drive.path;
	struct reason_given given = {};

	if (refusal->at_resume)
		ask_module(name, &given);
	if (given.cause == SBX_CAUSE_HIDDEN_COMMIT)
		return explain_hidden(table);
	switch (refusal->error) {
	case SBX_EROLLBACK:
		return explain_rollback(table, &given);
	case SBX_ECOUNTER:
		return explain_counter(table, &given, refusal->at_resume);
	case SBX_EWRONGKEY:
		return error_set_cause(fail(STATUS_DENIED,
					    "The module has rejected the key for %s.", path),
				       CAUSE_WRONG_KEY);
	case ENOKEY:
		return fail(STATUS_DENIED, "The module cannot find a key in the keyring." SEE_LOG);
	case SBX_ENOVOLUME:
		return fail(STATUS_USAGE,
			    "The module finds no volume on %s, or its sectors are larger than the flakes.",
			    path);
	case SBX_EINUSE:
		return explain_in_use(table, name, refusal->at_resume);
	case SBX_ETRUNCATED:
		return explain_truncation(table, name);
	case EIO:
		return explain_failing_drive(table, name, EIO);
	case SBX_EDAMAGED:
		return error_set_cause(fail(STATUS_DAMAGED, "%s is damaged." SEE_LOG, path),
				       CAUSE_BAD_METADATA);
	case SBX_ETOONEW:
		return fail(STATUS_TOO_NEW,
			    "%s uses a feature or crypt that is too new for this module." SEE_LOG,
			    path);
	case SBX_ENOCRYPT:
		return explain_missing_crypt(table, &given);
	}
	if (!devmapper_has_target(TARGET))
		return refusal_no_module();
	return fail_errno(refusal->error, "The module has refused %s (see dmesg)", path);
}
