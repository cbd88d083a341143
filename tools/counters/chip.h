/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The RPMB partitions that the kernel's rpmb subsystem lists, or else the MMC driver.
 * The subsystem has no interface for user space, so frames go through the driver's node.
 */
#ifndef TOOLS_COUNTERS_CHIP_H
#define TOOLS_COUNTERS_CHIP_H

#include <limits.h>

#include "core/base/error.h"
#include "rpmb/frame.h"

#define MAX_CHIPS 8

struct chip {
	char name[SBX_EMMC_NAME_SIZE];	/* lasts across boots and firmware updates */
	char entry[16];			/* in that list */
	char node[sizeof("/dev/") + NAME_MAX];
	unsigned int blocks;
	int fd;				/* -1 while closed */
};

/* Gives how many there are. */
unsigned int chips_list(struct chip chips[MAX_CHIPS]);
/* Takes any name that a table does. */
bool chip_has_name(const struct chip *chip, const char *name);
/* An empty @name takes the only chip. Call chip_close() afterwards, even on failure. */
struct error *chip_open(struct chip *chip, const char *name);
void chip_close(struct chip *chip);

/* Sends a request and fetches its reply, with no other user in between. Checks nothing. */
struct error *chip_exchange(const struct chip *chip, const struct sbx_rpmb_frame *request,
			    struct sbx_rpmb_frame *reply);

#endif
