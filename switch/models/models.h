/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the messages of Forward, Selective and Mirrored switching do, and resizing.
 *
 * This part has no state. Each call checks a request, edits the policy, and
 * leaves the long work to the jobs. Each is under control, on a table that is
 * active and writable; may sleep; and logs why it refuses.
 */
#ifndef SBX_MODELS_H
#define SBX_MODELS_H

#include "../jobs/jobs.h"

/* The parts below this one, of one table. */
struct sbx_parts {
	const struct sbx_table *table;
	struct sbx_policy *policy;
	struct sbx_io *io;
	struct sbx_jobs *jobs;
};

int sbx_switch_crypt(const struct sbx_parts *parts, unsigned int crypt);
int sbx_switch_forward(const struct sbx_parts *parts, enum sbx_forward mode);

/* Crypt 0 removes the pins, or the hint. */
int sbx_pin(const struct sbx_parts *parts, u64 sector, u64 sectors, unsigned int crypt);
int sbx_hint(const struct sbx_parts *parts, unsigned int hint, unsigned int crypt);

int sbx_mirror_add(const struct sbx_parts *parts, unsigned int crypt);
int sbx_mirror_use(const struct sbx_parts *parts, unsigned int side);
/* Reads all of the other side first. */
int sbx_mirror_drop(const struct sbx_parts *parts, unsigned int side);

/* To that size in all or, given NULL, as far as the drive allows. */
int sbx_grow(const struct sbx_parts *parts, const u64 *sectors);
/* To that size, which must hold the sectors that the table has @mapped. */
int sbx_shrink(const struct sbx_parts *parts, u64 sectors, u64 mapped);
/* Says how much of the drive the volume needs. The table may be read-only. */
void sbx_describe_end(const struct sbx_parts *parts, char *result, unsigned int maxlen);

#endif
