/* SPDX-License-Identifier: GPL-2.0 */
/* How a program gives the module its way to the MMC driver. Shared with the tool. */
#ifndef SBX_LEND_H
#define SBX_LEND_H

#include <linux/dm-ioctl.h>

/* A misc device, which exists only where the module needs this. */
#define SBX_LEND_NODE "strongbox-rpmb"

/*
 * The argument is a descriptor of any /dev/mmcblkNrpmb. Returns 0 if the module has its way
 * already, whatever the argument. Otherwise it fails, or it takes the caller's address space
 * and kills the caller, which must have one thread.
 */
#define SBX_LEND _IO(DM_IOCTL, 0xe0)

#endif
