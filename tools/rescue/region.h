/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One region's metadata: its tree, with the pending list on top. A block that
 * is lost is no error here. It only makes the flakes beneath it unknown.
 */
#ifndef TOOLS_RESCUE_REGION_H
#define TOOLS_RESCUE_REGION_H

#include "core/volume/state.h"

/* A flake that is written. A lost record is zeros, and lost expansion bytes fail the tag. */
struct flake {
	uint64_t offset;		/* of the ciphertext on the drive, in bytes */
	struct sbx_disk_record record;
	uint8_t expansion[SBX_MAX_EXPANSION];
};

enum nugget_state {
	NUGGET_EMPTY,
	NUGGET_UNKNOWN,
	NUGGET_WRITTEN,
};

struct nugget {
	enum nugget_state state;
	uint64_t run;			/* how many nuggets from this one are alike; at least 1 */
	/* Only for NUGGET_WRITTEN, whose run is 1. */
	bool written[SBX_MAX_FLAKES];
	struct flake flakes[SBX_MAX_FLAKES];
};

struct region;

/* The arguments, which state_load() gave, must outlive it. Close it even on failure. */
struct error *region_open(struct region **region, const struct volume *volume,
			  const struct sbx_disk_state *state, const struct sbx_disk_node *root,
			  const struct pending *list, unsigned int index);
/* NULL is allowed. */
void region_close(struct region *region);

/* Lets the next look-up be of any nugget. */
void region_rewind(struct region *region);
/* @number is within the region, and no less than in the call before. */
void region_look_up(struct region *region, uint32_t number, struct nugget *nugget);
/*
 * Moves @number on to the next nugget on which the trees of two commits of one region
 * differ. It passes over what cannot be read in the @older one. False if there is none.
 */
bool region_next_difference(struct region *region, struct region *older, uint32_t *number);

#endif
