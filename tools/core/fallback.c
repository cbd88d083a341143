// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/parts.h"
#include "core/fallback.h"
#include "core/volume/blocks.h"

/* In flakes: from each of the two lists, and from the trees. */
#define LIST_SAMPLE	24
#define TREE_SAMPLE	16

enum verdict {
	BROKEN,
	LOADS,
	WHOLE,
};

static bool read_top(const struct volume *volume, const struct loaded *loaded, unsigned int index,
		     struct sbx_region_layout *layout, struct sbx_disk_node *top)
{
	sbx_lay_out_entry(&volume->super, &loaded->state.region[index], layout);
	return blocks_in_region(volume, &loaded->state, sbx_node_site(layout, 0),
				&loaded->root.child[SBX_ROOT_REGIONS + index], top);
}

static bool region_loads(const struct volume *volume, const struct loaded *loaded,
			 unsigned int index)
{
	struct sbx_region_layout layout;
	uint8_t block[SBX_BLOCK_SIZE];
	struct sbx_disk_node top;
	unsigned int i;

	if (!read_top(volume, loaded, index, &layout, &top))
		return false;
	for (i = 0; i < layout.spare_blocks; i++) {
		if (!blocks_in_region(volume, &loaded->state, sbx_node_site(&layout, 1 + i),
				      &top.child[SBX_TOP_SPARES + i], block))
			return false;
	}
	return true;
}

static bool changes_fit(const struct volume *volume, const struct loaded *loaded)
{
	const union sbx_entry *entry = NULL;

	while ((entry = pending_next(&loaded->list, entry))) {
		const struct sbx_disk_change *change = &entry->change;

		if (sbx_entry_is_change(entry) &&
		    state_uses_region(&loaded->state, change->region) &&
		    !sbx_change_fits(change, &volume->super, &loaded->state.region[change->region]))
			return false;
	}
	return true;
}

/* Call pending_free() afterwards, even on failure. */
static bool load_state(const struct volume *volume, const struct sbx_disk_commit *commit,
		       struct loaded *loaded)
{
	return !failed(state_load(volume, commit, &loaded->state, &loaded->root, &loaded->list)) &&
	       sbx_policy_is_valid(&loaded->state, &volume->super) && changes_fit(volume, loaded);
}

static bool regions_load(const struct volume *volume, const struct loaded *loaded)
{
	unsigned int i;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		if (state_uses_region(&loaded->state, i) && !region_loads(volume, loaded, i))
			return false;
	}
	return true;
}

/* Leaves out what the ring, the spill area or the tree has moved on from. */
static void read_before_fold(const struct volume *volume, const struct history *history,
			     unsigned int index, struct before_fold *before)
{
	const struct sbx_disk_commit *own = &history->commit[index], *older;
	struct sbx_head_layout head;

	sbx_lay_out_head(&head, &volume->super);
	for (older = own + 1; older < history->commit + history->count; older++) {
		/* One whose list starts no earlier was given up by a rollback. */
		if (!memcmp(older->root_hash, own->root_hash, SBX_HASH_SIZE) ||
		    le64toh(older->list_start) >= le64toh(own->list_start))
			continue;
		if (failed(pending_read(volume, &head, older, &before->list)))
			pending_free(&before->list);
		/* What was written with no flush before the fold is in no commit's list. */
		before->has_gap = (!before->list.chunks ||
				   le64toh(older->list_end) < le64toh(own->list_start)) &&
				  state_read_root(volume, &head, older, &before->root);
		return;
	}
}

