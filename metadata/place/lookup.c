// SPDX-License-Identifier: GPL-2.0
/*
 * Finds a nugget's current records: in the pending list, else in the tree.
 *
 * The list and the tree's highest pointer are read together under the lock, and
 * the tree is walked without it. tree.h says why a failed walk may start again.
 */

#include "../../crypts/table.h"
#include "internal.h"

struct lookup {
	struct sbx_region *region;
	u32 nugget;
	struct sbx_mask mask;
	bool may_block;
	struct sbx_buffer *buffer;	/* takes the records, if set */
	u8 *counts;			/* or this counts their crypts */
	u8 *slots;			/* or this takes their slots */
	bool past;			/* as they were when the list ended at @before */
	u64 before;

	struct sbx_summary summary;
	struct sbx_places places;
	u64 generation;
	struct sbx_mask in_tree;	/* flakes whose records the list does not have */
};

bool sbx_summary_decode(const struct sbx_region *region, u32 nugget, __le32 home, u8 crypt,
			const __le64 written[2], struct sbx_summary *summary)
{
	summary->home = home ? le32_to_cpu(home) - 1 : nugget;
	if (le32_to_cpu(home) == SBX_NO_HOME)
		summary->home = SBX_NO_PLACE;
	summary->crypt = crypt;
	summary->vacancies = (struct sbx_disk_vacancies){};
	summary->written = sbx_mask_and(sbx_mask_from_disk(written), sbx_all_flakes(region->meta));
	return (summary->home == SBX_NO_PLACE || sbx_region_has_place(region, summary->home)) &&
	       crypt < SBX_MAX_CRYPTS;
}

static void tally_record(struct lookup *lookup, const struct sbx_disk_record *record,
			 unsigned int flake)
{
	if (lookup->counts)
		lookup->counts[sbx_record_crypt(record)]++;
	else
		lookup->slots[flake] = sbx_slot_by_record(lookup->region, record, flake);
}

static void search_list(struct lookup *lookup, const struct sbx_nugget *nugget)
{
	const struct sbx_list *list = lookup->region->meta->list;
	struct sbx_buffer *buffer = lookup->buffer;
	struct sbx_search search;
	unsigned int flake;

	sbx_search_start(&search, &nugget->chain, sbx_mask_and(lookup->mask, nugget->now.written));
	if (lookup->past) {
		sbx_search_start(&search, &nugget->chain, lookup->mask);
		search.before = lookup->before;
	}
	while (sbx_search_next(list, &search)) {
		if (buffer)
			sbx_search_records(list, &search, buffer->records);
		if (buffer && !(search.expansion && buffer->expanded))
			continue;
		for (flake = 0; sbx_mask_seek(search.found, &flake); flake++) {
			struct sbx_disk_record record = sbx_search_record(list, &search, flake);

			if (buffer)
				sbx_search_expansion(list, &search, flake,
						     sbx_buffer_expansion(buffer, flake));
			else
				tally_record(lookup, &record, flake);
		}
	}
	lookup->in_tree = search.wanted;
}

static int read_records(struct lookup *lookup, const struct sbx_link *link)
{
	struct sbx_meta *meta = lookup->region->meta;
	struct sbx_disk_record few[8], *records = few;
	struct sbx_places *places = &lookup->places;
	unsigned int flake, run, i;
	int r;

	for (flake = 0; sbx_mask_seek(lookup->in_tree, &flake); flake += run) {
		run = sbx_mask_run(lookup->in_tree, flake);
		if (lookup->buffer)
			records = &lookup->buffer->records[flake];
		else
			run = min_t(unsigned int, run, ARRAY_SIZE(few));
		r = sbx_tree_read(meta, link, flake * sizeof(*records), records,
				  run * sizeof(*records), lookup->may_block);
		if (r) {
			places->unknown = sbx_mask_minus(lookup->in_tree, sbx_mask_below(flake));
			return r;
		}
		for (i = 0; !lookup->buffer && i < run; i++)
			tally_record(lookup, &records[i], flake + i);
	}
	return 0;
}

