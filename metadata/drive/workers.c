// SPDX-License-Identifier: GPL-2.0
/* Runs one function in several threads at once. */

#include <linux/minmax.h>

#include "drive.h"

static void lane_work(struct work_struct *work)
{
	struct sbx_lane *lane = container_of(work, struct sbx_lane, work);

	lane->lanes->run(lane->lanes, lane - lane->lanes->lane);
}

void sbx_lanes_init(struct sbx_lanes *lanes, struct workqueue_struct *queue,
		    void (*run)(struct sbx_lanes *lanes, unsigned int lane))
{
	unsigned int i;

	lanes->queue = queue;
	lanes->run = run;
	for (i = 0; i < SBX_LANES; i++) {
		INIT_WORK(&lanes->lane[i].work, lane_work);
		lanes->lane[i].lanes = lanes;
	}
}

void sbx_lanes_run(struct sbx_lanes *lanes, unsigned int wanted)
{
	unsigned int count = min_t(unsigned int, wanted, SBX_LANES), i;

	for (i = 1; i < count; i++)
		queue_work(lanes->queue, &lanes->lane[i].work);
	lanes->run(lanes, 0);
	while (--i)
		cancel_work_sync(&lanes->lane[i].work);
}
