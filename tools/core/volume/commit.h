/* SPDX-License-Identifier: GPL-2.0 */
/* Commits and their ring. They are authentic only once the volume has its keys. */
#ifndef TOOLS_CORE_VOLUME_COMMIT_H
#define TOOLS_CORE_VOLUME_COMMIT_H

#include "core/counter/counter.h"
#include "core/volume/volume.h"
#include "metadata/disk/rules.h"

/* Fills in the hash of its body, and its MAC. */
void commit_sign(struct sbx_disk_commit *commit, const struct keys *keys);

/* The highest sequence number, of any binding. */
struct error *commit_newest(const struct volume *volume, struct sbx_disk_commit *commit);
/*
 * The commits that the module would try with this counter, in its order: one for
 * each binding. @tried starts as 0. False, with @commit as it was, after the last.
 */
bool commit_next_candidate(const struct volume *volume, const struct sbx_counter_spec *spec,
			   uint64_t *tried, struct sbx_disk_commit *commit);
/* The first of those. binding_read() asks the counter which one is current. */
bool commit_bound_to(const struct volume *volume, const struct sbx_counter_spec *spec,
		     struct sbx_disk_commit *commit);

/* Whether some commit is bound to @counter, under its id. */
bool commit_has_binding(const struct volume *volume, const struct counter *counter);

/* Whether a slot that cannot be read may hold a commit that is newer than all the others. */
bool commit_may_be_hidden(const struct volume *volume);

/* Newest first, and each once. */
struct history {
	unsigned int count;
	struct sbx_disk_commit commit[SBX_MAX_RING];
};

/* @newest, and the older commits of its binding, or of any. Free it with free(). */
struct history *commit_history(const struct volume *volume, const struct sbx_disk_commit *newest,
			       bool any_binding);

/* The counter that the commit says it is bound to. */
struct error *commit_counter(const struct sbx_disk_commit *commit, struct sbx_counter_spec *spec);

#define COMMIT_NAME (2 * SBX_HASH_SIZE + 1)
/* As an override names it. */
char *commit_name(const struct sbx_disk_commit *commit, char name[COMMIT_NAME]);

#endif
