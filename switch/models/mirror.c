// SPDX-License-Identifier: GPL-2.0
/* Mirrored switching: adding and filling a second side, dropping one and erasing it. */

#include <linux/random.h>
#include <linux/sched/signal.h>

#include "../../crypts/table.h"
#include "../volume.h"

/* The crypts that new writes to a side may use: its own, the pins' and the hints'. */
static u64 crypts_for_side(const struct sbx_volume *volume, unsigned int crypt)
{
	u64 crypts = BIT_ULL(crypt) | sbx_hinted_crypts(&volume->policy);
	unsigned int i;

	for (i = 0; i < volume->pins->count; i++)
		crypts |= BIT_ULL(volume->pins->pin[i].crypt);
	return crypts;
}

/* As many as the user chose at format, so that a mirror fits where a dropped side was. */
static u32 spares_for_side(const struct sbx_volume *volume)
{
	unsigned int i;
	u32 spares = 0;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		const struct sbx_region *region = sbx_meta_region(volume->meta, i);

		if (region)
			spares = max(spares, region->nr_spares);
	}
	return spares;
}

static int plan_region(struct sbx_volume *volume, unsigned int side, u64 crypts,
		       struct sbx_disk_region *disk)
{
	u64 nuggets = sbx_volume_nuggets(volume);
	unsigned int expansion = 0;

	if (nuggets > SBX_MAX_NUGGETS)
		return sbx_deny(volume, ENOSPC, "the volume has too many nuggets for a mirror");
	for (; crypts; crypts &= crypts - 1)
		expansion = max(expansion,
				sbx_crypt_expansion(__ffs64(crypts), volume->super.flake_shift));
	disk->nuggets = cpu_to_le32(nuggets);
	disk->spares = cpu_to_le32(spares_for_side(volume));
	disk->expansion = cpu_to_le16(expansion);
	disk->side = side;
	get_random_bytes(disk->salt, sizeof(disk->salt));

	if (sbx_meta_place_region(volume->meta, disk, NULL, 0)) {
		struct sbx_region_layout layout;

		sbx_region_lay_out(volume->meta, disk, &layout);
		return sbx_deny(volume, ENOSPC,
				"no room for a mirror: the drive needs %llu sectors after the offset",
				layout.end * SBX_BLOCK_SECTORS);
	}
	return 0;
}

static int add_side(struct sbx_volume *volume, struct sbx_disk_policy *policy,
		    struct sbx_disk_region *disk, unsigned int crypt)
{
	struct sbx_patch patch = SBX_PATCH(policy, policy);
	unsigned int side = !policy->read_side;
	u64 crypts = crypts_for_side(volume, crypt);
	struct sbx_cipher *cipher;
	int r;

	r = plan_region(volume, side, crypts, disk);
	if (r)
		return r;
	cipher = sbx_cipher_make(volume, disk->salt, crypts);
	if (IS_ERR(cipher))
		return PTR_ERR(cipher);

	policy->crypt[side] = crypt;
	policy->side_state[side] = SBX_SIDE_FILLING;
	policy->mirror_next = 0;
	r = sbx_meta_add_regions(volume->meta, disk, 1, &patch, 1);
	if (r) {
		sbx_cipher_destroy(cipher);
		return r != -EMLINK ? r :
		       sbx_deny(volume, EMLINK, "no mirror: a volume has at most %u regions",
				SBX_MAX_REGIONS);
	}
	volume->cipher[sbx_meta_region_at(volume->meta, side, 0)->index] = cipher;
	return 0;
}

int sbx_mirror_add(struct sbx_volume *volume, unsigned int crypt)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	unsigned int other = !policy.read_side;
	struct sbx_disk_region *disk;
	int r;

	if (policy.side_state[other] == SBX_SIDE_ERASING)
		return sbx_deny(volume, EBUSY, "the last mirror is still being erased");
	if (policy.side_state[other] != SBX_SIDE_ABSENT) {
		if (policy.crypt[0] != crypt && policy.crypt[1] != crypt)
			return sbx_deny(volume, EEXIST, "the volume has a mirror already");
		return sbx_policy_publish(volume, NULL);
	}
	disk = kzalloc(sizeof(*disk), GFP_KERNEL);
	if (!disk)
		return -ENOMEM;
	r = add_side(volume, &policy, disk, crypt);
	kfree(disk);
	return r ?: sbx_policy_publish(volume, NULL);
}

