// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "core/base/lines.h"
#include "core/base/sysfs.h"
#include "core/mapping/devmapper.h"
#include "core/system/holder.h"
#include "core/system/node.h"
#include "core/system/processes.h"
#include "core/volume/loop.h"

/* Each find_ function prints a clause about @it, and is true, if it finds a holder. */
static bool find_in_kernel(FILE *out, const char *it, const struct stat *file);

static struct stat device_of(dev_t number)
{
	return (struct stat){ .st_mode = S_IFBLK, .st_rdev = number };
}

static bool find_mount(FILE *out, const char *it, dev_t device)
{
	char point[PATH_MAX], who[PROCESS_TEXT];

	if (!process_mounting(device, point, who))
		return false;
	fprintf(out, "%s is mounted on %s%s%s", it, point, *who ? ", as seen by " : "", who);
	return true;
}

static bool find_swap(FILE *out, const char *it, const struct stat *file)
{
	FILE *swaps = fopen("/proc/swaps", "re");
	char path[PATH_MAX];
	bool found = false;
	struct stat other;

	if (!swaps)
		return false;
	while (!found && fscanf(swaps, "%4095s%*[^\n]", path) == 1) {
		if (path[0] != '/' || failed(line_unescape(path)) || stat(path, &other))
			continue;
		found = S_ISBLK(file->st_mode) ?
				node_is(path, file->st_rdev) :
				other.st_dev == file->st_dev && other.st_ino == file->st_ino;
	}
	fclose(swaps);
	if (found)
		fprintf(out, "%s is swap space", it);
	return found;
}

/* Lists the files of the device's directory in sysfs that match. Call globfree() if true. */
static bool list_files(dev_t device, const char *pattern, glob_t *files)
{
	char path[80];

	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/%s", major(device), minor(device), pattern);
	return !glob(path, 0, NULL, files);
}

static dev_t read_number(const char *path)
{
	char text[24];

	return sysfs_read(text, sizeof(text), "%s", path) ? node_parse_number(text) : 0;
}

/* Device-mapper can be asked with no /sys, and /sys knows of md and bcache too. */
static bool find_stacked(FILE *out, const char *it, dev_t device)
{
	char path[PATH_MAX];
	glob_t files;
	dev_t upper;

	if (list_files(device, "holders/*/dev", &files)) {
		upper = read_number(files.gl_pathv[0]);
		globfree(&files);
	} else {
		upper = devmapper_find_upon(device);
	}
	if (upper)
		fprintf(out, "%s lies on %s", node_name(upper, path), it);
	return upper;
}

static bool find_in_partitions(FILE *out, dev_t disk)
{
	char path[PATH_MAX], it[PATH_MAX + 16];
	bool found = false;
	struct stat part;
	glob_t files;
	size_t i;

	if (!list_files(disk, "*[0-9]/dev", &files))
		return false;
	for (i = 0; !found && i < files.gl_pathc; i++) {
		part = device_of(read_number(files.gl_pathv[i]));
		snprintf(it, sizeof(it), "its partition %s", node_name(part.st_rdev, path));
		found = find_in_kernel(out, it, &part);
	}
	globfree(&files);
	return found;
}

static bool find_loop(FILE *out, const char *it, const struct stat *file)
{
	dev_t number = loop_find(file), upper;
	char path[PATH_MAX];

	if (!number)
		return false;
	fprintf(out, "%s is attached to %s", it, node_name(number, path));
	upper = devmapper_find_upon(number);
	if (upper)
		fprintf(out, ", beneath %s", node_name(upper, path));
	return true;
}

static bool find_in_kernel(FILE *out, const char *it, const struct stat *file)
{
	dev_t device = file->st_rdev;

	if (S_ISBLK(file->st_mode) && (find_mount(out, it, device) || find_stacked(out, it, device) ||
				       find_in_partitions(out, device)))
		return true;
	return find_swap(out, it, file) || find_loop(out, it, file);
}

static bool find_program(FILE *out, const struct stat *file)
{
	char who[PROCESS_TEXT];

	if (process_locking(file, -1, who))
		fprintf(out, "%s has locked it", who);
	else if (process_using(file, who))
		fprintf(out, "%s has it open", who);
	else
		return false;
	return true;
}

struct error *holder_blame(const char *name, const struct stat *file)
{
	char *clause = NULL;
	struct error *err;
	size_t size;
	FILE *out = open_memstream(&clause, &size);

	if (!out)
		return fail_memory();
	if (!find_in_kernel(out, "it", file) && !find_program(out, file))
		fputs("its holder is in the kernel, or /proc and /sys do not show it here", out);
	err = fclose(out) ? fail_memory() : fail(STATUS_BUSY, "%s is in use: %s.", name, clause);
	free(clause);
	return err;
}

struct error *holder_blame_device(const char *name, dev_t number)
{
	const struct stat device = device_of(number);

	return holder_blame(name, &device);
}
