// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/system/stack.h"
#include "core/trust/home.h"

#define FILE_ID		"file:"
#define ID_TEXT		256

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* An inode's number is used again, so without its time of birth it proves little. */
static bool identify_file(const char *path, struct home *home)
{
	char fsid[HEX_SIZE(sizeof(fsid_t))];
	struct statfs filesystem;
	struct statx file;

	if (statx(AT_FDCWD, path, 0, STATX_TYPE | STATX_INO | STATX_BTIME, &file) ||
	    !S_ISREG(file.stx_mode) || statfs(path, &filesystem) || !realpath(path, home->path))
		return false;
	home->is_unique = file.stx_mask & STATX_BTIME;
	if (!home->is_unique)
		file.stx_btime = (struct statx_timestamp){};
	snprintf(home->id, sizeof(home->id), FILE_ID "%s:%ju:%jd.%09u",
		 print_hex(fsid, &filesystem.f_fsid, sizeof(fsid_t)), (uintmax_t)file.stx_ino,
		 (intmax_t)file.stx_btime.tv_sec, file.stx_btime.tv_nsec);
	return true;
}

static bool take_id(dev_t device, const char *file, struct home *home)
{
	char text[ID_TEXT];

	/* An array whose metadata the kernel does not keep has zeros. */
	if (!stack_read(device, file, text, sizeof(text)) || !text[strspn(text, "0- ")])
		return false;
	snprintf(home->id, sizeof(home->id), "%.40s:%s", strrchr(file, '/') + 1, text);
	return true;
}

/* The serial number of a stick, a dock or a card reader. Cheap ones all have the same. */
static bool is_on_usb(dev_t device, struct home *home)
{
	char file[128], *end = file, vendor[8];

	for (; end < file + sizeof(file) - 16; end = stpcpy(end, "../")) {
		strcpy(end, "./idVendor");
		if (!stack_read(device, file, vendor, sizeof(vendor)))
			continue;
		strcpy(end, "./serial");
		if (!home->id[0])
			take_id(device, file, home);
		return true;
	}
	return false;
}

/* An image's id holds only within its pool and namespace, and its snapshots have it too. */
static bool take_rbd_id(dev_t device, struct home *home)
{
	static const char *const files[] = {
		"device/cluster_fsid", "device/pool_id", "device/snap_id", "device/pool_ns",
	};
	char text[ID_TEXT];
	size_t i, used;

	if (!take_id(device, "device/image_id", home))
		return false;
	for (i = 0; i < ARRAY_SIZE(files); i++) {
		used = strlen(home->id);
		if (stack_read(device, files[i], text, sizeof(text)))
			snprintf(home->id + used, sizeof(home->id) - used, ":%s", text);
	}
	return true;
}

static void take_disk_id(dev_t device, struct home *home)
{
	static const char *const files[] = {
		"md/uuid", "./wwid", "device/wwid", "./serial", "device/serial", "./backend",
	};
	size_t i;

	if (take_rbd_id(device, home))
		return;
	for (i = 0; i < ARRAY_SIZE(files) && !take_id(device, files[i], home); i++)
		;
}

/* Cheap SSDs and virtual disks may all have one serial number. */
static bool is_id_shared(dev_t device, const struct home *home)
{
	dev_t *devices = stack_list(), *next;
	bool shared = false;

	for (next = devices; *next && !shared; next++) {
		struct home other = {};

		take_disk_id(*next, &other);
		shared = *next != device && !strcmp(other.id, home->id);
	}
	free(devices);
	return shared;
}

static void identify_disk(dev_t device, struct home *home)
{
	take_disk_id(device, home);
	home->is_unique = !is_on_usb(device, home) && home->id[0] &&
			  !stack_number(device, "removable") && !is_id_shared(device, home);
}

static void identify(dev_t device, struct home *home);