int sbx_mirror_use(struct sbx_volume *volume, unsigned int side)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);

	if (policy.side_state[side] == SBX_SIDE_FILLING)
		return sbx_deny(volume, EBUSY, "side %u is still filling", side);
	if (policy.side_state[side] != SBX_SIDE_LIVE)
		return sbx_deny(volume, ENOENT, "the volume has no side %u", side);
	policy.read_side = side;
	return sbx_policy_set(volume, &policy);
}

/* Of @mask, the flakes that @side has, or may have. */
static struct sbx_mask may_hold(struct sbx_volume *volume, unsigned int side, u64 nugget,
				struct sbx_mask mask)
{
	struct sbx_region *region = sbx_meta_region_at(volume->meta, side, nugget);
	struct sbx_places places;

	if (sbx_nugget_lookup(region, nugget - region->first_nugget, mask, &places, NULL, true))
		return mask;
	return sbx_places_flakes(&places);
}

/* A copy that does not read now may read tomorrow, so only the user can give it up. */
static int complete_nugget(struct sbx_volume *volume, unsigned int side, u64 nugget)
{
	struct sbx_mask bad;
	int r = sbx_check_side(volume, side, nugget, &bad);

	if (r >= 0 && sbx_mask_any(bad)) {
		sbx_rewrite(volume, side, nugget, SBX_REWRITE_DAMAGED, NULL);
		r = sbx_check_side(volume, side, nugget, &bad);
	}
	if (r < 0)
		return sbx_deny(volume, EIO, "cannot check side %u: the drive is failing", side);
	if (!sbx_mask_any(bad))
		return 0;
	/* A filling side lacks some; a live one that has none says that they are zeros. */
	if (volume->policy.side_state[!side] == SBX_SIDE_FILLING)
		bad = may_hold(volume, !side, nugget, bad);
	if (!sbx_mask_any(bad))
		return 0;
	return sbx_deny(volume, ENODATA,
			"side %u cannot read sector %llu, and side %u may be its only good copy",
			side, sbx_flake_sector(volume, nugget, sbx_mask_next(bad, 0)), !side);
}

/* Reads all of the side that is to stay, and heals it, durably. */
static int complete_side(struct sbx_volume *volume, unsigned int side)
{
	u64 end = sbx_volume_nuggets(volume), nugget = 0;
	int r = sbx_meta_commit(volume->meta) ? -EIO : sbx_meta_audit(volume->meta);

	sbx_work_was_lost(volume);
	while (!r && (nugget = sbx_next_written(volume, side, nugget, end)) < end) {
		if (fatal_signal_pending(current))
			return -EINTR;
		/* The suspend waits for this message, and holds all I/O meanwhile. */
		if (READ_ONCE(volume->suspending))
			return sbx_deny(volume, EAGAIN, "the device is being suspended");
		r = complete_nugget(volume, side, nugget++);
	}
	if (r)
		return r;
	/* Also leaves little for the folds that run while I/O is held. */
	return sbx_meta_fold(volume->meta) || sbx_work_was_lost(volume) ? -EIO : 0;
}

int sbx_mirror_drop(struct sbx_volume *volume, unsigned int side)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	struct sbx_patch patch = SBX_PATCH(policy, &policy);
	struct sbx_range everything;
	unsigned int i;
	int r;

	if (!sbx_side_takes_writes(&policy, side))
		return sbx_policy_publish(volume, NULL);
	if (policy.side_state[!side] != SBX_SIDE_LIVE)
		return sbx_deny(volume,
				policy.side_state[!side] == SBX_SIDE_FILLING ? EBUSY : EPERM,
				"side %u is the only complete copy of the data", side);
	r = complete_side(volume, !side);
	if (r)
		return r;
	policy = sbx_policy_copy(volume);
	policy.side_state[side] = SBX_SIDE_ERASING;
	policy.read_side = !side;
	policy.mirror_next = 0;

	mutex_lock(&volume->merge.lock);
	sbx_range_wait(&volume->ranges, &everything, 0, U64_MAX, false);
	r = sbx_meta_drop_side(volume->meta, side, &patch);
	policy = sbx_policy_copy(volume);
	spin_lock(&volume->lock);
	volume->policy = policy;
	spin_unlock(&volume->lock);
	sbx_range_unlock(&volume->ranges, &everything);
	mutex_unlock(&volume->merge.lock);

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		if (sbx_meta_region(volume->meta, i))
			continue;
		sbx_cipher_destroy(volume->cipher[i]);
		volume->cipher[i] = NULL;
	}
	return sbx_policy_publish(volume, NULL) || r ? -EIO : 0;
}

