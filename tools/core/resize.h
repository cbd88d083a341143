/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Resizing an open volume: the module's `grow` and then a longer table, or a shorter table and
 * then its `shrink`. Each step is idempotent, so doing this again finishes a broken-off run.
 */
#ifndef TOOLS_CORE_RESIZE_H
#define TOOLS_CORE_RESIZE_H

#include <limits.h>

#include "core/base/notice.h"

struct resize_request {
	const char *name;
	bool has_size;		/* or else it takes all of the drive */
	uint64_t size;		/* in bytes */
	bool may_cut_unknown;	/* content that does not say how large it is */
	confirm_fn *confirm;
	progress_fn *progress;
};

/* In bytes. It is all zeros if the volume has grown. */
struct resize_result {
	char drive[PATH_MAX];
	uint64_t needed;	/* from the drive's start */
	uint64_t free;		/* after that */
	bool has_mirror;
};

struct error *resize_volume(const struct resize_request *request, struct resize_result *result);

#endif
