/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Older commits to fall back on, when a drive has lost writes that it had acknowledged.
 *
 * A commit *loads* if all that the module reads to open it is there. It is *whole* if
 * the flakes verify too that its pending list names, and that its last fold took in.
 * Going back is a rollback, so nothing here does more than look.
 */
#ifndef TOOLS_CORE_FALLBACK_H
#define TOOLS_CORE_FALLBACK_H

#include "core/mapping/table.h"
#include "core/volume/state.h"

/* A commit's state, and what leads to its nuggets. */
struct loaded {
	struct sbx_disk_state state;
	struct sbx_disk_node root;
	struct pending list;
};

/* What is left of the newest commit from before its last fold. */
struct before_fold {
	struct pending list;		/* or empty */
	bool has_gap;			/* the fold took in more, and @root can be read */
	struct sbx_disk_node root;
};

/* What the core needs of the part `rescue`. Without it, a commit that loads counts as whole. */
struct rescue_backend {
	/* Whether the flakes that @named changes verify: the @most newest, or with 0 all. */
	bool (*verify_list)(const struct volume *volume, const struct loaded *loaded,
			    const struct pending *named, unsigned int most);
	/* The same for the flakes of one region that differ from @before. */
	bool (*verify_fold)(const struct volume *volume, const struct loaded *loaded,
			    const struct before_fold *before, unsigned int region,
			    unsigned int most);
};

struct fallback {
	bool found;			/* or else no commit loads, and the rest is not set */
	bool whole;
	unsigned int given_up;		/* how many commits are newer */
	struct sbx_disk_commit commit;
};

/* In all of these the volume is unlocked, and the table has its newest commit. */

/* The newest whole commit of @least_version or later, or else the newest that loads. */
void fallback_choose(const struct table *table, uint64_t least_version, struct fallback *choice);
/* Whether the newest commit is not whole, but an older one is. */
bool fallback_exists(const struct table *table);
/* The same for a small sample of their flakes, which is cheap. False without the part `rescue`. */
bool fallback_is_likely(const struct table *table);
/* Whether the newest commit leads to any flakes at all, by its list or by some region's tree. */
bool fallback_newest_has_data(const struct table *table);

#define FALLBACK_TEXT 256
/* Sentences on what going back to @choice gives up. */
char *fallback_describe(const struct fallback *choice, char text[FALLBACK_TEXT]);

#endif