static bool fill_pending(struct sbx_volume *volume, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);

	*done = sbx_flake_sector(volume, le64_to_cpu(policy.mirror_next), 0);
	*total = sbx_volume_sectors(volume);
	return policy.side_state[!policy.read_side] == SBX_SIDE_FILLING;
}

/* Writes have gone to both sides since the mirror was added, so only older flakes are missing. */
static int fill_step(struct sbx_volume *volume)
{
	struct sbx_sweep *sweep = &volume->jobs.sweep[SBX_SWEEP_FILL];
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	u64 end = sbx_volume_nuggets(volume), nugget = sbx_sweep_next(sweep, policy.mirror_next);
	int r;

	nugget = sbx_next_written(volume, policy.read_side, nugget, end);
	if (nugget == end) {
		r = sbx_sweep_finish(volume, sweep);
		policy.side_state[!policy.read_side] = SBX_SIDE_LIVE;
		policy.mirror_next = 0;
		return r <= 0 ? r : sbx_policy_set(volume, &policy);
	}
	r = sbx_rewrite(volume, !policy.read_side, nugget, SBX_REWRITE_MISSING, sweep);
	if (r < 0)
		return r;
	sbx_sweep_advance(volume, SBX_SWEEP_FILL, &policy.mirror_next, nugget + 1);
	return sbx_policy_save(volume, &policy) ?: r;
}

const struct sbx_job sbx_fill_job = { "fill", true, fill_pending, fill_step };

/* The first region of the dropped side from @index on, or SBX_MAX_REGIONS. */
static unsigned int next_dropped(const struct sbx_volume *volume, unsigned int index,
				 struct sbx_region_layout *layout)
{
	const struct sbx_disk_state *state = sbx_meta_state(volume->meta);

	for (; index < SBX_MAX_REGIONS; index++) {
		if (state->region[index].start &&
		    state->region[index].side != state->policy.read_side) {
			sbx_region_lay_out(volume->meta, &state->region[index], layout);
			break;
		}
	}
	return index;
}

static bool drop_pending(struct sbx_volume *volume, u64 *done, u64 *total)
{
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	struct sbx_region_layout layout;
	unsigned int i;

	if (policy.side_state[!policy.read_side] != SBX_SIDE_ERASING)
		return false;
	*done = le64_to_cpu(policy.mirror_next) * SBX_BLOCK_SECTORS;
	*total = 0;
	for (i = 0; (i = next_dropped(volume, i, &layout)) < SBX_MAX_REGIONS; i++)
		*total += (layout.end - layout.nodes.start) * SBX_BLOCK_SECTORS;
	return true;
}

/* mirror_next counts the blocks that are erased in the first region that is left. */
static int drop_step(struct sbx_volume *volume)
{
	static const struct sbx_disk_region unused;
	struct sbx_disk_policy policy = sbx_policy_copy(volume);
	u64 erased = le64_to_cpu(policy.mirror_next), blocks;
	struct sbx_region_layout layout;
	unsigned int index = next_dropped(volume, 0, &layout);
	struct sbx_wipe wipe;
	int r;

	if (index == SBX_MAX_REGIONS) {
		policy.side_state[!policy.read_side] = SBX_SIDE_ABSENT;
		policy.crypt[!policy.read_side] = 0;
		return sbx_policy_set(volume, &policy);
	}
	if (erased >= layout.end - layout.nodes.start) {
		struct sbx_patch patches[] = { SBX_PATCH(policy, &policy),
					       SBX_PATCH(region[index], &unused) };

		policy.mirror_next = 0;
		return sbx_meta_patch(volume->meta, patches, ARRAY_SIZE(patches));
	}
	/* If the drop's own commit failed, recovery could still return to this side. */
	r = erased ? 0 : sbx_meta_commit(volume->meta);
	if (r)
		return r;

	blocks = min_t(u64, layout.end - layout.nodes.start - erased,
		       DIV_ROUND_UP_ULL(sbx_wipe_step_sectors(volume), SBX_BLOCK_SECTORS));
	sbx_wipe_start(&wipe, volume);
	r = sbx_wipe_extent(&wipe, (layout.nodes.start + erased) * SBX_BLOCK_SECTORS,
			    blocks * SBX_BLOCK_SECTORS) ?: sbx_wipe_finish(&wipe);
	policy.mirror_next = cpu_to_le64(erased + blocks);
	return r < 0 ? r : sbx_policy_save(volume, &policy) ?: r;
}

const struct sbx_job sbx_drop_job = { "drop", true, drop_pending, drop_step };
