// SPDX-License-Identifier: GPL-2.0
/* The commit ring: which commit a volume opens from, and where the next one goes. */

#include <linux/blkdev.h>

#include "core.h"

/* Leaves room to count on without overflow. */
#define MAX_NUMBER BIT_ULL(62)

struct survey {
	struct sbx_meta *meta;
	unsigned int slots;
	u64 valid;
	struct sbx_disk_commit *commit[SBX_MAX_RING];
};

#define for_each_slot(slot, set) \
	for (u64 left__ = (set); left__ && ((slot) = __ffs64(left__), true); left__ &= left__ - 1)

static u64 slot_block(unsigned int slot)
{
	return SBX_RING_START + slot;
}

static const u8 *body_of(const struct sbx_disk_commit *commit, u32 *bytes)
{
	div_u64_rem(le64_to_cpu(commit->list_end), SBX_LIST_CHUNK, bytes);
	*bytes += SBX_COUNTER_TEXT;
	return (const u8 *)commit + SBX_COMMIT_BODY;
}

static bool has_its_body(const struct sbx_drive *drive, const struct sbx_disk_commit *commit)
{
	u8 hash[SBX_HASH_SIZE];
	u32 bytes;
	const u8 *body = body_of(commit, &bytes);

	return !sbx_sha256(drive, body, bytes, hash) &&
	       !memcmp(hash, commit->body_hash, sizeof(hash)) &&
	       !memchr_inv(body + bytes, 0, SBX_BLOCK_SIZE - SBX_COMMIT_BODY - bytes);
}

static bool is_valid(struct sbx_meta *meta, const struct sbx_disk_commit *commit)
{
	return !memcmp(commit->magic, SBX_COMMIT_MAGIC, SBX_MAGIC_SIZE) &&
	       !sbx_keys_verify(meta->keys, SBX_MAC_COMMIT, commit,
				offsetof(struct sbx_disk_commit, mac), commit->mac) &&
	       has_its_body(meta->config.drive, commit) &&
	       !memcmp(commit->super_hash, meta->config.super->disk->checksum, SBX_HASH_SIZE) &&
	       le64_to_cpu(commit->sequence) < MAX_NUMBER &&
	       le64_to_cpu(commit->list_end) < MAX_NUMBER;
}

static int read_ring(struct survey *survey)
{
	struct sbx_meta *meta = survey->meta;
	struct sbx_drive *drive = meta->config.drive;
	struct sbx_batch batch;
	unsigned int slot;
	bool failed;

	for (slot = 0; slot < survey->slots; slot++) {
		survey->commit[slot] = sbx_block_alloc(GFP_KERNEL);
		if (!survey->commit[slot])
			return -ENOMEM;
	}
	sbx_batch_start(&batch);
	for (slot = 0; slot < survey->slots; slot++)
		sbx_transfer_block(drive, &batch.transfer, REQ_OP_READ, slot_block(slot),
				   survey->commit[slot]);
	failed = sbx_batch_wait(&batch);

	for (slot = 0; slot < survey->slots; slot++) {
		struct sbx_disk_commit *commit = survey->commit[slot];
		int r = 0;

		/* To pass over the newest commit for a passing error would lose flushed data. */
		if (failed)
			r = sbx_drive_insist(drive, slot_block(slot) * SBX_BLOCK_SECTORS, commit,
					     SBX_BLOCK_SIZE);
		if (r == -EIO)
			return sbx_refuse(meta, EIO, "cannot read the commit ring");
		if (!r && is_valid(meta, commit)) {
			survey->valid |= BIT_ULL(slot);
			meta->ring.sequence = max(meta->ring.sequence,
						  le64_to_cpu(commit->sequence));
		}
	}
	if (!survey->valid)
		return sbx_refuse(meta, SBX_EDAMAGED, "damaged: no commit is authentic");
	return 0;
}

/* The valid commits bound to the table's counter, under @id if that is given. */
static u64 bound_to_table(const struct survey *survey, const u8 *id)
{
	const struct sbx_counter_spec *spec = survey->meta->config.spec;
	unsigned int slot;
	u64 set = 0;

	for_each_slot(slot, survey->valid) {
		const struct sbx_disk_binding *binding = &survey->commit[slot]->binding;

		if (le32_to_cpu(binding->kind) == spec->kind &&
		    le64_to_cpu(binding->location) == spec->location &&
		    (!id || !memcmp(binding->id, id, SBX_ID_SIZE)))
			set |= BIT_ULL(slot);
	}
	return set;
}

