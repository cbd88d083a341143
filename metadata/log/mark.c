// SPDX-License-Identifier: GPL-2.0
/*
 * The mark, which says that the volume holds what a hibernated system expects of it. It is a
 * feature that keeps older modules from writing, since they would leave it standing.
 */

#include "internal.h"

bool sbx_meta_is_marked(const struct sbx_meta *meta)
{
	return le64_to_cpu(READ_ONCE(meta->log->state->ro_compat)) & SBX_RO_COMPAT_MARKED;
}

/* The resumed kernel starts from the drive, where no loss is on record. */
static int commit_with_no_loss(struct sbx_meta *meta)
{
	int r = sbx_meta_commit(meta);

	spin_lock(&meta->lock);
	if (!r && meta->log->lost_end > meta->log->warned_end)
		r = sbx_refuse(meta, EIO, "the drive has lost writes since the last flush");
	spin_unlock(&meta->lock);
	return r;
}

int sbx_meta_mark(struct sbx_meta *meta, const struct sbx_disk_mark *mark)
{
	const struct sbx_disk_state *state = meta->log->state;
	__le64 features = state->ro_compat | cpu_to_le64(SBX_RO_COMPAT_MARKED);
	const struct sbx_patch patches[] = { SBX_PATCH(mark, mark),
					     SBX_PATCH(ro_compat, &features) };
	int r = commit_with_no_loss(meta);

	if (!r && (!sbx_meta_is_marked(meta) || memcmp(&state->mark, mark, sizeof(*mark))))
		r = sbx_meta_patch(meta, patches, ARRAY_SIZE(patches));
	return r ?: sbx_meta_seal(meta);
}

int sbx_meta_unmark(struct sbx_meta *meta)
{
	__le64 features;
	int r = 0;

	spin_lock(&meta->lock);
	if (!sbx_meta_is_marked(meta))
		goto unlock;
	if ((meta->running && !meta->opened) ||
	    !sbx_log_has_room(meta, SBX_WORD_PATCH_BYTES, SBX_ROOM_NOTE)) {
		r = -EIO;
		goto unlock;
	}
	features = meta->log->state->ro_compat & ~cpu_to_le64(SBX_RO_COMPAT_MARKED);
	sbx_state_put(meta, &SBX_PATCH(ro_compat, &features));
	sbx_log_appended(meta);
unlock:
	spin_unlock(&meta->lock);
	return r;
}

/* To accept an old copy of the drive is not to accept the old image on it. */
void sbx_log_drop_old_mark(struct sbx_meta *meta)
{
	if (meta->log->ring.overridden)
		sbx_meta_unmark(meta);
}
