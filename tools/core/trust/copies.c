// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/mapping/mapping.h"
#include "core/strongboxtab.h"
#include "core/system/stack.h"
#include "core/trust/copies.h"
#include "core/volume/super.h"

static bool has_reached(const struct volume *volume, uint64_t version)
{
	struct sbx_disk_commit commit;

	return !version || (!failed(commit_newest(volume, &commit)) &&
			    le64toh(commit.version) >= version);
}

/* Whether the drive at @path has the note's binding, in @version or a later one. */
static bool path_shows(const char *path, const struct note *note, uint64_t version)
{
	struct volume other = {};
	bool shows = !failed(drive_open(&other.drive, path, 0)) &&
		     volume_search(&other.drive, &other.offset) &&
		     !failed(super_read(&other.drive, other.offset, NULL, &other.super)) &&
		     note_is_shown_by(note, &other) && has_reached(&other, version);

	volume_close(&other);
	return shows;
}

/* With a @note, the drive must show its binding too, which tells apart volumes with no counter. */
static bool writes_to(const char *name, const struct sbx_counter_spec *place,
		      const struct note *note, struct home *home)
{
	struct sbx_counter_spec its;
	struct mapping mapping;
	char path[PATH_MAX];

	if (failed(mapping_find(&mapping, name)) || mapping.status.readonly ||
	    failed(counter_parse(&its, mapping.counter)) || its.kind != place->kind ||
	    (its.kind != SBX_COUNTER_NONE && !counter_is_same_place(place, &its)))
		return false;
	if (note && (failed(mapping_drive_path(&mapping, path)) || !path_shows(path, note, 0)))
		return false;
	home_of_device(block_device_number(mapping.drive), home);
	return true;
}

/* A mapping that the tool has made says in its own UUID which volume it is. */
static bool may_map(dev_t device, const struct note *note)
{
	char uuid[160], start[16 + HEX_SIZE(SBX_ID_SIZE)];

	if (!note || !stack_read(device, "dm/uuid", uuid, sizeof(uuid)))
		return true;
	print_hex(stpcpy(start, "STRONGBOX-"), note->uuid, SBX_ID_SIZE);
	return !strncmp(uuid, start, strlen(start));
}

static bool find_writer(const struct sbx_counter_spec *place, const struct note *note,
			struct home *home)
{
	dev_t *devices = stack_list_mapped(), *next;
	char name[NAME_MAX];
	bool found = false;

	for (next = devices; *next && !found; next++)
		found = may_map(*next, note) && stack_read(*next, "dm/name", name, sizeof(name)) &&
			writes_to(name, place, note, home);
	free(devices);
	return found;
}

bool copies_find_writer(const struct sbx_counter_spec *place, struct home *home)
{
	return place->kind != SBX_COUNTER_NONE && find_writer(place, NULL, home);
}

static bool is_other_holder(const char *path, const struct home *here, const struct note *note,
			    struct standing *standing)
{
	struct drive drive;
	struct home there;

	if (failed(drive_open(&drive, path, 0)))
		return false;
	home_of(&drive, &there);
	drive_close(&drive);
	if (home_compare(&there, here) != HOME_OTHER || !path_shows(path, note, 0))
		return false;
	strcpy(standing->origin, there.path);
	return true;
}

/* The entry that names the counter also says, by a path, which drive it is for. */
static bool is_listed_elsewhere(const struct home *here, const struct note *note,
				struct standing *standing)
{
	const struct tab_entry *entry;
	bool found = false;
	struct tab tab;

	error_free(tab_load(&tab));
	for (entry = tab.entries; entry && !found; entry = entry->next)
		found = entry->device[0] == '/' && entry->option[TAB_COUNTER] &&
			counter_is_same_place(&entry->counter, &note->counter) &&
			is_other_holder(entry->device, here, note, standing);
	tab_free(&tab);
	return found;
}

/* A snapshot is a copy, and an image file is taken for one if a block device has the volume. */
static bool has_likelier_origin(const struct drive *drive, const struct home *here,
				const struct note *note, struct standing *standing)
{
	dev_t *devices, *next;
	char path[PATH_MAX];
	bool found = false;

	if (!drive_is_image(drive))
		return stack_is_snapshot(drive->stat.st_rdev);
	devices = stack_list();
	for (next = devices; *next && !found; next++)
		found = stack_node(*next, path) && is_other_holder(path, here, note, standing);
	free(devices);
	return found;
}

static bool is_away_from_home(const struct drive *drive, const struct home *here,
			      const struct note *note)
{
	if (home_compare(&note->home, here) != HOME_OTHER)
		return false;
	/* An old backup may have got the live drive's name. */
	return !home_may_be_renamed(&note->home, here) ||
	       path_shows(note->home.path, note, note->version) ||
	       stack_is_snapshot(drive->stat.st_rdev);
}

void copies_judge(const struct volume *volume, const struct home *here, const struct note *note,
		  struct standing *standing)
{
	const struct drive *drive = &volume->drive;
	struct home writer;

	*standing = (struct standing){};
	if (note->state == NOTE_LIVE && !is_away_from_home(drive, here, note))
		return;
	if (find_writer(&note->counter, note, &writer)) {
		standing->is_copy = home_compare(&writer, here) == HOME_OTHER;
		standing->origin_is_open = standing->is_copy;
		strcpy(standing->origin, writer.path);
	} else if (note->state == NOTE_LIVE) {
		standing->is_copy = true;
		strcpy(standing->origin, note->home.path);
	} else if (note->counter.kind != SBX_COUNTER_NONE) {
		standing->is_copy = is_listed_elsewhere(here, note, standing) ||
				    has_likelier_origin(drive, here, note, standing);
	}
}
