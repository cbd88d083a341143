/* SPDX-License-Identifier: GPL-2.0 */
/* Waiting for the module's background work, with progress on a terminal. */
#ifndef TOOLS_JOB_H
#define TOOLS_JOB_H

#include "mapping.h"

/* Sectors done and in all, from the status. */
void job_progress(const struct mapping *mapping, uint64_t *done, uint64_t *total);

/*
 * Returns once the status no longer shows @job or, if that is NULL, any job.
 * Fails on a signal that interrupt_defer() holds back.
 */
int job_wait(struct mapping *mapping, const char *job);

#endif
