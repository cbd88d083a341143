// SPDX-License-Identifier: GPL-2.0
/* strongbox dump: what the drive says of its volume. */
#include <stdlib.h>

#include "cli/output.h"
#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "core/base/error.h"
#include "core/volume/commit.h"
#include "core/volume/state.h"

static const char *const side_states[] = { "absent", "live", "filling", "erasing" };
static const char *const forwards[] = { "off", "write", "read", "reread" };
static const char *const converges[] = { "idle", "sweeping", "erasing" };

#define WORD(words, index) ((index) < ARRAY_SIZE(words) ? (words)[index] : "unknown")

static void add_crypt(struct json_object *record, const char *field, unsigned int id)
{
	char name[CRYPT_NAME];

	output_text(record, field, id ? name_of_crypt(id, name) : NULL);
}

static void add_volume(struct json_object *record, const struct volume *volume,
		       const struct sbx_disk_commit *commit)
{
	const struct sbx_disk_super *super = &volume->super;
	char uuid[UUID_TEXT];

	output_text(record, "device", volume->drive.path);
	output_flag(record, "authenticated", volume->keys);
	output_number(record, "format_version", le32toh(super->version));
	output_text(record, "uuid", volume_uuid(volume, uuid));
	output_field(record, "label", super->label, sizeof(super->label));
	output_number(record, "sectors", le64toh(commit->sectors));
	output_number(record, "offset", volume->offset / SECTOR_SIZE);
	output_field(record, "counter", commit->counter_text, SBX_COUNTER_TEXT);
	output_number(record, "flake_size", 1U << super->flake_shift);
	output_number(record, "nugget_flakes", 1U << super->nugget_shift);
	output_number(record, "ring_slots", le16toh(super->ring_slots));
	output_number(record, "spill_slots", le32toh(super->spill_slots));
	output_number(record, "blocks", le64toh(super->blocks));
	output_add(record, "keyslots", volume->keyslots ? keyslots_describe(volume->keyslots) : NULL);
}

static void add_commit(struct json_object *record, const struct sbx_disk_commit *commit)
{
	struct json_object *binding;
	char name[COMMIT_NAME];

	output_text(record, "name", commit_name(commit, name));
	output_number(record, "sequence", le64toh(commit->sequence));
	output_number(record, "version", le64toh(commit->version));
	output_number(record, "list_start", le64toh(commit->list_start));
	output_number(record, "list_end", le64toh(commit->list_end));
	binding = output_add(record, "binding", output_record());
	output_text(binding, "kind", counter_kind_name(le32toh(commit->binding.kind)));
	output_number(binding, "location", le64toh(commit->binding.location));
	output_hex(binding, "id", commit->binding.id, SBX_ID_SIZE);
}

static void add_policy(struct json_object *record, const struct sbx_disk_policy *policy)
{
	struct json_object *list, *entry;
	unsigned int i;

	output_text(record, "forward", WORD(forwards, policy->forward));
	output_text(record, "converge", WORD(converges, policy->converge));
	output_flag(record, "repinning", policy->repinning);
	output_number(record, "read_side", policy->read_side);
	list = output_add(record, "sides", output_list());
	for (i = 0; i < SBX_SIDES; i++) {
		if (policy->side_state[i] == SBX_SIDE_ABSENT)
			continue;
		entry = output_append(list, output_record());
		output_number(entry, "side", i);
		output_text(entry, "state", WORD(side_states, policy->side_state[i]));
		add_crypt(entry, "crypt", policy->crypt[i]);
	}
	list = output_add(record, "hints", output_list());
	for (i = 0; i < SBX_HINTS; i++) {
		if (!policy->hint[i])
			continue;
		entry = output_append(list, output_record());
		output_number(entry, "hint", i);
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

	state_lay_out(super, region, &layout);
	output_number(record, "side", region->side);
	output_number(record, "first_nugget", le64toh(region->first_nugget));
	output_number(record, "nuggets", le32toh(region->nuggets));
	output_number(record, "spares", le32toh(region->spares));
	output_number(record, "expansion", le16toh(region->expansion));
	output_number(record, "start", layout.nodes.start);
	output_number(record, "leaves", layout.leaves.start);
	output_number(record, "body", layout.body);
	output_number(record, "end", layout.end);
	flakes = output_add(record, "flakes", output_record());
	for (id = 0; id < SBX_MAX_CRYPTS; id++) {
		if (region->flakes[id])
			output_number(flakes, id ? name_of_crypt(id, name) : "lost",
				      le64toh(region->flakes[id]));
	}
}

static void add_state(struct json_object *record, const struct sbx_disk_super *super,
		      const struct sbx_disk_state *state)
{
	struct json_object *list, *entry;
	char name[CRYPT_NAME];
	unsigned int i;

	entry = output_add(record, "features", output_record());
	output_number(entry, "compat", le64toh(state->compat));
	output_number(entry, "ro_compat", le64toh(state->ro_compat));
	list = output_add(record, "crypts_used", output_list());
	for (i = 0; i < SBX_MAX_CRYPTS; i++) {
		if (le64toh(state->crypts_used) >> i & 1)
			output_append_text(list, name_of_crypt(i, name));
	}
	add_policy(output_add(record, "policy", output_record()), &state->policy);

	list = output_add(record, "regions", output_list());
	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		if (!state->region[i].start)
			continue;
		entry = output_append(list, output_record());
		output_number(entry, "region", i);
		add_region(entry, super, &state->region[i]);
	}
	list = output_add(record, "pins", output_list());
	for (i = 0; i < SBX_MAX_PINS; i++) {
		if (!state->pin[i].sectors)
			continue;
		entry = output_append(list, output_record());
		output_number(entry, "sector", le64toh(state->pin[i].sector));
		output_number(entry, "sectors", le64toh(state->pin[i].sectors));
		add_crypt(entry, "crypt", state->pin[i].crypt);
	}
}

/* A state that cannot be read still leaves the rest worth printing. */
static int dump(const struct volume *volume, const struct sbx_disk_commit *commit)
{
	struct json_object *record = output_record();
	struct sbx_disk_state state;
	int status = 0;

	add_volume(record, volume, commit);
	add_commit(output_add(record, "commit", output_record()), commit);
	if (volume->keys)
		status = state_read(volume, commit, &state);
	if (volume->keys && !status)
		add_state(output_add(record, "state", output_record()), &volume->super, &state);
	output_print(record);
	json_object_put(record);
	return status;
}

static int run(char **operands)
{
	struct sbx_disk_commit commit;
	struct volume volume;
	int status = volume_find(&volume, operands[0], 0);

	if (!status && (option(OPT_UNLOCK) || volume_key_is_given()))
		status = volume_unlock(&volume);
	if (!status)
		status = commit_newest(&volume, &commit) ?: dump(&volume, &commit);
	volume_close(&volume);
	return status;
}

const struct verb verb_dump = {
	.name = "dump",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "describe the volume on a drive; with a key, its state too",
	.options = OPTIONS(OPT_JSON, OPT_UNLOCK, OPTS_UNLOCK),
	.run = run,
};
