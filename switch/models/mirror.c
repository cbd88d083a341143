// SPDX-License-Identifier: GPL-2.0
/* Mirrored switching: adding a second side, choosing which is read, and dropping one. */

#include <linux/sched/signal.h>

#include "../../crypts/table.h"
#include "models.h"

/* The crypts that new writes to a side may use: its own, the pins' and the hints'. */
static u64 crypts_for_side(const struct sbx_parts *parts, unsigned int crypt)
{
	return BIT_ULL(crypt) | sbx_pinned_crypts(parts->policy) |
	       sbx_hinted_crypts(sbx_policy_published(parts->policy));
}

/* As the user chose at format, so that a mirror fits where a dropped side was. */
static void shape_like_others(const struct sbx_parts *parts, struct sbx_disk_region *disk)
{
	unsigned int i;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		const struct sbx_region *region = sbx_meta_region(parts->table->meta, i);

		if (!region)
			continue;
		disk->spares = cpu_to_le32(max(le32_to_cpu(disk->spares), region->nr_spares));
		if (region->first_nugget + region->nuggets >= le32_to_cpu(disk->nuggets))
			disk->free_slots = region->free_slots;
	}
	if (sbx_regions_may_spread(sbx_meta_state(parts->table->meta), parts->table->super.disk))
		sbx_spread_region(disk);
}

static int plan_mirror_region(const struct sbx_parts *parts, unsigned int side, u64 crypts,
			      struct sbx_disk_region *disk)
{
	u64 nuggets = sbx_volume_nuggets(parts->table);
	unsigned int expansion = 0;

	if (nuggets > SBX_MAX_NUGGETS)
		return sbx_deny(parts->table, ENOSPC,
				"the volume has too many nuggets for a mirror");
	for (; crypts; crypts &= crypts - 1)
		expansion = max(expansion, sbx_crypt_expansion(__ffs64(crypts),
							       parts->table->super.flake_shift));
	disk->nuggets = cpu_to_le32(nuggets);
	disk->expansion = cpu_to_le16(expansion);
	disk->side = side;
	shape_like_others(parts, disk);

	if (sbx_meta_place_region(parts->table->meta, disk, NULL, 0)) {
		struct sbx_region_layout layout;

		sbx_lay_out_entry(parts->table->super.disk, disk, &layout);
		return sbx_deny(parts->table, ENOSPC,
				"no room for a mirror: the drive needs %llu sectors after the offset",
				layout.end * SBX_BLOCK_SECTORS);
	}
	return 0;
}

static int add_side(const struct sbx_parts *parts, struct sbx_disk_policy *policy,
		    struct sbx_disk_region *disk, unsigned int crypt)
{
	struct sbx_patch patch = SBX_PATCH(policy, policy);
	unsigned int side = !policy->read_side;
	u64 crypts = crypts_for_side(parts, crypt);
	int r;

	r = plan_mirror_region(parts, side, crypts, disk);
	if (r)
		return r;

	policy->crypt[side] = crypt;
	policy->side_state[side] = SBX_SIDE_FILLING;
	policy->mirror_next = 0;
	r = sbx_policy_add_regions(parts->policy, disk, &crypts, 1, &patch);
	if (r == -EMLINK)
		return sbx_deny(parts->table, EMLINK, "no mirror: a volume has at most %u regions",
				SBX_MAX_REGIONS);
	return r;
}

int sbx_mirror_add(const struct sbx_parts *parts, unsigned int crypt)
{
	struct sbx_disk_policy policy = sbx_policy_saved(parts->policy);
	unsigned int other = !policy.read_side;
	struct sbx_disk_region *disk;
	int r;

	if (policy.side_state[other] == SBX_SIDE_ERASING)
		return sbx_deny(parts->table, EBUSY, "the last mirror is still being erased");
	if (policy.side_state[other] != SBX_SIDE_ABSENT) {
		if (policy.crypt[0] != crypt && policy.crypt[1] != crypt)
			return sbx_deny(parts->table, EEXIST, "the volume has a mirror already");
		return sbx_jobs_publish(parts->jobs);
	}
	disk = kzalloc(sizeof(*disk), GFP_KERNEL);
	if (!disk)
		return -ENOMEM;
	r = add_side(parts, &policy, disk, crypt);
	kfree(disk);
	if (r)
		return r;
	return sbx_jobs_publish(parts->jobs);
}

