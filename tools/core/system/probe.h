/* SPDX-License-Identifier: GPL-2.0 */
/* Recognising what a drive holds: core/libraries/blkid.c or min/probe.c. All of it may block. */
#ifndef TOOLS_CORE_SYSTEM_PROBE_H
#define TOOLS_CORE_SYSTEM_PROBE_H

#include "core/base/error.h"

struct signature {
	const char *type;		/* as blkid names it; NULL for data of an unknown kind */
	const char *label, *subsystem, *uuid;	/* or NULL */
	bool is_table;			/* of partitions */
	uint64_t offset;		/* of its magic number */
};

typedef struct error *(probe_visit_fn)(const struct signature *found, const char *path);

/* Visits each signature, until that fails. With no @visit, it zeroes their magic numbers. */
struct error *probe_signatures(int fd, const char *path, probe_visit_fn *visit, bool *is_unreadable);

#define PROBE_UUID 64
/* @name is UUID, LABEL, PARTUUID or PARTLABEL. For the first two, @uuid gets the content's. */
bool probe_has_tag(int fd, const char *name, const char *value, char uuid[PROBE_UUID]);
/* The drive that udev's link for that tag leads to, or NULL. Free it. */
char *probe_follow_link(const char *name, const char *value);

#endif
