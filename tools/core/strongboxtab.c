// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uuid.h>

#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/base/values.h"
#include "core/mapping/mapping.h"
#include "core/strongboxtab.h"
#include "core/system/tags.h"

#define DEFAULT_PATH "/etc/strongboxtab"

enum { NAME, DEVICE, KEY_FILE, OPTIONS };

static bool is_path(const char *text)
{
	return text[0] == '/';
}

static const struct {
	const char *name;
	const struct value_rule *rule;	/* for a number */
	const char *takes;		/* for other values. A flag has neither. */
} options[TAB_OPTIONS] = {
	[TAB_ALLOW_UNSEALED] = { .name = "allow-unsealed" },
	[TAB_BACKGROUND_RATE] = { "background-rate", .rule = &rule_rate },
	[TAB_CACHE] = { "cache", .rule = &rule_cache },
	[TAB_COUNTER] = { "counter", .takes = "a counter" },
	[TAB_CREDENTIAL] = { .name = "credential" },
	[TAB_DISCARD] = { .name = "discard" },
	[TAB_HEADLESS] = { .name = "headless" },
	[TAB_INITRAMFS] = { .name = "initramfs" },
	[TAB_KEYFILE_OFFSET] = { "keyfile-offset", .rule = &rule_size },
	[TAB_KEYFILE_SIZE] = { "keyfile-size", .rule = &rule_size },
	[TAB_KEY_SLOT] = { "key-slot", .rule = &rule_key_slot },
	[TAB_LOCK_ON_SLEEP] = { .name = "lock-on-sleep" },
	[TAB_NETDEV] = { .name = "_netdev" },
	[TAB_NOAUTO] = { .name = "noauto" },
	[TAB_NOFAIL] = { .name = "nofail" },
	[TAB_NO_TOKENS] = { .name = "no-tokens" },
	[TAB_READONLY] = { .name = "readonly" },
	[TAB_RPMB_KEY_FILE] = { "rpmb-key-file", .takes = "a full path" },
	[TAB_SEAL] = { "seal", .rule = &rule_seal },
	[TAB_TRIES] = { "tries", .rule = &rule_tries },
	[TAB_VOLUME_KEY] = { .name = "volume-key" },
	[TAB_WAIT] = { "wait", .rule = &rule_wait },
};

static char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : (char *)text + strlen(prefix);
}

static bool take_value(struct tab_entry *entry, enum tab_option id, const char *value)
{
	if (options[id].rule)
		return value_parse(options[id].rule, value, &entry->value[id]);
	return id == TAB_RPMB_KEY_FILE ? is_path(value) : *value;
}

/* A device's path and a key's description come last, and keep their case. */
static struct error *parse_counter(struct sbx_counter_spec *spec, char *text)
{
	unsigned int fields = strncasecmp(text, "dev:", 4) ? 3 : 2;
	struct error *err;
	size_t length = 0;

	while (fields-- && text[length])
		length += 1 + strcspn(text + length + 1, ":");
	lower_case(text, length);
	err = counter_parse(spec, text);
	if (!err && spec->kind == SBX_COUNTER_DEV)
		return block_device_check_name(spec->device);
	return err;
}

static struct error *parse_option(struct tab_entry *entry, char *value)
{
	const char *takes, *name = strsep(&value, "=");
	int id = 0;

	while (id < TAB_OPTIONS && strcasecmp(name, options[id].name))
		id++;
	if (!*name)
		return fail(STATUS_USAGE, "An option is empty: put one comma between two, and no space.");
	if (id == TAB_OPTIONS)
		return fail(STATUS_USAGE, "Unknown option `%s`. See strongboxtab(5).", name);
	if (entry->option[id])
		return fail(STATUS_USAGE, "The option %s is given twice.", name);
	takes = options[id].rule ? options[id].rule->takes : options[id].takes;
	if (value && !takes)
		return fail(STATUS_USAGE, "The option %s takes no value.", name);
	if (takes && !take_value(entry, id, value ?: ""))
		return fail(STATUS_USAGE, "The option %s= takes %s.", name, takes);
	entry->option[id] = value ?: "";
	if (id == TAB_COUNTER)
		return parse_counter(&entry->counter, value);
	return NULL;
}

static struct error *parse_options(struct tab_entry *entry, char *list)
{
	static const enum tab_option of_key_file[] = {
		TAB_CREDENTIAL, TAB_KEYFILE_OFFSET, TAB_KEYFILE_SIZE, TAB_VOLUME_KEY
	};
	struct error *err;
	char *word;
	size_t i;