int sbx_mirror_use(const struct sbx_parts *parts, unsigned int side)
{
	struct sbx_disk_policy policy = sbx_policy_saved(parts->policy);

	if (policy.side_state[side] == SBX_SIDE_FILLING)
		return sbx_deny(parts->table, EBUSY, "side %u is still filling", side);
	if (policy.side_state[side] != SBX_SIDE_LIVE)
		return sbx_deny(parts->table, ENOENT, "the volume has no side %u", side);
	policy.read_side = side;
	return sbx_jobs_set_policy(parts->jobs, &policy, NULL);
}

/* Of @mask, the flakes that @side has, or may have. */
static struct sbx_mask side_may_hold(const struct sbx_parts *parts, unsigned int side, u64 nugget,
				     struct sbx_mask mask)
{
	struct sbx_region *region = sbx_meta_region_at(parts->table->meta, side, nugget);
	struct sbx_places places;

	if (sbx_nugget_lookup(region, nugget - region->first_nugget, mask, &places, NULL, true))
		return mask;
	return sbx_places_flakes(&places);
}

/* A copy that does not read now may read tomorrow, so only the user can give it up. */
static int complete_nugget(const struct sbx_parts *parts, unsigned int side, u64 nugget)
{
	struct sbx_mask bad;
	int r = sbx_check_side(parts->io, side, nugget, &bad);

	if (r >= 0 && sbx_mask_any(bad)) {
		sbx_rewrite(parts->io, side, nugget, SBX_REWRITE_DAMAGED, NULL);
		r = sbx_check_side(parts->io, side, nugget, &bad);
	}
	if (r < 0)
		return sbx_deny(parts->table, EIO, "cannot check side %u: the drive is failing",
				side);
	if (!sbx_mask_any(bad))
		return 0;
	/* A filling side lacks some; a live one that has none says that they are zeros. */
	if (sbx_policy_published(parts->policy)->side_state[!side] == SBX_SIDE_FILLING)
		bad = side_may_hold(parts, !side, nugget, bad);
	if (!sbx_mask_any(bad))
		return 0;
	return sbx_deny(parts->table, ENODATA,
			"side %u cannot read sector %llu, and side %u may be its only good copy",
			side, sbx_flake_sector(parts->table, nugget, sbx_mask_next(bad, 0)), !side);
}

/* Reads all of the side that is to stay, and heals it, durably. */
static int complete_side(const struct sbx_parts *parts, unsigned int side)
{
	u64 end = sbx_volume_nuggets(parts->table), nugget = 0;
	int r = -EIO;

	if (!sbx_meta_commit(parts->table->meta))
		r = sbx_meta_audit(parts->table->meta);
	sbx_work_was_lost(parts->jobs);
	while (!r && (nugget = sbx_next_written_on(parts->io, side, nugget, end)) < end) {
		if (fatal_signal_pending(current))
			return -EINTR;
		/* The suspend waits for this message, and holds all I/O meanwhile. */
		if (READ_ONCE(parts->table->suspending))
			return sbx_deny(parts->table, EAGAIN, "the device is being suspended");
		r = complete_nugget(parts, side, nugget++);
	}
	if (r)
		return r;
	/* Also leaves little for the folds that run while I/O is held. */
	if (sbx_meta_fold(parts->table->meta) || sbx_work_was_lost(parts->jobs))
		return -EIO;
	return 0;
}

int sbx_mirror_drop(const struct sbx_parts *parts, unsigned int side)
{
	struct sbx_disk_policy policy = sbx_policy_saved(parts->policy);
	int r;

	if (!sbx_side_takes_writes(&policy, side))
		return sbx_jobs_publish(parts->jobs);
	if (policy.side_state[!side] != SBX_SIDE_LIVE)
		return sbx_deny(parts->table,
				policy.side_state[!side] == SBX_SIDE_FILLING ? EBUSY : EPERM,
				"side %u is the only complete copy of the data", side);
	r = complete_side(parts, !side);
	if (r)
		return r;
	policy = sbx_policy_saved(parts->policy);
	policy.side_state[side] = SBX_SIDE_ERASING;
	policy.read_side = !side;
	policy.mirror_next = 0;

	/* Even after an error the side may be gone, so the rest follows either way. */
	r = sbx_io_drop_side(parts->io, side, &policy);
	sbx_ciphers_prune(parts->policy);
	if (sbx_jobs_publish(parts->jobs) || r)
		return -EIO;
	return 0;
}
