/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Telling a drive from a copy of it. A copy has all the same bytes, so this goes by what
 * the machine knows of the drive itself: a serial number, an LV's id, a file's inode.
 */
#ifndef TOOLS_CORE_TRUST_HOME_H
#define TOOLS_CORE_TRUST_HOME_H

#include <limits.h>

#include "core/volume/drive.h"

/* A loop device has the home of its file. A zeroed one is no drive's. */
struct home {
	char id[320];		/* lasts across boots; empty if the drive has nothing of the kind */
	bool is_unique;		/* the id is the medium's own, and not that of a card reader, say */
	uint64_t start;		/* in bytes, within what the id names */
	char path[PATH_MAX];	/* of its node or file, as last seen */
};

enum likeness {
	HOME_OTHER,
	HOME_LIKELY,	/* the same name or slot, where another medium may be by now */
	HOME_SURE,
};

void home_of(const struct drive *drive, struct home *home);
void home_of_device(dev_t device, struct home *home);
/* @here is a drive that is present, and @known may be from an earlier boot. */
enum likeness home_compare(const struct home *known, const struct home *here);
/* Whether only names tell the two apart, and so a reboot may have turned one into the other. */
bool home_may_be_renamed(const struct home *known, const struct home *here);
bool home_is_file(const struct home *home);

#endif
