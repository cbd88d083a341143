// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>
#include <string.h>
#include <sys/param.h>

#include "convert/cells.h"
#include "core/base/crypt.h"
#include "core/base/secret.h"

#define LABEL_EMPTY "strongbox conversion empty"

struct error *cells_open(struct cells *cells, const struct volume *volume, const struct plan *plan)
{
	*cells = (struct cells){
		.volume = volume,
		.plan = plan,
		.count = le32toh(plan->region.nuggets),
		.flake = 1U << volume->super.flake_shift,
	};
	sbx_lay_out_entry(&volume->super, &plan->region, &cells->layout);
	cells->nugget = cells->flake << volume->super.nugget_shift;
	cells->cell = cells->layout.cell_sectors * SECTOR_SIZE;
	cells->leaf = cells->cell - 2 * cells->layout.leaf_blocks * SBX_BLOCK_SIZE;
	return cipher_open(&cells->cipher, volume, &plan->region);
}

void cells_close(struct cells *cells)
{
	cipher_close(cells->cipher);
	cells->cipher = NULL;
}

uint64_t cells_start(const struct cells *cells, uint32_t place)
{
	return cells->volume->offset + sbx_place_start(&cells->layout, place) * SECTOR_SIZE;
}

uint32_t cells_adjacent(const struct cells *cells, uint32_t first, uint32_t end)
{
	uint32_t next = first + 1;

	while (next < end && cells_start(cells, next) == cells_start(cells, next - 1) + cells->cell)
		next++;
	return next - first;
}

static uint64_t leaf_address(const struct cells *cells, uint32_t nugget, unsigned int block)
{
	return sbx_leaf_site(&cells->layout, nugget, block).block;
}

uint64_t cells_unused_block(const struct cells *cells, uint32_t nugget)
{
	return cells->volume->offset +
	       leaf_address(cells, nugget, cells->layout.leaf_blocks) * SBX_BLOCK_SIZE;
}

/* Which block of a leaf has the records. */
static unsigned int records_block(const struct cells *cells)
{
	return cells->plan->region.expansion ? 1 + SBX_INDEX_RECORDS : 0;
}

/* Where in its leaf a flake's expansion bytes are. */
static size_t expansion_offset(const struct cells *cells, unsigned int index)
{
	unsigned int per_block = cells->layout.expansions_per_block;

	return (1 + SBX_INDEX_EXPANSION + index / per_block) * SBX_BLOCK_SIZE +
	       index % per_block * le16toh(cells->plan->region.expansion);
}

static struct error *describe(const struct cells *cells, uint32_t nugget, const void *first,
			      const struct sbx_disk_record *records, struct leaf_facts *facts)
{
	unsigned int sound = 0, i;

	*facts = (struct leaf_facts){};
	for (i = 0; i < cells->nugget / cells->flake; i++) {
		if (!is_zero(&records[i], sizeof(*records)))
			facts->written[i / 64] |= htole64(1ULL << i % 64);
		sound += !!(le16toh(records[i].info) & SBX_RECORD_CRYPT);
	}
	facts->sound = htole64(sound);
	if (is_zero(facts->written, sizeof(facts->written)))
		return NULL;
	return block_make_mac(cells->volume->keys, first, leaf_address(cells, nugget, 0), facts->hash);
}

/* Shows that a cell was written, if it has no flake to show that. */
static void stamp(const struct cells *cells, uint32_t nugget, uint8_t mac[SBX_HASH_SIZE])
{
	__le32 number = htole32(nugget);

	derive_mac(cells->volume->keys, LABEL_EMPTY, &number, sizeof(number), mac);
}

/* The first block of a wide leaf names the others. A MAC has a nonce, so one that fits is kept. */
static struct error *fill_index(const struct cells *cells, uint32_t nugget, const uint8_t *before,
				uint8_t *leaf)
{
	const struct sbx_disk_node *old = before ? (void *)before + cells->leaf : NULL;
	const struct keys *keys = cells->volume->keys;
	struct sbx_disk_node *index = (void *)leaf;
	struct error *err = NULL;
	const uint8_t *block;
	uint64_t address;
	unsigned int i;

	for (i = 1; i < cells->layout.leaf_blocks && !err; i++) {
		block = leaf + i * SBX_BLOCK_SIZE;
		address = leaf_address(cells, nugget, i);
		if (is_zero(block, SBX_BLOCK_SIZE))
			continue;
		if (old && block_has_mac(keys, block, address, old->child[i - 1].hash))
			memcpy(index->child[i - 1].hash, old->child[i - 1].hash, SBX_HASH_SIZE);
		else
			err = block_make_mac(keys, block, address, index->child[i - 1].hash);
	}
	return err;
}

/* If the cell @before has this very plaintext there, @data and @flake become as they are in it. */
static bool keep_flake(const struct cells *cells, uint32_t nugget, unsigned int index,
		       const uint8_t *before, struct flake *flake, uint8_t *data)
{
	const uint8_t *leaf = before + cells->leaf, *ciphertext = before + index * cells->flake;
	const struct sbx_disk_record *records = (void *)leaf + records_block(cells) * SBX_BLOCK_SIZE;
	/* The tag covers only the crypt's own. */
	unsigned int expansion = expansion_of_crypt(cells->plan->crypt, cells->volume->super.flake_shift);
	uint8_t found[SBX_BLOCK_SIZE];
	bool is_same;

	if (records[index].info != flake->record.info)
		return false;
	flake->record = records[index];
	if (expansion)
		memcpy(flake->expansion, leaf + expansion_offset(cells, index), expansion);
	memcpy(found, ciphertext, cells->flake);
	is_same = cipher_decrypt(cells->cipher, nugget, index, flake, found) &&
		  !CRYPTO_memcmp(found, data, cells->flake);
	explicit_bzero(found, sizeof(found));
	if (is_same)
		memcpy(data, ciphertext, cells->flake);
	return is_same;
}