	while (list) {
		word = strsep(&list, ",");
		err = line_unescape(word);
		if (err)
			return err;
		err = parse_option(entry, word);
		if (err)
			return err;
	}
	for (i = 0; i < ARRAY_SIZE(of_key_file); i++) {
		if (entry->option[of_key_file[i]] && !entry->key_file)
			return fail(STATUS_USAGE, "The option %s needs a key file.",
				    options[of_key_file[i]].name);
	}
	if (entry->value[TAB_KEYFILE_SIZE] > MAX_PASSPHRASE)
		return fail(STATUS_USAGE, "The option keyfile-size= is at most 8 MiB.");
	if (entry->option[TAB_VOLUME_KEY] &&
	    (entry->option[TAB_KEYFILE_OFFSET] || entry->option[TAB_KEYFILE_SIZE]))
		return fail(STATUS_USAGE, "The option volume-key takes the whole key file.");
	if (entry->option[TAB_ALLOW_UNSEALED] && tab_number(entry, TAB_SEAL, 0) == SEAL_AT_FLUSH)
		return fail(STATUS_USAGE,
			    "The options seal=flush and allow-unsealed exclude each other.");
	return NULL;
}

/* What follows the tag in @device, or NULL. Puts the tag in capitals. */
static char *tag_value(char *device)
{
	static const char *const tags[] = { "UUID=", "LABEL=", "PARTUUID=", "PARTLABEL=" };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(tags); i++) {
		if (!strncasecmp(device, tags[i], strlen(tags[i])))
			return mempcpy(device, tags[i], strlen(tags[i]));
	}
	return NULL;
}

/* GPT's is a UUID, and a DOS table's is the disk's number and the partition's. */
static struct error *parse_partition_uuid(char *value)
{
	static const char hex[] = "0123456789abcdef";
	unsigned char uuid[SBX_ID_SIZE];

	lower_case(value, SIZE_MAX);
	if (!uuid_parse(value, uuid) || (strspn(value, hex) == 8 && value[8] == '-' &&
					 strspn(value + 9, hex) == 2 && !value[11]))
		return NULL;
	return fail(STATUS_USAGE, "`%s` is not a partition's UUID.", value);
}

static struct error *parse_device(char *device)
{
	const size_t label_size = sizeof(((struct sbx_disk_super *)NULL)->label);
	char *value = tag_value(device);
	unsigned char uuid[SBX_ID_SIZE];

	if (is_path(device))
		return NULL;
	if (!value || !*value)
		return fail(STATUS_USAGE,
			    "A device is a full path, UUID=, LABEL=, PARTUUID= or PARTLABEL=.");
	if (after(device, "LABEL=") && strlen(value) >= label_size)
		return fail(STATUS_USAGE, "A label has at most %zu bytes.", label_size - 1);
	if (after(device, "PARTUUID="))
		return parse_partition_uuid(value);
	if (!after(device, "UUID="))
		return NULL;
	if (uuid_parse(value, uuid))
		return fail(STATUS_USAGE, "`%s` is not a UUID.", value);
	uuid_unparse_lower(uuid, value);
	return NULL;
}

/* The options are unescaped one by one, so that a value can hold a comma. */
static struct error *parse_entry(struct tab_entry *entry, const struct line *line)
{
	const char *key_file = line->word[KEY_FILE];
	struct error *err;
	unsigned int i;

	if (line->flaw)
		return fail(STATUS_USAGE, "%s", line->flaw);
	/* Quotes have been part of the name, which fstab and units then spell out. */
	if (strchr("\"'", line->text[strspn(line->text, " \t")]))
		return fail(STATUS_USAGE,
			    "A name takes no quotes: drop them, and write \\040 for a space.");
	for (i = 0; i < OPTIONS && line->word[i]; i++) {
		err = line_unescape(line->word[i]);
		if (err)
			return err;
	}
	if (line->count > LINE_WORDS)
		return fail(STATUS_USAGE,
			    "An entry has at most %d fields: quote one that holds a space, and put none among the options.",
			    LINE_WORDS);
	if (!line->word[DEVICE])
		return fail(STATUS_USAGE, "An entry needs a name and a device.");

	entry->name = line->word[NAME];
	entry->device = line->word[DEVICE];
	if (key_file && strcasecmp(key_file, "none") && strcmp(key_file, "-"))
		entry->key_file = key_file;
	if (entry->key_file && !is_path(entry->key_file))
		return fail(STATUS_USAGE, "The key file is a full path, or none, and not `%s`.",
			    entry->key_file);
	err = mapping_name(&entry->name);
	if (err)
		return err;
	err = parse_device(line->word[DEVICE]);
	if (err)
		return err;
	return parse_options(entry, line->word[OPTIONS]);
}

