// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uuid.h>

#include "core/base/facts.h"
#include "core/base/notice.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/system/replace.h"
#include "core/system/stack.h"
#include "core/trust/ledger.h"

#define DEFAULT_PATH "/var/lib/strongbox"

static const char *const states[NOTE_STATES] = {
	[NOTE_FORMING] = "forming",
	[NOTE_LIVE] = "live",
	[NOTE_RETIRING] = "retiring",
	[NOTE_RETIRED] = "retired",
};

const char *ledger_path(void)
{
	const char *path = secure_getenv("STRONGBOX_STATE");

	return path && *path ? path : DEFAULT_PATH;
}

static bool copy_text(char *text, size_t size, struct json_object *facts, const char *name)
{
	const char *value = facts_get_text(facts, name);

	return value && (size_t)snprintf(text, size, "%s", value) < size;
}

static bool decode(struct note *note, struct json_object *facts)
{
	const char *state = facts_get_text(facts, "state") ?: "";

	while (note->state < NOTE_STATES && strcmp(state, states[note->state]))
		note->state++;
	note->home.is_unique = json_object_get_boolean(json_object_object_get(facts, "unique"));
	note->home.start = facts_get_number(facts, "start");
	note->counter_home.start = facts_get_number(facts, "counter_start");
	note->version = facts_get_number(facts, "version");
	return note->state < NOTE_STATES &&
	       copy_text(note->counter_home.id, sizeof(note->home.id), facts, "counter_drive") &&
	       !uuid_parse(facts_get_text(facts, "uuid") ?: "", note->uuid) &&
	       !failed(counter_parse(&note->counter, facts_get_text(facts, "counter") ?: "")) &&
	       counter_is_complete(&note->counter) &&
	       copy_text(note->home.id, sizeof(note->home.id), facts, "drive") &&
	       copy_text(note->home.path, sizeof(note->home.path), facts, "path") &&
	       parse_hex(facts_get_text(facts, "replaces") ?: "", note->replaces, SBX_ID_SIZE);
}

static struct json_object *encode(const struct note *note)
{
	char uuid[UUID_TEXT], counter[SBX_COUNTER_TEXT];
	struct json_object *facts = facts_record();

	uuid_unparse_lower(note->uuid, uuid);
	facts_text(facts, "uuid", uuid);
	facts_text(facts, "state", states[note->state]);
	facts_text(facts, "counter", counter_text(&note->counter, counter));
	/* These must come back byte for byte, so they are not escaped for a terminal. */
	facts_add(facts, "path", json_object_new_string(note->home.path));
	facts_add(facts, "drive", json_object_new_string(note->home.id));
	facts_flag(facts, "unique", note->home.is_unique);
	facts_number(facts, "start", note->home.start);
	facts_add(facts, "counter_drive", json_object_new_string(note->counter_home.id));
	facts_number(facts, "counter_start", note->counter_home.start);
	facts_number(facts, "version", note->version);
	facts_hex(facts, "replaces", note->replaces, SBX_ID_SIZE);
	return facts;
}

static struct note *add_note(struct ledger *ledger, const struct note *content)
{
	struct note *note = malloc(sizeof(*note));

	if (!note)
		error_fatal(fail_memory());
	*note = *content;
	note->next = ledger->notes;
	ledger->notes = note;
	return note;
}

void note_locate_counter(struct note *note)
{
	note->counter_home = (struct home){};
	if (note->counter.kind == SBX_COUNTER_DEV)
		home_of_device(block_device_number(note->counter.device), &note->counter_home);
	if (!note->counter_home.is_unique)
		note->counter_home = (struct home){};
}

static bool holds_counter(dev_t device, const struct note *note)
{
	struct home home;

	home_of_device(device, &home);
	return !strcmp(home.id, note->counter_home.id) && home.start == note->counter_home.start;
}

static void follow_counter(struct note *note)
{
	dev_t *devices, *next;
	char path[PATH_MAX];

	if (!note->counter_home.id[0] ||
	    holds_counter(block_device_number(note->counter.device), note))
		return;
	devices = stack_list();
	for (next = devices; *next && !holds_counter(*next, note); next++)
		;
	if (*next && stack_node(*next, path) && is_table_word(path))
		snprintf(note->counter.device, sizeof(note->counter.device), "%.200s", path);
	free(devices);
}

