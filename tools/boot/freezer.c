// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "boot/freezer.h"
#include "core/base/sysfs.h"
#include "core/system/depend.h"
#include "core/system/wait.h"

#define GROUPS		"/sys/fs/cgroup"
#define FREEZE_SECONDS	20

static bool set_frozen(const char *group, const char *value)
{
	char path[PATH_MAX];
	bool done;
	int fd;

	snprintf(path, sizeof(path), "%s/cgroup.freeze", group);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	done = fd >= 0 && write(fd, value, 1) == 1;
	if (fd >= 0)
		close(fd);
	return done;
}

/* Gives what follows @start on the first line of a file that has it. */
static bool find_line(const char *path, const char *start, char rest[PATH_MAX])
{
	FILE *file = fopen(path, "re");
	size_t length = strlen(start);
	bool found = false;

	while (file && !found && fgets(rest, PATH_MAX, file))
		found = !strncmp(rest, start, length);
	if (file)
		fclose(file);
	if (found) {
		rest[strcspn(rest, "\n")] = '\0';
		memmove(rest, rest + length, strlen(rest + length) + 1);
	}
	return found;
}

/* One that somebody else has frozen is not ours to thaw. */
static void freeze_one(struct freezer *freezer, const char *parent, const char *name)
{
	char **groups = reallocarray(freezer->groups, freezer->count + 1, sizeof(*groups));
	char *group, value[4];

	if (!groups)
		return;
	freezer->groups = groups;
	if (asprintf(&group, "%s/%s", parent, name) < 0)
		return;
	if (sysfs_read(value, sizeof(value), "%s/cgroup.freeze", group) && !strcmp(value, "0") &&
	    set_frozen(group, "1"))
		groups[freezer->count++] = group;
	else
		free(group);
}

static void freeze_children(struct freezer *freezer, const char *parent, const char *spared)
{
	DIR *directory = opendir(parent);
	const struct dirent *entry;

	while (directory && (entry = readdir(directory))) {
		if (entry->d_type == DT_DIR && entry->d_name[0] != '.' &&
		    strcmp(entry->d_name, spared) &&
		    (strcmp(parent, GROUPS) || strcmp(entry->d_name, "init.scope")))
			freeze_one(freezer, parent, entry->d_name);
	}
	if (directory)
		closedir(directory);
}

static bool has_stopped(const char *group)
{
	char path[PATH_MAX], value[PATH_MAX];

	snprintf(path, sizeof(path), "%s/cgroup.events", group);
	return !find_line(path, "frozen ", value) || !strcmp(value, "1");
}

static void freeze_processes(struct freezer *freezer)
{
	struct patience patience = { .seconds = FREEZE_SECONDS };
	char own[PATH_MAX], parent[sizeof(GROUPS) + PATH_MAX] = GROUPS;
	char *rest = own, *name;
	size_t i;

	if (!find_line("/proc/self/cgroup", "0::/", own))
		return;
	/* The siblings of each group on the way to our own. */
	do {
		name = strsep(&rest, "/");
		freeze_children(freezer, parent, name);
		strcat(strcat(parent, "/"), name);
	} while (rest);
	wait_begin("the other processes to stop");
	for (i = 0; i < freezer->count; i++) {
		while (!has_stopped(freezer->groups[i]) && wait_again(&patience))
			continue;
	}
	wait_end();
}

struct search {
	struct freezer *freezer;
	const dev_t *devices;
	size_t count;
};

/* Older kernels cannot suspend a device whose filesystem is frozen already. */
static void add_mount(int fd, dev_t device, void *context)
{
	const struct search *search = context;
	struct freezer *freezer = search->freezer;
	int *mounts = NULL;
	size_t i = 0;

	while (i < search->count && search->devices[i] != device)
		i++;
	if (i == search->count)
		mounts = reallocarray(freezer->mounts, freezer->mount_count + 1, sizeof(*mounts));
	if (!mounts) {
		close(fd);
		return;
	}
	mounts[freezer->mount_count++] = fd;
	freezer->mounts = mounts;
}

void freezer_add_mounts(struct freezer *freezer, const dev_t *devices, size_t count)
{
	struct search search = { freezer, devices, count };
	size_t i;

	for (i = 0; i < count; i++)
		depend_visit_mounts(devices[i], add_mount, &search);
}

/* The last first, since it may be an image in an earlier one. One that is there twice refuses. */
void freezer_freeze(struct freezer *freezer)
{
	size_t i = freezer->mount_count;

	freeze_processes(freezer);
	wait_begin("the filesystems to freeze");
	while (i--) {
		if (!ioctl(freezer->mounts[i], FIFREEZE, 0))
			continue;
		close(freezer->mounts[i]);
		freezer->mounts[i] = -1;
	}
	wait_end();
}

void freezer_thaw_processes(struct freezer *freezer)
{
	while (freezer->count) {
		set_frozen(freezer->groups[--freezer->count], "0");
		free(freezer->groups[freezer->count]);
	}
	free(freezer->groups);
	freezer->groups = NULL;
}

void freezer_thaw(struct freezer *freezer)
{
	size_t i;

	for (i = 0; i < freezer->mount_count; i++) {
		if (freezer->mounts[i] < 0)
			continue;
		ioctl(freezer->mounts[i], FITHAW, 0);
		close(freezer->mounts[i]);
	}
	free(freezer->mounts);
	freezer_thaw_processes(freezer);
	*freezer = (struct freezer){};
}
