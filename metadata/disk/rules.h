/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The format's rules: what is valid, and which commit a volume opens from.
 *
 * Module and tool both compile these, so that they cannot disagree. They are
 * pure: none blocks, allocates, logs or needs a lock, and the caller computes
 * every hash and checks every MAC. They take any bytes at all, except that a
 * @super that is only there for its geometry must have been found sound.
 */
#ifndef SBX_RULES_H
#define SBX_RULES_H

#include "layout.h"
#include "portable.h"

/* super.c */
enum sbx_super_verdict {
	SBX_SUPER_ABSENT,
	SBX_SUPER_DAMAGED,
	SBX_SUPER_TOO_NEW,
	SBX_SUPER_SOUND,	/* but for its key check and its MAC */
};

/* Where to look for it. The last copy is there only if it says that the head has a far half. */
#define SBX_SUPER_COPIES { SBX_SUPER_FIRST, SBX_SUPER_SECOND, SBX_FAR }

bool sbx_super_has_magic(const struct sbx_disk_super *super);
/* Otherwise its blocks are named by SHA-256. */
bool sbx_super_has_block_macs(const struct sbx_disk_super *super);
/* In format 1, where a place lies depends on its region's size. */
bool sbx_super_may_shrink(const struct sbx_disk_super *super);
/* A shorter drive is truncated, whatever the state says. */
__u64 sbx_super_least_blocks(const struct sbx_disk_super *super);
/* What ties a commit to it. It stays the same when the old master key is dropped. */
const __u8 *sbx_super_name(const struct sbx_disk_super *super);
/* Whether a sound copy shows that a rekey has left @copy behind. */
bool sbx_super_supersedes(const struct sbx_disk_super *super, const struct sbx_disk_super *copy);
/* Of the current master key. */
unsigned int sbx_super_parity(const struct sbx_disk_super *super);
bool sbx_super_has_old_master(const struct sbx_disk_super *super);
/* Of the sectors that the volume presents. */
unsigned int sbx_sector_shift(const struct sbx_disk_super *super);
/* @checksum is the SHA-256 of the block up to its own checksum. */
enum sbx_super_verdict sbx_super_judge(const struct sbx_disk_super *super,
				       const __u8 checksum[SBX_HASH_SIZE]);

/* commit.c */
/* Gives what the body's hash covers. */
const __u8 *sbx_commit_body(const struct sbx_disk_commit *commit, __u32 *bytes);
/* All but its MAC. @body_hash is the SHA-256 of its body. */
bool sbx_commit_is_sound(const struct sbx_disk_commit *commit, const struct sbx_disk_super *super,
			 const __u8 body_hash[SBX_HASH_SIZE]);
bool sbx_commit_is_bound_to(const struct sbx_disk_commit *commit, enum sbx_counter_kind kind,
			    __u64 location);

/* A commit ring, as it was read. A set of slots has a bit for each. */
struct sbx_commits {
	unsigned int slots;
	__u64 valid;
	struct sbx_disk_commit *commit[SBX_MAX_RING];
};

#define sbx_for_each_slot(slot, set) \
	for (__u64 left__ = (set); left__ && ((slot) = sbx_first_slot(left__), true); \
	     left__ &= left__ - 1)

/* This and the next need a set that is not empty. */
unsigned int sbx_first_slot(__u64 set);
/* The one that was written last, which is opened if the counter is ignored. */
unsigned int sbx_newest_slot(const struct sbx_commits *ring, __u64 set);
/* The valid commits that are bound to that counter, and under @id unless that is NULL. */
__u64 sbx_slots_bound_to(const struct sbx_commits *ring, enum sbx_counter_kind kind,
			 __u64 location, const __u8 *id);

/*
 * The choice of commit. After a rebind to the same place the ring may hold commits
 * of two bindings, and only the counter can tell which is current. So start with
 * @untried from sbx_slots_bound_to(), and ask the counter under the id of each
 * commit that this gives, for as long as it says that it holds nothing for that id
 * and @untried is not empty. Then sbx_judge_version() decides.
 */
