// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/volume/blocks.h"
#include "core/volume/pending.h"

/* One request for many blocks is much faster. What it fails to give is then sought one by one. */
static void read_ahead(const struct volume *volume, const struct sbx_head_layout *head,
		       uint64_t first, size_t count, struct sbx_disk_spill *spills)
{
	size_t run;

	for (; count; first += run, spills += run, count -= run) {
		run = MIN(count, head->spill_slots - first % head->spill_slots);
		drive_read(&volume->drive,
			   volume->offset + sbx_spill_site(head, first).block * SBX_BLOCK_SIZE,
			   spills, run * SBX_BLOCK_SIZE);
	}
}

/* Fills @chunks with @spilled of them and the commit's own, newest first as the hashes lead. */
static struct error *read_chunks(const struct volume *volume, const struct sbx_head_layout *head,
				 const struct sbx_disk_commit *commit, size_t spilled,
				 uint8_t *chunks)
{
	struct sbx_disk_spill *spills = calloc(spilled + 1, sizeof(*spills));
	uint64_t first = le64toh(commit->list_start) / SBX_LIST_CHUNK;
	struct sbx_disk_pointer pointer = {};
	struct error *err = NULL;

	if (!spills)
		return fail_memory();
	read_ahead(volume, head, first, spilled, spills);
	memcpy(chunks + spilled * SBX_LIST_CHUNK, commit->list, SBX_LIST_CHUNK);
	memcpy(pointer.hash, commit->spill_hash, SBX_HASH_SIZE);
	while (!err && spilled--) {
		struct sbx_site site = sbx_spill_site(head, first + spilled);
		struct sbx_disk_spill *spill = &spills[spilled];

		if (is_zero(pointer.hash, SBX_HASH_SIZE) ||
		    (!blocks_is_named(volume, spill, site.block, pointer.hash) &&
		     !blocks_in_head(volume, site, &pointer, spill)))
			err = blocks_missing(volume, "both copies of a spill block are bad");
		memcpy(chunks + spilled * SBX_LIST_CHUNK, spill->list, SBX_LIST_CHUNK);
		memcpy(pointer.hash, spill->previous, SBX_HASH_SIZE);
	}
	free(spills);
	return err;
}

/* 0 for a malformed entry. */
static size_t entry_size(const struct pending *list, const union sbx_entry *entry)
{
	return sbx_entry_size(entry, list->end - (const uint8_t *)entry);
}

struct error *pending_read(const struct volume *volume, const struct sbx_head_layout *head,
			   const struct sbx_disk_commit *commit, struct pending *list)
{
	uint64_t start = le64toh(commit->list_start), end = le64toh(commit->list_end);
	uint64_t spilled = end / SBX_LIST_CHUNK - start / SBX_LIST_CHUNK;
	const union sbx_entry *entry = NULL;
	struct error *err;

	if (!sbx_list_bounds_are_valid(commit, &volume->super))
		return blocks_damaged(volume, "the pending list's bounds are impossible");
	/* With room to look at the header of an entry that is cut short. */
	list->chunks = calloc(1, (spilled + 1) * SBX_LIST_CHUNK + sizeof(*entry));
	if (!list->chunks)
		return fail_memory();
	list->start = list->chunks + start % SBX_LIST_CHUNK;
	list->end = list->start + (end - start);
	err = read_chunks(volume, head, commit, spilled, list->chunks);
	while (!err && (entry = pending_next(list, entry))) {
		if (!entry_size(list, entry))
			err = blocks_damaged(volume, "the pending list has a malformed entry");
	}
	return err;
}

void pending_free(struct pending *list)
{
	free(list->chunks);
	*list = (struct pending){};
}

const union sbx_entry *pending_next(const struct pending *list,
				    const union sbx_entry *entry)
{
	const uint8_t *next = entry ? (const uint8_t *)entry + entry_size(list, entry) : list->start;

	return next < list->end ? (const void *)next : NULL;
}
