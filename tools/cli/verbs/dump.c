// SPDX-License-Identifier: GPL-2.0
/* strongbox dump: what the drive says of its volume. */

#include "cli/output.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "core/base/parts.h"
#include "core/volume/commit.h"
#include "core/volume/state.h"

static const char *const side_states[] = { "absent", "live", "filling", "erasing" };
static const char *const forwards[] = { "off", "write", "read", "reread" };
static const char *const converges[] = { "idle", "sweeping", "erasing" };

#define WORD(words, index) ((index) < ARRAY_SIZE(words) ? (words)[index] : "unknown")

static void add_crypt(struct json_object *record, const char *field, unsigned int id)
{
	char name[CRYPT_NAME];

	facts_text(record, field, id ? name_of_crypt(id, name) : NULL);
}

static void add_volume(struct json_object *record, const struct volume *volume,
		       const struct sbx_disk_commit *commit)
{
	const struct sbx_disk_super *super = &volume->super;
	char uuid[UUID_TEXT];

	facts_text(record, "device", volume->drive.path);
	facts_flag(record, "authenticated", volume->keys);
	facts_number(record, "format_version", le32toh(super->version));
	facts_text(record, "uuid", volume_uuid(volume, uuid));
	facts_field(record, "label", super->label, sizeof(super->label));
	facts_number(record, "sectors", le64toh(commit->sectors));
	facts_number(record, "offset", volume->offset / SECTOR_SIZE);
	facts_field(record, "counter", commit->counter_text, SBX_COUNTER_TEXT);
	facts_number(record, "sector_size", 1U << sbx_sector_shift(super));
	facts_number(record, "flake_size", 1U << super->flake_shift);
	facts_number(record, "nugget_flakes", 1U << super->nugget_shift);
	facts_number(record, "ring_slots", le16toh(super->ring_slots));
	facts_number(record, "spill_slots", le32toh(super->spill_slots));
	facts_number(record, "far", le16toh(super->far));
	facts_number(record, "blocks", le64toh(super->blocks));
	facts_add(record, "keyslots",
		  volume->keyslots ? parts.slots->describe(volume->keyslots) : NULL);
	facts_add(record, "tokens",
		  volume->keyslots ? parts.slots->describe_tokens(volume->keyslots) : NULL);
}

static void add_commit(struct json_object *record, const struct sbx_disk_commit *commit)
{
	struct json_object *binding;
	char name[COMMIT_NAME];

	facts_text(record, "name", commit_name(commit, name));
	facts_number(record, "sequence", le64toh(commit->sequence));
	facts_number(record, "version", le64toh(commit->version));
	facts_number(record, "list_start", le64toh(commit->list_start));
	facts_number(record, "list_end", le64toh(commit->list_end));
	binding = facts_add(record, "binding", facts_record());
	facts_text(binding, "kind", sbx_counter_kind_name(le32toh(commit->binding.kind)));
	facts_number(binding, "location", le64toh(commit->binding.location));
	facts_hex(binding, "id", commit->binding.id, SBX_ID_SIZE);
}

static void add_policy(struct json_object *record, const struct sbx_disk_policy *policy)
{
	struct json_object *list, *entry;
	unsigned int i;

	facts_text(record, "forward", WORD(forwards, policy->forward));
	facts_text(record, "converge", WORD(converges, policy->converge));
	facts_flag(record, "repinning", policy->repinning);
	facts_number(record, "read_side", policy->read_side);
	list = facts_add(record, "sides", facts_list());
	for (i = 0; i < SBX_SIDES; i++) {
		if (policy->side_state[i] == SBX_SIDE_ABSENT)
			continue;
		entry = facts_append(list, facts_record());
		facts_number(entry, "side", i);
		facts_text(entry, "state", WORD(side_states, policy->side_state[i]));
		add_crypt(entry, "crypt", policy->crypt[i]);
	}
	list = facts_add(record, "hints", facts_list());
	for (i = 0; i < SBX_HINTS; i++) {
		if (!policy->hint[i])
			continue;
		entry = facts_append(list, facts_record());
		facts_number(entry, "hint", i);
		add_crypt(entry, "crypt", policy->hint[i]);
	}
}

