// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <linux/blkzoned.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "core/system/holder.h"
#include "core/system/stack.h"
#include "core/system/tags.h"
#include "core/system/wait.h"
#include "core/volume/drive.h"
#include "core/volume/loop.h"
#include "metadata/disk/format.h"

/* A loop device lets go of its file a moment after its last user, who may be udev. */
#define CLAIM_TRIES	10
#define CLAIM_PAUSE_US	50000

static struct error *resolve_tag(const char *name, char **path)
{
	char *tag = strdup(name), *value, *end;
	struct error *err;

	if (!tag)
		return fail_memory();
	value = strchr(tag, '=') + 1;
	/* Drop the quotes that blkid prints. */
	end = *value == '"' || *value == '\'' ? strrchr(value + 1, *value) : NULL;
	if (end) {
		*end = '\0';
		memmove(value, value + 1, end - value);
	}
	if (memmem(tag, value - tag, "UUID", 4))
		lower_case(value, SIZE_MAX);
	err = *value ? tag_find(tag, path) : NULL;
	free(tag);
	if (!err && !*path)
		return fail(STATUS_DEVICE, "No drive has %s%s.", name,
			    access("/sys/class/block", F_OK) ? ", as far as shows without /sys" : "");
	return err;
}

static struct error *resolve(const char *name, char **path)
{
	if (!strncmp(name, "UUID=", 5) || !strncmp(name, "LABEL=", 6) ||
	    !strncmp(name, "PARTUUID=", 9) || !strncmp(name, "PARTLABEL=", 10))
		return resolve_tag(name, path);
	*path = strdup(name);
	if (!*path)
		return fail_memory();
	return NULL;
}

static struct error *refuse_open(const struct drive *drive, int error)
{
	if (error == ENOENT || error == ENOTDIR)
		return fail(STATUS_DEVICE, "%s does not exist.", drive->path);
	if (error == EBUSY || error == ETXTBSY)
		return holder_blame(drive->path, &drive->stat);
	if (error == EROFS)
		return fail(STATUS_DEVICE, "%s is read-only.", drive->path);
	return fail_errno(error, "Cannot open %s", drive->path);
}

static struct error *measure_device(struct drive *drive, unsigned int flags)
{
	int alignment, readonly;
	uint32_t zone_sectors;

	if (ioctl(drive->fd, BLKGETSIZE64, &drive->size) ||
	    ioctl(drive->fd, BLKSSZGET, &drive->logical_block) ||
	    ioctl(drive->fd, BLKPBSZGET, &drive->physical_block) ||
	    ioctl(drive->fd, BLKALIGNOFF, &alignment) ||
	    ioctl(drive->fd, BLKROGET, &readonly))
		return fail_errno(errno, "Cannot measure %s", drive->path);
	/* As a network drive is before it connects. */
	if (!drive->size)
		return fail(STATUS_USAGE, "%s has a size of 0: no medium or server is behind it.",
			    drive->path);
	/* It is -1 where the kernel cannot tell, as for some stacks that are well aligned. */
	drive->alignment = MAX(alignment, 0);
	drive->zoned = !ioctl(drive->fd, BLKGETZONESZ, &zone_sectors) && zone_sectors;
	if (readonly && (flags & DRIVE_WRITE))
		return refuse_open(drive, EROFS);
	if (drive->logical_block > SBX_BLOCK_SIZE)
		return fail(STATUS_DEVICE, "%s has sectors of %u bytes; the most is %d.",
			    drive->path, drive->logical_block, SBX_BLOCK_SIZE);
	return NULL;
}

/* Emulators honour this lock, and a loop device holds it for as long as it has our file. */
static struct error *claim_image(const struct drive *drive, unsigned int flags)
{
	struct flock lock = { .l_type = flags & DRIVE_WRITE ? F_WRLCK : F_RDLCK, .l_len = TURN_BYTE };
	int tries;

	for (tries = 0; tries < CLAIM_TRIES; tries++) {
		if (!loop_find(&drive->stat) &&
		    (!fcntl(drive->fd, F_OFD_SETLK, &lock) || errno != EAGAIN))
			return NULL;
		usleep(CLAIM_PAUSE_US);
	}
	return holder_blame(drive->path, &drive->stat);
}

/* A read would wait in the kernel, where no signal ends it. */
static struct error *outwait_suspension(const struct drive *drive)
{
	struct patience patience = { .seconds = WAIT_LOCK_SECONDS };
	bool announced = false;

