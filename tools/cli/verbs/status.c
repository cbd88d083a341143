// SPDX-License-Identifier: GPL-2.0
/* strongbox status. Fields that a later module adds are shown too. */
#include <string.h>

#include "cli/output.h"
#include "cli/verbs.h"
#include "core/base/text.h"
#include "core/mapping/fault.h"
#include "core/mapping/job.h"
#include "core/volume/loop.h"

static void add_table(struct json_object *record, const struct mapping *mapping)
{
	char path[PATH_MAX], image[PATH_MAX], options[MAPPER_LINE], *rest = options, *word;
	bool muted = report_mute(true), found = !mapping_drive_path(mapping, path);
	struct json_object *list;

	report_mute(muted);
	output_text(record, "device", found ? path : mapping->drive);
	if (found && loop_backing_file(strrchr(path, '/') + 1, image))
		output_text(record, "image", image);
	output_number(record, "offset", mapping->offset);
	output_number(record, "sectors", mapping->status.sectors);
	output_text(record, "counter_spec", mapping->counter);
	list = output_add(record, "options", output_list());
	snprintf(options, sizeof(options), "%s", mapping->options);
	while ((word = strsep(&rest, " ")) && *word)
		output_append_text(list, word);
}

static void add_value(struct json_object *record, const char *name, const char *value)
{
	uint64_t number;

	if (value && parse_number(value, &number))
		output_number(record, name, number);
	else
		output_text(record, name, value && strcmp(value, "-") ? value : NULL);
}

/* As in chacha20:1000,chacha12:24 */
static void add_counts(struct json_object *record, char *counts)
{
	char *count, *name;

	while ((count = strsep(&counts, ","))) {
		name = strsep(&count, ":");
		if (count)
			add_value(record, name, count);
	}
}

/* As in 0:chacha20:live,1:chacha8:filling */
static void add_sides(struct json_object *list, char *sides)
{
	struct json_object *record;
	char *side;

	while ((side = strsep(&sides, ","))) {
		record = output_append(list, output_record());
		add_value(record, "side", strsep(&side, ":"));
		add_value(record, "crypt", strsep(&side, ":"));
		add_value(record, "state", strsep(&side, ":"));
	}
}

static void add_progress(struct json_object *record, const struct mapping *mapping)
{
	uint64_t done, total;

	job_progress(mapping, &done, &total);
	output_number(record, "done", done);
	output_number(record, "total", total);
}

static void add_fault(struct json_object *record, const struct mapping *mapping, const char *value)
{
	char text[FAULT_TEXT];

	add_value(record, "fault", value);
	output_text(record, "fault_cause", fault_cause(mapping, text));
}

static void add_fields(struct json_object *record, const struct mapping *mapping, char *fields)
{
	char *value, *name;

	while ((value = strsep(&fields, " "))) {
		name = strsep(&value, "=");
		if (!strcmp(name, "flakes"))
			add_counts(output_add(record, name, output_record()), value);
		else if (!strcmp(name, "sides"))
			add_sides(output_add(record, name, output_list()), value);
		else if (!strcmp(name, "progress"))
			add_progress(output_add(record, name, output_record()), mapping);
		else if (!strcmp(name, "fault"))
			add_fault(record, mapping, value);
		else if (value)
			add_value(record, name, value);
	}
}

static int run(char **operands)
{
	char line[MAPPER_LINE], *fields = line;
	struct json_object *record;
	struct mapping mapping;
	int status = mapping_find(&mapping, operands[0]);

	if (status)
		return status;
	strcpy(line, mapping.status.line);
	record = output_record();
	output_text(record, "name", mapping.name);
	output_text(record, "state", strsep(&fields, " "));
	output_flag(record, "suspended", mapping.status.suspended);
	output_flag(record, "in_use", mapping.status.users);
	add_table(record, &mapping);
	add_fields(record, &mapping, fields);
	output_print(record);
	json_object_put(record);
	return 0;
}

const struct verb verb_status = {
	.name = "status",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "describe an open volume",
	.options = OPTIONS(OPT_JSON),
	.run = run,
};
