// SPDX-License-Identifier: GPL-2.0
/* For LD_PRELOAD: at each flush of $FLUSHED_IMAGE, appends its key slots to $FLUSHED_LOG. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static char slots[(2 << 20) + 65536];

int fsync(int fd)
{
	int image = open(getenv("FLUSHED_IMAGE"), O_RDONLY), log;
	struct stat flushed, watched;

	if (fstat(fd, &flushed) || fstat(image, &watched))
		abort();
	if (flushed.st_dev == watched.st_dev && flushed.st_ino == watched.st_ino) {
		log = open(getenv("FLUSHED_LOG"), O_WRONLY | O_APPEND);
		if (read(image, slots, sizeof(slots)) != sizeof(slots) ||
		    write(log, slots, sizeof(slots)) != sizeof(slots))
			abort();
		close(log);
	}
	close(image);
	return syscall(SYS_fsync, fd);
}
