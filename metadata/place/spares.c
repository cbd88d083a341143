// SPDX-License-Identifier: GPL-2.0
/* Lends spare nuggets, and chooses which to take back. */

#include <linux/hash.h>
#include <linux/slab.h>

#include "spares.h"

/* Spares that a new pool lends before it draws on the unused ones. */
#define FIRST_SPARES	16
/* Failed merges that end a batch: when the whole drive fails, each may take a timeout. */
#define MOST_FAILURES	256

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
		INIT_LIST_HEAD(&spares->table[i].list);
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

static struct hlist_head *owner_bucket(const struct sbx_spares *spares, u32 nugget)
{
	return &spares->owners[hash_32(nugget, spares->owner_bits)];
}

struct sbx_spare *sbx_spare_of(const struct sbx_spares *spares, u32 nugget)
{
	struct sbx_spare *spare;

	hlist_for_each_entry(spare, owner_bucket(spares, nugget), by_owner)
		if (spare->owner == nugget)
			return spare;
	return NULL;
}

static void link_borrowed(struct sbx_spares *spares, struct sbx_spare *spare)
{
	hlist_add_head(&spare->by_owner, owner_bucket(spares, spare->owner));
	list_add_tail(&spare->list, &spares->borrowed);
}

static void link_free(struct sbx_spares *spares, struct sbx_spare *spare)
{
	list_add_tail(&spare->list, &spares->free);
	spares->nr_free++;
}

static bool looks_unused(const struct sbx_spares *spares, u32 index)
{
	const struct sbx_spare *spare = &spares->table[index];

	return spare->owner == SBX_NO_OWNER && spare->place == spares->nuggets + index;
}

bool sbx_spares_link(struct sbx_spares *spares)
{
	u32 i;

	/* The count is advice, which a writer that does not know it leaves out of date. */
	if (spares->unused >= spares->count)
		spares->unused = 0;
	for (i = spares->count - spares->unused; i < spares->count; i++)
		if (!looks_unused(spares, i))
			spares->unused = 0;

	spares->nr_free = spares->unused;
	for (i = 0; i < spares->count - spares->unused; i++) {
		struct sbx_spare *spare = &spares->table[i];

		if (spare->owner == SBX_NO_OWNER)
			link_free(spares, spare);
		else if (!sbx_spare_of(spares, spare->owner))
			link_borrowed(spares, spare);
		else
			return false;
	}
	return true;
}

bool sbx_spare_take_out(struct sbx_spare *spare)
{
	if (list_empty(&spare->list))
		return false;
	list_del_init(&spare->list);
	return true;
}

void sbx_spare_put_back(struct sbx_spares *spares, struct sbx_spare *spare)
{
	list_add(&spare->list, &spares->free);
}

void sbx_spares_hold_back(struct sbx_spares *spares)
{
	u32 i;

	if (spares->nr_free != spares->count)
		return;
	for (i = FIRST_SPARES; i < spares->count; i++)
		list_del_init(&spares->table[i].list);
	spares->unused = spares->count - min_t(u32, spares->count, FIRST_SPARES);
}

/* Doubling at half full keeps it rare, and usually durable before anyone waits for it. */
bool sbx_spares_draw_unused(struct sbx_spares *spares, u64 epoch)
{
	u32 used = spares->count - spares->unused, more = min(used, spares->unused);

	if (!more || spares->nr_free - spares->unused > used / 2)
		return false;
	spares->unused -= more;
	for (; more; more--, used++) {
		spares->table[used].freed = epoch;
		list_add_tail(&spares->table[used].list, &spares->free);
	}
	return true;
}

struct sbx_spare *sbx_spare_lend(struct sbx_spares *spares, struct sbx_spare *spare, u32 nugget,
				 u64 durable)
{
	if (spare->owner != SBX_NO_OWNER || list_empty(&spare->list) || spare->freed > durable)
		return NULL;
	list_del(&spare->list);
	spares->nr_free--;
	spare->owner = nugget;
	link_borrowed(spares, spare);
	return spare;
}

