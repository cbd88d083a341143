/* SPDX-License-Identifier: GPL-2.0 */
/* The module's scrub of an open volume, and what it could not read. */
#ifndef TOOLS_CORE_VERIFY_H
#define TOOLS_CORE_VERIFY_H

#include "core/base/facts.h"
#include "core/mapping/job.h"

struct findings {
	struct mapping mapping;
	struct json_object *ranges;	/* the caller's list, for records of sector and sectors */
	uint64_t sectors;
	bool overflowed, unfinished;
};

/* Fails only if there are no findings. Start with all but their list zeroed. */
struct error *verify_volume(const char *name, struct findings *findings, progress_fn *progress);
/* Fails unless they show that all is well. */
struct error *verify_conclude(const struct findings *findings);

#endif