static int follow_index(struct lookup *lookup, const struct sbx_link *index, unsigned int child,
			struct sbx_link *link)
{
	link->site = sbx_leaf_site(&lookup->region->layout, lookup->nugget, 1 + child);
	return sbx_tree_read(lookup->region->meta, index, child * sizeof(link->pointer),
			     &link->pointer, sizeof(link->pointer), lookup->may_block);
}

static int read_expansion(struct lookup *lookup, const struct sbx_link *index, unsigned int flake)
{
	const struct sbx_region *region = lookup->region;
	unsigned int per_block = region->layout.expansions_per_block;
	struct sbx_link link;
	int r;

	r = follow_index(lookup, index, SBX_INDEX_EXPANSION + flake / per_block, &link);
	if (r)
		return r;
	return sbx_tree_read(region->meta, &link, flake % per_block * region->expansion,
			     sbx_buffer_expansion(lookup->buffer, flake), region->expansion,
			     lookup->may_block);
}

static int read_expansions(struct lookup *lookup, const struct sbx_link *index)
{
	unsigned int per_block = lookup->region->layout.expansions_per_block, flake;
	struct sbx_buffer *buffer = lookup->buffer;
	unsigned int failed = UINT_MAX;
	int error = 0;

	for (flake = 0; sbx_mask_seek(lookup->in_tree, &flake); flake++) {
		int r;

		if (!sbx_crypt_expansion(sbx_record_crypt(&buffer->records[flake]),
					 buffer->flake_shift))
			continue;
		r = flake / per_block == failed ? error : read_expansion(lookup, index, flake);
		if (r == -SBX_EMISS)
			return r;
		if (r) {
			sbx_mask_set(&lookup->places.unknown, flake);
			failed = flake / per_block;
			error = error == -EIO ? error : r;
		}
	}
	return error;
}

/* After an error, the places say which records it has cost. */
static int read_leaf(struct lookup *lookup, const struct sbx_link *first)
{
	struct sbx_link link = *first;
	bool wide = lookup->region->expansion;
	int r;

	r = wide ? follow_index(lookup, first, SBX_INDEX_RECORDS, &link) : 0;
	if (r) {
		lookup->places.unknown = lookup->in_tree;
		return r;
	}
	r = read_records(lookup, &link);
	if (!r && wide && lookup->buffer && lookup->buffer->expanded)
		r = read_expansions(lookup, first);
	return r;
}

static int try_lookup(struct lookup *lookup)
{
	bool wants_records = lookup->buffer || lookup->counts || lookup->slots, active;
	struct sbx_region *region = lookup->region;
	struct sbx_places *places = &lookup->places;
	struct sbx_meta *meta = region->meta;
	struct sbx_mask away = {}, written;
	const struct sbx_nugget *nugget;
	const struct sbx_spare *spare;
	struct sbx_disk_pointer tree;
	struct sbx_link link;
	int r = 0;

	if (lookup->counts)
		memset(lookup->counts, 0, SBX_MAX_CRYPTS);
	lookup->in_tree = SBX_NO_FLAKES;
	places->sector[SBX_AWAY] = 0;
	places->unknown = SBX_NO_FLAKES;
	places->error = 0;

	spin_lock(&meta->lock);
	lookup->generation = sbx_tree_generation(meta);
	tree = *sbx_tree_highest(region);
	spare = sbx_spare_of(sbx_spares_of(region), lookup->nugget);
	if (spare) {
		away = spare->away;
		places->sector[SBX_AWAY] = sbx_place_sector(region, spare->place);
	}
	nugget = sbx_nugget_find(region, lookup->nugget);
	active = nugget;
	if (active) {
		lookup->summary = nugget->now;
		lookup->summary.vacancies = (struct sbx_disk_vacancies){ nugget->shuffle.on };
		if (wants_records)
			search_list(lookup, nugget);
	}
	spin_unlock(&meta->lock);

	if (!active || sbx_mask_any(lookup->in_tree)) {
		r = sbx_tree_descend(region, &tree, lookup->nugget, 0, &link, lookup->may_block);
		/* What the list says of an active nugget holds without the tree. */
		if (r && !active)
			return r;
	}
	if (!active && !sbx_summary_decode(region, lookup->nugget, link.pointer.home,
					   link.pointer.crypt, link.pointer.used,
					   &lookup->summary))
		return -EBADMSG;
	if (!active && region->free_slots)
		lookup->summary.vacancies = link.pointer.vacancies;

	written = sbx_mask_and(lookup->summary.written, lookup->mask);
	places->sector[SBX_HOME] = sbx_place_sector(region, lookup->summary.home);
	places->flakes[SBX_HOME] = sbx_mask_minus(written, away);
	places->flakes[SBX_AWAY] = sbx_mask_and(written, away);
	sbx_note_substitutes(region, places);
	places->crypt = lookup->summary.crypt;
	places->shuffled = lookup->summary.vacancies.shuffled;
	if (!active && wants_records)
		lookup->in_tree = written;
	if (!sbx_mask_any(lookup->in_tree))
		return 0;
	if (r)
		places->unknown = lookup->in_tree;
	else
		r = read_leaf(lookup, &link);
	places->error = r;
	return r;
}

