/* SPDX-License-Identifier: GPL-2.0 */
/* Reading a whole volume in order, each flake from whichever live side can give it. */
#ifndef TOOLS_RESCUE_WALK_H
#define TOOLS_RESCUE_WALK_H

#include "rescue/region.h"

enum extent_kind {
	EXTENT_ZEROS,	/* never written, or discarded */
	EXTENT_DATA,
	EXTENT_LOST,
};

/* In bytes of the volume. */
struct extent {
	enum extent_kind kind;
	uint64_t offset, length;
	const uint8_t *data;	/* verified plaintext, until the next call */
};

struct walk;

/* @volume is unlocked, and @commit is one of its own. Call walk_end() even on failure. */
struct error *walk_start(struct walk **walk, const struct volume *volume,
			 const struct sbx_disk_commit *commit);
/* NULL is allowed. */
void walk_end(struct walk *walk);

uint64_t walk_size(const struct walk *walk);
/* Bytes so far that the side to read had lost, and the other side gave. */
uint64_t walk_mirrored(const struct walk *walk);
/* Extents follow one another with no gap. The length is 0 after the last. */
struct error *walk_next(struct walk *walk, struct extent *extent);
/* Goes to the start of the nugget that has byte @offset. */
void walk_seek(struct walk *walk, uint64_t offset);
/*
 * In place of walk_next(), and from a nugget's start. Gives that nugget as the side to read
 * has it, reads none of its flakes, and moves @offset past the nuggets that are alike.
 */
struct error *walk_skim(struct walk *walk, const struct nugget **nugget, uint64_t *offset);

#endif
