/* SPDX-License-Identifier: GPL-2.0 */
/* Commits and their ring. They are authentic only once the volume has its keys. */
#ifndef TOOLS_CORE_VOLUME_COMMIT_H
#define TOOLS_CORE_VOLUME_COMMIT_H

#include "core/counter/counter.h"
#include "core/volume/volume.h"

/* Fills in the hash of its body, and its MAC. */
void commit_sign(struct sbx_disk_commit *commit, const struct keys *keys);

/* The highest sequence number, of any binding. */
int commit_newest(const struct volume *volume, struct sbx_disk_commit *commit);
/* The one that the module would open with this counter. False, silently, if there is none. */
bool commit_bound_to(const struct volume *volume, const struct counter_spec *spec,
		     struct sbx_disk_commit *commit);

/* The counter that the commit says it is bound to. */
int commit_counter(const struct sbx_disk_commit *commit, struct counter_spec *spec);

#define COMMIT_NAME (2 * SBX_HASH_SIZE + 1)
/* As an override names it. */
char *commit_name(const struct sbx_disk_commit *commit, char name[COMMIT_NAME]);

#endif
