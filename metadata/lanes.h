/* SPDX-License-Identifier: GPL-2.0 */
/* Runs one function in several threads at once, so that their I/O overlaps. */
#ifndef SBX_LANES_H
#define SBX_LANES_H

#include <linux/workqueue.h>

#define SBX_LANES 32

struct sbx_lanes {
	struct workqueue_struct *queue;
	void (*run)(struct sbx_lanes *lanes, unsigned int lane);
	struct sbx_lane {
		struct work_struct work;
		struct sbx_lanes *lanes;
	} lane[SBX_LANES];
};

void sbx_lanes_init(struct sbx_lanes *lanes, struct workqueue_struct *queue,
		    void (*run)(struct sbx_lanes *lanes, unsigned int lane));

/*
 * Runs up to @wanted lanes and waits for them. Each must take tasks until none
 * is left: only lane 0, in the caller's thread, is sure to run. So this needs
 * no free memory, and may be called from the same workqueue.
 */
void sbx_lanes_run(struct sbx_lanes *lanes, unsigned int wanted);

#endif