struct error *cells_encode(const struct cells *cells, uint32_t nugget, const enum extent_kind *kinds,
			   const uint8_t *before, uint8_t *cell, struct leaf_facts *facts)
{
	unsigned int parity = cells->volume->keys->parity ? SBX_RECORD_PARITY : 0;
	unsigned int expansion = le16toh(cells->plan->region.expansion), i;
	uint8_t *leaf = cell + cells->leaf, *data = cell;
	struct sbx_disk_record *records = (void *)leaf + records_block(cells) * SBX_BLOCK_SIZE;
	struct flake fresh = { .record.info = htole16(cells->plan->crypt | parity) }, kept = {};
	struct error *err = random_fill(fresh.record.keycount, SBX_KEYCOUNT_SIZE);
	const struct flake *flake;

	if (err)
		return err;
	memset(cell + cells->nugget, 0, cells->cell - cells->nugget);
	for (i = 0; i < cells->nugget / cells->flake; i++, data += cells->flake) {
		if (kinds[i] != EXTENT_DATA) {
			memset(data, 0, cells->flake);
			/* With no crypt it reads as an error, and the rest marks it as written. */
			if (kinds[i] == EXTENT_LOST)
				memset(records[i].keycount, 0xff, SBX_KEYCOUNT_SIZE);
			continue;
		}
		kept.record = fresh.record;
		flake = before && keep_flake(cells, nugget, i, before, &kept, data) ? &kept : &fresh;
		if (flake == &fresh && !cipher_encrypt(cells->cipher, nugget, i, &fresh, data))
			return fail(STATUS_USAGE, "Cannot encrypt: libcrypto has failed.");
		records[i] = flake->record;
		if (expansion)
			memcpy(leaf + expansion_offset(cells, i), flake->expansion, expansion);
	}
	err = fill_index(cells, nugget, before, leaf) ?: describe(cells, nugget, leaf, records, facts);
	if (!err && !facts->sound)
		stamp(cells, nugget, cell);
	return err;
}

static bool read_leaf(const struct cells *cells, uint32_t nugget, size_t offset, void *data,
		      size_t length)
{
	return drive_read(&cells->volume->drive, cells_start(cells, nugget) + cells->leaf + offset,
			  data, length);
}

struct error *cells_read_facts(const struct cells *cells, uint32_t nugget, struct leaf_facts *facts)
{
	struct sbx_disk_record blocks[2][SBX_MAX_FLAKES];

	return drive_read_twice(&cells->volume->drive, cells_start(cells, nugget) + cells->leaf, blocks,
				(1 + records_block(cells)) * SBX_BLOCK_SIZE) ?:
	       describe(cells, nugget, blocks[0], blocks[records_block(cells)], facts);
}

static bool read_records(const struct cells *cells, uint32_t nugget,
			 struct sbx_disk_record records[SBX_MAX_FLAKES])
{
	return read_leaf(cells, nugget, records_block(cells) * SBX_BLOCK_SIZE, records, SBX_BLOCK_SIZE);
}

bool cells_read_flake(const struct cells *cells, uint32_t nugget, unsigned int index, uint8_t *data)
{
	unsigned int expansion = le16toh(cells->plan->region.expansion);
	struct sbx_disk_record records[SBX_MAX_FLAKES];
	uint8_t found[SBX_BLOCK_SIZE];
	struct flake flake;

	if (!read_records(cells, nugget, records))
		return false;
	flake.record = records[index];
	if ((le16toh(flake.record.info) & SBX_RECORD_CRYPT) != cells->plan->crypt ||
	    (expansion &&
	     !read_leaf(cells, nugget, expansion_offset(cells, index), flake.expansion, expansion)) ||
	    !drive_read(&cells->volume->drive, cells_start(cells, nugget) + index * cells->flake, found,
			cells->flake) ||
	    !cipher_decrypt(cells->cipher, nugget, index, &flake, found))
		return false;
	memcpy(data, found, cells->flake);
	explicit_bzero(found, sizeof(found));
	return true;
}

bool cells_is_written(const struct cells *cells, uint32_t nugget)
{
	struct sbx_disk_record records[SBX_MAX_FLAKES];
	uint8_t data[SBX_BLOCK_SIZE], empty[SBX_HASH_SIZE];
	unsigned int i = 0;
	bool is_authentic;

	stamp(cells, nugget, empty);
	if (drive_read(&cells->volume->drive, cells_start(cells, nugget), data, sizeof(empty)) &&
	    !CRYPTO_memcmp(data, empty, sizeof(empty)))
		return true;
	if (!read_records(cells, nugget, records))
		return false;
	while (i + 1 < cells->nugget / cells->flake && !records[i].info)
		i++;
	is_authentic = cells_read_flake(cells, nugget, i, data);
	explicit_bzero(data, sizeof(data));
	return is_authentic;
}

uint8_t *cells_buffer(size_t size, void **base)
{
	*base = secret_alloc(size + SBX_BLOCK_SIZE);
	return *base ? (uint8_t *)*base + -(uintptr_t)*base % SBX_BLOCK_SIZE : NULL;
}
