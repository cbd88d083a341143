// SPDX-License-Identifier: GPL-2.0
/* Reads the commit ring: which commit a volume opens from, and whether the drive has changed. */

#include "internal.h"

#define READ_TRIES 3
/* So many unreadable slots, all in one half of the ring, are an erase block that has died. */
#define DEAD_SLOTS 8

struct survey {
	struct sbx_meta *meta;
	struct sbx_refusal *refusal;
	struct sbx_commits ring;
	u64 unreadable;		/* with an error that may pass */
	u64 blank;
	bool accepted;		/* the table has named the commit to roll back to */
};

static u64 ring_slot_block(const struct survey *survey, unsigned int slot)
{
	return sbx_ring_block(&survey->meta->config.super->head, slot);
}

static bool commit_is_valid(struct sbx_meta *meta, const struct sbx_disk_commit *commit)
{
	u8 hash[SBX_HASH_SIZE];
	u32 bytes;
	const u8 *body = sbx_commit_body(commit, &bytes);

	return !sbx_sha256(meta->config.drive, body, bytes, hash) &&
	       sbx_commit_is_sound(commit, meta->config.super->disk, hash) &&
	       !sbx_keys_verify(meta->keys, SBX_MAC_COMMIT, commit,
				offsetof(struct sbx_disk_commit, mac), commit->mac);
}

static void free_survey(struct survey *survey)
{
	unsigned int slot;

	for (slot = 0; slot < survey->ring.slots; slot++)
		kfree(survey->ring.commit[slot]);
	kfree(survey);
}

static void read_ring_slots(struct survey *survey)
{
	struct sbx_meta *meta = survey->meta;
	struct sbx_drive *drive = meta->config.drive;
	struct sbx_batch batch;
	unsigned int slot;

	/* Only a head start: what it misses or garbles is not valid, and is read again. */
	sbx_batch_start(&batch);
	for (slot = 0; slot < survey->ring.slots; slot++)
		sbx_transfer_block(drive, &batch.transfer, REQ_OP_READ,
				   ring_slot_block(survey, slot), survey->ring.commit[slot]);
	sbx_batch_wait(&batch);

	for (slot = 0; slot < survey->ring.slots; slot++) {
		struct sbx_disk_commit *commit = survey->ring.commit[slot];
		bool valid = commit_is_valid(meta, commit);
		unsigned int try;
		int r = 0;

		for (try = 0; !valid && try < (r ? READ_TRIES : 1); try++) {
			r = sbx_drive_block(drive, REQ_OP_READ, ring_slot_block(survey, slot),
					    commit);
			valid = !r && commit_is_valid(meta, commit);
		}
		if (valid)
			survey->ring.valid |= BIT_ULL(slot);
		else if (r == -EIO)
			survey->unreadable |= BIT_ULL(slot);
		else if (!r && !memchr_inv(commit, 0, SBX_BLOCK_SIZE))
			survey->blank |= BIT_ULL(slot);
	}
}

/* NULL if there is no memory. */
static struct survey *read_ring(struct sbx_meta *meta)
{
	struct survey *survey = kzalloc(sizeof(*survey), GFP_KERNEL);
	unsigned int slot;

	if (!survey)
		return NULL;
	survey->meta = meta;
	survey->ring.slots = meta->config.super->ring_slots;
	for (slot = 0; slot < survey->ring.slots; slot++) {
		survey->ring.commit[slot] = sbx_block_alloc(GFP_KERNEL | __GFP_ZERO);
		if (!survey->ring.commit[slot]) {
			free_survey(survey);
			return NULL;
		}
	}
	read_ring_slots(survey);
	return survey;
}

/* The valid commits bound to the table's counter, under @id if that is given. */
static u64 bound_to_table(const struct survey *survey, const u8 *id)
{
	const struct sbx_counter_spec *spec = survey->meta->config.spec;

	return sbx_slots_bound_to(&survey->ring, spec->kind, spec->location, id);
}

static unsigned int newest_slot(const struct survey *survey)
{
	return sbx_newest_slot(&survey->ring, survey->ring.valid);
}

static u64 newest_sequence(const struct survey *survey)
{
	return le64_to_cpu(survey->ring.commit[newest_slot(survey)]->sequence);
}

static bool override_names(const struct survey *survey, unsigned int slot)
{
	const struct sbx_meta_config *config = &survey->meta->config;
	u8 name[SBX_HASH_SIZE];

	return !sbx_sha256(config->drive, survey->ring.commit[slot], SBX_BLOCK_SIZE, name) &&
	       !memcmp(name, config->options->commit, sizeof(name));
}

