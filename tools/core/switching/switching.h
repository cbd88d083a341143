/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Changing the crypts of an open volume. Each of these waits for its background job
 * if it is given a @progress, and otherwise returns once the module has the order.
 */
#ifndef TOOLS_CORE_SWITCHING_SWITCHING_H
#define TOOLS_CORE_SWITCHING_SWITCHING_H

#include "core/mapping/job.h"

/* forward.c */
struct switch_request {
	const char *name, *crypt;
	const char *forward;	/* a mode, or NULL to keep it */
	bool stop_converge;	/* before the crypt changes */
	bool start_converge;	/* after that */
	progress_fn *progress;
};

bool switch_is_forward_mode(const char *word);
struct error *switch_crypt(const struct switch_request *request);

/* pin.c: Selective switching. */
struct pin_range {
	const char *name;
	const char *file;	/* its blocks, or if NULL these bytes: */
	uint64_t offset, size;
};

/* Leaves @mapping for pin_wait(). */
struct error *pin_add(struct mapping *mapping, const struct pin_range *range, const char *crypt);
struct error *pin_wait(struct mapping *mapping, progress_fn *progress);
struct error *pin_remove(const struct pin_range *range);
/* Fails unless all of it is pinned to @crypt. */
struct error *pin_check(const struct pin_range *range, const char *crypt);

/* mirror.c. A @side is 0, 1, or the crypt of just one. */
struct error *mirror_add(const char *name, const char *crypt, progress_fn *progress);
struct error *mirror_use(const char *name, const char *side);
struct error *mirror_drop(const char *name, const char *side, confirm_fn *confirm,
			  progress_fn *progress);

#endif
