/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Locks on open files. A wait for one names the holder, heeds signals, and fails with
 * STATUS_BUSY after WAIT_LOCK_SECONDS. @what names the thing that the lock stands for.
 */
#ifndef TOOLS_CORE_SYSTEM_LOCK_H
#define TOOLS_CORE_SYSTEM_LOCK_H

#include <sys/types.h>

#include "core/base/error.h"

/* flock(2), exclusive. */
struct error *lock_file(int fd, const char *what);
/*
 * One byte, with F_RDLCK or F_WRLCK, as only strongbox locks. The cause is CAUSE_NO_LOCKS
 * if the filesystem has no such locks, or another program has locked more than the byte.
 */
struct error *lock_byte(int fd, short type, off_t byte, const char *what);

#endif