	while (stack_number(drive->stat.st_rdev, "dm/suspended")) {
		if (!announced && patience.waited_ms >= 1000) {
			remark("%s is suspended.", drive->path);
			announced = true;
		}
		if (!wait_again(&patience))
			return fail(STATUS_BUSY, "Cannot read %s while it is suspended.", drive->path);
	}
	return NULL;
}

static struct error *open_path(struct drive *drive, unsigned int flags)
{
	int mode = O_CLOEXEC | (flags & DRIVE_WRITE ? O_RDWR : O_RDONLY);
	struct error *err;

	if (stat(drive->path, &drive->stat))
		return refuse_open(drive, errno);
	err = S_ISBLK(drive->stat.st_mode) ? outwait_suspension(drive) : NULL;
	if (err)
		return err;
	/* The module writes beneath the page cache, which may therefore be stale. */
	if (S_ISBLK(drive->stat.st_mode))
		mode |= O_DIRECT | (flags & DRIVE_EXCLUSIVE ? O_EXCL : 0);
	else if (!drive_is_image(drive))
		return fail(STATUS_DEVICE, "%s is neither a block device nor a regular file.",
			    drive->path);
	drive->fd = open(drive->path, mode);
	if (drive->fd < 0)
		return refuse_open(drive, errno);
	if (!drive_is_image(drive))
		return measure_device(drive, flags);

	drive->size = drive->stat.st_size;
	drive->logical_block = SECTOR_SIZE;
	drive->physical_block = SECTOR_SIZE;
	if (flags & DRIVE_EXCLUSIVE)
		return claim_image(drive, flags);
	return NULL;
}

struct error *drive_open(struct drive *drive, const char *name, unsigned int flags)
{
	struct error *err;

	*drive = (struct drive){ .fd = -1, .salvage = flags & DRIVE_SALVAGE };
	wait_begin("the drive %s", name);
	err = resolve(name, &drive->path);
	if (!err)
		err = open_path(drive, flags);
	wait_end();
	if (!err) {
		drive->failure = calloc(1, sizeof(*drive->failure));
		if (!drive->failure)
			err = fail_memory();
	}
	drive->size -= drive->size % SECTOR_SIZE;
	if (err)
		drive_close(drive);
	return err;
}

struct error *drive_share(struct drive *drive)
{
	int mode = fcntl(drive->fd, F_GETFL) & (O_ACCMODE | O_DIRECT);
	int fd = open(drive->path, mode | O_CLOEXEC);

	if (fd < 0)
		return refuse_open(drive, errno);
	close(drive->fd);
	drive->fd = fd;
	return NULL;
}

void drive_close(struct drive *drive)
{
	if (drive->path && drive->fd >= 0)
		close(drive->fd);
	free(drive->path);
	free(drive->failure);
	drive->path = NULL;
	drive->failure = NULL;
}

bool drive_is_claimed(const struct drive *drive)
{
	int fd = open(drive->path, O_RDONLY | O_EXCL | O_CLOEXEC);

	if (fd < 0)
		return errno == EBUSY;
	close(fd);
	return false;
}

bool drive_is_file(const struct drive *drive, const struct stat *file)
{
	if (drive_is_image(drive))
		return file->st_dev == drive->stat.st_dev && file->st_ino == drive->stat.st_ino;
	return S_ISBLK(file->st_mode) && file->st_rdev == drive->stat.st_rdev;
}

bool drive_is(const struct drive *drive, const char *path)
{
	struct stat file;

	return !stat(path, &file) && drive_is_file(drive, &file);
}

/* Direct I/O wants aligned memory, which callers need not know. */
static void *bounce_buffer(size_t length)
{
	void *buffer;

	return posix_memalign(&buffer, SBX_BLOCK_SIZE, length) ? NULL : buffer;
}

static bool is_aligned(const void *data)
{
	return data && !((uintptr_t)data % SBX_BLOCK_SIZE);
}

/* Returns 0 or an errno. A read that stops short has met an error, which the next one gives. */
static int read_whole(const struct drive *drive, char *buffer, size_t length, uint64_t offset)
{
	ssize_t done = 0;
	int error;

	wait_begin("%s to answer a read", drive->path);
	for (; length; buffer += done, offset += done, length -= done) {
		done = pread(drive->fd, buffer, length, offset);
		if (done <= 0)
			break;
	}
	error = done < 0 ? errno : EIO;
	wait_end();
	return length ? error : 0;
}

