// SPDX-License-Identifier: GPL-2.0
#include <blkid.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uuid.h>

#include "cli/options.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/mapping/mapping.h"
#include "core/strongboxtab.h"

#define DEFAULT_PATH	"/etc/strongboxtab"
#define BYTE_ORDER_MARK	"\xef\xbb\xbf"
#define BLANKS		" \t\r\n"
#define MAX_SHOWN	64

enum { NAME, DEVICE, KEY_FILE, OPTIONS, FIELDS };

static bool is_at_most(const char *text, uint64_t most)
{
	uint64_t value;

	return parse_number(text, &value) && value <= most;
}

static bool is_wait(const char *text)
{
	return is_at_most(text, INT32_MAX);
}

static bool is_slot(const char *text)
{
	return is_at_most(text, KEYSLOTS_MAX - 1);
}

static bool is_tries(const char *text)
{
	return is_at_most(text, MAX_TRIES);
}

static bool is_size(const char *text)
{
	uint64_t bytes;

	return parse_size(text, &bytes);
}

static bool is_cache(const char *text)
{
	uint64_t bytes;

	return parse_size(text, &bytes) && bytes >= MIN_CACHE && bytes <= MAX_CACHE;
}

static bool is_rate(const char *text)
{
	uint64_t bytes;

	return parse_size(text, &bytes) && (!bytes || bytes >= MIN_RATE) && bytes <= MAX_RATE;
}

static bool is_seal(const char *text)
{
	return !strcmp(text, "flush") || is_at_most(text, MAX_SEAL_SECONDS);
}

static bool is_path(const char *text)
{
	return text[0] == '/';
}

static bool is_word(const char *text)
{
	return text[0];
}

static const struct {
	const char *name;
	bool (*is_value)(const char *text);	/* NULL for a flag */
	const char *value;
} options[TAB_OPTIONS] = {
	[TAB_BACKGROUND_RATE] = { "background-rate", is_rate, "a size from 1K to 1T, or 0" },
	[TAB_CACHE] = { "cache", is_cache, "a size from 16K to 16G" },
	[TAB_COUNTER] = { "counter", is_word, "a counter" },
	[TAB_CREDENTIAL] = { .name = "credential" },
	[TAB_DISCARD] = { .name = "discard" },
	[TAB_HEADLESS] = { .name = "headless" },
	[TAB_INITRAMFS] = { .name = "initramfs" },
	[TAB_KEYFILE_OFFSET] = { "keyfile-offset", is_size, "a size" },
	[TAB_KEYFILE_SIZE] = { "keyfile-size", is_size, "a size" },
	[TAB_KEY_SLOT] = { "key-slot", is_slot, "a number from 0 to 31" },
	[TAB_NETDEV] = { .name = "_netdev" },
	[TAB_NOAUTO] = { .name = "noauto" },
	[TAB_NOFAIL] = { .name = "nofail" },
	[TAB_READONLY] = { .name = "readonly" },
	[TAB_RPMB_KEY_FILE] = { "rpmb-key-file", is_path, "a full path" },
	[TAB_SEAL] = { "seal", is_seal, "flush, or 0 to 604800 seconds" },
	[TAB_TRIES] = { "tries", is_tries, "a number from 0 to 1000" },
	[TAB_VOLUME_KEY] = { .name = "volume-key" },
	[TAB_WAIT] = { "wait", is_wait, "a number of seconds" },
};

static char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : (char *)text + strlen(prefix);
}