static void add_region(struct json_object *record, const struct sbx_disk_super *super,
		       const struct sbx_disk_region *region)
{
	struct sbx_region_layout layout;
	struct json_object *flakes;
	char name[CRYPT_NAME];
	unsigned int id;

	sbx_lay_out_entry(super, region, &layout);
	facts_number(record, "side", region->side);
	facts_number(record, "first_nugget", le64toh(region->first_nugget));
	facts_number(record, "nuggets", le32toh(region->nuggets));
	facts_number(record, "spares", le32toh(region->spares));
	facts_number(record, "capacity", le32toh(region->capacity));
	facts_number(record, "free_slots", region->free_slots);
	facts_number(record, "expansion", le16toh(region->expansion));
	facts_number(record, "start", layout.start);
	facts_number(record, "leaves", sbx_leaf_site(&layout, 0, 0).block);
	facts_number(record, "body", sbx_place_start(&layout, 0) / SBX_BLOCK_SECTORS);
	facts_number(record, "end", layout.end);
	flakes = facts_add(record, "flakes", facts_record());
	for (id = 0; id < SBX_MAX_CRYPTS; id++) {
		if (region->flakes[id])
			facts_number(flakes, id ? name_of_crypt(id, name) : "lost",
				     le64toh(region->flakes[id]));
	}
}

static void add_state(struct json_object *record, const struct sbx_disk_super *super,
		      const struct sbx_disk_state *state)
{
	struct json_object *list, *entry;
	struct sbx_head_layout head;
	char name[CRYPT_NAME];
	unsigned int i;

	entry = facts_add(record, "features", facts_record());
	facts_number(entry, "compat", le64toh(state->compat));
	facts_number(entry, "ro_compat", le64toh(state->ro_compat));
	list = facts_add(record, "crypts_used", facts_list());
	for (i = 0; i < SBX_MAX_CRYPTS; i++) {
		if (le64toh(state->crypts_used) >> i & 1)
			facts_append_text(list, name_of_crypt(i, name));
	}
	sbx_lay_out_head(&head, super);
	facts_number(record, "substitutes", head.substitutes);
	facts_number(record, "substitutes_used", sbx_count_substitutes(state, &head));
	add_policy(facts_add(record, "policy", facts_record()), &state->policy);

	list = facts_add(record, "regions", facts_list());
	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		if (!state->region[i].start)
			continue;
		entry = facts_append(list, facts_record());
		facts_number(entry, "region", i);
		add_region(entry, super, &state->region[i]);
	}
	list = facts_add(record, "pins", facts_list());
	for (i = 0; i < SBX_MAX_PINS; i++) {
		if (!state->pin[i].sectors)
			continue;
		entry = facts_append(list, facts_record());
		facts_number(entry, "sector", le64toh(state->pin[i].sector));
		facts_number(entry, "sectors", le64toh(state->pin[i].sectors));
		add_crypt(entry, "crypt", state->pin[i].crypt);
	}
}

/* A state that cannot be read still leaves the rest worth printing. */
static struct error *dump(const struct volume *volume, const struct sbx_disk_commit *commit)
{
	struct json_object *record = facts_record();
	struct sbx_disk_state state;
	struct error *err = NULL;

	add_volume(record, volume, commit);
	add_commit(facts_add(record, "commit", facts_record()), commit);
	if (volume->keys)
		err = state_read(volume, commit, &state);
	if (volume->keys && !err)
		add_state(facts_add(record, "state", facts_record()), &volume->super, &state);
	output_print(record);
	json_object_put(record);
	return err;
}

static struct error *unlock_if_asked(struct volume *volume)
{
	struct key_source key;
	struct error *err;

	if (!option(OPT_UNLOCK) && !option(OPT_KEY_FILE) && !option(OPT_VOLUME_KEY_FILE) &&
	    !option(OPT_VOLUME_KEY_KEYRING))
		return NULL;
	err = request_key_source(&key);
	if (err)
		return err;
	return unlock_volume(volume, &key);
}

static struct error *run_dump(char **operands)
{
	struct sbx_disk_commit commit;
	struct volume volume;
	struct error *err;

	err = volume_find(&volume, operands[0], 0);
	if (err)
		goto out;
	err = unlock_if_asked(&volume);
	if (err)
		goto out;
	err = commit_newest(&volume, &commit);
	if (err)
		goto out;
	if (volume_follows_keyslots(&volume) && !parts.slots)
		error_free(error_report(fail_no_part("slots", "Listing the key slots")));
	err = dump(&volume, &commit);
out:
	volume_close(&volume);
	return err;
}

const struct verb verb_dump = {
	.name = "dump",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "describe the volume on a drive; with a key, its state too",
	.options = OPTIONS(OPT_JSON, OPT_UNLOCK, OPTS_UNLOCK),
	.run = run_dump,
};
