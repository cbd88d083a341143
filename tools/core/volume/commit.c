// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "core/volume/commit.h"

/* The ring as it is on the drive now. Free it with free(). */
struct ring {
	struct sbx_commits commits;
	uint64_t unreadable;
	struct sbx_disk_commit block[SBX_MAX_RING];
};

static void hash_body(const struct sbx_disk_commit *commit, uint8_t hash[SBX_HASH_SIZE])
{
	uint32_t size;
	const uint8_t *body = sbx_commit_body(commit, &size);

	hash_bytes(body, size, hash);
}

void commit_sign(struct sbx_disk_commit *commit, const struct keys *keys)
{
	hash_body(commit, commit->body_hash);
	derive_mac(keys, SBX_LABEL_COMMIT, commit, offsetof(struct sbx_disk_commit, mac),
		   commit->mac);
}

static bool is_valid(const struct volume *volume, const struct sbx_disk_commit *commit)
{
	uint8_t hash[SBX_HASH_SIZE];

	hash_body(commit, hash);
	if (!sbx_commit_is_sound(commit, &volume->super, hash))
		return false;
	return !volume->keys || mac_follows(volume->keys, SBX_LABEL_COMMIT, commit,
					    offsetof(struct sbx_disk_commit, mac));
}

/* In one request for each half, which is much faster. False if a block cannot be read. */
static bool read_all_slots(const struct volume *volume, const struct sbx_head_layout *head,
			   struct ring *ring)
{
	uint64_t start = volume->offset + sbx_ring_block(head, 0) * SBX_BLOCK_SIZE;
	size_t size = ring->commits.slots * SBX_BLOCK_SIZE;
	struct sbx_disk_commit *far;
	unsigned int slot;
	bool whole;

	if (!drive_read(&volume->drive, start, ring->block, size))
		return false;
	if (!head->far)
		return true;
	far = malloc(size);
	whole = far && drive_read(&volume->drive, start + head->far * SBX_BLOCK_SIZE, far, size);
	for (slot = 1; whole && slot < ring->commits.slots; slot += 2)
		ring->block[slot] = far[slot];
	free(far);
	return whole;
}

static struct ring *read_ring_once(const struct volume *volume)
{
	struct ring *ring = calloc(1, sizeof(*ring));
	struct sbx_head_layout head;
	unsigned int slot;
	bool has_all;

	if (!ring)
		error_fatal(fail_memory());
	sbx_lay_out_head(&head, &volume->super);
	ring->commits.slots = le16toh(volume->super.ring_slots);
	has_all = read_all_slots(volume, &head, ring);
	for (slot = 0; slot < ring->commits.slots; slot++) {
		ring->commits.commit[slot] = &ring->block[slot];
		if (!has_all &&
		    !volume_read_block(volume, sbx_ring_block(&head, slot), &ring->block[slot]))
			ring->unreadable |= 1ULL << slot;
		else if (is_valid(volume, &ring->block[slot]))
			ring->commits.valid |= 1ULL << slot;
	}
	return ring;
}

/* The valid commits are those that read well now. One wrong read must not hide the newest. */
static struct ring *read_ring(const struct volume *volume)
{
	struct ring *first, *ring;
	unsigned int slot;

	drive_forget_failure(&volume->drive);
	first = read_ring_once(volume);
	ring = read_ring_once(volume);
	for (slot = 0; slot < ring->commits.slots; slot++) {
		if (first->commits.valid & ~ring->commits.valid & 1ULL << slot)
			ring->block[slot] = first->block[slot];
	}
	ring->commits.valid |= first->commits.valid;
	ring->unreadable = (ring->unreadable | first->unreadable) & ~ring->commits.valid;
	free(first);
	return ring;
}

struct error *commit_newest(const struct volume *volume, struct sbx_disk_commit *commit)
{
	struct ring *ring = read_ring(volume);
	struct error *err = NULL;

	if (ring->commits.valid)
		*commit = ring->block[sbx_newest_slot(&ring->commits, ring->commits.valid)];
	else
		err = fail(STATUS_DAMAGED, "%s is damaged: its ring holds no valid commit.",
			   volume->drive.path);
	free(ring);
	return drive_unless_unreadable(&volume->drive, err);
}

bool commit_next_candidate(const struct volume *volume, const struct sbx_counter_spec *spec,
			   uint64_t *tried, struct sbx_disk_commit *commit)
{
	struct ring *ring = read_ring(volume);
	__u64 bound = sbx_slots_bound_to(&ring->commits, spec->kind, spec->location, NULL);
	__u64 untried = bound & ~*tried;
	bool found = untried;

	if (found)
		*commit = ring->block[sbx_next_candidate(&ring->commits, &untried)];
	*tried |= bound & ~untried;
	free(ring);
	return found;
}

bool commit_bound_to(const struct volume *volume, const struct sbx_counter_spec *spec,
		     struct sbx_disk_commit *commit)
{
	uint64_t tried = 0;

	return commit_next_candidate(volume, spec, &tried, commit);
}

bool commit_has_binding(const struct volume *volume, const struct counter *counter)
{
	struct ring *ring = read_ring(volume);
	bool found = sbx_slots_bound_to(&ring->commits, counter->spec.kind, counter->spec.location,
					counter->id);

	free(ring);
	return found;
}

bool commit_may_be_hidden(const struct volume *volume)
{
	struct ring *ring = read_ring(volume);
	bool hidden = ring->commits.valid &&
		      sbx_slots_that_may_hide(&ring->commits, ring->unreadable);

	free(ring);
	return hidden;
}

/* With no counter, a rebind counts on. */
static __u64 slots_bound_like(const struct ring *ring, const struct sbx_disk_binding *binding)
{
	enum sbx_counter_kind kind = le32toh(binding->kind);

	return sbx_slots_bound_to(&ring->commits, kind, le64toh(binding->location),
				  kind == SBX_COUNTER_NONE ? NULL : binding->id);
}

struct history *commit_history(const struct volume *volume, const struct sbx_disk_commit *newest,
			       bool any_binding)
{
	struct history *history = calloc(1, sizeof(*history));
	struct ring *ring = read_ring(volume);
	__u64 left = any_binding ? ring->commits.valid : slots_bound_like(ring, &newest->binding);
	unsigned int slot;

	if (!history)
		error_fatal(fail_memory());
	history->commit[history->count++] = *newest;
	for (; left && history->count < SBX_MAX_RING; left &= ~(1ULL << slot)) {
		slot = sbx_newest_slot(&ring->commits, left);
		if (le64toh(ring->block[slot].sequence) <
		    le64toh(history->commit[history->count - 1].sequence))
			history->commit[history->count++] = ring->block[slot];
	}
	free(ring);
	return history;
}

struct error *commit_counter(const struct sbx_disk_commit *commit, struct sbx_counter_spec *spec)
{
	const char *text = (const char *)commit->counter_text;

	if (!memchr(text, 0, SBX_COUNTER_TEXT) || failed(counter_parse(spec, text)) ||
	    !counter_is_complete(spec) ||
	    !sbx_commit_is_bound_to(commit, spec->kind, spec->location))
		return fail(STATUS_DAMAGED,
			    "The volume's own note of its counter is unusable. Name it with --counter.");
	return NULL;
}

char *commit_name(const struct sbx_disk_commit *commit, char name[COMMIT_NAME])
{
	uint8_t hash[SBX_HASH_SIZE];

	hash_bytes(commit, sizeof(*commit), hash);
	return print_hex(name, hash, sizeof(hash));
}