static bool fold_came_between(struct sbx_meta *meta, u64 generation)
{
	bool came;

	spin_lock(&meta->lock);
	came = sbx_tree_generation(meta) != generation;
	spin_unlock(&meta->lock);
	return came;
}

static int run_lookup(struct lookup *lookup)
{
	struct sbx_meta *meta = lookup->region->meta;
	int mismatches, r;

	do {
		mismatches = sbx_drive_mismatches(meta->config.drive);
		r = try_lookup(lookup);
		if (!r || r == -SBX_EMISS)
			return r;
	} while (fold_came_between(meta, lookup->generation));

	DMERR_LIMIT("%s: the %s of nugget %llu is %s", meta->config.name,
		    lookup->places.error ? "leaf" : "tree node",
		    lookup->region->first_nugget + lookup->nugget,
		    r == -EBADMSG ? "changed or lost" : "unreadable");
	/* A medium error gives -EBADMSG too. */
	lookup->places.forged = r == -EBADMSG &&
				mismatches != sbx_drive_mismatches(meta->config.drive);
	if (lookup->places.forged)
		meta->config.hooks->forged(meta->config.hooks,
					   lookup->region->first_nugget + lookup->nugget);
	return lookup->places.error ? 0 : r;
}

/* Too wide a crypt would overrun the buffer, and too high a slot the place. */
static void drop_unusable(const struct lookup *lookup, struct sbx_mask mask)
{
	const struct sbx_region *region = lookup->region;
	struct sbx_buffer *buffer = lookup->buffer;
	unsigned int flake;

	buffer->displaced = sbx_mask_minus(buffer->displaced, lookup->mask);
	for (flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		struct sbx_disk_record *record = &buffer->records[flake];
		u8 slot = SBX_NO_SLOT;

		if (!sbx_mask_test(lookup->places.unknown, flake) &&
		    region->crypts & BIT_ULL(sbx_record_crypt(record)))
			slot = sbx_slot_by_record(region, record, flake);
		if (slot == SBX_NO_SLOT)
			record->info = 0;
		else if (record->info & cpu_to_le16(SBX_RECORD_SLOT))
			sbx_buffer_set_slot(buffer, flake, slot);
	}
}

int sbx_nugget_lookup(struct sbx_region *region, u32 nugget, struct sbx_mask mask,
		      struct sbx_places *places, struct sbx_buffer *buffer, bool may_block)
{
	struct lookup lookup = {
		.region = region, .nugget = nugget, .mask = mask, .may_block = may_block,
		.buffer = buffer,
	};
	int r = run_lookup(&lookup);

	places->forged = lookup.places.forged;
	if (r && lookup.places.error != -SBX_EMISS)
		return r;
	*places = lookup.places;
	if (buffer)
		drop_unusable(&lookup, sbx_places_flakes(places));
	return 0;
}

