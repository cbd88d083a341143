// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "strongboxtab.h"

#define DEFAULT_PATH	"/etc/strongboxtab"
#define BYTE_ORDER_MARK	"\xef\xbb\xbf"
#define BLANKS		" \t\r\n"

enum { NAME, DEVICE, KEY_FILE, OPTIONS, FIELDS };

struct entry {
	char *field[FIELDS];	/* none for a blank line or a comment */
	bool has_counter;
	struct counter_spec counter;
};

enum match { NO_MATCH, BY_DRIVE, BY_NAME };

static char *after(char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static int parse_line(struct entry *entry, char *line)
{
	char *word, *rest, *options;
	int count = 0, status = 0;

	*entry = (struct entry){};
	for (word = strtok_r(line, BLANKS, &rest); word && *word != '#';
	     word = strtok_r(NULL, BLANKS, &rest)) {
		if (count == FIELDS)
			return fail(STATUS_USAGE, "An entry has at most %d fields.", FIELDS);
		entry->field[count++] = word;
	}
	if (count == 1)
		return fail(STATUS_USAGE, "An entry needs a name and a device.");
	for (options = entry->field[OPTIONS]; options && !status;) {
		word = after(strsep(&options, ","), "counter=");
		if (word) {
			entry->has_counter = true;
			status = counter_parse(&entry->counter, word);
		}
	}
	return status;
}

static bool names_drive(char *device, const struct volume *volume)
{
	const char *label = (const char *)volume->super.label;
	char uuid[UUID_TEXT];

	if (after(device, "UUID="))
		return !strcasecmp(after(device, "UUID="), volume_uuid(volume, uuid));
	if (after(device, "LABEL="))
		return !strncmp(after(device, "LABEL="), label, sizeof(volume->super.label));
	return drive_is(&volume->drive, device);
}

static enum match match(const struct entry *entry, const struct volume *volume, const char *name)
{
	if (!entry->has_counter)
		return NO_MATCH;
	if (name && !strcmp(entry->field[NAME], name))
		return BY_NAME;
	return names_drive(entry->field[DEVICE], volume) ? BY_DRIVE : NO_MATCH;
}

int strongboxtab_counter(const struct volume *volume, const char *name, struct counter_spec *spec,
			 bool *found)
{
	const char *path = secure_getenv("STRONGBOXTAB") ?: DEFAULT_PATH;
	FILE *file = fopen(path, "re");
	enum match best = NO_MATCH;
	unsigned int number = 0;
	struct entry entry;
	char *line = NULL;
	size_t room = 0;
	int status = 0;

	*found = false;
	if (!file)
		return errno == ENOENT ? 0 : fail_errno(errno, "Cannot open %s", path);
	while (!status && getline(&line, &room, file) >= 0) {
		number++;
		status = parse_line(&entry, after(line, BYTE_ORDER_MARK) ?: line);
		if (status) {
			complain("That is line %u of %s.", number, path);
		} else if (match(&entry, volume, name) > best) {
			best = match(&entry, volume, name);
			*spec = entry.counter;
		}
	}
	if (!status && ferror(file))
		status = fail_errno(errno, "Cannot read %s", path);
	free(line);
	fclose(file);
	*found = best != NO_MATCH;
	return status;
}