static int check_some_are_valid(const struct survey *survey)
{
	if (survey->ring.valid)
		return 0;
	if (survey->unreadable)
		return sbx_refuse(survey->meta, EIO, "cannot read the commit ring");
	return sbx_refuse(survey->meta, SBX_EDAMAGED, "damaged: no commit is authentic");
}

/* Only a small commit is stored in one half alone, and only the newest can be missed. */
static bool half_is_dead(const struct survey *survey)
{
	return survey->meta->config.super->head.far &&
	       hweight64(survey->unreadable) >= DEAD_SLOTS &&
	       !(survey->unreadable & ~sbx_ring_half(survey->unreadable));
}

/* To write on from an older commit would lose for good what a passing error hides. */
static int check_none_is_hidden(const struct survey *survey)
{
	u64 hiding = sbx_slots_that_may_hide(&survey->ring, survey->unreadable);
	struct sbx_meta *meta = survey->meta;

	if (!hiding)
		return 0;
	DMERR("%s: cannot read the 8 sectors at %llu, which may hold the newest commit",
	      meta->config.name,
	      sbx_drive_sector_of(meta->config.drive, ring_slot_block(survey, __ffs64(hiding))));
	if (meta->config.read_only || half_is_dead(survey))
		return 0;
	survey->refusal->cause = SBX_CAUSE_HIDDEN_COMMIT;
	return sbx_refuse(meta, EIO,
			  "try again, or open read-only; if they never read again, see `strongbox recover --accept-rollback`");
}

static int read_counter_as(struct sbx_meta *meta, const u8 *id, const u8 *chip_key)
{
	int r = sbx_seal_bind(meta, id, chip_key);

	if (r)
		return r;
	return sbx_seal_read_counter(meta, &meta->log->seal.counter);
}

static int refuse_for_now(const struct survey *survey, int error)
{
	struct sbx_meta *meta = survey->meta;

	if (sbx_counter_read_failed_to_store(meta->config.counter))
		sbx_blame_counter(meta, survey->refusal, SBX_CAUSE_COUNTER_UNWRITABLE);
	else
		sbx_blame_counter(meta, survey->refusal, SBX_CAUSE_COUNTER_UNREADABLE);
	return sbx_refuse(meta, SBX_ECOUNTER, "cannot read the counter: %s (%pe); try again",
			  sbx_counter_error(meta->config.counter), ERR_PTR(error));
}

/* Gives the slot that a rebind override names, or -ENOENT if it no longer matches. */
static int choose_to_rebind(const struct survey *survey, const u8 *chip_key)
{
	struct sbx_meta *meta = survey->meta;
	const struct sbx_meta_options *options = meta->config.options;
	unsigned int slot;
	int r;

	if (options->override != SBX_OVERRIDE_REBIND || bound_to_table(survey, options->binding_id))
		return -ENOENT;
	sbx_for_each_slot(slot, survey->ring.valid) {
		if (!override_names(survey, slot))
			continue;
		if (!meta->config.counter) {
			meta->log->seal.counter = le64_to_cpu(survey->ring.commit[slot]->version);
			return options->counter_value ? -ENOENT : slot;
		}
		r = read_counter_as(meta, options->binding_id, chip_key);
		if (r && r != -SBX_ECOUNTER)
			return refuse_for_now(survey, r);
		if (!r && meta->log->seal.counter == options->counter_value)
			return slot;
		break;
	}
	return -ENOENT;
}

static void blame_version(const struct survey *survey, enum sbx_cause cause, u64 version,
			  u64 counter)
{
	*survey->refusal =
		(struct sbx_refusal){ .cause = cause, .version = version, .counter = counter };
}

/* The slot that the table accepts, among those with the binding of @slot, or -ENOENT. */
static int accepted_slot(const struct survey *survey, unsigned int slot)
{
	const struct sbx_meta_options *options = survey->meta->config.options;
	const u8 *id = survey->meta->config.counter ? survey->ring.commit[slot]->binding.id : NULL;

	if (options->override != SBX_OVERRIDE_ROLLBACK ||
	    options->counter_value != survey->meta->log->seal.counter)
		return -ENOENT;
	sbx_for_each_slot(slot, bound_to_table(survey, id))
		if (override_names(survey, slot))
			return slot;
	return -ENOENT;
}