unsigned int sbx_next_candidate(const struct sbx_commits *ring, __u64 *untried);
/* The value that an authentic commit shows its counter to have reached. */
__u64 sbx_counter_reached(const struct sbx_disk_commit *commit);
/* Unless this is known, neither are the commit's @spent, @spent_at and @window. */
enum sbx_phase sbx_commit_phase(const struct sbx_disk_commit *commit);

enum sbx_version_verdict {
	SBX_VERSION_CURRENT,
	SBX_VERSION_ROLLED_BACK,
	SBX_VERSION_COUNTER_BEHIND,	/* it was reset, or restored from a copy */
};

enum sbx_version_verdict sbx_judge_version(const struct sbx_disk_commit *commit, __u64 counter);

/*
 * Of the @unreadable slots, those that may hide a commit which is newer than all the valid
 * ones. There must be a valid one.
 */
__u64 sbx_slots_that_may_hide(const struct sbx_commits *ring, __u64 unreadable);

/* pending.c */
union sbx_entry {
	__u8 type;
	struct sbx_disk_patch patch;
	struct sbx_disk_change change;
};

static inline bool sbx_entry_is_change(const union sbx_entry *entry)
{
	return entry->type == SBX_ENTRY_NUGGET || entry->type == SBX_ENTRY_SLOTTED;
}

/* The bytes of a change of @type that come before its records. */
static inline unsigned int sbx_change_header(unsigned int type)
{
	return type == SBX_ENTRY_SLOTTED ? sizeof(struct sbx_disk_change) :
					   offsetof(struct sbx_disk_change, vacancies);
}

/* Whether the commit's part of the pending list fits the spill area. */
bool sbx_list_bounds_are_valid(const struct sbx_disk_commit *commit,
			       const struct sbx_disk_super *super);
/*
 * Gives 0 if it is no entry, is longer than the @left bytes of the list, or
 * patches beyond the state. All of @entry must be readable, whatever @left is.
 */
__u32 sbx_entry_size(const union sbx_entry *entry, __u64 left);
/* Whether it is of its region's kind, and names only flakes, expansion and a spare that it has. */
bool sbx_change_fits(const struct sbx_disk_change *change, const struct sbx_disk_super *super,
		     const struct sbx_disk_region *region);

/* lost.c */
bool sbx_pointer_is_lost(const struct sbx_disk_pointer *pointer);
/* What stands for pointer @index of a node that was given up, and that @parent names. */
struct sbx_disk_pointer sbx_lost_child(const struct sbx_disk_pointer *parent, unsigned int index);

/* state.c */
/* How many are in use. */
unsigned int sbx_count_substitutes(const struct sbx_disk_state *state,
				   const struct sbx_head_layout *head);
/* The sector that holds what belongs at @sector, if the first @count of @substituted are in use. */
__u64 sbx_sector_now(const struct sbx_head_layout *head, const __le64 *substituted,
		     unsigned int count, __u64 sector);
bool sbx_regions_may_spread(const struct sbx_disk_state *state, const struct sbx_disk_super *super);

enum sbx_regions_verdict {
	SBX_REGIONS_SOUND,
	SBX_REGIONS_INVALID,
	SBX_REGIONS_TRUNCATED,	/* one ends beyond @drive_blocks */
	SBX_REGIONS_OVERLAP,
};

/* Sets @culprits to the region at fault, and to the one that it overlaps. */
enum sbx_regions_verdict sbx_judge_regions(const struct sbx_disk_state *state,
					   const struct sbx_disk_super *super, __u64 drive_blocks,
					   unsigned int culprits[2]);
/* For regions that are valid: the block after the last that any has. */
__u64 sbx_regions_end(const struct sbx_disk_state *state, const struct sbx_disk_super *super);
bool sbx_rekey_is_erasing(const struct sbx_disk_policy *policy);
/* These two need sound regions. The first covers the volume's size too. */
bool sbx_policy_is_valid(const struct sbx_disk_state *state, const struct sbx_disk_super *super);
bool sbx_pins_are_valid(const struct sbx_disk_state *state, const struct sbx_disk_super *super);

#endif
