// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/volume/commit.h"
#include "core/volume/create.h"
#include "core/volume/signatures.h"

struct error *create_super(struct volume *volume, const struct plan *plan)
{
	struct sbx_disk_super *super = &volume->super;
	struct error *err = random_fill(super->salt, SBX_SALT_SIZE);

	if (err)
		return err;
	memcpy(volume->keys->salt, super->salt, SBX_SALT_SIZE);
	memcpy(super->magic, SBX_SUPER_MAGIC, SBX_MAGIC_SIZE);
	super->version = htole32(SBX_FORMAT_VERSION);
	super->flake_shift = plan->region.flake_shift;
	super->nugget_shift = plan->region.nugget_shift;
	super->ring_slots = htole16(SBX_MAX_RING);
	super->spill_slots = htole32(plan->spill_slots);
	super->blocks = htole64(plan->blocks);
	derive_key(volume->keys, SBX_LABEL_CHECK, NULL, 0, super->key_check);
	derive_mac(volume->keys, SBX_LABEL_SUPER, super, offsetof(struct sbx_disk_super, mac),
		   super->mac);
	hash_bytes(super, offsetof(struct sbx_disk_super, checksum), super->checksum);
	return NULL;
}

static void append_patch(struct sbx_disk_commit *commit, const struct sbx_disk_state *state,
			 size_t offset, size_t length)
{
	struct sbx_disk_patch patch = {
		.type = SBX_ENTRY_PATCH,
		.length = htole16(length),
		.offset = htole32(offset),
	};
	uint64_t end = le64toh(commit->list_end);

	memcpy(commit->list + end, &patch, sizeof(patch));
	memcpy(commit->list + end + sizeof(patch), (const uint8_t *)state + offset, length);
	commit->list_end = htole64(end + sizeof(patch) + length);
}

static struct error *append_first_state(struct sbx_disk_commit *commit, const struct plan *plan)
{
	struct sbx_disk_state state = {
		.crypts_used = htole64(1ULL << plan->crypt),
		.sectors = htole64(plan->sectors),
		.policy = {
			.crypt = { plan->crypt },
			.side_state = { SBX_SIDE_LIVE },
			.forward = SBX_FORWARD_WRITE,
		},
		.region[0] = {
			.start = htole64(plan->region.start),
			.nuggets = htole32(plan->region.nuggets),
			.spares = htole32(plan->region.spares),
			.expansion = htole16(plan->region.expansion),
		},
	};
	struct error *err = random_fill(state.region[0].salt, SBX_SALT_SIZE);

	append_patch(commit, &state, 0, offsetof(struct sbx_disk_state, reserved1));
	append_patch(commit, &state, offsetof(struct sbx_disk_state, region),
		     offsetof(struct sbx_disk_region, flakes));
	return err;
}

struct error *create_commit(struct sbx_disk_commit *commit, const struct volume *volume,
			    const struct plan *plan, const struct counter *counter, uint64_t version)
{
	struct error *err;

	*commit = (struct sbx_disk_commit){
		.sequence = htole64(1),
		.version = htole64(version),
		.binding.kind = htole32(counter->spec.kind),
		.binding.location = htole64(counter->spec.location),
		.sectors = htole64(plan->sectors),
	};
	memcpy(commit->magic, SBX_COMMIT_MAGIC, SBX_MAGIC_SIZE);
	memcpy(commit->binding.id, counter->id, SBX_ID_SIZE);
	memcpy(commit->super_hash, volume->super.checksum, SBX_HASH_SIZE);
	err = counter_print(&counter->spec, (char *)commit->counter_text);
	if (!err)
		err = append_first_state(commit, plan);
	commit_sign(commit, volume->keys);
	return err;
}

static struct error *write_block(const struct volume *volume, unsigned int address, const void *block)
{
	return drive_write(&volume->drive, volume->offset + address * SBX_BLOCK_SIZE, block,
			   SBX_BLOCK_SIZE);
}

/* Through the ring of a volume with key slots, so that no former volume outlives this one. */
static struct error *clear_start(const struct drive *drive)
{
	uint64_t length = KEYSLOTS_SIZE + (SBX_RING_START + SBX_MAX_RING) * SBX_BLOCK_SIZE;

	return drive_write(drive, 0, NULL, length < drive->size ? length : drive->size);
}

static struct error *write_pair(const struct volume *volume, unsigned int first,
				unsigned int second, const void *block)
{
	struct error *err;

	err = write_block(volume, first, block);
	if (err)
		return err;
	err = write_block(volume, second, block);
	if (err)
		return err;
	return drive_sync(&volume->drive);
}

struct error *create_write(const struct volume *volume, const struct sbx_disk_commit *commit)
{
	const struct drive *drive = &volume->drive;
	struct error *err;

	err = signatures_zero(drive);
	if (err)
		return err;
	err = clear_start(drive);
	if (err)
		return err;
	if (volume->keyslots) {
		err = parts.slots->install(volume->keyslots, drive);
		if (err)
			return err;
	}
	err = write_pair(volume, SBX_RING_START, SBX_RING_START + 1, commit);
	if (err)
		return err;
	/* The superblocks come last: a drive that has one has all the rest. */
	return write_pair(volume, SBX_SUPER_FIRST, SBX_SUPER_SECOND, &volume->super);
}
