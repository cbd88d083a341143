/* SPDX-License-Identifier: GPL-2.0 */
/* Making a new volume's superblock and first commit, and putting them on the drive. */
#ifndef TOOLS_CORE_VOLUME_CREATE_H
#define TOOLS_CORE_VOLUME_CREATE_H

#include "core/counter/counter.h"
#include "core/volume/plan.h"
#include "core/volume/volume.h"

/* Draws the salts, and completes a superblock that has its UUID and label. Writes nothing. */
struct error *create_super(struct volume *volume, struct plan *plan);
/* Makes that superblock take over the binding of @counter, with its key, as a rekey would. */
struct error *create_heir(struct volume *volume, const struct counter *counter);
/* Writes nothing either. @version is the counter's value. */
struct error *create_commit(struct sbx_disk_commit *commit, const struct volume *volume,
			    const struct plan *plan, const struct counter *counter,
			    uint64_t version);
/* Destroys what the drive held. */
struct error *create_clear(const struct volume *volume);
/* Makes all that was written before durable too. */
struct error *create_write_commit(const struct volume *volume, const struct sbx_disk_commit *commit);
/* The key slots, the commit and the superblock, on a cleared drive. */
struct error *create_write(const struct volume *volume, const struct sbx_disk_commit *commit);
/* Leaves the drive with no volume. */
struct error *create_undo(const struct volume *volume);

#endif
