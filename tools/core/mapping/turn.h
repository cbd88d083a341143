/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Commands that change one volume take turns. A turn is a lock on an open
 * file, so it ends with its process at the latest, and needs neither /run nor
 * udev. Taking one waits for another command, as lock.h says: do so before
 * interrupt_defer(), and never hold one while asking the user.
 */
#ifndef TOOLS_CORE_MAPPING_TURN_H
#define TOOLS_CORE_MAPPING_TURN_H

#include "core/volume/drive.h"

/* The turn on the mapping with this name, which need not exist. A process has one at most. */
struct error *turn_take(const char *name);
/* Does nothing if there is none. */
void turn_end(void);

/* Of a drive's bytes, the one that is locked. It lies past the end of any drive. */
#define TURN_BYTE ((off_t)1 << 62)

/* The turn on a drive's key slots. Those who opened it read-only share theirs. */
struct error *turn_take_keyslots(const struct drive *drive) __attribute__((warn_unused_result));
/* Closing the drive ends it too. */
void turn_end_keyslots(const struct drive *drive);

#endif
