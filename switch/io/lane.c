// SPDX-License-Identifier: GPL-2.0
/* A task that ends gives its turn to the first that waits. */

#include <linux/minmax.h>

#include "lane.h"

void sbx_lane_init(struct sbx_lane *lane, struct workqueue_struct *queue, unsigned int width)
{
	lane->queue = queue;
	spin_lock_init(&lane->lock);
	lane->width = width;
	lane->active = 0;
	INIT_LIST_HEAD(&lane->waiting);
}

void sbx_lane_widen(struct sbx_lane *lane, unsigned int width)
{
	spin_lock_irq(&lane->lock);
	lane->width = max(lane->width, width);
	spin_unlock_irq(&lane->lock);
}

static void lane_work(struct work_struct *work)
{
	struct sbx_task *task = container_of(work, struct sbx_task, work);
	struct sbx_lane *lane = task->lane;

	task->run(task);

	spin_lock_irq(&lane->lock);
	task = list_first_entry_or_null(&lane->waiting, struct sbx_task, link);
	if (task) {
		list_del(&task->link);
		queue_work(lane->queue, &task->work);
	} else {
		lane->active--;
	}
	spin_unlock_irq(&lane->lock);
}

void sbx_lane_queue(struct sbx_lane *lane, struct sbx_task *task, void (*run)(struct sbx_task *))
{
	unsigned long flags;

	INIT_WORK(&task->work, lane_work);
	task->lane = lane;
	task->run = run;

	spin_lock_irqsave(&lane->lock, flags);
	if (lane->active < lane->width) {
		lane->active++;
		queue_work(lane->queue, &task->work);
	} else {
		list_add_tail(&task->link, &lane->waiting);
	}
	spin_unlock_irqrestore(&lane->lock, flags);
}