static bool flakes_verify(const struct volume *volume, const struct loaded *loaded,
			  const struct before_fold *before, bool fully)
{
	unsigned int most = fully ? 0 : LIST_SAMPLE, i;
	const struct rescue_backend *rescue = parts.rescue;

	if (!rescue)
		return true;
	if (!rescue->verify_list(volume, loaded, &loaded->list, most) ||
	    !rescue->verify_list(volume, loaded, &before->list, most))
		return false;
	for (i = 0; before->has_gap && i < SBX_MAX_REGIONS; i++) {
		if (!state_uses_region(&loaded->state, i) ||
		    !memcmp(loaded->root.child[SBX_ROOT_REGIONS + i].hash,
			    before->root.child[SBX_ROOT_REGIONS + i].hash, SBX_HASH_SIZE))
			continue;
		if (!rescue->verify_fold(volume, loaded, before, i, fully ? 0 : TREE_SAMPLE))
			return false;
		if (!fully)
			break;
	}
	return true;
}

static enum verdict examine(const struct volume *volume, const struct history *history,
			    unsigned int index, bool fully)
{
	enum verdict verdict = BROKEN;
	struct before_fold before = {};
	struct loaded loaded;

	if (load_state(volume, &history->commit[index], &loaded) && regions_load(volume, &loaded)) {
		read_before_fold(volume, history, index, &before);
		/* The sample comes first in any case: it has what is likeliest to be lost. */
		verdict = flakes_verify(volume, &loaded, &before, false) &&
			  (!fully || flakes_verify(volume, &loaded, &before, true)) ? WHOLE : LOADS;
	}
	pending_free(&before.list);
	pending_free(&loaded.list);
	return verdict;
}

static struct history *read_history(const struct table *table)
{
	return commit_history(table->volume, &table->commit, table->settings->ignore_counter);
}

void fallback_choose(const struct table *table, uint64_t least_version, struct fallback *choice)
{
	struct history *history = read_history(table);
	enum verdict best = BROKEN, verdict;
	unsigned int i;

	for (i = 0; i < history->count && best != WHOLE; i++) {
		if (le64toh(history->commit[i].version) < least_version)
			continue;
		verdict = examine(table->volume, history, i, true);
		if (verdict > best) {
			best = verdict;
			choice->given_up = i;
			choice->commit = history->commit[i];
		}
	}
	choice->found = best != BROKEN;
	choice->whole = best == WHOLE;
	free(history);
}

bool fallback_exists(const struct table *table)
{
	struct fallback choice;

	fallback_choose(table, 0, &choice);
	return choice.whole && choice.given_up;
}

bool fallback_is_likely(const struct table *table)
{
	struct history *history;
	unsigned int last, back;
	bool likely = false;

	if (!parts.rescue)
		return false;
	history = read_history(table);
	last = history->count - 1;
	if (last && examine(table->volume, history, 0, false) == LOADS) {
		/* In growing steps, since damage that lasts would slow every open. */
		for (back = 1; !likely && back < 2 * last; back *= 2)
			likely = examine(table->volume, history, MIN(back, last), false) == WHOLE;
	}
	free(history);
	return likely;
}

bool fallback_newest_has_data(const struct table *table)
{
	const union sbx_entry *entry = NULL;
	struct sbx_region_layout layout;
	struct sbx_disk_node top;
	struct loaded loaded;
	bool found = false;
	unsigned int i;

	if (load_state(table->volume, &table->commit, &loaded)) {
		while (!found && (entry = pending_next(&loaded.list, entry)))
			found = sbx_entry_is_change(entry) && entry->change.count;
		for (i = 0; i < SBX_MAX_REGIONS && !found; i++)
			found = state_uses_region(&loaded.state, i) &&
				read_top(table->volume, &loaded, i, &layout, &top);
	}
	pending_free(&loaded.list);
	return found;
}

char *fallback_describe(const struct fallback *choice, char text[FALLBACK_TEXT])
{
	uint64_t sequence = le64toh(choice->commit.sequence);

	snprintf(text, FALLBACK_TEXT,
		 "Commit %" PRIu64 " is the newest that %s.\n"
		 "Going back to it gives up %u later commit%s, with all that was written since.%s",
		 sequence, choice->whole ? "is whole" : "loads, though it is damaged too",
		 choice->given_up, choice->given_up == 1 ? "" : "s",
		 sequence == 1 ? "\nIt is the empty volume that format made." : "");
	return text;
}