static void identify_mapped(dev_t device, struct home *home)
{
	dev_t lower = stack_only_lower(device);
	char uuid[ID_TEXT] = "";
	uint64_t sector;

	stack_read(device, "dm/uuid", uuid, sizeof(uuid));
	/* kpartx makes the latter. An LV keeps its id when it moves, so it does not count. */
	if ((!*uuid || starts_with(uuid, "part")) && lower && stack_is_slice(device, &sector)) {
		home->start += sector * SECTOR_SIZE;
		identify(lower, home);
	} else if (!*uuid) {
		/* It passes all of one drive on, with a delay, say. */
		if (lower && stack_number(lower, "size") == stack_number(device, "size"))
			identify(lower, home);
	} else if (lower && (starts_with(uuid, "CRYPT-") || starts_with(uuid, "STRONGBOX-"))) {
		/* These take their ids from bytes that a copy has too. */
		identify(lower, home);
		home->is_unique = false;
		home->start++;
	} else {
		home->is_unique = take_id(device, "dm/uuid", home);
	}
}

static void identify(dev_t device, struct home *home)
{
	char text[PATH_MAX];
	struct stat node;

	if (stack_number(device, "partition")) {
		home->start += stack_number(device, "start") * SECTOR_SIZE;
		identify(stack_device(device, "../dev"), home);
	} else if (stack_read(device, "loop/backing_file", text, sizeof(text))) {
		home->start += stack_number(device, "loop/offset");
		if (!identify_file(text, home) && !stat(text, &node) && S_ISBLK(node.st_mode))
			identify(node.st_rdev, home);
	} else if (stack_read(device, "dm/name", text, sizeof(text))) {
		identify_mapped(device, home);
	} else {
		identify_disk(device, home);
	}
}

void home_of_device(dev_t device, struct home *home)
{
	*home = (struct home){};
	identify(device, home);
	if (!home_is_file(home) && !stack_node(device, home->path))
		home->path[0] = '\0';
}

void home_of(const struct drive *drive, struct home *home)
{
	*home = (struct home){};
	if (drive_is_image(drive))
		identify_file(drive->path, home);
	else
		home_of_device(drive->stat.st_rdev, home);
	if (!home->path[0] && !realpath(drive->path, home->path))
		snprintf(home->path, sizeof(home->path), "%s", drive->path);
}

bool home_is_file(const struct home *home)
{
	return starts_with(home->id, FILE_ID);
}

static bool is_same_node(const char *one, const char *other)
{
	struct stat a, b;

	if (stat(one, &a) || stat(other, &b))
		return false;
	if (S_ISBLK(a.st_mode))
		return S_ISBLK(b.st_mode) && a.st_rdev == b.st_rdev;
	return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A snapshot of a whole filesystem repeats the ids of its files. */
static bool is_still_elsewhere(const struct home *known, const struct home *here)
{
	struct home there = {};

	return identify_file(known->path, &there) && !strcmp(there.id, known->id) &&
	       !is_same_node(known->path, here->path);
}

/* Both bays of a dock have its id, and so may two cheap sticks. */
static bool has_twin_in_its_place(const struct home *known, const struct home *here)
{
	dev_t former = block_device_number(known->path), device = block_device_number(here->path);
	struct home there;

	if ((known->is_unique && here->is_unique) || !former || !device ||
	    stack_share_disk(former, device))
		return false;
	home_of_device(former, &there);
	return !strcmp(there.id, known->id) && there.start == known->start;
}

enum likeness home_compare(const struct home *known, const struct home *here)
{
	bool both_have_ids = known->id[0] && here->id[0];

	if (both_have_ids && known->start != here->start)
		return HOME_OTHER;
	if (both_have_ids && !strcmp(known->id, here->id)) {
		if (home_is_file(known) ? is_still_elsewhere(known, here) :
					  has_twin_in_its_place(known, here))
			return HOME_OTHER;
		return known->is_unique && here->is_unique ? HOME_SURE : HOME_LIKELY;
	}
	/* A file may be restored under its name, and some filesystems' ids change at boot. */
	if (both_have_ids && !home_is_file(known))
		return HOME_OTHER;
	return is_same_node(known->path, here->path) ? HOME_LIKELY : HOME_OTHER;
}

bool home_may_be_renamed(const struct home *known, const struct home *here)
{
	if (!known->path[0] || strcmp(known->id, here->id))
		return false;
	return !known->id[0] || (!home_is_file(known) && known->start == here->start);
}
