// SPDX-License-Identifier: GPL-2.0
/*
 * Shrinking: discards the volume's tail, and then lowers its size. So nothing is ever written
 * beyond the end, and growth finds zeros there. A job gives the room back.
 */

#include "models.h"

static int unpin_from(const struct sbx_parts *parts, u64 flake)
{
	struct sbx_disk_policy policy = sbx_policy_saved(parts->policy);
	struct sbx_pins *pins = sbx_pins_edit(parts->policy, flake, U64_MAX, 0);

	if (!pins)
		return -ENOMEM;
	if (!sbx_pins_are_published(parts->policy, pins))
		return sbx_jobs_set_policy(parts->jobs, &policy, pins);
	sbx_pins_free(pins);
	return 0;
}

int sbx_shrink(const struct sbx_parts *parts, u64 sectors, u64 mapped)
{
	const struct sbx_table *table = parts->table;
	unsigned int shift = sbx_flake_sectors_shift(table);
	u64 now = sbx_volume_sectors(table);
	__le64 size = cpu_to_le64(sectors);
	struct sbx_patch patch = SBX_PATCH(sectors, &size);
	int r;

	if (!sbx_may_shrink(table))
		return sbx_deny(table, EOPNOTSUPP, "a volume of format 1 cannot shrink");
	if (!IS_ALIGNED(sectors, 1U << shift))
		return sbx_deny(table, EINVAL, "the size must be whole flakes");
	if (sectors > now)
		return sbx_deny(table, ERANGE, "the volume has only %llu sectors", now);
	if (sectors < mapped)
		return sbx_deny(table, EBUSY, "the table maps %llu sectors: load a shorter one",
				mapped);
	if (sectors == now)
		return sbx_jobs_publish(parts->jobs);

	r = sbx_discard_tail(parts->io, sectors >> shift);
	if (!r)
		r = unpin_from(parts, sectors >> shift);
	if (!r)
		r = sbx_meta_patch(table->meta, &patch, 1);
	if (r)
		return r;
	sbx_shrink_restart(parts->jobs);
	return sbx_jobs_publish(parts->jobs);
}

void sbx_describe_end(const struct sbx_parts *parts, char *result, unsigned int maxlen)
{
	const struct sbx_table *table = parts->table;
	unsigned int sz = 0;

	DMEMIT("%llu\n", sbx_drive_sector_of(table->drive, sbx_meta_end(table->meta)));
	if (sbx_shrink_is_under_way(parts->jobs) ||
	    sbx_mirror_state(sbx_policy_published(parts->policy)) == SBX_SIDE_ERASING)
		DMEMIT("unfinished\n");
}
