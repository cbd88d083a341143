// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "core/mapping/devmapper.h"
#include "core/mapping/turn.h"
#include "core/system/lock.h"

/* Only root can open the control node, so nobody else can keep `suspend` waiting. */
static int control_fd = -1;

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

	if (err)
		return err;
	turn_end();
	control_fd = open(DEVMAPPER_CONTROL, O_RDWR | O_CLOEXEC);
	if (control_fd < 0)
		return fail_errno(errno, "Cannot open " DEVMAPPER_CONTROL);
	return lock_byte(control_fd, F_WRLCK, byte_of(name), name);
}

void turn_end(void)
{
	if (control_fd >= 0)
		close(control_fd);
	control_fd = -1;
}

struct error *turn_take_keyslots(const struct drive *drive)
{
	bool reads = (fcntl(drive->fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
	struct error *err = lock_byte(drive->fd, reads ? F_RDLCK : F_WRLCK, TURN_BYTE, drive->path);

	/* An image that cannot be locked must still let its key slots be erased. */
	if (!error_is(err, CAUSE_NO_LOCKS))
		return err;
	error_free(err);
	return NULL;
}

void turn_end_keyslots(const struct drive *drive)
{
	const struct flock lock = { .l_type = F_UNLCK, .l_start = TURN_BYTE, .l_len = 1 };

	fcntl(drive->fd, F_OFD_SETLK, &lock);
}
