/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lanes cap how many tasks of one kind are on a workqueue, so that several kinds can
 * share it, and its one rescuer. Nothing here sleeps, and any context may queue a task.
 */
#ifndef SBX_LANE_H
#define SBX_LANE_H

#include <linux/spinlock.h>
#include <linux/workqueue.h>

struct sbx_lane {
	struct workqueue_struct *queue;

	spinlock_t lock;	/* all below; taken in interrupts */
	unsigned int width;
	unsigned int active;
	struct list_head waiting;
};

struct sbx_task {
	struct work_struct work;
	struct list_head link;
	struct sbx_lane *lane;
	void (*run)(struct sbx_task *task);	/* may free the task, or queue it again */
};

/* The lane is in use until @queue has been flushed. */
void sbx_lane_init(struct sbx_lane *lane, struct workqueue_struct *queue, unsigned int width);
void sbx_lane_widen(struct sbx_lane *lane, unsigned int width);
void sbx_lane_queue(struct sbx_lane *lane, struct sbx_task *task, void (*run)(struct sbx_task *));

#endif
