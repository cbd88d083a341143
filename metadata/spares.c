// SPDX-License-Identifier: GPL-2.0
/* Lends spare nuggets, and chooses which to take back. */

#include <linux/hash.h>
#include <linux/slab.h>

#include "spares.h"

int sbx_spares_init(struct sbx_spares *spares, u32 count, u32 nuggets)
{
	u32 i;

	spares->count = count;
	spares->nuggets = nuggets;
	spares->owner_bits = ilog2(count) + 1;
	INIT_LIST_HEAD(&spares->free);
	INIT_LIST_HEAD(&spares->borrowed);
	spares->table = kvcalloc(count, sizeof(*spares->table), GFP_KERNEL);
	spares->owners = kvcalloc(1U << spares->owner_bits, sizeof(*spares->owners), GFP_KERNEL);
	if (!spares->table || !spares->owners)
		return -ENOMEM;
	for (i = 0; i < count; i++) {
		spares->table[i].place = nuggets + i;
		spares->table[i].owner = SBX_NO_OWNER;
	}
	return 0;
}

void sbx_spares_exit(struct sbx_spares *spares)
{
	kvfree(spares->owners);
	kvfree(spares->table);
}

bool sbx_spare_decode(struct sbx_spares *spares, u32 index, const struct sbx_disk_spare *disk)
{
	u32 place = le32_to_cpu(disk->place), owner = le32_to_cpu(disk->owner);
	struct sbx_spare *spare;

	if (index >= spares->count || place > spares->nuggets + spares->count ||
	    owner > spares->nuggets)
		return false;
	spare = &spares->table[index];
	spare->place = place ? place - 1 : spares->nuggets + index;
	spare->owner = owner ? owner - 1 : SBX_NO_OWNER;
	spare->away = owner ? sbx_mask_from_disk(disk->away) : SBX_NO_FLAKES;
	return true;
}

void sbx_spare_encode(const struct sbx_spares *spares, u32 index, struct sbx_disk_spare *disk)
{
	const struct sbx_spare *spare = &spares->table[index];

	disk->place = cpu_to_le32(spare->place == spares->nuggets + index ? 0 : spare->place + 1);
	disk->owner = cpu_to_le32(spare->owner == SBX_NO_OWNER ? 0 : spare->owner + 1);
	sbx_mask_to_disk(disk->away, spare->away);
}

static struct hlist_head *bucket_of(const struct sbx_spares *spares, u32 nugget)
{
	return &spares->owners[hash_32(nugget, spares->owner_bits)];
}

struct sbx_spare *sbx_spare_of(const struct sbx_spares *spares, u32 nugget)
{
	struct sbx_spare *spare;

	hlist_for_each_entry(spare, bucket_of(spares, nugget), by_owner)
		if (spare->owner == nugget)
			return spare;
	return NULL;
}

static void link_borrowed(struct sbx_spares *spares, struct sbx_spare *spare)
{
	hlist_add_head(&spare->by_owner, bucket_of(spares, spare->owner));
	list_add_tail(&spare->list, &spares->borrowed);
}

static void link_free(struct sbx_spares *spares, struct sbx_spare *spare)
{
	list_add_tail(&spare->list, &spares->free);
	spares->nr_free++;
}

bool sbx_spares_link(struct sbx_spares *spares)
{
	struct sbx_spare *spare;

	for (spare = spares->table; spare < spares->table + spares->count; spare++) {
		if (spare->owner == SBX_NO_OWNER)
			link_free(spares, spare);
		else if (!sbx_spare_of(spares, spare->owner))
			link_borrowed(spares, spare);
		else
			return false;
	}
	return true;
}

struct sbx_spare *sbx_spare_borrow(struct sbx_spares *spares, u32 nugget, u64 durable)
{
	struct sbx_spare *spare = list_first_entry_or_null(&spares->free, struct sbx_spare, list);

	if (!spare || spare->freed > durable) {
		spares->starved = true;
		return NULL;
	}
	list_del(&spare->list);
	spares->nr_free--;
	spare->owner = nugget;
	link_borrowed(spares, spare);
	return spare;
}

void sbx_spare_touch(struct sbx_spares *spares, struct sbx_spare *spare)
{
	if (!list_empty(&spare->list))
		list_move_tail(&spare->list, &spares->borrowed);
}

/*
 * Merging starts below an eighth and stops at a quarter: one commit serves a
 * batch, and a hot set of three quarters of the pool is never copied.
 */
bool sbx_spares_low(const struct sbx_spares *spares)
{
	return spares->starved || spares->nr_free < spares->count / 8;
}

u32 sbx_spares_plan(struct sbx_spares *spares)
{
	u32 goal = DIV_ROUND_UP(spares->count, 4);

	spares->to_merge = 0;
	if (sbx_spares_low(spares) && spares->nr_free < goal)
		spares->to_merge = goal - spares->nr_free;
	spares->starved = false;
	return spares->to_merge;
}

struct sbx_spare *sbx_spares_pick(struct sbx_spares *spares)
{
	struct sbx_spare *spare;

	if (!spares->to_merge || list_empty(&spares->borrowed))
		return NULL;
	spares->to_merge--;
	spare = list_first_entry(&spares->borrowed, struct sbx_spare, list);
	list_del_init(&spare->list);
	return spare;
}

void sbx_spare_release(struct sbx_spares *spares, struct sbx_spare *spare, u64 epoch)
{
	hlist_del(&spare->by_owner);
	spare->owner = SBX_NO_OWNER;
	spare->away = SBX_NO_FLAKES;
	spare->draining = false;
	spare->freed = epoch;
	link_free(spares, spare);
}
