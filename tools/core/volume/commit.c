// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/volume/commit.h"

static size_t listed_bytes(const struct sbx_disk_commit *commit)
{
	return le64toh(commit->list_end) % SBX_LIST_CHUNK;
}

static void hash_body(const struct sbx_disk_commit *commit, uint8_t hash[SBX_HASH_SIZE])
{
	hash_bytes((const uint8_t *)commit + SBX_COMMIT_BODY,
		   SBX_COUNTER_TEXT + listed_bytes(commit), hash);
}

void commit_sign(struct sbx_disk_commit *commit, const struct keys *keys)
{
	hash_body(commit, commit->body_hash);
	derive_mac(keys, SBX_LABEL_COMMIT, commit, offsetof(struct sbx_disk_commit, mac),
		   commit->mac);
}

static bool has_its_body(const struct sbx_disk_commit *commit)
{
	uint8_t hash[SBX_HASH_SIZE];
	size_t i;

	for (i = listed_bytes(commit); i < SBX_LIST_CHUNK; i++)
		if (commit->list[i])
			return false;
	hash_body(commit, hash);
	return !memcmp(hash, commit->body_hash, sizeof(hash));
}

static bool is_valid(const struct volume *volume, const struct sbx_disk_commit *commit)
{
	if (memcmp(commit->magic, SBX_COMMIT_MAGIC, SBX_MAGIC_SIZE) ||
	    memcmp(commit->super_hash, volume->super.checksum, SBX_HASH_SIZE) ||
	    !has_its_body(commit))
		return false;
	return !volume->keys || mac_follows(volume->keys, SBX_LABEL_COMMIT, commit,
					    offsetof(struct sbx_disk_commit, mac));
}

static bool is_bound_to(const struct sbx_disk_commit *commit, const struct counter_spec *spec)
{
	return le32toh(commit->binding.kind) == spec->kind &&
	       le64toh(commit->binding.location) == spec->location;
}

/* Versions of different counters cannot be compared. */
static bool is_later(const struct sbx_disk_commit *one, const struct sbx_disk_commit *other,
		     bool same_counter)
{
	if (same_counter && one->version != other->version)
		return le64toh(one->version) > le64toh(other->version);
	return le64toh(one->sequence) > le64toh(other->sequence);
}

/* Any binding will do if @spec is NULL. */
bool commit_bound_to(const struct volume *volume, const struct counter_spec *spec,
		     struct sbx_disk_commit *commit)
{
	struct sbx_disk_commit next;
	bool found = false;
	unsigned int slot;

	for (slot = 0; slot < le16toh(volume->super.ring_slots); slot++) {
		if (!volume_read_block(volume, SBX_RING_START + slot, &next) ||
		    !is_valid(volume, &next) || (spec && !is_bound_to(&next, spec)))
			continue;
		if (!found || is_later(&next, commit, spec))
			*commit = next;
		found = true;
	}
	return found;
}

int commit_newest(const struct volume *volume, struct sbx_disk_commit *commit)
{
	if (!commit_bound_to(volume, NULL, commit))
		return fail(STATUS_DAMAGED, "%s is damaged: its ring holds no valid commit.",
			    volume->drive.path);
	return 0;
}

int commit_counter(const struct sbx_disk_commit *commit, struct counter_spec *spec)
{
	const char *text = (const char *)commit->counter_text;
	bool muted = report_mute(true), usable;

	usable = memchr(text, 0, SBX_COUNTER_TEXT) && !counter_parse(spec, text) &&
		 counter_is_complete(spec) && is_bound_to(commit, spec);
	report_mute(muted);
	if (!usable)
		return fail(STATUS_DAMAGED,
			    "The volume's own note of its counter is unusable. Name it with --counter.");
	return 0;
}

char *commit_name(const struct sbx_disk_commit *commit, char name[COMMIT_NAME])
{
	uint8_t hash[SBX_HASH_SIZE];

	hash_bytes(commit, sizeof(*commit), hash);
	return print_hex(name, hash, sizeof(hash));
}