static struct error *need_new_name(const struct tab *tab, const struct tab_entry *entry)
{
	const struct tab_entry *twin = tab_find(tab, entry->name);

	if (twin)
		return fail(STATUS_USAGE, "The name %s is taken by line %u.", twin->name,
			    twin->line->number);
	return NULL;
}

/* Gives its entry a place at @last, unless the line is bad. */
static struct error *take_line(struct tab *tab, const struct line *line, struct tab_entry **last)
{
	struct tab_entry *entry = calloc(1, sizeof(*entry));
	struct error *err;

	if (!entry)
		error_fatal(fail_memory());
	entry->line = line;
	err = parse_entry(entry, line);
	if (!err)
		err = need_new_name(tab, entry);
	if (err)
		free(entry);
	else
		*last = entry;
	return err;
}

const char *tab_path(void)
{
	return secure_getenv("STRONGBOXTAB") ?: DEFAULT_PATH;
}

struct error *tab_load(struct tab *tab)
{
	struct tab_entry **last = &tab->entries;
	struct error *unread, *bad = NULL, *err;
	const struct line *line;

	*tab = (struct tab){ .path = tab_path() };
	unread = lines_read(tab->path, COMMENTS_AT_WORDS, &tab->lines);
	tab->is_whole = !unread;
	for (line = tab->lines; line; line = line->next) {
		err = take_line(tab, line, last);
		if (err)
			bad = error_join(bad, tab_blame(err, tab, &(struct tab_entry){ .line = line }));
		else
			last = &(*last)->next;
	}
	return error_join(unread, bad);
}

struct error *tab_append(struct tab *tab, const char *text, unsigned int number,
			 const struct tab_entry **added)
{
	struct tab_entry **last = &tab->entries;
	struct line **line = &tab->lines;
	struct error *err;

	while (*last)
		last = &(*last)->next;
	while (*line)
		line = &(*line)->next;
	*line = line_new(text, strlen(text), COMMENTS_AT_WORDS);
	if (!*line)
		return fail_memory();
	(*line)->number = number;
	err = take_line(tab, *line, last);
	*added = *last;
	return err;
}

void tab_free(struct tab *tab)
{
	struct tab_entry *entry;

	while (tab->entries) {
		entry = tab->entries;
		tab->entries = entry->next;
		free(entry);
	}
	lines_free(tab->lines);
}

const struct tab_entry *tab_find(const struct tab *tab, const char *name)
{
	const struct tab_entry *entry = tab->entries;

	while (entry && strcmp(entry->name, name))
		entry = entry->next;
	return entry;
}

struct error *tab_blame(struct error *err, const struct tab *tab, const struct tab_entry *entry)
{
	return error_add(err, "That is line %u of %s.", entry->line->number, tab->path);
}

uint64_t tab_number(const struct tab_entry *entry, enum tab_option id, uint64_t otherwise)
{
	return entry->option[id] ? entry->value[id] : otherwise;
}

struct error *tab_device_path(const struct tab_entry *entry, char **path)
{
	if (!is_path(entry->device))
		return tag_find(entry->device, path);
	*path = access(entry->device, F_OK) ? NULL : strdup(entry->device);
	return NULL;
}

static bool names_drive(const struct tab_entry *entry, const struct volume *volume)
{
	const char *label = (const char *)volume->super.label, *device = entry->device;
	char uuid[UUID_TEXT];

	if (after(device, "UUID="))
		return !strcmp(after(device, "UUID="), volume_uuid(volume, uuid));
	if (after(device, "LABEL="))
		return !strncmp(after(device, "LABEL="), label, sizeof(volume->super.label));
	return is_path(device) ? drive_is(&volume->drive, device) :
				 tag_is_on(device, volume->drive.path);
}

const struct tab_entry *tab_find_drive(const struct tab *tab, const struct volume *volume)
{
	const struct tab_entry *entry = tab->entries;

	while (entry && !names_drive(entry, volume))
		entry = entry->next;
	return entry;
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

struct error *strongboxtab_counter(const struct volume *volume, const char *name,
				   struct sbx_counter_spec *spec, bool *found)
{
	const struct tab_entry *entry;
	struct tab tab;
	struct error *err = tab_load(&tab);

	entry = err ? NULL : entry_with_counter(&tab, volume, name);
	if (entry)
		*spec = entry->counter;
	*found = entry;
	tab_free(&tab);
	return err;
}