static int compare_with_counter(struct survey *survey, unsigned int slot)
{
	struct sbx_meta *meta = survey->meta;
	const struct sbx_disk_commit *commit = survey->ring.commit[slot];
	u64 version = le64_to_cpu(commit->version), counter = meta->log->seal.counter;
	enum sbx_version_verdict verdict = sbx_judge_version(commit, counter);
	int accepted = accepted_slot(survey, slot);

	if (verdict == SBX_VERSION_COUNTER_BEHIND) {
		blame_version(survey, SBX_CAUSE_COUNTER_BEHIND, version, counter);
		return sbx_refuse(meta, SBX_ECOUNTER,
				  "the counter was reset, or the drive has moved: it is at %llu, the volume at %llu; see `strongbox recover --rebind`",
				  counter, version);
	}
	if (accepted >= 0) {
		DMWARN("%s: accepting a rollback to version %llu from %llu", meta->config.name,
		       le64_to_cpu(survey->ring.commit[accepted]->version), counter);
		survey->accepted = true;
		return accepted;
	}
	if (verdict == SBX_VERSION_CURRENT)
		return slot;
	blame_version(survey, SBX_CAUSE_ROLLBACK, version, counter);
	return sbx_refuse(meta, SBX_EROLLBACK,
			  "rolled back: the volume is at version %llu, its counter at %llu; for a restored backup, see `strongbox recover --accept-rollback`",
			  version, counter);
}

static int choose_by_counter(struct survey *survey, const u8 *chip_key)
{
	u64 untried = bound_to_table(survey, NULL);
	struct sbx_meta *meta = survey->meta;
	unsigned int slot;
	int r;

	if (!untried) {
		slot = newest_slot(survey);
		return sbx_refuse(meta, SBX_ECOUNTER,
				  "the volume is bound to another counter (kind %u, location %llu); name that one, or see `strongbox recover --rebind`",
				  le32_to_cpu(survey->ring.commit[slot]->binding.kind),
				  le64_to_cpu(survey->ring.commit[slot]->binding.location));
	}
	if (!meta->config.counter) {
		slot = sbx_next_candidate(&survey->ring, &untried);
		meta->log->seal.counter = le64_to_cpu(survey->ring.commit[slot]->version);
		return compare_with_counter(survey, slot);
	}
	do {
		slot = sbx_next_candidate(&survey->ring, &untried);
		sbx_counter_expect(meta->config.counter,
				   sbx_counter_reached(survey->ring.commit[slot]));
		r = read_counter_as(meta, survey->ring.commit[slot]->binding.id, chip_key);
		if (!r)
			return compare_with_counter(survey, slot);
	} while (untried && r == -SBX_ECOUNTER);

	if (r != -SBX_ECOUNTER)
		return refuse_for_now(survey, r);
	sbx_blame_counter(meta, survey->refusal, SBX_CAUSE_COUNTER_GONE);
	return sbx_refuse(meta, SBX_ECOUNTER,
			  "the counter is missing, reset or another's: %s; see `strongbox recover --rebind`",
			  sbx_counter_error(meta->config.counter));
}

static bool was_handed_over(const struct sbx_handover *handover,
			    const struct sbx_disk_commit *commit)
{
	return !memcmp(commit->mac, handover->durable, SBX_HASH_SIZE) ||
	       !memcmp(commit->mac, handover->attempted, SBX_HASH_SIZE);
}

static int refuse_change(struct sbx_meta *meta)
{
	return sbx_refuse(meta, SBX_EROLLBACK,
			  "rolled back: the drive has changed since this device was suspended");
}

static u64 copies_of_commit(const struct survey *survey, unsigned int slot)
{
	unsigned int other;
	u64 copies = 0;

	sbx_for_each_slot(other, survey->ring.valid)
		if (!memcmp(survey->ring.commit[other], survey->ring.commit[slot], SBX_BLOCK_SIZE))
			copies |= BIT_ULL(other);
	return copies;
}

