/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding an RPMB chip, and passing frames to it: through the kernel's rpmb
 * subsystem (chip.c), or else through the MMC driver (mmc/). Neither is trusted.
 * Every call may sleep, and the caller locks one chip at a time.
 */
#ifndef SBX_CHIP_H
#define SBX_CHIP_H

#include <linux/string.h>

#include "frame.h"

#define SBX_HAS_CHIPS (IS_ENABLED(CONFIG_RPMB) || IS_ENABLED(SBX_WITH_MMC))

#define SBX_CHIP_MISSING "The RPMB device is missing"

struct sbx_chip {
	struct device *dev;
	enum { SBX_CHIP_EMMC, SBX_CHIP_UFS, SBX_CHIP_NVME } type;
	unsigned int blocks;
};

int sbx_chips_init(void);
void sbx_chips_exit(void);

/* Gives why not, or NULL: then @chip may be used until sbx_chip_unlock(). Allocates nothing. */
char *sbx_chip_lock(struct sbx_chip *chip, const char *name);
void sbx_chip_unlock(struct sbx_chip *chip);

/* Sends one frame, and takes one back. Both must suit DMA. */
int sbx_chip_route(const struct sbx_chip *chip, struct sbx_rpmb_frame *request,
		   struct sbx_rpmb_frame *reply);

/* @node is the chip's name in /dev. Only an eMMC has a @cid. */
static inline bool sbx_chip_has_name(const char *name, const char *node, const u8 *cid)
{
	char stable[SBX_EMMC_NAME_SIZE];
	const u8 *serial;

	if (!strcmp(name + str_has_prefix(name, "/dev/"), node))
		return true;
	if (!cid)
		return false;
	serial = cid + SBX_CID_SERIAL;
	snprintf(stable, sizeof(stable), SBX_EMMC_NAME, cid[SBX_CID_MAKER],
		 serial[0], serial[1], serial[2], serial[3]);
	return !strcmp(name, stable);
}

#endif