static void load_note(struct ledger *ledger, int directory, const char *name)
{
	struct json_object *facts;
	struct note note = {};
	int fd;

	if (strlen(name) < UUID_TEXT || !parse_hex(name + UUID_TEXT, note.id, SBX_ID_SIZE))
		return;
	fd = openat(directory, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0) {
		if (errno != ENOENT)
			warning("cannot read %s/%s: %m.", ledger_path(), name);
		return;
	}
	facts = json_object_from_fd(fd);
	close(fd);
	if (json_object_is_type(facts, json_type_object) && decode(&note, facts))
		follow_counter(add_note(ledger, &note));
	else
		warning("%s/%s is no note of a volume, and is ignored.", ledger_path(), name);
	json_object_put(facts);
}

/* Whoever can write there chooses the counters. */
static struct error *need_private(int directory)
{
	struct stat status;

	if (fstat(directory, &status))
		return fail_errno(errno, "Cannot examine %s", ledger_path());
	if ((status.st_uid && status.st_uid != geteuid()) || (status.st_mode & 0022))
		return fail(STATUS_DENIED, "%s is not used, since others can write to it.",
			    ledger_path());
	return NULL;
}

void ledger_load(struct ledger *ledger)
{
	DIR *directory = opendir(ledger_path());
	struct dirent *entry;
	struct error *err;

	ledger->notes = NULL;
	if (!directory) {
		if (errno != ENOENT && errno != EACCES)
			warning("cannot read %s: %m.", ledger_path());
		return;
	}
	err = need_private(dirfd(directory));
	while (!err && (entry = readdir(directory)))
		load_note(ledger, dirfd(directory), entry->d_name);
	if (err)
		warning_from(err);
	closedir(directory);
}

void ledger_free(struct ledger *ledger)
{
	struct note *note;

	while (ledger->notes) {
		note = ledger->notes;
		ledger->notes = note->next;
		free(note);
	}
}

struct note *ledger_find(const struct ledger *ledger, const struct volume *volume,
			 const uint8_t id[SBX_ID_SIZE])
{
	struct note *note = ledger->notes;

	while (note && (memcmp(note->id, id, SBX_ID_SIZE) ||
			memcmp(note->uuid, volume->super.uuid, SBX_ID_SIZE)))
		note = note->next;
	return note;
}

struct note *ledger_get(struct ledger *ledger, const struct volume *volume,
			const uint8_t id[SBX_ID_SIZE])
{
	struct note fresh = {};

	memcpy(fresh.id, id, SBX_ID_SIZE);
	memcpy(fresh.uuid, volume->super.uuid, SBX_ID_SIZE);
	return ledger_find(ledger, volume, id) ?: add_note(ledger, &fresh);
}

struct note *ledger_find_user(const struct ledger *ledger, const struct sbx_counter_spec *place,
			      const struct note *except)
{
	struct note *note = ledger->notes;

	while (note && (note == except || note->state != NOTE_LIVE ||
			!counter_is_same_place(&note->counter, place)))
		note = note->next;
	return note;
}

/* Not its parents: at boot those would lie beneath a /var that is still to be mounted. */
static int make_directory(void)
{
	if (mkdir(ledger_path(), 0700))
		return errno == EEXIST ? 0 : errno;
	return sync_parent(ledger_path());
}

static char *path_of(const struct note *note, char path[PATH_MAX])
{
	char uuid[UUID_TEXT], id[HEX_SIZE(SBX_ID_SIZE)];

	uuid_unparse_lower(note->uuid, uuid);
	snprintf(path, PATH_MAX, "%s/%s.%s", ledger_path(), uuid,
		 print_hex(id, note->id, SBX_ID_SIZE));
	return path;
}

struct error *note_save(const struct note *note)
{
	const int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_NOSLASHESCAPE;
	struct json_object *facts = encode(note);
	const char *text = json_object_to_json_string_ext(facts, style);
	int error = text ? make_directory() : ENOMEM;
	char path[PATH_MAX];
	struct error *err;

	if (!error)
		error = replace_file(path_of(note, path), NULL, "%s\n", text);
	json_object_put(facts);
	if (!error)
		return NULL;
	err = fail_errno(error, "This machine cannot keep a note of the volume in %s", ledger_path());
	if (error == ENOENT || error == EROFS || error == EACCES)
		error_set_cause(err, CAUSE_NO_LEDGER);
	return err;
}

void note_remove(const struct note *note)
{
	char path[PATH_MAX];

	if (!unlink(path_of(note, path)))
		sync_parent(path);
}

bool note_is_shown_by(const struct note *note, const struct volume *volume)
{
	struct counter binding = { .spec = note->counter };

	memcpy(binding.id, note->id, SBX_ID_SIZE);
	return !memcmp(note->uuid, volume->super.uuid, SBX_ID_SIZE) &&
	       commit_has_binding(volume, &binding);
}
