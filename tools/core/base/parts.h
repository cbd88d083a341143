/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The core calls three of the parts that a build can leave out, but names neither.
 * A program fills these in before its first call. NULL stands for a missing part.
 */
#ifndef TOOLS_CORE_BASE_PARTS_H
#define TOOLS_CORE_BASE_PARTS_H

#include "core/base/error.h"
#include "metadata/disk/format.h"

struct parts {
	const struct keyslots_backend *slots;
	const struct rescue_backend *rescue;
	const struct counter_backend *counters[SBX_COUNTER_TEE + 1];	/* by kind */
};

extern struct parts parts;

/* "<what> needs the part ...", with CAUSE_NO_PART. */
struct error *fail_no_part(const char *part, const char *what) NEW_ERROR;

#endif
