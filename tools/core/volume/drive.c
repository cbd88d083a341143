// SPDX-License-Identifier: GPL-2.0
#include <blkid.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/blkzoned.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/mapping/turn.h"
#include "core/volume/drive.h"
#include "core/volume/loop.h"
#include "metadata/disk/format.h"

/* A loop device lets go of its file a moment after its last user, who may be udev. */
#define CLAIM_TRIES	10
#define CLAIM_PAUSE_US	50000

static struct error *resolve(const char *name, char **path)
{
	if (!strncmp(name, "UUID=", 5) || !strncmp(name, "LABEL=", 6)) {
		*path = blkid_evaluate_spec(name, NULL);
		if (!*path)
			return fail(STATUS_DEVICE, "No drive has %s.", name);
		return NULL;
	}
	*path = strdup(name);
	if (!*path)
		return fail_memory();
	return NULL;
}

static struct error *refuse_open(const struct drive *drive, int error)
{
	if (error == ENOENT || error == ENOTDIR)
		return fail(STATUS_DEVICE, "%s does not exist.", drive->path);
	if (error == EBUSY)
		return fail(STATUS_BUSY, "%s is in use: it is mounted or mapped.", drive->path);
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
	char loop[LOOP_PATH];
	bool attached;
	int tries;

	for (tries = 0; tries < CLAIM_TRIES; tries++) {
		attached = loop_find(&drive->stat, loop);
		if (!attached && (!fcntl(drive->fd, F_OFD_SETLK, &lock) || errno != EAGAIN))
			return NULL;
		usleep(CLAIM_PAUSE_US);
	}
	if (attached)
		return fail(STATUS_BUSY, "%s is in use: it is attached to %s.", drive->path, loop);
	return fail(STATUS_BUSY, "%s is in use: another program has locked it.", drive->path);
}

static struct error *open_path(struct drive *drive, unsigned int flags)
{
	int mode = O_CLOEXEC | (flags & DRIVE_WRITE ? O_RDWR : O_RDONLY);

	if (stat(drive->path, &drive->stat))
		return refuse_open(drive, errno);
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
	err = resolve(name, &drive->path);
	if (!err)
		err = open_path(drive, flags);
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
	drive->path = NULL;
}

bool drive_is(const struct drive *drive, const char *path)
{
	struct stat other;

	if (stat(path, &other))
		return false;
	if (drive_is_image(drive))
		return other.st_dev == drive->stat.st_dev && other.st_ino == drive->stat.st_ino;
	return S_ISBLK(other.st_mode) && other.st_rdev == drive->stat.st_rdev;
}

/* Direct I/O wants aligned memory, which callers need not know. */
static void *bounce_buffer(size_t length)
{
	void *buffer;

	return posix_memalign(&buffer, SBX_BLOCK_SIZE, length) ? NULL : buffer;
}

/* A volume that was copied here may have flakes or an offset that split the drive's sectors. */
bool drive_read(const struct drive *drive, uint64_t offset, void *data, size_t length)
{
	size_t skip = offset % drive->logical_block, span;
	char *buffer;
	bool whole;

	if (offset > drive->size || length > drive->size - offset)
		return false;
	span = roundup(skip + length, drive->logical_block);
	buffer = bounce_buffer(span);
	whole = buffer && pread(drive->fd, buffer, span, offset - skip) == (ssize_t)span;
	if (whole)
		memcpy(data, buffer + skip, length);
	free(buffer);
	return whole;
}

struct error *drive_write(const struct drive *drive, uint64_t offset, const void *data, size_t length)
{
	char *buffer = bounce_buffer(length);
	size_t done = 0;
	struct error *err = NULL;

	if (!buffer)
		return fail_memory();
	if (data)
		memcpy(buffer, data, length);
	else
		memset(buffer, 0, length);
	while (done < length && !err) {
		ssize_t written = pwrite(drive->fd, buffer + done, length - done, offset + done);

		if (written <= 0)
			err = fail_errno(written ? errno : EIO, "Cannot write to %s",
					 drive->path);
		done += written;
	}
	free(buffer);
	return err;
}

struct error *drive_sync(const struct drive *drive)
{
	if (fsync(drive->fd))
		return fail_errno(errno, "Cannot flush %s", drive->path);
	return NULL;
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

	if (!drive_is_image(drive))
		ioctl(drive->fd, BLKSECDISCARD, range);
	err = drive_write(drive, 0, NULL, range[1]);
	if (err)
		return err;
	return drive_sync(drive);
}