struct sbx_spare *sbx_spare_borrow_reserve(struct sbx_spares *spares, u32 nugget, u64 durable)
{
	return sbx_spare_lend(spares, sbx_reserve_spare(spares), nugget, durable);
}

/* The reserve goes last, since its merge always copies. */
struct sbx_spare *sbx_spare_borrow(struct sbx_spares *spares, u32 nugget, u64 durable)
{
	struct sbx_spare *spare, *lent = NULL;

	list_for_each_entry(spare, &spares->free, list) {
		if (spare != sbx_reserve_spare(spares)) {
			lent = sbx_spare_lend(spares, spare, nugget, durable);
			break;
		}
	}
	if (!lent)
		lent = sbx_spare_borrow_reserve(spares, nugget, durable);
	spares->starved |= !lent;
	return lent;
}

void sbx_spare_recall(struct sbx_spares *spares, struct sbx_spare *spare)
{
	if (spare->owner == SBX_NO_OWNER || list_empty(&spare->list) || spare->recalled)
		return;
	spare->recalled = true;
	spares->nr_recalled++;
	list_move(&spare->list, &spares->borrowed);
}

void sbx_spare_note_use(struct sbx_spares *spares, struct sbx_spare *spare)
{
	if (!list_empty(&spare->list) && !spare->recalled)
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

/* How many of the coldest hold all of their nugget, so that their merges copy nothing. */
static u32 count_filled(const struct sbx_spares *spares)
{
	const struct sbx_spare *spare;
	u32 count = 0;

	list_for_each_entry(spare, &spares->borrowed, list) {
		if (!sbx_mask_any(spare->away) ||
		    sbx_mask_any(sbx_mask_minus(spares->whole, spare->away)))
			break;
		count++;
	}
	return count;
}

u32 sbx_spares_plan(struct sbx_spares *spares)
{
	u32 goal = DIV_ROUND_UP(spares->count, 4);

	spares->to_merge = spares->nr_recalled;
	if (sbx_spares_low(spares) && spares->nr_free < goal)
		spares->to_merge = max3(spares->to_merge, goal - spares->nr_free,
					count_filled(spares));
	spares->to_try = min(spares->to_merge + MOST_FAILURES, spares->count - spares->nr_free);
	spares->starved = false;
	spares->merged = false;
	spares->error = 0;
	spares->recall_failed = false;
	return spares->to_merge;
}

struct sbx_spare *sbx_spares_pick(struct sbx_spares *spares)
{
	struct sbx_spare *spare;

	if (!spares->to_merge || !spares->to_try || list_empty(&spares->borrowed))
		return NULL;
	spares->to_merge--;
	spares->to_try--;
	spare = list_first_entry(&spares->borrowed, struct sbx_spare, list);
	list_del_init(&spare->list);
	return spare;
}

static void end_spare_merge(struct sbx_spares *spares, struct sbx_spare *spare)
{
	spares->nr_recalled -= spare->recalled;
	spare->recalled = false;
	spare->draining = false;
}

void sbx_spare_release(struct sbx_spares *spares, struct sbx_spare *spare, u64 epoch)
{
	end_spare_merge(spares, spare);
	hlist_del(&spare->by_owner);
	spare->owner = SBX_NO_OWNER;
	spare->away = SBX_NO_FLAKES;
	spare->freed = epoch;
	link_free(spares, spare);
	spares->merged = true;
}

/* Another nugget takes its turn in the batch, unless this very spare was wanted. */
void sbx_spare_keep(struct sbx_spares *spares, struct sbx_spare *spare, int error)
{
	spares->error = error;
	spares->recall_failed |= spare->recalled;
	spares->to_merge += !spare->recalled;
	end_spare_merge(spares, spare);
	list_add_tail(&spare->list, &spares->borrowed);
}

int sbx_spares_verdict(const struct sbx_spares *spares)
{
	if (spares->recall_failed || (!spares->merged && !spares->nr_free))
		return spares->error;
	return 0;
}
