// SPDX-License-Identifier: GPL-2.0
/* Names for a drive that still lead to it after a reboot, unlike /dev/sda2. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "boot/boot.h"
#include "core/base/notice.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/system/stack.h"
#include "core/system/tags.h"
#include "core/trust/home.h"

static bool take(char name[PATH_MAX], const char *text)
{
	return snprintf(name, PATH_MAX, "%s", text) < PATH_MAX;
}

/* Of udev's directories, only by-diskseq changes with each boot. */
static bool take_users_link(const char *given, char name[PATH_MAX])
{
	return !strncmp(given, "/dev/disk/", strlen("/dev/disk/")) &&
	       !strstr(given, "/by-diskseq/") && take(name, given);
}

/* A snapshot of an LV has all its tags. systemd orders a volume after a lower one by this path. */
static bool take_mapped(dev_t device, char name[PATH_MAX])
{
	return stack_read(device, "dm/name", name, PATH_MAX) && stack_node(device, name);
}

static bool take_udevs_link(dev_t device, char name[PATH_MAX])
{
	glob_t links = {};
	bool found = false;
	size_t i;

	glob("/dev/disk/by-{partuuid,id}/*", GLOB_BRACE, NULL, &links);
	for (i = 0; i < links.gl_pathc && !found; i++)
		found = block_device_number(links.gl_pathv[i]) == device &&
			take(name, links.gl_pathv[i]);
	globfree(&links);
	return found;
}

void boot_name_device(const char *given, char name[PATH_MAX])
{
	dev_t device = block_device_number(given);

	if (take_users_link(given, name) ||
	    (device && (take_mapped(device, name) || take_udevs_link(device, name))))
		return;
	if (!device || !stack_node(device, name))
		take(name, given);
	warning("udev has no lasting name for %s, and that one may change at boot.", name);
}

/* Unless a copy has it too. */
static bool take_uuid(const struct volume *volume, char name[PATH_MAX])
{
	char uuid[UUID_TEXT], *path = NULL;
	bool leads_here;

	snprintf(name, PATH_MAX, "UUID=%s", volume_uuid(volume, uuid));
	leads_here = !failed(tag_find(name, &path)) && path && drive_is(&volume->drive, path);
	free(path);
	return leads_here;
}

void boot_name_drive(const struct volume *volume, const char *given, char name[PATH_MAX])
{
	const struct drive *drive = &volume->drive;
	bool is_tag = strcmp(given, drive->path);
	struct home home;

	/* A tag in quotes is not on the drive as it is spelt. */
	if (is_tag ? tag_is_on(given, drive->path) && take(name, given) : take_users_link(given, name))
		return;
	if (!drive_is_image(drive) && take_mapped(drive->stat.st_rdev, name))
		return;
	/* No loop device is there at boot, but its file is. */
	home_of(drive, &home);
	if (home_is_file(&home) && !home.start && take(name, home.path))
		return;
	if (!take_uuid(volume, name))
		boot_name_device(drive->path, name);
}
