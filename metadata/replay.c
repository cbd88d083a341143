// SPDX-License-Identifier: GPL-2.0
/* Rebuilds the current state in memory from the chosen commit. Writes nothing. */

#include "core.h"

static int refuse_block(struct sbx_meta *meta, int error, const char *what)
{
	if (error == -EBADMSG)
		return sbx_refuse(meta, SBX_EDAMAGED, "damaged: neither copy of %s is authentic",
				  what);
	return sbx_refuse(meta, EIO, "cannot read %s", what);
}

static int refuse_list(struct sbx_meta *meta)
{
	return sbx_refuse(meta, SBX_EDAMAGED, "damaged: the pending list is invalid");
}

/* Reads the @count spill blocks below chunk @end. Each names the one before it. */
static int load_spill(struct sbx_meta *meta, u64 end, unsigned int count, u8 hash[SBX_HASH_SIZE])
{
	const struct sbx_super *super = meta->config.super;
	struct sbx_drive *drive = meta->config.drive;
	struct sbx_disk_spill **spill = meta->ring.spill;
	struct sbx_batch batch;
	unsigned int i;

	/* Only a head start: what it misses fails its hash, and is read again. */
	sbx_batch_start(&batch);
	for (i = count; i--; )
		sbx_transfer_block(drive, &batch.transfer, REQ_OP_READ,
				   sbx_spill_block(super, end - 1 - i), spill[i]);
	sbx_batch_wait(&batch);

	for (i = 0; i < count; i++) {
		u64 chunk = end - 1 - i, block = sbx_spill_block(super, chunk);
		u8 found[SBX_HASH_SIZE];
		int r = sbx_block_hash(drive, spill[i], block, found);

		if (r || memcmp(found, hash, sizeof(found)))
			r = sbx_read_copies(drive, block, super->spill_slots, 2, hash, spill[i]);
		if (r)
			return refuse_block(meta, r, "a spill block");
		sbx_list_put(&meta->list, chunk * SBX_LIST_CHUNK, spill[i]->list, SBX_LIST_CHUNK);
		memcpy(hash, spill[i]->previous, SBX_HASH_SIZE);
	}
	return 0;
}

static int load_list(struct sbx_meta *meta)
{
	const struct sbx_disk_commit *commit = meta->ring.block;
	struct sbx_list *list = &meta->list;
	u8 hash[SBX_HASH_SIZE];
	u64 first, chunk;
	unsigned int i;
	int r = 0;

	list->start = le64_to_cpu(commit->list_start);
	list->end = le64_to_cpu(commit->list_end);
	list->durable = list->end;
	list->closed = list->end;
	first = sbx_chunk_of(list->start);
	chunk = sbx_chunk_of(list->end);
	if (!sbx_list_bounds_are_valid(commit, meta->config.super->disk))
		return refuse_list(meta);

	meta->ring.spilled = chunk;
	sbx_list_put(list, chunk * SBX_LIST_CHUNK, commit->list,
		     list->end - chunk * SBX_LIST_CHUNK);
	memcpy(hash, commit->spill_hash, sizeof(hash));
	while (!r && chunk > first) {
		unsigned int count = min_t(u64, chunk - first, SBX_SPILL_BATCH);

		r = load_spill(meta, chunk, count, hash);
		chunk -= count;
	}
	for (i = 0; i < SBX_SPILL_BATCH; i++)
		memset(meta->ring.spill[i], 0, SBX_BLOCK_SIZE);
	return r;
}

static int load_block(struct sbx_meta *meta, struct sbx_link link, void *data, const char *what)
{
	int r = sbx_tree_read(meta->config.drive, &link, data);

	return r ? refuse_block(meta, r, what) : 0;
}

static int load_state(struct sbx_meta *meta, void *scratch)
{
	unsigned int i;
	int r;

	memcpy(meta->root_pointer.hash, meta->ring.block->root_hash, SBX_HASH_SIZE);
	meta->root_pointer.slot = meta->ring.block->root_slot;
	r = load_block(meta, sbx_root_link(meta), meta->root, "the root block");
	for (i = 0; !r && i < SBX_STATE_BLOCKS; i++) {
		r = load_block(meta, sbx_state_link(meta, i), scratch, "a state block");
		memcpy((u8 *)meta->state + i * SBX_BLOCK_SIZE, scratch, SBX_BLOCK_SIZE);
	}
	return r;
}

static int refuse_spares(struct sbx_meta *meta)
{
	return sbx_refuse(meta, SBX_EDAMAGED, "damaged: a spare table is invalid");
}

