/* SPDX-License-Identifier: GPL-2.0 */
/* Sets of a place's slots, and what is known of who holds each slot of a nugget's home. */
#ifndef SBX_SLOTS_H
#define SBX_SLOTS_H

#include "../core/core.h"

/* The flakes' own. */
static inline struct sbx_slots sbx_slots_of(struct sbx_mask flakes)
{
	return (struct sbx_slots){ flakes };
}

static inline struct sbx_slots sbx_slots_or(struct sbx_slots a, struct sbx_slots b)
{
	return (struct sbx_slots){ sbx_mask_or(a.low, b.low), a.high | b.high };
}

static inline struct sbx_slots sbx_slots_minus(struct sbx_slots a, struct sbx_slots b)
{
	return (struct sbx_slots){ sbx_mask_minus(a.low, b.low), a.high & ~b.high };
}

static inline bool sbx_slots_any(struct sbx_slots slots)
{
	return sbx_mask_any(slots.low) || slots.high;
}

static inline bool sbx_slots_meet(struct sbx_slots a, struct sbx_slots b)
{
	return sbx_mask_any(sbx_mask_and(a.low, b.low)) || a.high & b.high;
}

static inline unsigned int sbx_slots_weight(struct sbx_slots slots)
{
	return sbx_mask_weight(slots.low) + hweight8(slots.high);
}

static inline bool sbx_slots_test(struct sbx_slots slots, unsigned int slot)
{
	if (slot < SBX_MAX_FLAKES)
		return sbx_mask_test(slots.low, slot);
	return slots.high >> (slot - SBX_MAX_FLAKES) & 1;
}

static inline void sbx_slots_set(struct sbx_slots *slots, unsigned int slot)
{
	if (slot < SBX_MAX_FLAKES)
		sbx_mask_set(&slots->low, slot);
	else
		slots->high |= BIT(slot - SBX_MAX_FLAKES);
}

static inline void sbx_slots_clear(struct sbx_slots *slots, unsigned int slot)
{
	if (slot < SBX_MAX_FLAKES)
		sbx_mask_clear(&slots->low, slot);
	else
		slots->high &= ~BIT(slot - SBX_MAX_FLAKES);
}

/* Each removes one from a set that is not empty, and gives it. */
static inline unsigned int sbx_slots_take_last(struct sbx_slots *slots)
{
	unsigned int slot = slots->high ? SBX_MAX_FLAKES + __fls(slots->high) :
					  sbx_mask_end(slots->low) - 1;

	sbx_slots_clear(slots, slot);
	return slot;
}

static inline unsigned int sbx_slots_take_first(struct sbx_slots *slots)
{
	unsigned int slot = sbx_mask_any(slots->low) ? sbx_mask_next(slots->low, 0) :
						       SBX_MAX_FLAKES + __ffs(slots->high);

	sbx_slots_clear(slots, slot);
	return slot;
}

static inline unsigned int sbx_slots_in(const struct sbx_region *region)
{
	return (1U << region->meta->config.super->nugget_shift) + region->free_slots;
}

static inline struct sbx_slots sbx_all_slots(const struct sbx_region *region)
{
	unsigned int count = sbx_slots_in(region);

	return (struct sbx_slots){ sbx_mask_below(count),
				   count > SBX_MAX_FLAKES ? BIT(count - SBX_MAX_FLAKES) - 1 : 0 };
}

/* A flake whose record is lost holds no slot in a shuffled home. */
#define SBX_NO_SLOT U8_MAX

/* Which slot the record of a flake gives it. */
static inline u8 sbx_slot_by_record(const struct sbx_region *region,
				    const struct sbx_disk_record *record, unsigned int flake)
{
	unsigned int slot = region->free_slots ? sbx_record_slot(record, flake) : flake;

	return sbx_record_crypt(record) && slot < sbx_slots_in(region) ? slot : SBX_NO_SLOT;
}

/*
 * All zeros while every flake at home is in its own slot. Otherwise only the leaf says where
 * they all are, and until that is read, a slot counts as taken unless it is known to be free.
 */
struct sbx_shuffle {
	bool on;
	bool vague;			/* @taken has more than the flakes' slots */
	struct sbx_slots taken;
	struct sbx_mask unmapped;	/* flakes whose slots are not known */
	struct sbx_mask displaced;	/* those that are known not to be in their own, */
	u8 slot[SBX_MAX_FLAKES];	/* but in these */
};

/* For a flake at home that is not unmapped. */
static inline u8 sbx_shuffle_slot(const struct sbx_shuffle *shuffle, unsigned int flake)
{
	return sbx_mask_test(shuffle->displaced, flake) ? shuffle->slot[flake] : flake;
}

/* slots.c. None sleeps or locks. @home are the written flakes that are at home. */
void sbx_shuffle_decode(struct sbx_shuffle *shuffle, const struct sbx_region *region,
			const struct sbx_disk_vacancies *disk, struct sbx_mask written);
void sbx_shuffle_encode(const struct sbx_shuffle *shuffle, const struct sbx_region *region,
			struct sbx_disk_vacancies *disk, struct sbx_mask written);
/* Free slots that an overwrite may take: those of unwritten flakes are kept for appends. */
struct sbx_slots sbx_loose_slots(const struct sbx_region *region, struct sbx_slots taken,
				 struct sbx_mask written);
/* Takes in the @slots of the @known flakes. */
void sbx_shuffle_learn(struct sbx_shuffle *shuffle, struct sbx_mask home, struct sbx_mask known,
		       const u8 slots[SBX_MAX_FLAKES]);
/* The flakes of @mask have moved. Those now at home are where @buffer says, or in their own. */
void sbx_shuffle_move(struct sbx_shuffle *shuffle, struct sbx_mask mask, struct sbx_mask was_home,
		      struct sbx_mask home, const struct sbx_buffer *buffer);

#endif
