// SPDX-License-Identifier: GPL-2.0
/* strongbox status. Fields that a later module adds are shown too. */
#include <string.h>

#include "cli/output.h"
#include "cli/verbs.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/mapping/fault.h"
#include "core/mapping/job.h"
#include "core/volume/loop.h"

static void add_table(struct json_object *record, const struct mapping *mapping)
{
	char path[PATH_MAX], image[PATH_MAX], options[DEVMAPPER_LINE], *rest = options, *word;
	bool found = !failed(mapping_drive_path(mapping, path));
	struct json_object *list;

	facts_text(record, "device", found ? path : mapping->drive);
	if (loop_backing_file(block_device_number(mapping->drive), image))
		facts_text(record, "image", image);
	facts_number(record, "offset", mapping->offset);
	facts_number(record, "sectors", mapping->status.sectors);
	facts_text(record, "counter_spec", mapping->counter);
	list = facts_add(record, "options", facts_list());
	snprintf(options, sizeof(options), "%s", mapping->options);
	while ((word = strsep(&rest, " ")) && *word)
		facts_append_text(list, word);
}

static void add_value(struct json_object *record, const char *name, const char *value)
{
	uint64_t number;

	if (value && parse_number(value, &number))
		facts_number(record, name, number);
	else
		facts_text(record, name, value && strcmp(value, "-") ? value : NULL);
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
		record = facts_append(list, facts_record());
		add_value(record, "side", strsep(&side, ":"));
		add_value(record, "crypt", strsep(&side, ":"));
		add_value(record, "state", strsep(&side, ":"));
	}
}

static void add_progress(struct json_object *record, const struct mapping *mapping)
{
	uint64_t done, total;

	job_progress(mapping, &done, &total);
	facts_number(record, "done", done);
	facts_number(record, "total", total);
}

static void add_fault(struct json_object *record, const struct mapping *mapping, const char *value)
{
	char text[FAULT_TEXT];

	add_value(record, "fault", value);
	facts_text(record, "fault_cause", fault_cause(mapping, text));
}

static void add_fields(struct json_object *record, const struct mapping *mapping, char *fields)
{
	char *value, *name;

	while ((value = strsep(&fields, " "))) {
		name = strsep(&value, "=");
		if (!strcmp(name, "flakes"))
			add_counts(facts_add(record, name, facts_record()), value);
		else if (!strcmp(name, "sides"))
			add_sides(facts_add(record, name, facts_list()), value);
		else if (!strcmp(name, "progress"))
			add_progress(facts_add(record, name, facts_record()), mapping);
		else if (!strcmp(name, "fault"))
			add_fault(record, mapping, value);
		else if (value)
			add_value(record, name, value);
	}
}

static struct error *run_status(char **operands)
{
	char line[DEVMAPPER_LINE], *fields = line;
	struct json_object *record;
	struct mapping mapping;
	struct error *err = mapping_find(&mapping, operands[0]);

	if (err)
		return err;
	strcpy(line, mapping.status.line);
	record = facts_record();
	facts_text(record, "name", mapping.name);
	facts_text(record, "state", strsep(&fields, " "));
	facts_flag(record, "suspended", mapping.status.suspended);
	facts_flag(record, "in_use", mapping.status.users);
	add_table(record, &mapping);
	add_fields(record, &mapping, fields);
	output_print(record);
	json_object_put(record);
	return NULL;
}

const struct verb verb_status = {
	.name = "status",
	.operands = "NAME",
	.least = 1,
	.most = 1,
	.summary = "describe an open volume",
	.options = OPTIONS(OPT_JSON),
	.run = run_status,
};
