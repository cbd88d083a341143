/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding an RPMB chip, and keeping it from going away while it is in use.
 * Every call may sleep.
 */
#ifndef SBX_CHIP_H
#define SBX_CHIP_H

struct rpmb_dev;
struct sbx_rpmb_frame;

/* Chips can be found between these two. The calls nest. */
int sbx_chips_watch(void);
void sbx_chips_unwatch(void);

/*
 * NULL if no chip has that name. Otherwise the chip stays registered, and no
 * other volume uses any chip, until sbx_chip_unlock(). Allocates nothing.
 */
struct rpmb_dev *sbx_chip_lock(const char *name);
void sbx_chip_unlock(void);

/* Sends one frame to a locked chip, and takes one back. Both must suit DMA. */
int sbx_chip_route(struct rpmb_dev *rdev, struct sbx_rpmb_frame *request,
		   struct sbx_rpmb_frame *reply);

#endif
