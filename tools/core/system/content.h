/* SPDX-License-Identifier: GPL-2.0 */
/* How much of a drive or volume its content needs. All of it may block. */
#ifndef TOOLS_CORE_SYSTEM_CONTENT_H
#define TOOLS_CORE_SYSTEM_CONTENT_H

#include "core/base/error.h"

#define CONTENT_MARKS 6

struct content {
	char type[32];		/* as blkid names it; empty if nothing shows */
	char uuid[40], label[48];
	uint64_t size;		/* 0 if it does not say, or if several things show */
	bool needs_recovery;	/* it is mounted, or was not unmounted */

	/* Where the magic numbers lie by which it is found. */
	unsigned int marks;
	uint64_t mark[CONTENT_MARKS];
};

struct error *content_measure(const char *path, struct content *content);
/*
 * Fails if it needs recovery, or more than @room bytes, and says how to shrink it at @path.
 * Content of unknown size passes, so the caller must look at that itself.
 */
struct error *content_check_fit(const struct content *content, const char *path, uint64_t room);

#endif