int sbx_past_records(struct sbx_region *region, u32 nugget, struct sbx_mask mask, u64 before,
		     struct sbx_buffer *buffer, u8 counts[SBX_MAX_CRYPTS])
{
	struct lookup lookup = {
		.region = region, .nugget = nugget, .mask = mask, .may_block = true,
		.buffer = buffer, .counts = counts, .past = true, .before = before,
	};
	int r = run_lookup(&lookup);

	if (r)
		return r;
	if (lookup.places.error)
		return lookup.places.error;
	if (buffer)
		drop_unusable(&lookup, mask);
	return 0;
}

int sbx_summary_get(struct sbx_region *region, u32 nugget, struct sbx_summary *summary,
		    u64 *generation, bool may_block)
{
	struct lookup lookup = { .region = region, .nugget = nugget, .may_block = may_block };
	int r = run_lookup(&lookup);

	*summary = lookup.summary;
	*generation = lookup.generation;
	return r;
}

int sbx_look_up_slots(struct sbx_region *region, u32 nugget, struct sbx_places *places,
		      u8 slots[SBX_MAX_FLAKES], bool may_block)
{
	struct lookup lookup = {
		.region = region, .nugget = nugget, .mask = sbx_all_flakes(region->meta),
		.may_block = may_block, .slots = slots,
	};
	int r = run_lookup(&lookup);

	*places = lookup.places;
	return r;
}

int sbx_nugget_warm(struct sbx_region *region, u32 nugget, bool may_block)
{
	u8 slots[SBX_MAX_FLAKES];
	struct sbx_places places;
	int r;

	if (!region->free_slots || nugget >= READ_ONCE(region->nuggets))
		return 0;
	r = sbx_nugget_lookup(region, nugget, SBX_NO_FLAKES, &places, NULL, may_block);
	if (r || !places.shuffled)
		return r;
	return sbx_look_up_slots(region, nugget, &places, slots, may_block);
}

int sbx_count_crypts(struct sbx_region *region, u32 nugget, struct sbx_mask mask,
		     u8 counts[SBX_MAX_CRYPTS], struct sbx_mask *unknown, bool may_block)
{
	struct lookup lookup = {
		.region = region, .nugget = nugget, .mask = mask, .may_block = may_block,
		.counts = counts,
	};
	int r = run_lookup(&lookup);

	*unknown = lookup.places.unknown;
	return r;
}

/* The first nugget from @nugget on that one walk of the tree does not rule out. */
static u64 skip_in_tree(struct sbx_region *region, const struct sbx_disk_pointer *tree, u32 nugget,
			enum sbx_seek kind)
{
	int level;

	for (level = region->layout.depth; level >= 0; level--) {
		unsigned int shift = level * SBX_FANOUT_SHIFT;
		const struct sbx_disk_pointer *pointer;
		struct sbx_link link;
		bool found;

		if (sbx_tree_descend(region, tree, nugget, level, &link, true))
			break;
		pointer = &link.pointer;
		if (kind == SBX_SEEK_WRITTEN)
			found = pointer->used[0] || pointer->used[1];
		else
			found = pointer->ever_used || !sbx_pointer_is_null(pointer);
		if (!found)
			return (((u64)nugget >> shift) + 1) << shift;
	}
	return nugget;
}

u32 sbx_nugget_seek(struct sbx_region *region, u32 nugget, u32 end, enum sbx_seek kind)
{
	struct sbx_meta *meta = region->meta;

	while (nugget < end) {
		const struct sbx_nugget *active;
		struct sbx_disk_pointer tree;
		u64 next = end;

		spin_lock(&meta->lock);
		tree = *sbx_tree_highest(region);
		active = sbx_nugget_from(region, nugget);
		if (active)
			next = min(active->index, end);
		spin_unlock(&meta->lock);

		if (next > nugget)
			next = min(next, skip_in_tree(region, &tree, nugget, kind));
		if (next == nugget)
			return nugget;
		nugget = next;
		cond_resched();
	}
	return end;
}
