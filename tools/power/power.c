// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <string.h>

#include "core/base/interrupt.h"
#include "core/base/lines.h"
#include "core/base/sysfs.h"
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

static struct error *parse_line(const struct line *line, bool on_battery,
				struct switch_request *change)
{
	const char *then = line->word[THEN] ?: "write";
	bool converge = !strcmp(then, "converge");

	if (line->flaw)
		return fail(STATUS_USAGE, "%s", line->flaw);
	if (!line->word[MAINS_CRYPT] || line->count > LINE_WORDS ||
	    (!converge && !switch_is_forward_mode(then)))
		return fail(STATUS_USAGE,
			    "expected NAME BATTERY-CRYPT MAINS-CRYPT [off|write|read|reread|converge]");

	change->name = line->word[NAME];
	if (on_battery) {
		change->crypt = line->word[BATTERY_CRYPT];
		change->forward = "off";
		/* A sweep that went on would move everything to the battery's crypt. */
		change->stop_converge = true;
	} else {
		change->crypt = line->word[MAINS_CRYPT];
		change->forward = converge ? "write" : then;
		change->start_converge = converge;
	}
	return line_unescape(line->word[NAME]);
}

static struct error *check_volume(const struct switch_request *change, bool *is_due)
{
	struct mapping mapping = { .name = change->name };
	struct error *err = mapping_name(&mapping.name);

	if (!err)
		err = mapping_refresh(&mapping);
	*is_due = !err && mapping_is(&mapping, "rw") &&
		  !(mapping_field_is(&mapping, "crypt", change->crypt) &&
		    mapping_field_is(&mapping, "forward", change->forward));
	/* One that is not open is no error: udev starts this again when it opens. */
	if (failed(err) && mapping.status.exists)
		return fail(STATUS_USAGE, "%s is not a StrongBox volume", change->name);
	return NULL;
}

static struct error *apply_line(const struct power_request *request, const struct line *line,
				bool on_battery)
{
	struct switch_request change = {};
	struct error *err, *located;
	bool is_due;

	err = parse_line(line, on_battery, &change);
	if (err)
		goto blame_line;
	err = check_volume(&change, &is_due);
	if (err)
		goto blame_line;
	if (!is_due)
		return NULL;
	err = switch_crypt(&change);
	turn_end();
	if (!err)
		request->switched(on_battery ? "battery" : "mains", change.name, change.crypt);
	return err;

blame_line:
	located = fail(err->status, "%s:%u: %s", request->config, line->number, err->message);
	error_free(err);
	return located;
}

struct error *power_apply(const struct power_request *request)
{
	bool on_battery = is_on_battery(request->supplies);
	struct line *lines, *line;
	struct error *first = error_report(lines_read(request->config, COMMENTS_ANYWHERE, &lines));

	for (line = lines; line; line = line->next) {
		first = error_join(first, error_report(apply_line(request, line, on_battery)));
		interrupt_allow();
	}
	lines_free(lines);
	return first;
}
