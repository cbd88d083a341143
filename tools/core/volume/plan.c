// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/crypt.h"
#include "core/base/notice.h"
#include "core/base/text.h"
#include "core/volume/plan.h"

struct error *plan_check_flake_size(uint64_t size)
{
	if (!is_power_of_two(size) || size < SECTOR_SIZE || size > SBX_BLOCK_SIZE)
		return fail(STATUS_USAGE, "--flake-size takes 512, 1024, 2048 or 4096.");
	return NULL;
}

static struct error *choose_flakes(struct sbx_disk_super *super,
				   const struct plan_request *request, const struct drive *drive)
{
	uint64_t size = request->flake_size, flakes = request->nugget_flakes;
	struct error *err = plan_check_flake_size(size);

	if (err)
		return err;
	if (!is_power_of_two(flakes) || flakes > SBX_MAX_FLAKES)
		return fail(STATUS_USAGE, "--nugget-flakes takes a power of two.");
	if (size < drive->physical_block && size < SBX_BLOCK_SIZE)
		return fail(STATUS_USAGE,
			    "%s has physical blocks of %u bytes: a smaller flake would put its neighbours at risk.",
			    drive->path, drive->physical_block);
	if (!is_power_of_two(request->sector_size) || request->sector_size < SECTOR_SIZE ||
	    request->sector_size > size)
		return fail(STATUS_USAGE,
			    "--sector-size takes a power of two from 512 to the flake size, %" PRIu64 ".",
			    size);
	super->sector_shift = __builtin_ctzll(request->sector_size);
	super->flake_shift = __builtin_ctzll(size);
	super->nugget_shift = __builtin_ctzll(flakes);
	return NULL;
}

static struct error *choose_crypts(struct plan *plan, const struct plan_request *request)
{
	unsigned int shift = plan->super.flake_shift, id;
	char *names, *rest;
	struct error *err;

	err = find_crypt(request->crypt ?: default_crypt(), &plan->crypt);
	if (err)
		return err;
	plan->region.expansion = htole16(expansion_of_crypt(plan->crypt, shift));
	if (!request->allow_crypts)
		return NULL;

	names = strdup(request->allow_crypts);
	if (!names)
		return fail_memory();
	for (rest = names; rest && !err;) {
		err = find_crypt(strsep(&rest, ","), &id);
		if (!err && expansion_of_crypt(id, shift) > le16toh(plan->region.expansion))
			plan->region.expansion = htole16(expansion_of_crypt(id, shift));
	}
	free(names);
	return err;
}

/* Lays the plan out for this many nuggets, and returns the bytes that it then takes. */
static uint64_t lay_out(struct plan *plan, uint64_t drive_size, uint32_t nuggets, uint32_t spares)
{
	struct sbx_region_layout layout;
	struct sbx_head_layout head;

	plan->super.spill_slots = htole32(sbx_default_spill(drive_size / SBX_BLOCK_SIZE));
	plan->super.far = htole16(sbx_default_far(drive_size / SBX_BLOCK_SIZE));
	sbx_lay_out_head(&head, &plan->super);
	plan->region.start = htole64(head.end);
	plan->region.nuggets = htole32(nuggets);
	plan->region.spares = htole32(spares ?: sbx_default_spares(nuggets));
	sbx_spread_region(&plan->region);
	sbx_lay_out_entry(&plan->super, &plan->region, &layout);
	plan->super.blocks = htole64(layout.end);
	return layout.end * SBX_BLOCK_SIZE;
}

static void choose_free_slots(struct plan *plan, const struct plan_request *request,
			      uint64_t nuggets)
{
	plan->region.free_slots = request->has_free_slots ?
				  request->free_slots : sbx_default_free_slots(&plan->super, nuggets);
}

/* With the free slots that the plan has. */
static uint32_t nuggets_that_fit(struct plan *plan, const struct drive *drive, uint64_t offset,
				 uint32_t spares)
{
	uint32_t fits = 0, limit = SBX_MAX_NUGGETS;

	while (fits < limit) {
		uint32_t middle = limit - (limit - fits) / 2;

		if (offset + lay_out(plan, drive->size, middle, spares) <= drive->size)
			fits = middle;
		else
			limit = middle - 1;
	}
	return fits;
}

/* Fewer nuggets get more free slots each, and may take more room. So search for each number. */
static uint32_t most_nuggets(struct plan *plan, const struct plan_request *request,
			     const struct drive *drive, uint64_t offset)
{
	unsigned int tried;
	uint32_t most;

	choose_free_slots(plan, request, SBX_MAX_NUGGETS);
	do {
		tried = plan->region.free_slots;
		most = nuggets_that_fit(plan, drive, offset, request->spares);
		choose_free_slots(plan, request, most);
	} while (plan->region.free_slots > tried);
	return most;
}

static struct error *too_small(struct plan *plan, const struct drive *drive, uint64_t offset,
			       uint32_t nuggets, uint32_t spares)
{
	uint64_t least = 0, tried;
	char size[SIZE_TEXT];

	/* A larger drive gets a larger head, and so needs a little more again. */
	do {
		tried = least;
		least = offset + lay_out(plan, tried, nuggets, spares);
	} while (least > tried);
	return fail(STATUS_DEVICE,
		    "%s is too small: this volume needs at least %" PRIu64 " bytes (%s).",
		    drive->path, least, print_size(size, least));
}

static struct error *choose_size(struct plan *plan, const struct plan_request *request,
				 const struct drive *drive, uint64_t offset)
{
	unsigned int flake = 1U << plan->super.flake_shift;
	uint64_t nugget = (uint64_t)flake << plan->super.nugget_shift;
	uint64_t size = request->size, spares = request->spares, most, nuggets;
	char text[SIZE_TEXT];

	if (request->has_size && (!size || size % flake))
		return fail(STATUS_USAGE, "--size takes whole flakes of %u bytes, at least one.",
			    flake);
	if (size > SBX_MAX_NUGGETS * nugget)
		return fail(STATUS_USAGE, "With nuggets of this size, --size is at most %s.",
			    print_size(text, SBX_MAX_NUGGETS * nugget));

	most = most_nuggets(plan, request, drive, offset);
	if (!size && most == SBX_MAX_NUGGETS)
		warning("nuggets this small cover only %s.", print_size(text, most * nugget));
	if (!size)
		size = (most ?: 1) * nugget;
	nuggets = (size + nugget - 1) / nugget;
	choose_free_slots(plan, request, nuggets);
	/* Where a larger volume fits, so must this one. */
	if (nuggets < most && offset + lay_out(plan, drive->size, nuggets, spares) > drive->size)
		choose_free_slots(plan, request, most);
	if (offset + lay_out(plan, drive->size, nuggets, spares) > drive->size)
		return too_small(plan, drive, offset, nuggets, spares);
	plan->sectors = size / SECTOR_SIZE;
	return NULL;
}

struct error *plan_volume(struct plan *plan, const struct plan_request *request,
			  const struct drive *drive, uint64_t offset)
{
	struct error *err;

	*plan = (struct plan){ .super.ring_slots = htole16(SBX_MAX_RING) };
	err = choose_flakes(&plan->super, request, drive);
	if (err)
		return err;
	err = choose_crypts(plan, request);
	if (err)
		return err;
	return choose_size(plan, request, drive, offset);
}
