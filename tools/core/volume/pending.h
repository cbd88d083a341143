/* SPDX-License-Identifier: GPL-2.0 */
/* A commit's pending list: the changes that the tree does not hold yet. Under 4 MiB. */
#ifndef TOOLS_CORE_VOLUME_PENDING_H
#define TOOLS_CORE_VOLUME_PENDING_H

#include "core/volume/volume.h"
#include "metadata/disk/rules.h"

struct pending {
	uint8_t *chunks;
	const uint8_t *start, *end;
};

/* Afterwards every entry lies within the list, and every patch within the state. */
struct error *pending_read(const struct volume *volume, const struct sbx_head_layout *head,
			   const struct sbx_disk_commit *commit, struct pending *list);
void pending_free(struct pending *list);

/* The first entry if @entry is NULL. NULL after the last. */
const union sbx_entry *pending_next(const struct pending *list,
				    const union sbx_entry *entry);

#endif
