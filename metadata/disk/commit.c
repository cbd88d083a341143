// SPDX-License-Identifier: GPL-2.0
/* What a sound commit looks like, and which one a volume opens from. */

#include "rules.h"

/* Leaves room to count on without overflow. */
#define MAX_NUMBER (1ULL << 62)

static __u32 listed_bytes(const struct sbx_disk_commit *commit)
{
	__u32 bytes;

	div_u64_rem(le64_to_cpu(commit->list_end), SBX_LIST_CHUNK, &bytes);
	return bytes;
}

const __u8 *sbx_commit_body(const struct sbx_disk_commit *commit, __u32 *bytes)
{
	*bytes = SBX_COUNTER_TEXT + listed_bytes(commit);
	return (const __u8 *)commit + SBX_COMMIT_BODY;
}

bool sbx_commit_is_sound(const struct sbx_disk_commit *commit, const struct sbx_disk_super *super,
			 const __u8 body_hash[SBX_HASH_SIZE])
{
	__u32 i;

	if (memcmp(commit->magic, SBX_COMMIT_MAGIC, SBX_MAGIC_SIZE) ||
	    memcmp(commit->super_hash, sbx_super_name(super), SBX_HASH_SIZE) ||
	    memcmp(commit->body_hash, body_hash, SBX_HASH_SIZE) ||
	    le64_to_cpu(commit->sequence) >= MAX_NUMBER ||
	    le64_to_cpu(commit->list_end) >= MAX_NUMBER)
		return false;
	/* No hash covers the rest. */
	for (i = listed_bytes(commit); i < SBX_LIST_CHUNK; i++)
		if (commit->list[i])
			return false;
	return true;
}

bool sbx_commit_is_bound_to(const struct sbx_disk_commit *commit, enum sbx_counter_kind kind,
			    __u64 location)
{
	return le32_to_cpu(commit->binding.kind) == (__u32)kind &&
	       le64_to_cpu(commit->binding.location) == location;
}

unsigned int sbx_first_slot(__u64 set)
{
	unsigned int slot = 0;

	while (slot < SBX_MAX_RING - 1 && !(set >> slot & 1))
		slot++;
	return slot;
}

__u64 sbx_slots_bound_to(const struct sbx_commits *ring, enum sbx_counter_kind kind,
			 __u64 location, const __u8 *id)
{
	unsigned int slot;
	__u64 set = 0;

	sbx_for_each_slot(slot, ring->valid) {
		const struct sbx_disk_commit *commit = ring->commit[slot];

		if (sbx_commit_is_bound_to(commit, kind, location) &&
		    (!id || !memcmp(commit->binding.id, id, SBX_ID_SIZE)))
			set |= 1ULL << slot;
	}
	return set;
}

unsigned int sbx_newest_slot(const struct sbx_commits *ring, __u64 set)
{
	unsigned int best = sbx_first_slot(set), slot;

	sbx_for_each_slot(slot, set)
		if (le64_to_cpu(ring->commit[slot]->sequence) >
		    le64_to_cpu(ring->commit[best]->sequence))
			best = slot;
	return best;
}

static __u64 slots_of_highest_version(const struct sbx_commits *ring, __u64 set)
{
	__u64 highest = 0, found = 0;
	unsigned int slot;

	sbx_for_each_slot(slot, set) {
		__u64 version = le64_to_cpu(ring->commit[slot]->version);

		if (version > highest) {
			highest = version;
			found = 0;
		}
		if (version == highest)
			found |= 1ULL << slot;
	}
	return found;
}

unsigned int sbx_next_candidate(const struct sbx_commits *ring, __u64 *untried)
{
	const struct sbx_disk_binding *newest;
	__u64 set = *untried;

	/* Versions compare only within one binding. With no counter, a rebind counts on. */
	newest = &ring->commit[sbx_newest_slot(ring, set)]->binding;
	if (le32_to_cpu(newest->kind) != SBX_COUNTER_NONE)
		set = sbx_slots_bound_to(ring, le32_to_cpu(newest->kind),
					 le64_to_cpu(newest->location), newest->id);
	*untried &= ~set;
	return sbx_newest_slot(ring, slots_of_highest_version(ring, set));
}

/* A seal writes its commit first, and advances the counter after that. */
__u64 sbx_counter_reached(const struct sbx_disk_commit *commit)
{
	__u64 version = le64_to_cpu(commit->version);

	return version ? version - 1 : 0;
}

enum sbx_version_verdict sbx_judge_version(const struct sbx_disk_commit *commit, __u64 counter)
{
	if (le64_to_cpu(commit->version) < counter)
		return SBX_VERSION_ROLLED_BACK;
	if (sbx_counter_reached(commit) > counter)
		return SBX_VERSION_COUNTER_BEHIND;
	return SBX_VERSION_CURRENT;
}

/* Release 1.0 copies these fields from commit to commit, which leaves the stamp behind. */
enum sbx_phase sbx_commit_phase(const struct sbx_disk_commit *commit)
{
	if (le32_to_cpu(commit->stamp) != (__u32)le64_to_cpu(commit->sequence) ||
	    commit->phase > SBX_PHASE_CLOSED)
		return SBX_PHASE_UNKNOWN;
	return commit->phase;
}

/* Format, closes, seals and folds write twice. The last two show against the commit before. */
static bool is_first_of_two(const struct sbx_commits *ring, unsigned int slot)
{
	unsigned int earlier = (slot + ring->slots - 1) % ring->slots;
	const struct sbx_disk_commit *a = ring->commit[earlier], *b = ring->commit[slot];

	if (!(ring->valid >> earlier & 1))
		return le64_to_cpu(b->sequence) <= 1;
	if (sbx_commit_phase(b) == SBX_PHASE_CLOSED && a->sequence != b->sequence)
		return true;
	return a->version != b->version || a->list_start != b->list_start;
}

__u64 sbx_slots_that_may_hide(const struct sbx_commits *ring, __u64 unreadable)
{
	unsigned int slot = sbx_newest_slot(ring, ring->valid), next = (slot + 1) % ring->slots;
	__u64 slots;

	if (is_first_of_two(ring, slot) ||
	    !memcmp(ring->commit[next], ring->commit[slot], SBX_BLOCK_SIZE))
		next = (next + 1) % ring->slots;
	slots = 1ULL << next;
	if (ring->commit[slot]->next_is_twice)
		slots |= 1ULL << (next + 1) % ring->slots;
	return (unreadable & slots) == slots ? slots : 0;
}