static void adopt_commit(const struct survey *survey, unsigned int slot, bool rebind)
{
	struct sbx_meta *meta = survey->meta;
	const struct sbx_counter_spec *spec = meta->config.spec;
	struct sbx_ring *ring = &meta->log->ring;
	struct sbx_disk_commit *block = ring->block;

	*block = *survey->ring.commit[slot];
	ring->current_slots = copies_of_commit(survey, slot);
	/* The commits that a rollback passes over stay the newest, until the ring comes round. */
	if (survey->accepted)
		slot = newest_slot(survey);
	ring->next_slot = (slot + 1) % survey->ring.slots;
	if (copies_of_commit(survey, slot) & BIT_ULL(ring->next_slot))
		ring->next_slot = (slot + 2) % survey->ring.slots;
	ring->overridden = survey->accepted || rebind;
	ring->blank = survey->blank;
	ring->sequence = newest_sequence(survey);

	if (rebind) {
		block->binding.kind = cpu_to_le32(spec->kind);
		block->binding.location = cpu_to_le64(spec->location);
		memcpy(block->binding.id, meta->config.options->binding_id, SBX_ID_SIZE);
		strscpy_pad(block->counter_text, spec->text, sizeof(block->counter_text));
		DMWARN("%s: binding the volume to a new counter", meta->config.name);
	}
	ring->foreign = survey->ring.valid & ~bound_to_table(survey, block->binding.id);
	meta->log->seal.version = le64_to_cpu(block->version);
}

static int choose_commit(struct survey *survey, const u8 *chip_key)
{
	struct sbx_meta *meta = survey->meta;
	bool rebind = false;
	int slot;

	if (meta->config.options->override == SBX_OVERRIDE_IGNORE) {
		slot = newest_slot(survey);
	} else {
		slot = choose_to_rebind(survey, chip_key);
		rebind = slot >= 0;
		if (slot == -ENOENT)
			slot = choose_by_counter(survey, chip_key);
	}
	if (slot < 0)
		return slot;
	if (meta->log->seal.counter > U64_MAX - 3 && !meta->config.read_only)
		return sbx_refuse(meta, SBX_ECOUNTER, "the counter has run out");
	adopt_commit(survey, slot, rebind);
	if (meta->config.handover->known &&
	    !was_handed_over(meta->config.handover, survey->ring.commit[slot]))
		return refuse_change(meta);
	return 0;
}

int sbx_log_recover(struct sbx_meta *meta, const u8 chip_key[SBX_KEY_SIZE],
		    struct sbx_disk_pointer *root, struct sbx_refusal *refusal)
{
	bool may_waive = meta->config.options->override == SBX_OVERRIDE_ROLLBACK;
	const struct sbx_disk_commit *chosen = meta->log->ring.block;
	struct survey *survey = read_ring(meta);
	int r;

	if (!survey)
		return -ENOMEM;
	survey->refusal = refusal;
	r = check_some_are_valid(survey);
	/* A hidden commit would also look like a rollback, so it comes first. */
	if (!r && !may_waive)
		r = check_none_is_hidden(survey);
	if (!r)
		r = choose_commit(survey, chip_key);
	if (!r && may_waive && !survey->accepted)
		r = check_none_is_hidden(survey);
	free_survey(survey);
	if (r)
		return r;

	*root = (struct sbx_disk_pointer){ .slot = chosen->root_slot };
	memcpy(root->hash, chosen->root_hash, SBX_HASH_SIZE);
	return sbx_spill_load(meta->log);
}

void sbx_log_recovered(struct sbx_meta *meta)
{
	struct sbx_handover *handover = meta->config.handover;

	memcpy(handover->durable, meta->log->ring.block->mac, SBX_HASH_SIZE);
	memcpy(handover->attempted, meta->log->ring.block->mac, SBX_HASH_SIZE);
	handover->known = true;
	sbx_window_recover(meta->log);
}

static bool shows_change(const struct survey *survey, bool strict)
{
	struct sbx_meta *meta = survey->meta;
	unsigned int slot;

	if (!survey->ring.valid)
		return false;
	if (newest_sequence(survey) > meta->log->ring.sequence)
		return true;
	sbx_for_each_slot(slot, survey->ring.valid)
		if (was_handed_over(meta->config.handover, survey->ring.commit[slot]))
			return false;
	/* Memory has the truth, so a slot that only fails to read proves nothing. */
	return strict || !(meta->log->ring.current_slots & ~(survey->ring.valid | survey->blank));
}

int sbx_log_confirm(struct sbx_meta *meta, bool strict)
{
	unsigned int look;
	u64 valid = 0;

	/* A passing fault can read as blank slots too, but seldom as the same ones twice. */
	for (look = 0; look < 2; look++) {
		struct survey *survey = read_ring(meta);
		bool changed;

		if (!survey)
			return strict ? -ENOMEM : 0;
		changed = shows_change(survey, strict) &&
			  (strict || !look || survey->ring.valid == valid);
		valid = survey->ring.valid;
		free_survey(survey);
		if (strict && !valid)
			return sbx_refuse(meta, EIO, "cannot read the commit ring");
		if (!changed)
			return 0;
	}
	return refuse_change(meta);
}
