// SPDX-License-Identifier: GPL-2.0
/* Runs one function in several threads at once. */

#include <linux/minmax.h>

#include "internal.h"

static void worker_work(struct work_struct *work)
{
	struct sbx_worker *worker = container_of(work, struct sbx_worker, work);

	worker->workers->run(worker->workers, worker - worker->workers->worker);
}

void sbx_workers_init(struct sbx_workers *workers,
		      void (*run)(struct sbx_workers *workers, unsigned int worker))
{
	unsigned int i;

	workers->run = run;
	for (i = 0; i < SBX_WORKERS; i++) {
		INIT_WORK(&workers->worker[i].work, worker_work);
		workers->worker[i].workers = workers;
	}
}

void sbx_workers_run(struct sbx_workers *workers, struct sbx_drive *drive, unsigned int wanted)
{
	unsigned int count = min_t(unsigned int, wanted, SBX_WORKERS), i;

	for (i = 1; i < count; i++)
		queue_work(drive->queue, &workers->worker[i].work);
	workers->run(workers, 0);
	while (--i)
		cancel_work_sync(&workers->worker[i].work);
}
