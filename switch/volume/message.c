// SPDX-License-Identifier: GPL-2.0
/* The control lock, what a message needs before it runs, and the two that only pass down. */

#include <linux/sched/mm.h>

#include "../../crypts/table.h"
#include "../volume.h"

/* Reclaim could wait for writes to this volume, which wait for locks that the holder takes. */
void sbx_control_lock(struct sbx_volume *volume)
{
	mutex_lock(&volume->control);
	volume->noio_flags = memalloc_noio_save();
}

void sbx_control_unlock(struct sbx_volume *volume)
{
	memalloc_noio_restore(volume->noio_flags);
	mutex_unlock(&volume->control);
}

int sbx_message_begin(struct sbx_volume *volume, enum sbx_need need)
{
	sbx_control_lock(volume);
	if (need == SBX_NEED_SUSPENDED && (volume->active || !dm_suspended(volume->ti) ||
					   dm_post_suspending(volume->ti)))
		return sbx_deny(volume, EINVAL, "suspend the device first");
	if (need >= SBX_NEED_ACTIVE && !volume->active)
		return sbx_deny(volume, EAGAIN, "the device is suspended");
	if (need == SBX_NEED_WRITABLE && !sbx_volume_is_writable(volume))
		return sbx_deny(volume, EROFS, "the volume is read-only");
	return 0;
}

void sbx_message_end(struct sbx_volume *volume)
{
	sbx_control_unlock(volume);
}

int sbx_seal_now(struct sbx_volume *volume)
{
	return sbx_meta_seal(volume->meta) ? -EIO : 0;
}

int sbx_fold_now(struct sbx_volume *volume)
{
	return sbx_meta_fold(volume->meta) ? -EIO : 0;
}

void sbx_refusal_describe(struct sbx_volume *volume, char *result, unsigned int maxlen)
{
	const struct sbx_refusal *refusal = &volume->refusal;

	scnprintf(result, maxlen, "%s version=%llu counter=%llu crypt=%s\n%s",
		  sbx_cause_name(refusal->cause), refusal->version, refusal->counter,
		  refusal->crypt ? sbx_crypt_name(refusal->crypt) : "-", refusal->detail ?: "");
}
