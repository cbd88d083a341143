/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Zeroes whatever is not zero yet. These sleep, and take a buffer of the merger's
 * pool. What they write is durable only after sbx_zeroing_finish().
 */
#ifndef SBX_ZERO_H
#define SBX_ZERO_H

#include "internal.h"

#define SBX_ZEROING_PLACES 64

struct sbx_zeroing {
	struct sbx_io *io;
	struct sbx_faults faults;
	bool wrote;
	bool refused;		/* a slot did. The others are erased, and the finish fails */
	u64 flakes;		/* looked at */
	unsigned int count;
	sector_t place[SBX_ZEROING_PLACES];
};

void sbx_zeroing_start(struct sbx_zeroing *zeroing, struct sbx_io *io);
int sbx_zero_extent(struct sbx_zeroing *zeroing, sector_t sector, sector_t sectors);
/* Whole places wait for the finish, which takes neighbours together. They must stay free. */
int sbx_zero_place(struct sbx_zeroing *zeroing, sector_t sector, struct sbx_mask mask);
/* Gives the flakes looked at, or an error. */
int sbx_zeroing_finish(struct sbx_zeroing *zeroing);

#endif
