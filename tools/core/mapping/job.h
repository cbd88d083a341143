/* SPDX-License-Identifier: GPL-2.0 */
/* Starting the module's background work, and waiting for it. */
#ifndef TOOLS_CORE_MAPPING_JOB_H
#define TOOLS_CORE_MAPPING_JOB_H

#include "core/base/notice.h"
#include "core/mapping/mapping.h"
#include "metadata/disk/format.h"

/* What an errno means for one message. A list of them ends with a zeroed entry. */
struct reason {
	int error;
	enum status status;
	const char *text;
};

/* Sends a message, and explains a refusal. @reasons may be NULL. */
struct error *job_order(const struct mapping *mapping, const struct reason *reasons,
			const char *format, ...) PRINTF(3);
/* The same with a key in hex at its end, which no error repeats. For want of a keyring. */
struct error *job_order_with_key(const struct mapping *mapping, const struct reason *reasons,
				 const char *message, const uint8_t key[SBX_KEY_SIZE]);

/* Sectors done and in all, from the status. */
void job_progress(const struct mapping *mapping, uint64_t *done, uint64_t *total);

/*
 * Ends this command's turn, and returns once the status no longer satisfies @busy.
 * Fails on a signal that interrupt_defer() holds back, if jobs keep meeting errors, if
 * the volume stays suspended or, with @writes, if a read-only table takes over.
 * @progress may be NULL.
 */
struct error *job_wait(struct mapping *mapping, bool (*busy)(const struct mapping *mapping),
		       bool writes, progress_fn *progress);
/* The same for a job that rewrites flakes. If it skips damaged ones, warns that they may @fate. */
struct error *job_wait_for_sweep(struct mapping *mapping,
				 bool (*busy)(const struct mapping *mapping), const char *fate,
				 progress_fn *progress);

#endif
