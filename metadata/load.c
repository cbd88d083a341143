// SPDX-License-Identifier: GPL-2.0
/* Recovery: chooses a commit, and has each part rebuild its state from it. Writes nothing. */

#include "internal.h"

static int load_state(struct sbx_meta *meta, const struct sbx_disk_pointer *root, void *scratch)
{
	unsigned int i;
	int r;

	r = sbx_tree_load_root(meta, root);
	if (r)
		return sbx_refuse_block(meta, r, "the root block");
	for (i = 0; i < SBX_STATE_BLOCKS; i++) {
		r = sbx_tree_read_state(meta, i, scratch);
		if (r)
			return sbx_refuse_block(meta, r, "a state block");
		sbx_state_load_block(meta, i, scratch);
	}
	r = sbx_state_replay(meta);
	if (r)
		return r;
	return sbx_state_check(meta);
}

static int load_region(struct sbx_meta *meta, unsigned int index, void *scratch)
{
	const struct sbx_disk_state *state = sbx_meta_state(meta);
	const struct sbx_disk_region *disk = &state->region[index];
	struct sbx_region *region;
	unsigned int block;
	int r;

	if (!disk->start || state->policy.side_state[disk->side] == SBX_SIDE_ERASING)
		return 0;
	region = sbx_region_create(meta, index, disk);
	if (!region)
		return -ENOMEM;
	meta->regions[index] = region;
	meta->widest = max(meta->widest, region->widest);

	r = sbx_tree_load_top(region);
	if (r)
		return sbx_refuse_block(meta, r, "a region's top block");
	for (block = 0; block < region->layout.spare_blocks; block++) {
		r = sbx_tree_read_spares(region, block, scratch);
		if (r)
			return sbx_refuse_block(meta, r, "a block of the spare table");
		r = sbx_spare_table_load(region, block, scratch);
		if (r)
			return r;
	}
	return 0;
}

int sbx_meta_recover(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE],
		     struct sbx_refusal *refusal)
{
	void *scratch = sbx_block_alloc(GFP_KERNEL);
	struct sbx_disk_pointer root;
	unsigned int i;
	int r;

	if (!scratch)
		return -ENOMEM;
	r = sbx_log_recover(meta, chip_key, &root, refusal);
	if (r)
		goto out;
	/* The patches come first, since they say which regions the changes belong to. */
	r = load_state(meta, &root, scratch);
	if (r)
		goto out;
	sbx_drive_load_substitutes(meta->config.drive, sbx_meta_state(meta));
	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		r = load_region(meta, i, scratch);
		if (r)
			goto out;
	}
	r = sbx_place_replay(meta);
	if (r)
		goto out;
	sbx_log_recovered(meta);
out:
	kfree(scratch);
	return r;
}