/* As in fstab, a backslash and three octal digits stand for a byte. */
static int unescape(char *word)
{
	char shown[ESCAPED_SIZE(MAX_SHOWN)], *from = word, *to = word;

	while (*from) {
		if (*from != '\\') {
			*to++ = *from++;
			continue;
		}
		if (strspn(from + 1, "01234567") < 3 || from[1] > '3' || after(from, "\\000"))
			return fail(STATUS_USAGE,
				    "A backslash starts three octal digits, such as \\040 for a space.");
		*to++ = (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0');
		from += 4;
	}
	*to = '\0';
	if (!is_plain_text(word))
		return fail(STATUS_USAGE, "`%s` is not plain UTF-8 text.",
			    print_escaped(shown, word, MAX_SHOWN));
	return 0;
}

static int parse_option(struct tab_entry *entry, char *value)
{
	const char *name = strsep(&value, "=");
	int id = 0;

	while (id < TAB_OPTIONS && strcmp(name, options[id].name))
		id++;
	if (id == TAB_OPTIONS)
		return fail(STATUS_USAGE, "Unknown option `%s`. See strongboxtab(5).", name);
	if (entry->option[id])
		return fail(STATUS_USAGE, "The option %s is given twice.", name);
	if (value && !options[id].is_value)
		return fail(STATUS_USAGE, "The option %s takes no value.", name);
	if (options[id].is_value && !options[id].is_value(value ?: ""))
		return fail(STATUS_USAGE, "The option %s= takes %s.", name, options[id].value);
	entry->option[id] = value ?: "";
	return id == TAB_COUNTER ? counter_parse(&entry->counter, value) : 0;
}

static int parse_options(struct tab_entry *entry, char *list)
{
	static const enum tab_option of_key_file[] = {
		TAB_CREDENTIAL, TAB_HEADLESS, TAB_KEYFILE_OFFSET, TAB_KEYFILE_SIZE, TAB_VOLUME_KEY
	};
	int status = 0;
	char *word;
	size_t i;

	while (list && !status) {
		word = strsep(&list, ",");
		status = unescape(word) ?: parse_option(entry, word);
	}
	for (i = 0; !status && i < ARRAY_SIZE(of_key_file); i++) {
		if (entry->option[of_key_file[i]] && !entry->key_file)
			return fail(STATUS_USAGE, "The option %s needs a key file.",
				    options[of_key_file[i]].name);
	}
	if (!status && entry->option[TAB_VOLUME_KEY] &&
	    (entry->option[TAB_KEYFILE_OFFSET] || entry->option[TAB_KEYFILE_SIZE]))
		return fail(STATUS_USAGE, "The option volume-key takes the whole key file.");
	return status;
}

static int parse_device(char *device)
{
	char *value = after(device, "UUID=") ?: after(device, "LABEL=") ?:
		      after(device, "PARTUUID=") ?: after(device, "PARTLABEL=");
	size_t length = value ? strlen(value) : 0;
	uuid_t uuid;

	if (is_path(device))
		return 0;
	/* As blkid prints it. */
	if (length >= 2 && value[0] == '"' && value[length - 1] == '"') {
		length -= 2;
		memmove(value, value + 1, length);
		value[length] = '\0';
	}
	if (!length)
		return fail(STATUS_USAGE,
			    "A device is a full path, UUID=, LABEL=, PARTUUID= or PARTLABEL=.");
	if (!after(device, "UUID="))
		return 0;
	if (uuid_parse(value, uuid))
		return fail(STATUS_USAGE, "`%s` is not a UUID.", value);
	uuid_unparse_lower(uuid, value);
	return 0;
}

/* Leaves the name NULL for a blank line or a comment. */
static int parse_entry(struct tab_entry *entry)
{
	char *field[FIELDS] = {}, *word, *rest;
	int count = 0, status = 0;

	/* With such line ends, a comment at the top would hide every entry. */
	if (strchr(entry->words, '\r'))
		return fail(STATUS_USAGE, "A CR stands alone: end lines with LF or CRLF.");
	for (word = strtok_r(entry->words, BLANKS, &rest); word && *word != '#' && !status;
	     word = strtok_r(NULL, BLANKS, &rest)) {
		if (count == FIELDS)
			return fail(STATUS_USAGE, "An entry has at most %d fields.", FIELDS);
		status = count == OPTIONS ? 0 : unescape(word);
		field[count++] = word;
	}
	if (status || !count)
		return status;
	if (!field[DEVICE])
		return fail(STATUS_USAGE, "An entry needs a name and a device.");
	entry->name = field[NAME];
	entry->device = field[DEVICE];
	word = field[KEY_FILE];
	entry->key_file = word && strcmp(word, "none") && strcmp(word, "-") ? word : NULL;
	if (entry->key_file && !is_path(entry->key_file))
		return fail(STATUS_USAGE, "The key file is a full path, or none.");
	return mapping_name(&entry->name) ?: parse_device(field[DEVICE]) ?:
	       parse_options(entry, field[OPTIONS]);
}

static int add_line(struct tab *tab, unsigned int number, const char *line, bool whole)
{
	size_t length = strlen(line);
	struct tab_entry *entry = calloc(1, sizeof(*entry) + 2 * (length + 1)), **last;
	const struct tab_entry *twin;
	int status;

	if (!entry)
		return fail_memory();
	while (length && strchr(BLANKS, line[length - 1]))
		length--;
	entry->number = number;
	entry->line = memcpy(entry->words + length + 1, line, length);
	memcpy(entry->words, line, length);

	status = whole ? parse_entry(entry) :
			 fail(STATUS_USAGE, "There is a NUL byte: save the file as UTF-8.");
	twin = !status && entry->name ? tab_find(tab, entry->name) : NULL;
	if (twin)
		status = fail(STATUS_USAGE, "The name %s is taken by line %u.", twin->name,
			      twin->number);
	if (status) {
		tab_blame(tab, entry);
		tab->bad_lines++;
	}
	if (status || !entry->name) {
		free(entry);
		return 0;
	}
	for (last = &tab->entries; *last;)
		last = &(*last)->next;
	*last = entry;
	return 0;
}

int tab_load(struct tab *tab)
{
	unsigned int number = 0;
	char *line = NULL;
	size_t room = 0;
	ssize_t length;
	int status = 0;
	FILE *file;

	*tab = (struct tab){ .path = secure_getenv("STRONGBOXTAB") ?: DEFAULT_PATH };
	file = fopen(tab->path, "re");
	if (!file)
		return errno == ENOENT ? 0 : fail_errno(errno, "Cannot open %s", tab->path);
	while (!status && (length = getline(&line, &room, file)) >= 0)
		status = add_line(tab, ++number, after(line, BYTE_ORDER_MARK) ?: line,
				  !memchr(line, '\0', length));
	if (!status && ferror(file))
		status = fail_errno(errno, "Cannot read %s", tab->path);
	free(line);
	fclose(file);
	return status;
}

void tab_free(struct tab *tab)
{
	struct tab_entry *entry;

	while (tab->entries) {
		entry = tab->entries;
		tab->entries = entry->next;
		free(entry);
	}
}

const struct tab_entry *tab_find(const struct tab *tab, const char *name)
{
	const struct tab_entry *entry = tab->entries;

	while (entry && strcmp(entry->name, name))
		entry = entry->next;
	return entry;
}

int tab_blame(const struct tab *tab, const struct tab_entry *entry)
{
	return fail(STATUS_USAGE, "That is line %u of %s.", entry->number, tab->path);
}

uint64_t tab_number(const struct tab_entry *entry, enum tab_option id, uint64_t otherwise)
{
	uint64_t value;

	return entry->option[id] && parse_number(entry->option[id], &value) ? value : otherwise;
}

char *tab_device_path(const struct tab_entry *entry)
{
	const char *value = strchr(entry->device, '=');
	char tag[sizeof("PARTLABEL")];

	if (is_path(entry->device))
		return access(entry->device, F_OK) ? NULL : strdup(entry->device);
	/* Apart, or the library would look for quotes in the value. */
	snprintf(tag, sizeof(tag), "%.*s", (int)(value - entry->device), entry->device);
	return blkid_evaluate_tag(tag, value + 1, NULL);
}

static bool names_drive(const struct tab_entry *entry, const struct volume *volume)
{
	const char *label = (const char *)volume->super.label, *device = entry->device;
	char uuid[UUID_TEXT], *path;
	bool same;

	if (after(device, "UUID="))
		return !strcmp(after(device, "UUID="), volume_uuid(volume, uuid));
	if (after(device, "LABEL="))
		return !strncmp(after(device, "LABEL="), label, sizeof(volume->super.label));
	path = tab_device_path(entry);
	same = path && drive_is(&volume->drive, path);
	free(path);
	return same;
}

static const struct tab_entry *entry_with_counter(const struct tab *tab,
						  const struct volume *volume, const char *name)
{
	const struct tab_entry *entry = name ? tab_find(tab, name) : NULL;

	if (entry && entry->option[TAB_COUNTER])
		return entry;
	for (entry = tab->entries; entry; entry = entry->next) {
		if (entry->option[TAB_COUNTER] && names_drive(entry, volume))
			break;
	}
	return entry;
}

int strongboxtab_counter(const struct volume *volume, const char *name, struct counter_spec *spec,
			 bool *found)
{
	const struct tab_entry *entry;
	struct tab tab;
	int status = tab_load(&tab) ?: tab.bad_lines ? STATUS_USAGE : 0;

	entry = status ? NULL : entry_with_counter(&tab, volume, name);
	if (entry)
		*spec = entry->counter;
	*found = entry;
	tab_free(&tab);
	return status;
}
