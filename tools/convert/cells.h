/* SPDX-License-Identifier: GPL-2.0 */
/* Encrypting a nugget into the bytes of its own cell, in a new volume. Nothing here writes. */
#ifndef TOOLS_CONVERT_CELLS_H
#define TOOLS_CONVERT_CELLS_H

#include "core/volume/plan.h"
#include "rescue/cipher.h"
#include "rescue/walk.h"

/* What a nugget's node must know of it. */
struct leaf_facts {
	uint8_t hash[SBX_HASH_SIZE];
	__le64 written[2];
	__le64 sound;		/* how many of those flakes are not lost */
};

struct cells {
	const struct volume *volume;
	const struct plan *plan;
	struct sbx_region_layout layout;
	struct cipher *cipher;
	uint32_t count;
	/* In bytes. A cell starts with its nugget's flakes, and has its leaf's first slot at @leaf. */
	size_t flake, nugget, cell, leaf;
};

/* The arguments must outlive it. Close it even on failure. Closing takes a zeroed one too. */
struct error *cells_open(struct cells *cells, const struct volume *volume, const struct plan *plan);
void cells_close(struct cells *cells);

/* On the drive, in bytes. */
uint64_t cells_start(const struct cells *cells, uint32_t place);
/* How many cells, from @first on and before @end, lie together. */
uint32_t cells_adjacent(const struct cells *cells, uint32_t first, uint32_t end);
/* The leaf's second slot, which a new volume does not use. */
uint64_t cells_unused_block(const struct cells *cells, uint32_t nugget);

/*
 * @cell starts with the plaintext, and @kinds has one for each flake. All of it is replaced.
 * @before is NULL, or what the drive has there: its flakes that are right are kept as they are.
 */
struct error *cells_encode(const struct cells *cells, uint32_t nugget, const enum extent_kind *kinds,
			   const uint8_t *before, uint8_t *cell, struct leaf_facts *facts);
/* From the leaf that the drive has. Nothing shows that this has all its records. */
struct error *cells_read_facts(const struct cells *cells, uint32_t nugget, struct leaf_facts *facts);
/* Decrypts a flake from the drive, by the leaf that is there. Unless it is authentic, @data stays. */
bool cells_read_flake(const struct cells *cells, uint32_t nugget, unsigned int index, uint8_t *data);
/* Whether its first flake is authentic or, in a cell that has none, the stamp in its place. */
bool cells_is_written(const struct cells *cells, uint32_t nugget);

/* Secret memory that direct I/O takes as it is. secret_free() takes @base. NULL if there is none. */
uint8_t *cells_buffer(size_t size, void **base);

#endif
