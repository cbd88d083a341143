/* SPDX-License-Identifier: GPL-2.0 */
/* A block device or an image file. Offsets and lengths are bytes; writes are whole sectors. */
#ifndef TOOLS_CORE_VOLUME_DRIVE_H
#define TOOLS_CORE_VOLUME_DRIVE_H

#include <sys/stat.h>

#include "core/base/error.h"

enum drive_flags {
	DRIVE_WRITE = 1,
	/* Refuses a drive that is mounted, mapped or attached, and keeps others off it. */
	DRIVE_EXCLUSIVE = 2,
	/* Only the data is wanted: go on if the drive is truncated, or has lost its pins. */
	DRIVE_SALVAGE = 4,
};

struct read_failure {
	int error;		/* 0 for none */
	uint64_t offset;
};

struct drive {
	char *path;		/* NULL while closed */
	int fd;
	struct stat stat;
	uint64_t size;		/* rounded down to whole sectors */
	unsigned int logical_block, physical_block;
	unsigned int alignment;	/* bytes before its first whole physical block */
	bool zoned, salvage;
	struct read_failure *failure;	/* the first since it was opened, or forgotten */
	/* If set, this is only a view of a drive, and reads go here. */
	bool (*detour)(const struct drive *view, uint64_t offset, void *data, size_t length);
	void *context;
};

/* @name is a path, or a tag such as UUID=... or PARTLABEL=... */
struct error *drive_open(struct drive *drive, const char *name, unsigned int flags);
/* Gives up a block device's exclusive claim, so that the module can take it. */
struct error *drive_share(struct drive *drive);
/* Also takes a zeroed drive. */
void drive_close(struct drive *drive);

static inline bool drive_is_image(const struct drive *drive)
{
	return S_ISREG(drive->stat.st_mode);
}

/* Of a block device: whether a mount, a mapping or this handle itself has it exclusively. */
bool drive_is_claimed(const struct drive *drive);
/* Whether @path leads to this drive. */
bool drive_is(const struct drive *drive, const char *path);
bool drive_is_file(const struct drive *drive, const struct stat *file);

/* No error, since a block that cannot be read may have a copy. Failing, it may fill some of @data. */
bool drive_read(const struct drive *drive, uint64_t offset, void *data, size_t length);
/*
 * A verdict such as "damaged" or "not a volume" needs every read behind it to have worked.
 * Call the first before those reads. The second puts a failed one in place of @verdict.
 */
void drive_forget_failure(const struct drive *drive);
struct error *drive_unless_unreadable(const struct drive *drive, struct error *verdict);
/* For what has no copy. */
struct error *drive_must_read(const struct drive *drive, uint64_t offset, void *data, size_t length);
/* For what has no tag either. Fails unless both reads agree. */
struct error *drive_read_twice(const struct drive *drive, uint64_t offset, void *data, size_t length);
struct error *drive_refuse_unsteady(const struct drive *drive) NEW_ERROR;
/* NULL writes zeros. */
struct error *drive_write(const struct drive *drive, uint64_t offset, const void *data,
			  size_t length);
struct error *drive_sync(const struct drive *drive);
/* Or a power cut could take a new file's name, and the file with it. */
struct error *drive_sync_name(const struct drive *drive);
/* Zeroes up to @length bytes durably, after a secure erase where the drive has one. */
struct error *drive_erase_start(const struct drive *drive, uint64_t length);

#endif