/* Versions compare only within one binding. */
static unsigned int newest(const struct survey *survey, u64 set, bool by_version)
{
	unsigned int best = __ffs64(set), slot;

	for_each_slot(slot, set) {
		const struct sbx_disk_commit *a = survey->commit[slot], *b = survey->commit[best];

		if (by_version && a->version != b->version ?
		    le64_to_cpu(a->version) > le64_to_cpu(b->version) :
		    le64_to_cpu(a->sequence) > le64_to_cpu(b->sequence))
			best = slot;
	}
	return best;
}

static bool override_names(const struct survey *survey, unsigned int slot)
{
	const struct sbx_meta_config *config = &survey->meta->config;
	u8 name[SBX_HASH_SIZE];

	return !sbx_sha256(config->drive, survey->commit[slot], SBX_BLOCK_SIZE, name) &&
	       !memcmp(name, config->options->commit, sizeof(name));
}

static int read_counter(struct sbx_meta *meta, const u8 *id, const u8 *chip_key)
{
	return sbx_seal_bind(meta, id, chip_key) ?:
	       sbx_seal_read_counter(meta, &meta->seal.counter);
}

/* Gives the slot that a rebind override names, or -ENOENT if it no longer matches. */
static int choose_to_rebind(const struct survey *survey, const u8 *chip_key)
{
	struct sbx_meta *meta = survey->meta;
	const struct sbx_meta_options *options = meta->config.options;
	unsigned int slot;

	if (options->override != SBX_OVERRIDE_REBIND || bound_to_table(survey, options->binding_id))
		return -ENOENT;
	for_each_slot(slot, survey->valid) {
		if (!override_names(survey, slot))
			continue;
		if (!meta->config.counter) {
			meta->seal.counter = le64_to_cpu(survey->commit[slot]->version);
			return options->counter_value ? -ENOENT : slot;
		}
		if (!read_counter(meta, options->binding_id, chip_key) &&
		    meta->seal.counter == options->counter_value)
			return slot;
		break;
	}
	return -ENOENT;
}

static int compare_with_counter(const struct survey *survey, unsigned int slot)
{
	struct sbx_meta *meta = survey->meta;
	const struct sbx_meta_options *options = meta->config.options;
	u64 version = le64_to_cpu(survey->commit[slot]->version), counter = meta->seal.counter;

	if (version > counter && version - counter > 1)
		return sbx_refuse(meta, SBX_ECOUNTER,
				  "the counter was reset, or the drive has moved: it is at %llu, the volume at %llu; see `strongbox recover --rebind`",
				  counter, version);
	if (version >= counter)
		return slot;
	if (options->override != SBX_OVERRIDE_ROLLBACK || options->counter_value != counter ||
	    !override_names(survey, slot))
		return sbx_refuse(meta, SBX_EROLLBACK,
				  "rolled back: the volume is at version %llu, its counter at %llu; for a restored backup, see `strongbox recover --accept-rollback`",
				  version, counter);
	DMWARN("%s: accepting a rollback to version %llu from %llu", meta->config.name, version,
	       counter);
	return slot;
}

static int choose_by_counter(const struct survey *survey, const u8 *chip_key)
{
	u64 untried = bound_to_table(survey, NULL);
	struct sbx_meta *meta = survey->meta;
	unsigned int slot;
	int r;

	if (!untried) {
		slot = newest(survey, survey->valid, false);
		return sbx_refuse(meta, SBX_ECOUNTER,
				  "the volume is bound to another counter (kind %u, location %llu); name that one, or see `strongbox recover --rebind`",
				  le32_to_cpu(survey->commit[slot]->binding.kind),
				  le64_to_cpu(survey->commit[slot]->binding.location));
	}
	if (!meta->config.counter) {
		slot = newest(survey, untried, true);
		meta->seal.counter = le64_to_cpu(survey->commit[slot]->version);
		return slot;
	}
	/* After a rebind to the same place, only the counter can tell which id is current. */
	do {
		const u8 *id = survey->commit[newest(survey, untried, false)]->binding.id;
		u64 set = bound_to_table(survey, id);

		r = read_counter(meta, id, chip_key);
		if (!r)
			return compare_with_counter(survey, newest(survey, set, true));
		untried &= ~set;
	} while (untried && r == -SBX_ECOUNTER);

	if (r == -SBX_ECOUNTER)
		return sbx_refuse(meta, SBX_ECOUNTER,
				  "the counter is missing, reset or another's: %s; see `strongbox recover --rebind`",
				  sbx_counter_error(meta->config.counter));
	return sbx_refuse(meta, SBX_ECOUNTER, "cannot read the counter: %s (%pe)",
			  sbx_counter_error(meta->config.counter), ERR_PTR(r));
}

