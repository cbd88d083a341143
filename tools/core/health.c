// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/health.h"
#include "core/mapping/fault.h"

static const struct {
	const char *name;
	enum status status;
} kinds[] = {
	[HEALTH_OK] = { "ok", STATUS_OK },
	[HEALTH_READ_ONLY] = { "read_only", STATUS_READ_ONLY },
	[HEALTH_SUSPENDED] = { "suspended", STATUS_BUSY },
	[HEALTH_DRIVE] = { "drive_failing", STATUS_DRIVE_FAILING },
	[HEALTH_COUNTER] = { "counter_failing", STATUS_COUNTER },
	[HEALTH_DAMAGED] = { "damaged", STATUS_DAMAGED },
	[HEALTH_TAMPERED] = { "tampered", STATUS_DAMAGED },
};

const char *health_name(enum health health)
{
	return kinds[health].name;
}

enum status health_status(enum health health)
{
	return kinds[health].status;
}

struct verdict {
	const struct mapping *mapping;
	struct json_object *findings;
	enum health worst;
};

PRINTF(3) static void find(struct verdict *verdict, enum health health, const char *format, ...)
{
	char text[FAULT_TEXT + 64];
	struct json_object *record;
	va_list args;

	if (health > verdict->worst)
		verdict->worst = health;
	if (!verdict->findings)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	record = facts_append(verdict->findings, facts_record());
	facts_text(record, "kind", health == HEALTH_OK ? "note" : health_name(health));
	facts_text(record, "text", text);
}

static void judge_data(struct verdict *verdict)
{
	const struct mapping *mapping = verdict->mapping;
	uint64_t forged = mapping_number(mapping, "auth_failures");
	uint64_t errors = mapping_number(mapping, "integrity_errors");

	if (forged)
		find(verdict, HEALTH_TAMPERED,
		     "Authentication has failed %" PRIu64
		     " time(s): someone has changed the drive, or it returns wrong data.", forged);
	if (errors)
		find(verdict, HEALTH_DAMAGED,
		     "A flake was found changed or lost %" PRIu64 " time(s), last at sector %" PRIu64 ".",
		     errors, mapping_number(mapping, "last_bad_sector"));
}

static void judge_counter(struct verdict *verdict)
{
	const struct mapping *mapping = verdict->mapping;
	const char *effect = "";

	if (mapping_field_is(mapping, "flushes", "waiting"))
		effect = " Flushes wait for it.";
	else if (mapping_field_is(mapping, "flushes", "failing"))
		effect = " Flushes fail until it is back.";
	if (mapping_field_is(mapping, "reason", "unsealed"))
		find(verdict, HEALTH_COUNTER, "It takes no writes until its counter has sealed it.");
	else if (mapping_field_is(mapping, "counter_state", "failing"))
		find(verdict, HEALTH_COUNTER,
		     "Its counter fails, and the last %" PRIu64 " seconds are not sealed.%s",
		     mapping_number(mapping, "unsealed"), effect);

	if (mapping_field_is(mapping, "counter_warning", "worn_out"))
		find(verdict, HEALTH_COUNTER, "Its counter is worn out.");
	else if (mapping_field_is(mapping, "counter_warning", "wearing_out"))
		find(verdict, HEALTH_COUNTER, "Its counter is wearing out.");
	else if (mapping_field_is(mapping, "counter_warning", "rate_limited"))
		find(verdict, HEALTH_OK, "Its TPM makes seals wait.");
}

static void judge_drive(struct verdict *verdict)
{
	const struct mapping *mapping = verdict->mapping;
	uint64_t lost = mapping_number(mapping, "lost_flakes");
	uint64_t copies = mapping_number(mapping, "bad_copies");
	char text[FAULT_TEXT];
	const char *cause = fault_cause(mapping, text);

	if (cause)
		find(verdict, HEALTH_DRIVE, "Writes fail: %s.", cause);
	else if (mapping_field_is(mapping, "counter_state", "ok") &&
		 !mapping_field_is(mapping, "flushes", "ok"))
		find(verdict, HEALTH_DRIVE, "A seal is %" PRIu64 " seconds overdue, and waits for its drive.",
		     mapping_number(mapping, "overdue"));
	if (lost)
		find(verdict, HEALTH_DRIVE,
		     "Its drive has lost the unflushed writes to %" PRIu64 " flake(s).", lost);
	if (copies)
		find(verdict, HEALTH_OK,
		     "One copy of a block was bad %" PRIu64 " time(s), and the other has served.",
		     copies);
}

static void judge_state(struct verdict *verdict)
{
	const struct mapping *mapping = verdict->mapping;

	if (mapping_is(mapping, "locked"))
		find(verdict, HEALTH_SUSPENDED, "It is suspended, and its keys are wiped.");
	else if (mapping->status.suspended)
		find(verdict, HEALTH_SUSPENDED, "It is suspended.");
	if (mapping_field_is(mapping, "reason", "table"))
		find(verdict, HEALTH_READ_ONLY, "It was opened read-only.");
	if (mapping_field_is(mapping, "last_close", "unclean"))
		find(verdict, HEALTH_OK, "Before this open, it was not closed cleanly.");
}

enum health health_judge(const struct mapping *mapping, struct json_object *findings)
{
	struct verdict verdict = { .mapping = mapping, .findings = findings };

	judge_data(&verdict);
	judge_counter(&verdict);
	judge_drive(&verdict);
	judge_state(&verdict);
	return verdict.worst;
}

/* False for another target, and for a volume that has been closed meanwhile. */
static bool may_be_volume(const char *name)
{
	struct devmapper_device device;

	return failed(devmapper_status(name, &device)) ||
	       (device.targets == 1 && !strcmp(device.type, TARGET));
}

struct tour {
	visit_volume_fn *visit;
	void *context;
	struct error *errors;
};

static struct error *visit_device(const char *name, dev_t number, void *data)
{
	struct tour *tour = data;
	struct mapping mapping;
	struct error *err = mapping_find(&mapping, name);

	(void)number;
	if (!err)
		tour->visit(&mapping, tour->context);
	else if (may_be_volume(name))
		tour->errors = error_join(tour->errors, err);
	else
		error_free(err);
	return NULL;
}

struct error *each_open_volume(visit_volume_fn *visit, void *context)
{
	struct tour tour = { .visit = visit, .context = context };
	struct error *err = devmapper_each(visit_device, &tour);

	return error_join(err, tour.errors);
}
