// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/system/scratch.h"

static bool create_unnamed(struct scratch *scratch)
{
	scratch->fd = memfd_create("strongbox", MFD_CLOEXEC);
	if (scratch->fd < 0)
		return false;
	snprintf(scratch->path, sizeof(scratch->path), "/proc/self/fd/%d", scratch->fd);
	if (!eaccess(scratch->path, R_OK | W_OK))
		return true;
	close(scratch->fd);
	return false;
}

static bool is_in_memory(const char *directory)
{
	struct statfs filesystem;

	return !statfs(directory, &filesystem) && (filesystem.f_type == TMPFS_MAGIC ||
						   (uint32_t)filesystem.f_type == RAMFS_MAGIC);
}

static bool create_named(struct scratch *scratch, bool needs_memory)
{
	static const char *const places[] = { "/dev/shm", "/run", "/tmp", "/dev", "." };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(places) && !scratch->is_linked; i++) {
		if (needs_memory && !is_in_memory(places[i]))
			continue;
		snprintf(scratch->path, sizeof(scratch->path), "%s/.strongbox-XXXXXX", places[i]);
		scratch->fd = mkostemp(scratch->path, O_CLOEXEC);
		scratch->is_linked = scratch->fd >= 0;
	}
	return scratch->is_linked;
}

struct error *scratch_create(struct scratch *scratch, enum scratch_content content)
{
	*scratch = (struct scratch){};
	if (create_unnamed(scratch) || create_named(scratch, true) ||
	    (content == SCRATCH_ENCRYPTED && create_named(scratch, false)))
		return NULL;
	*scratch = (struct scratch){ .fd = -1 };
	return fail(STATUS_USAGE,
		    "Cannot make a file in memory: that needs /proc, or a tmpfs on /dev/shm, /run or /tmp.");
}

void scratch_destroy(struct scratch *scratch)
{
	static const char zeros[4096];
	struct stat file = {};
	off_t at;

	if (!*scratch->path)
		return;
	fstat(scratch->fd, &file);
	for (at = 0; at < file.st_size; at += sizeof(zeros)) {
		at = lseek(scratch->fd, at, SEEK_DATA);
		if (at < 0 ||
		    pwrite(scratch->fd, zeros, MIN(file.st_size - at, (off_t)sizeof(zeros)), at) < 0)
			break;
	}
	if (scratch->is_linked) {
		fsync(scratch->fd);
		unlink(scratch->path);
	}
	close(scratch->fd);
	*scratch->path = '\0';
}
