// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <string.h>

#include "core/base/crypt.h"
#include "core/base/interrupt.h"
#include "core/base/lines.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "core/switching/switching.h"
#include "power/power.h"

enum { NAME, BATTERY_CRYPT, MAINS_CRYPT, THEN };

static bool supply_says(const char *supplies, const char *supply, const char *attribute,
			const char *value)
{
	char text[32];

	return sysfs_read(text, sizeof(text), "%s/%s/%s", supplies, supply, attribute) &&
	       !strcmp(text, value);
}

/* Any doubt counts as mains, whose crypt is the stronger one. */
static bool is_on_battery(const char *supplies)
{
	bool has_battery = false, some_offline = false, some_online = false;
	DIR *directory = opendir(supplies);
	struct dirent *entry;

	if (!directory)
		return false;
	while ((entry = readdir(directory))) {
		const char *name = entry->d_name;

		/* A mouse's battery says nothing about ours. */
		if (name[0] == '.' || supply_says(supplies, name, "scope", "Device"))
			continue;
		if (supply_says(supplies, name, "type", "Battery"))
			has_battery |= !supply_says(supplies, name, "present", "0");
		else if (supply_says(supplies, name, "online", "0"))
			some_offline = true;
		else
			some_online = true;
	}
	closedir(directory);
	return has_battery && some_offline && !some_online;
}

static struct error *parse_words(struct line *line)
{
	const char *name = line->word[NAME], *then = line->word[THEN];
	struct error *err;
	unsigned int i;

	if (line->flaw)
		return fail(STATUS_USAGE, "%s", line->flaw);
	for (i = 0; i < LINE_WORDS && line->word[i]; i++) {
		err = line_unescape(line->word[i]);
		if (err)
			return err;
		if (i != NAME)
			lower_case(line->word[i], SIZE_MAX);
	}
	if (!line->word[MAINS_CRYPT] || line->count > LINE_WORDS ||
	    (then && strcmp(then, "converge") && !switch_is_forward_mode(then)))
		return fail(STATUS_USAGE,
			    "expected NAME BATTERY-CRYPT MAINS-CRYPT [off|write|read|reread|converge]");
	err = mapping_name(&name);
	if (err)
		return err;
	line->word[NAME] = (char *)name;
	err = check_crypt(line->word[BATTERY_CRYPT]);
	if (err)
		return err;
	return check_crypt(line->word[MAINS_CRYPT]);
}

/* The lines before @line have been parsed, and the bad ones have no words. */
static struct error *parse_line(const struct line *lines, struct line *line)
{
	struct error *err = parse_words(line);

	for (; !err && lines != line; lines = lines->next) {
		if (lines->count && !strcmp(lines->word[NAME], line->word[NAME]))
			err = fail(STATUS_USAGE, "The name %s is taken by line %u.",
				   line->word[NAME], lines->number);
	}
	if (err)
		line->count = 0;
	return err;
}

static struct error *report_at(const struct power_request *request, const struct line *line,
			       struct error *err)
{
	struct error *located;

	if (!err)
		return NULL;
	located = fail(err->status, "%s:%u: %s", request->config, line->number, err->message);
	error_free(err);
	return error_report(located);
}

static struct switch_request change_for(const struct line *line, bool on_battery)
{
	const char *then = line->word[THEN] ?: "write";
	struct switch_request change = { .name = line->word[NAME] };

	if (on_battery) {
		change.crypt = line->word[BATTERY_CRYPT];
		change.forward = "off";
		/* A sweep that went on would move everything to the battery's crypt. */
		change.stop_converge = true;
	} else {
		change.crypt = line->word[MAINS_CRYPT];
		change.start_converge = !strcmp(then, "converge");
		change.forward = change.start_converge ? "write" : then;
	}
	return change;
}

static struct error *refuse_other_case(const char *name, dev_t number, void *wanted)
{
	struct mapping mapping = { .name = name };

	(void)number;
	if (strcasecmp(name, wanted) || failed(mapping_refresh(&mapping)))
		return NULL;
	return fail(STATUS_USAGE, "%s is not open, but %s is: letter case counts in a name.",
		    (char *)wanted, name);
}

static struct error *check_volume(const struct switch_request *change, bool *is_due)
{
	struct mapping mapping = { .name = change->name };
	struct error *err = devmapper_status(mapping.name, &mapping.status);

	if (err)
		return err;
	/* One that is not open is no error: udev starts this again when it opens. */
	if (!mapping.status.exists)
		return devmapper_each(refuse_other_case, (void *)mapping.name);
	err = mapping_refresh(&mapping);
	*is_due = !err && mapping_is(&mapping, "rw") &&
		  !(mapping_field_is(&mapping, "crypt", change->crypt) &&
		    mapping_field_is(&mapping, "forward", change->forward));
	return err;
}

static struct error *apply_line(const struct power_request *request, const struct line *line,
				bool on_battery)
{
	const struct switch_request change = change_for(line, on_battery);
	bool is_due = false;
	struct error *err = check_volume(&change, &is_due);

	if (!is_due)
		return err;
	err = switch_crypt(&change);
	turn_end();
	if (!err)
		request->switched(on_battery ? "battery" : "mains", change.name, change.crypt);
	return err;
}

struct error *power_apply(const struct power_request *request)
{
	bool on_battery = is_on_battery(request->supplies);
	struct line *lines, *line;
	struct error *first = error_report(lines_read(request->config, COMMENTS_ANYWHERE, &lines));

	for (line = lines; line; line = line->next)
		first = error_join(first, report_at(request, line, parse_line(lines, line)));
	for (line = lines; line && !request->only_check; line = line->next) {
		if (!line->count)
			continue;
		first = error_join(first,
				   report_at(request, line, apply_line(request, line, on_battery)));
		interrupt_allow();
	}
	lines_free(lines);
	return first;
}
