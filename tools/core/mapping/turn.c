// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/mapping/devmapper.h"
#include "core/mapping/turn.h"

/* Only root can open this, so nobody else can keep `suspend` waiting. */
#define CONTROL_NODE "/dev/mapper/control"

static int control_fd = -1;

/* Returns 0 or an errno. */
static int lock_byte(int fd, short type, off_t byte, const char *what)
{
	const struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };
	struct flock holder = lock;

	if (!fcntl(fd, F_OFD_SETLK, &lock))
		return 0;
	if (errno != EAGAIN || fcntl(fd, F_OFD_GETLK, &holder))
		return errno;
	/* A lock on the whole file is no turn, and may last for as long as an image is in use. */
	if (holder.l_len != 1)
		return EBUSY;
	remark("Waiting for another strongbox command to finish with %s.", what);
	return TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &lock)) ? errno : 0;
}

/* FNV-1a. Two names that collide merely take turns with each other. */
static off_t byte_of(const char *name)
{
	uint64_t hash = 0xcbf29ce484222325;

	while (*name)
		hash = (hash ^ (uint8_t)*name++) * 0x100000001b3;
	return hash % TURN_BYTE;
}

struct error *turn_take(const char *name)
{
	struct devmapper_device device;
	/* Without udev, the library's first call makes the node. */
	struct error *err = devmapper_status(name, &device);
	int error;

	if (err)
		return err;
	turn_end();
	control_fd = open(CONTROL_NODE, O_RDWR | O_CLOEXEC);
	error = control_fd < 0 ? errno : lock_byte(control_fd, F_WRLCK, byte_of(name), name);
	if (error)
		return fail_errno(error, "Cannot lock " CONTROL_NODE " for %s", name);
	return NULL;
}

void turn_end(void)
{
	if (control_fd >= 0)
		close(control_fd);
	control_fd = -1;
}

/* An image that cannot be locked must still let its key slots be erased. */
void turn_take_keyslots(const struct drive *drive)
{
	bool reads = (fcntl(drive->fd, F_GETFL) & O_ACCMODE) == O_RDONLY;

	lock_byte(drive->fd, reads ? F_RDLCK : F_WRLCK, TURN_BYTE, drive->path);
}

void turn_end_keyslots(const struct drive *drive)
{
	const struct flock lock = { .l_type = F_UNLCK, .l_start = TURN_BYTE, .l_len = 1 };

	fcntl(drive->fd, F_OFD_SETLK, &lock);
}
