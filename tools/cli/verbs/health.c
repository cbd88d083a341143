// SPDX-License-Identifier: GPL-2.0
/* strongbox list and health. */
#include "cli/output.h"
#include "cli/verbs.h"
#include "core/health.h"

static void add_row(const struct mapping *mapping, void *volumes)
{
	struct json_object *record = facts_append(volumes, facts_record());
	const char *state = mapping_is(mapping, "rw") ? "rw" : "ro";
	char path[PATH_MAX];

	facts_text(record, "name", mapping->name);
	facts_text(record, "state", mapping_is(mapping, "locked") ? "locked" : state);
	facts_text(record, "health", health_name(health_judge(mapping, NULL)));
	facts_number(record, "sectors", mapping->status.sectors);
	facts_text(record, "device",
		   failed(mapping_drive_path(mapping, path)) ? mapping->drive : path);
	facts_text(record, "counter_spec", mapping->counter);
}

static struct error *run_list(char **operands)
{
	struct json_object *record = facts_record();
	struct json_object *volumes = facts_add(record, "volumes", facts_list());
	struct error *err = each_open_volume(add_row, volumes);

	(void)operands;
	if (!err || json_object_array_length(volumes))
		output_table(record, volumes);
	json_object_put(record);
	return err;
}

struct report {
	struct json_object *volumes;
	enum health worst;
};

static void add_verdict(const struct mapping *mapping, void *context)
{
	struct json_object *record = facts_record(), *findings = facts_list();
	enum health health = health_judge(mapping, findings);
	struct report *report = context;

	facts_text(record, "name", mapping->name);
	facts_text(record, "health", health_name(health));
	facts_add(record, "findings", findings);
	facts_append(report->volumes, record);
	if (health > report->worst)
		report->worst = health;
}

static void print_verdicts(struct json_object *volumes)
{
	size_t i, j;

	for (i = 0; i < json_object_array_length(volumes); i++) {
		struct json_object *volume = json_object_array_get_idx(volumes, i);
		struct json_object *findings = json_object_object_get(volume, "findings");

		printf("%s: %s\n", facts_get_text(volume, "name"), facts_get_text(volume, "health"));
		for (j = 0; j < json_object_array_length(findings); j++)
			printf("  %s\n", facts_get_text(json_object_array_get_idx(findings, j), "text"));
	}
}

static struct error *judge(struct report *report, const char *name)
{
	struct mapping mapping;
	struct error *err;

	if (!name)
		return each_open_volume(add_verdict, report);
	err = mapping_find(&mapping, name);
	if (!err)
		add_verdict(&mapping, report);
	return err;
}

static struct error *run_health(char **operands)
{
	struct json_object *record = facts_record();
	struct report report = { .volumes = facts_list() };
	struct error *err = judge(&report, operands[0]);

	/* Good health is claimed only if every volume has answered. */
	facts_text(record, "health", err && !report.worst ? NULL : health_name(report.worst));
	facts_add(record, "volumes", report.volumes);
	if (!option(OPT_JSON))
		print_verdicts(report.volumes);
	else if (!err || json_object_array_length(report.volumes))
		output_print(record);
	json_object_put(record);
	if (!report.worst)
		return err;
	return error_set_status(err ? err : fail(STATUS_USAGE, "%s", ""),
				health_status(report.worst));
}

const struct verb verb_list = {
	.name = "list",
	.operands = "",
	.summary = "list the open volumes",
	.options = OPTIONS(OPT_JSON),
	.run = run_list,
};

const struct verb verb_health = {
	.name = "health",
	.operands = "[NAME]",
	.most = 1,
	.summary = "say, also by exit code, whether open volumes are well",
	.options = OPTIONS(OPT_JSON),
	.run = run_health,
};