/* A volume that was copied here may have flakes or an offset that split the drive's sectors. */
bool drive_read(const struct drive *drive, uint64_t offset, void *data, size_t length)
{
	size_t skip = offset % drive->logical_block, span;
	char *buffer;
	int error;

	if (offset > drive->size || length > drive->size - offset)
		return false;
	if (drive->detour)
		return drive->detour(drive, offset, data, length);
	span = roundup(skip + length, drive->logical_block);
	buffer = is_aligned(data) && span == length ? data : bounce_buffer(span);
	error = buffer ? read_whole(drive, buffer, span, offset - skip) : ENOMEM;
	if (error && drive->failure && !drive->failure->error)
		*drive->failure = (struct read_failure){ error, offset };
	if (buffer == data)
		return !error;
	if (!error)
		memcpy(data, buffer + skip, length);
	free(buffer);
	return !error;
}

void drive_forget_failure(const struct drive *drive)
{
	if (drive->failure)
		drive->failure->error = 0;
}

struct error *drive_unless_unreadable(const struct drive *drive, struct error *verdict)
{
	struct error *err;

	if (!verdict || !drive->failure || !drive->failure->error)
		return verdict;
	error_free(verdict);
	err = fail_errno(drive->failure->error, "Cannot read %s at byte %" PRIu64, drive->path,
			 drive->failure->offset);
	error_add(err, "What it holds may be whole, so do not format it. The kernel's log (dmesg) says more.");
	return error_set_cause(err, CAUSE_UNREADABLE);
}

struct error *drive_must_read(const struct drive *drive, uint64_t offset, void *data, size_t length)
{
	drive_forget_failure(drive);
	if (drive_read(drive, offset, data, length))
		return NULL;
	return drive_unless_unreadable(drive, fail(STATUS_DAMAGED, "%s ends before byte %" PRIu64 ".",
						   drive->path, offset + length));
}

struct error *drive_refuse_unsteady(const struct drive *drive)
{
	return fail(STATUS_USAGE,
		    "%s gives different bytes when the same sectors are read again.\n"
		    "Check its cable and this machine's memory.", drive->path);
}

struct error *drive_read_twice(const struct drive *drive, uint64_t offset, void *data, size_t length)
{
	void *again = secret_alloc(length);
	struct error *err;

	if (!again)
		return fail_memory();
	err = drive_must_read(drive, offset, data, length) ?:
	      drive_must_read(drive, offset, again, length);
	if (!err && memcmp(data, again, length))
		err = drive_refuse_unsteady(drive);
	secret_free(again);
	return err;
}

struct error *drive_write(const struct drive *drive, uint64_t offset, const void *data, size_t length)
{
	char *copy = is_aligned(data) ? NULL : bounce_buffer(length);
	const char *buffer = is_aligned(data) ? data : copy;
	size_t done = 0;
	struct error *err = NULL;

	if (!buffer)
		return fail_memory();
	if (!data)
		memset(copy, 0, length);
	else if (copy)
		memcpy(copy, data, length);
	wait_begin("%s to take a write", drive->path);
	while (done < length && !err) {
		ssize_t written = pwrite(drive->fd, buffer + done, length - done, offset + done);

		if (written <= 0)
			err = fail_errno(written ? errno : EIO, "Cannot write to %s",
					 drive->path);
		done += written;
	}
	wait_end();
	free(copy);
	return err;
}

struct error *drive_sync(const struct drive *drive)
{
	struct error *err = NULL;

	wait_begin("%s to flush its writes", drive->path);
	if (fsync(drive->fd))
		err = fail_errno(errno, "Cannot flush %s", drive->path);
	wait_end();
	return err;
}

struct error *drive_sync_name(const struct drive *drive)
{
	char *copy = strdup(drive->path);
	struct error *err = NULL;
	int fd;

	if (!copy)
		return fail_memory();
	fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && fsync(fd) && errno != EINVAL)
		err = fail_errno(errno, "Cannot flush the directory of %s", drive->path);
	if (fd >= 0)
		close(fd);
	free(copy);
	return err;
}

struct error *drive_erase_start(const struct drive *drive, uint64_t length)
{
	uint64_t range[] = { 0, length < drive->size ? length : drive->size };
	struct error *err;

	wait_begin("%s to finish a secure erase", drive->path);
	if (!drive_is_image(drive))
		ioctl(drive->fd, BLKSECDISCARD, range);
	wait_end();
	err = drive_write(drive, 0, NULL, range[1]);
	if (err)
		return err;
	return drive_sync(drive);
}
