// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <sys/param.h>

#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/volume/commit.h"
#include "core/volume/create.h"
#include "core/volume/signatures.h"
#include "core/volume/super.h"

static void sign_super(struct volume *volume)
{
	struct sbx_disk_super *super = &volume->super;

	derive_mac(volume->keys, SBX_LABEL_SUPER, super, offsetof(struct sbx_disk_super, mac),
		   super->mac);
	hash_bytes(super, offsetof(struct sbx_disk_super, checksum), super->checksum);
}

struct error *create_super(struct volume *volume, struct plan *plan)
{
	struct sbx_disk_super *super = &volume->super;
	struct error *err = random_fill(super->salt, SBX_SALT_SIZE) ?:
			    random_fill(plan->region.salt, SBX_SALT_SIZE);

	if (err)
		return err;
	memcpy(volume->keys->salt, super->salt, SBX_SALT_SIZE);
	memcpy(super->magic, SBX_SUPER_MAGIC, SBX_MAGIC_SIZE);
	super->version = htole32(SBX_FORMAT_VERSION);
	super->flake_shift = plan->super.flake_shift;
	super->nugget_shift = plan->super.nugget_shift;
	super->ring_slots = plan->super.ring_slots;
	super->spill_slots = plan->super.spill_slots;
	super->far = plan->super.far;
	super->sector_shift = plan->super.sector_shift;
	super->blocks = plan->super.blocks;
	derive_key(volume->keys, SBX_LABEL_CHECK, NULL, 0, super->key_check);
	sign_super(volume);
	return NULL;
}

struct error *create_heir(struct volume *volume, const struct counter *counter)
{
	struct sbx_disk_inherited *stored = &volume->super.inherited;
	struct error *err = random_fill(stored->nonce, sizeof(stored->nonce));
	size_t i;

	if (err)
		return err;
	volume->super.rekeys = htole32(1);
	memcpy(stored->binding_id, counter->id, SBX_ID_SIZE);
	derive_key(volume->keys, SBX_LABEL_INHERITED, stored->nonce, sizeof(stored->nonce),
		   stored->counter_key);
	for (i = 0; i < SBX_KEY_SIZE; i++)
		stored->counter_key[i] ^= counter->key[i];
	keys_inherit(volume->keys, &volume->super);
	sign_super(volume);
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

static void append_first_state(struct sbx_disk_commit *commit, const struct volume *volume,
			       const struct plan *plan)
{
	struct sbx_disk_state state = {
		.crypts_used = htole64(1ULL << plan->crypt),
		.sectors = htole64(plan->sectors),
		.policy = {
			.crypt = { plan->crypt },
			.side_state = { SBX_SIDE_LIVE },
			.forward = SBX_FORWARD_WRITE,
			.rekeys = volume->super.rekeys,
		},
		.region[0] = plan->region,
	};

	append_patch(commit, &state, 0, offsetof(struct sbx_disk_state, reserved1));
	append_patch(commit, &state, offsetof(struct sbx_disk_state, region),
		     plan->region.flakes[plan->crypt] ? sizeof(plan->region) :
							offsetof(struct sbx_disk_region, flakes));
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
	memcpy(commit->super_hash, sbx_super_name(&volume->super), SBX_HASH_SIZE);
	memcpy(commit->root_hash, plan->root_hash, SBX_HASH_SIZE);
	err = counter_print(&counter->spec, (char *)commit->counter_text);
	append_first_state(commit, volume, plan);
	commit_sign(commit, volume->keys);
	return err;
}

static struct error *zero_range(const struct drive *drive, uint64_t start, uint64_t length)
{
	if (start >= drive->size)
		return NULL;
	return drive_write(drive, start, NULL, MIN(length, drive->size - start));
}

/* Both halves of any ring, with key slots or without, so that no former volume outlives this one. */
static struct error *clear_heads(const struct drive *drive)
{
	/* One block more, for a volume that was shifted to start on a physical block. */
	uint64_t length = (SBX_RING_START + SBX_MAX_RING + 1) * SBX_BLOCK_SIZE;
	uint64_t far = SBX_FAR * SBX_BLOCK_SIZE;
	struct error *err;

	err = zero_range(drive, far, length);
	if (err)
		return err;
	err = zero_range(drive, KEYSLOTS_SIZE + far, length);
	if (err)
		return err;
	return zero_range(drive, 0, KEYSLOTS_SIZE + length);
}

struct error *create_clear(const struct volume *volume)
{
	return signatures_zero(&volume->drive) ?: clear_heads(&volume->drive);
}

struct error *create_undo(const struct volume *volume)
{
	return clear_heads(&volume->drive) ?: drive_sync(&volume->drive);
}

struct error *create_write_commit(const struct volume *volume, const struct sbx_disk_commit *commit)
{
	struct sbx_head_layout head;
	unsigned int slot;
	struct error *err;

	sbx_lay_out_head(&head, &volume->super);
	for (slot = 0; slot < 2; slot++) {
		err = drive_write(&volume->drive,
				  volume->offset + sbx_ring_block(&head, slot) * SBX_BLOCK_SIZE,
				  commit, sizeof(*commit));
		if (err)
			return err;
	}
	return drive_sync(&volume->drive);
}

struct error *create_write(const struct volume *volume, const struct sbx_disk_commit *commit)
{
	const struct drive *drive = &volume->drive;
	struct error *err;

	if (volume->keyslots) {
		err = parts.slots->install(volume->keyslots, drive);
		if (err)
			return err;
	}
	err = create_write_commit(volume, commit);
	if (err)
		return err;
	/* The superblocks come last: a drive that has one has all the rest. */
	return super_write(drive, volume->offset, &volume->super);
}