static int check_lineage(struct sbx_meta *meta, const struct sbx_disk_commit *commit)
{
	struct sbx_lineage *lineage = meta->config.lineage;

	if (lineage->known && memcmp(commit->mac, lineage->durable, SBX_HASH_SIZE) &&
	    memcmp(commit->mac, lineage->attempted, SBX_HASH_SIZE))
		return sbx_refuse(meta, SBX_EROLLBACK,
				  "rolled back: the drive has changed since this device was suspended");
	return 0;
}

static void adopt(const struct survey *survey, unsigned int slot, bool rebind)
{
	struct sbx_meta *meta = survey->meta;
	const struct sbx_counter_spec *spec = meta->config.spec;
	struct sbx_disk_commit *block = meta->ring.block;
	unsigned int next = (slot + 1) % survey->slots;

	*block = *survey->commit[slot];
	if (!memcmp(survey->commit[next], block, SBX_BLOCK_SIZE))
		next = (next + 1) % survey->slots;
	meta->ring.next_slot = next;

	if (rebind) {
		block->binding.kind = cpu_to_le32(spec->kind);
		block->binding.location = cpu_to_le64(spec->location);
		memcpy(block->binding.id, meta->config.options->binding_id, SBX_ID_SIZE);
		strscpy_pad(block->counter_text, spec->text, sizeof(block->counter_text));
		DMWARN("%s: binding the volume to a new counter", meta->config.name);
	}
	meta->ring.foreign = survey->valid & ~bound_to_table(survey, block->binding.id);
	meta->seal.version = le64_to_cpu(block->version);
}

static int choose(struct survey *survey, const u8 *chip_key)
{
	struct sbx_meta *meta = survey->meta;
	bool rebind = false;
	int slot;

	if (meta->config.options->override == SBX_OVERRIDE_IGNORE) {
		slot = newest(survey, survey->valid, false);
	} else {
		slot = choose_to_rebind(survey, chip_key);
		rebind = slot >= 0;
		if (!rebind)
			slot = choose_by_counter(survey, chip_key);
	}
	if (slot < 0)
		return slot;
	if (meta->seal.counter > U64_MAX - 3 && !meta->config.read_only)
		return sbx_refuse(meta, SBX_ECOUNTER, "the counter has run out");
	adopt(survey, slot, rebind);
	return check_lineage(meta, survey->commit[slot]);
}

int sbx_ring_recover(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE])
{
	struct survey *survey = kzalloc(sizeof(*survey), GFP_KERNEL);
	unsigned int slot;
	int r;

	if (!survey)
		return -ENOMEM;
	survey->meta = meta;
	survey->slots = meta->config.super->ring_slots;
	r = read_ring(survey) ?: choose(survey, chip_key);
	for (slot = 0; slot < survey->slots; slot++)
		kfree(survey->commit[slot]);
	kfree(survey);
	return r;
}

int sbx_ring_write(struct sbx_meta *meta, unsigned int copies)
{
	struct sbx_lineage *lineage = meta->config.lineage;
	struct sbx_ring *ring = &meta->ring;
	struct sbx_disk_commit *block = ring->block;
	struct sbx_drive *drive = meta->config.drive;
	u32 bytes;
	const u8 *body = body_of(block, &bytes);
	int r;

	lockdep_assert_held(&meta->commit_lock);
	r = sbx_running_hash(drive, ring->body, body, bytes, block->body_hash) ?:
	    sbx_keys_mac(meta->keys, SBX_MAC_COMMIT, block, offsetof(struct sbx_disk_commit, mac),
			 block->mac);
	memcpy(lineage->attempted, block->mac, SBX_HASH_SIZE);

	/*
	 * All that the commit names must be on the medium before it is. Older dm
	 * cores beneath us would hide a failed REQ_PREFLUSH, and write anyway.
	 */
	r = r ?: blkdev_issue_flush(drive->bdev);
	for (; !r && copies; copies--) {
		ring->foreign &= ~BIT_ULL(ring->next_slot);
		r = sbx_drive_block(drive, REQ_OP_WRITE | REQ_FUA, slot_block(ring->next_slot),
				    block);
		ring->next_slot = (ring->next_slot + 1) % meta->config.super->ring_slots;
	}
	if (!r)
		memcpy(lineage->durable, block->mac, SBX_HASH_SIZE);
	return r;
}

/* Left alone, another binding's commits would name places that are about to be reused. */
int sbx_ring_purge(struct sbx_meta *meta)
{
	struct sbx_ring *ring = &meta->ring;
	struct sbx_batch batch;
	unsigned int slot;

	memset(ring->spill[0], 0, SBX_BLOCK_SIZE);
	sbx_batch_start(&batch);
	for_each_slot(slot, ring->foreign)
		sbx_transfer_block(meta->config.drive, &batch.transfer, REQ_OP_WRITE | REQ_FUA,
				   slot_block(slot), ring->spill[0]);
	return sbx_batch_wait(&batch);
}
