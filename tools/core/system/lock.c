// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/system/lock.h"
#include "core/system/processes.h"
#include "core/system/wait.h"

#define WHOLE_FILE (-1)

static char *name_holder(int fd, off_t byte, char who[PROCESS_TEXT])
{
	struct stat file;

	if (fstat(fd, &file) || !process_locking(&file, byte, who))
		strcpy(who, "a process that is out of sight");
	return who;
}

static struct error *give_up(int fd, off_t byte, const char *what)
{
	char who[PROCESS_TEXT];

	if (interrupt_is_pending())
		return fail(STATUS_USAGE, "Interrupted.");
	return fail(STATUS_BUSY, "%s is in use: %s has kept it locked for %d seconds.", what,
		    name_holder(fd, byte, who), WAIT_LOCK_SECONDS);
}

struct error *lock_file(int fd, const char *what)
{
	struct patience patience = { .seconds = WAIT_LOCK_SECONDS };
	bool announced = false;
	char who[PROCESS_TEXT];

	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK)
			return fail_errno(errno, "Cannot lock %s", what);
		/* udev locks a drive for a moment after each change. */
		if (!announced && patience.waited_ms >= 1000) {
			remark("Waiting for %s to finish with %s.",
			       name_holder(fd, WHOLE_FILE, who), what);
			announced = true;
		}
		if (!wait_again(&patience))
			return give_up(fd, WHOLE_FILE, what);
	}
	return NULL;
}

struct error *lock_byte(int fd, short type, off_t byte, const char *what)
{
	const struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };
	struct patience patience = { .seconds = WAIT_LOCK_SECONDS };
	char who[PROCESS_TEXT];
	struct flock holder;

	while (fcntl(fd, F_OFD_SETLK, &lock)) {
		holder = lock;
		if (errno != EAGAIN || fcntl(fd, F_OFD_GETLK, &holder))
			return error_set_cause(fail_errno(errno, "Cannot lock %s", what),
					       CAUSE_NO_LOCKS);
		/* Such a lock may last for as long as an image is in use. */
		if (holder.l_len != 1)
			return error_set_cause(fail(STATUS_BUSY, "%s is in use: %s has locked it.",
						    what, name_holder(fd, WHOLE_FILE, who)),
					       CAUSE_NO_LOCKS);
		if (!patience.pause_us)
			remark("Waiting for another strongbox command, %s, to finish with %s.",
			       name_holder(fd, byte, who), what);
		if (!wait_again(&patience))
			return give_up(fd, byte, what);
	}
	return NULL;
}
