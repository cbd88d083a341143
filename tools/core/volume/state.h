/* SPDX-License-Identifier: GPL-2.0 */
/* Reading the committed state: the blocks under the root, and the pending list's patches. */
#ifndef TOOLS_CORE_VOLUME_STATE_H
#define TOOLS_CORE_VOLUME_STATE_H

#include "core/volume/pending.h"

/* @commit must be authentic. The regions of the result lie within the drive. */
struct error *state_read(const struct volume *volume, const struct sbx_disk_commit *commit,
			 struct sbx_disk_state *state);
/* Also gives what leads to the nuggets. Call pending_free() afterwards, even on failure. */
struct error *state_load(const struct volume *volume, const struct sbx_disk_commit *commit,
			 struct sbx_disk_state *state, struct sbx_disk_node *root,
			 struct pending *list);
bool state_read_root(const struct volume *volume, const struct sbx_head_layout *head,
		     const struct sbx_disk_commit *commit, struct sbx_disk_node *root);

/* Whether there is such a region, and it does not wait to be erased. */
static inline bool state_uses_region(const struct sbx_disk_state *state, unsigned int index)
{
	return index < SBX_MAX_REGIONS && state->region[index].start &&
	       state->policy.side_state[state->region[index].side] != SBX_SIDE_ERASING;
}

#endif