static int load_region(struct sbx_meta *meta, unsigned int index, struct sbx_disk_spare *scratch)
{
	struct sbx_region *region = sbx_region_create(meta, index, &meta->state->region[index]);
	u32 i;
	int r;

	if (!region)
		return -ENOMEM;
	meta->regions[index] = region;
	meta->widest = max(meta->widest, region->widest);
	region->spares.unused = le16_to_cpu(meta->state->region[index].unused_spares);
	r = load_block(meta, sbx_top_link(region), region->top, "a region's top block");
	region->tree = region->top->child[SBX_TOP_TREE];

	for (i = 0; !r && i < region->spares.count; i++) {
		if (i % SBX_SPARES_PER_BLOCK == 0)
			r = load_block(meta, sbx_spare_table_link(region, i / SBX_SPARES_PER_BLOCK),
				       scratch, "a block of the spare table");
		if (!r && !sbx_spare_decode(&region->spares, i, &scratch[i % SBX_SPARES_PER_BLOCK]))
			r = refuse_spares(meta);
	}
	return r;
}

static int replay_patch(struct sbx_meta *meta, u64 position, const struct sbx_disk_patch *patch)
{
	u32 offset = le32_to_cpu(patch->offset), length = le16_to_cpu(patch->length);

	sbx_list_get(&meta->list, position + sizeof(*patch), (u8 *)meta->state + offset, length);
	sbx_state_mark_dirty(meta, offset, length);
	return 0;
}

static int replay_change(struct sbx_meta *meta, u64 position, u32 size,
			 const struct sbx_disk_change *change)
{
	u32 index = le32_to_cpu(change->nugget), spare = le16_to_cpu(change->spare_index);
	struct sbx_summary summary;
	struct sbx_region *region;
	struct sbx_nugget *nugget;

	if (change->region >= SBX_MAX_REGIONS)
		return refuse_list(meta);
	region = meta->regions[change->region];
	/* A later patch has dropped its region. */
	if (!region)
		return 0;
	if (!sbx_change_fits(change, meta->config.super->disk,
			     &meta->state->region[change->region]) ||
	    !sbx_summary_decode(region, index, change->home, change->crypt, change->written,
				&summary) ||
	    (spare && !sbx_spare_decode(&region->spares, spare - 1, &change->spare)))
		return refuse_list(meta);
	if (spare)
		sbx_spare_mark_dirty(&region->spares, spare - 1);

	nugget = sbx_nugget_find(region, index);
	if (!nugget) {
		nugget = sbx_nugget_new();
		if (!nugget)
			return -ENOMEM;
		sbx_nugget_insert(region, nugget, index);
	}
	nugget->now = summary;
	nugget->listed = position + size;
	if (change->count)
		sbx_chain_add(&meta->list, &nugget->chain, position,
			      sbx_mask_range(change->first, change->count));
	return 0;
}

static int replay_entries(struct sbx_meta *meta, enum sbx_entry_type type)
{
	union sbx_entry entry;
	u64 position;
	u32 size;
	int r = 0;

	for (position = meta->list.start; !r && position < meta->list.end; position += size) {
		size = sbx_list_entry(&meta->list, position, &entry);
		if (!size)
			return refuse_list(meta);
		if (entry.type != type)
			continue;
		r = type == SBX_ENTRY_PATCH ? replay_patch(meta, position, &entry.patch) :
					      replay_change(meta, position, size, &entry.change);
		cond_resched();
	}
	return r;
}

int sbx_replay(struct sbx_meta *meta)
{
	void *scratch = sbx_block_alloc(GFP_KERNEL);
	unsigned int i;
	int r;

	if (!scratch)
		return -ENOMEM;
	r = load_list(meta) ?: load_state(meta, scratch) ?:
	    replay_entries(meta, SBX_ENTRY_PATCH) ?: sbx_state_check(meta);
	for (i = 0; !r && i < SBX_MAX_REGIONS; i++) {
		const struct sbx_disk_region *disk = &meta->state->region[i];

		if (disk->start && meta->state->policy.side_state[disk->side] != SBX_SIDE_ERASING)
			r = load_region(meta, i, scratch);
	}
	kfree(scratch);

	r = r ?: replay_entries(meta, SBX_ENTRY_NUGGET);
	sbx_for_each_region(meta, i)
		if (!r && !sbx_spares_link(&meta->regions[i]->spares))
			r = refuse_spares(meta);
	return r;
}
