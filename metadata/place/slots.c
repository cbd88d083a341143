// SPDX-License-Identifier: GPL-2.0
/* Keeps track of which slots of a nugget's home are taken. */

#include "slots.h"

void sbx_shuffle_decode(struct sbx_shuffle *shuffle, const struct sbx_region *region,
			const struct sbx_disk_vacancies *disk, struct sbx_mask written)
{
	unsigned int i;

	shuffle->on = region->free_slots && disk->shuffled;
	shuffle->vague = shuffle->on;
	shuffle->unmapped = shuffle->on ? written : SBX_NO_FLAKES;
	if (!shuffle->on)
		return;
	shuffle->taken = sbx_all_slots(region);
	for (i = 0; i < SBX_MAX_FREE_SLOTS; i++)
		if (disk->free[i] && disk->free[i] <= sbx_slots_in(region))
			sbx_slots_clear(&shuffle->taken, disk->free[i] - 1);
}

struct sbx_slots sbx_loose_slots(const struct sbx_region *region, struct sbx_slots taken,
				 struct sbx_mask written)
{
	struct sbx_mask unwritten = sbx_mask_minus(sbx_all_flakes(region->meta), written);

	if (!region->free_slots)
		return (struct sbx_slots){};
	return sbx_slots_minus(sbx_all_slots(region), sbx_slots_or(taken, sbx_slots_of(unwritten)));
}

void sbx_shuffle_encode(const struct sbx_shuffle *shuffle, const struct sbx_region *region,
			struct sbx_disk_vacancies *disk, struct sbx_mask written)
{
	struct sbx_slots loose;
	unsigned int i;

	*disk = (struct sbx_disk_vacancies){ .shuffled = shuffle->on };
	if (!shuffle->on)
		return;
	loose = sbx_loose_slots(region, shuffle->taken, written);
	for (i = 0; i < SBX_MAX_FREE_SLOTS && sbx_slots_any(loose); i++)
		disk->free[i] = sbx_slots_take_last(&loose) + 1;
}

static void set_flake_slot(struct sbx_shuffle *shuffle, unsigned int flake, u8 slot)
{
	if (slot != flake) {
		sbx_mask_set(&shuffle->displaced, flake);
		shuffle->slot[flake] = slot;
	}
	if (slot != SBX_NO_SLOT)
		sbx_slots_set(&shuffle->taken, slot);
}

/* Once every flake's slot is known, so is every free one. */
static void settle_shuffle(struct sbx_shuffle *shuffle, struct sbx_mask home)
{
	unsigned int flake;

	shuffle->unmapped = sbx_mask_and(shuffle->unmapped, home);
	if (sbx_mask_any(shuffle->unmapped))
		return;
	if (shuffle->vague) {
		shuffle->taken = sbx_slots_of(sbx_mask_minus(home, shuffle->displaced));
		for (flake = 0; sbx_mask_seek(shuffle->displaced, &flake); flake++)
			set_flake_slot(shuffle, flake, shuffle->slot[flake]);
	}
	shuffle->vague = false;
	shuffle->on = sbx_mask_any(shuffle->displaced);
}

void sbx_shuffle_learn(struct sbx_shuffle *shuffle, struct sbx_mask home, struct sbx_mask known,
		       const u8 slots[SBX_MAX_FLAKES])
{
	unsigned int flake;

	if (!shuffle->vague)
		return;
	known = sbx_mask_and(known, sbx_mask_and(home, shuffle->unmapped));
	for (flake = 0; sbx_mask_seek(known, &flake); flake++)
		if (slots[flake] != flake)
			set_flake_slot(shuffle, flake, slots[flake]);
	shuffle->unmapped = sbx_mask_minus(shuffle->unmapped, known);
	settle_shuffle(shuffle, home);
}

void sbx_shuffle_move(struct sbx_shuffle *shuffle, struct sbx_mask mask, struct sbx_mask was_home,
		      struct sbx_mask home, const struct sbx_buffer *buffer)
{
	struct sbx_mask left = sbx_mask_minus(sbx_mask_and(mask, was_home), shuffle->unmapped);
	struct sbx_mask come = sbx_mask_and(mask, home);
	unsigned int flake;

	if (!shuffle->on) {
		if (!buffer || !sbx_mask_any(sbx_mask_and(come, buffer->displaced)))
			return;
		shuffle->on = true;
		shuffle->taken = sbx_slots_of(was_home);
	}
	for (flake = 0; sbx_mask_seek(left, &flake); flake++)
		if (sbx_shuffle_slot(shuffle, flake) != SBX_NO_SLOT)
			sbx_slots_clear(&shuffle->taken, sbx_shuffle_slot(shuffle, flake));
	shuffle->unmapped = sbx_mask_minus(shuffle->unmapped, mask);
	shuffle->displaced = sbx_mask_minus(shuffle->displaced, mask);

	for (flake = 0; sbx_mask_seek(come, &flake); flake++) {
		const struct sbx_disk_record *record = buffer ? &buffer->records[flake] : NULL;

		if (record && !sbx_record_crypt(record))
			set_flake_slot(shuffle, flake, SBX_NO_SLOT);
		else if (record)
			set_flake_slot(shuffle, flake, sbx_record_slot(record, flake));
		else
			set_flake_slot(shuffle, flake, flake);
	}
	settle_shuffle(shuffle, home);
}
