// SPDX-License-Identifier: GPL-2.0
/* Planning a conversion. All that can be refused is refused here, before the first write. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "convert/conversion.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/trust/trust.h"
#include "core/volume/create.h"
#include "core/volume/geometry.h"
#include "rescue/current.h"
#include "slots/keyslots.h"

/* Where the order of the data is known, the chunks can be few. */
#define LEAST_LINEAR_SHIFT	16
#define MOST_LINEAR_CHUNKS	65536

/* The counter and the master key that were given are the old volume's. */
static struct error *keep_format_1(struct conversion *conversion)
{
	const struct volume *old = &conversion->source.old;
	struct content *names = &conversion->source.outside;
	struct format_request *shaped = &conversion->shaped;

	volume_uuid(old, names->uuid);
	snprintf(names->label, sizeof(names->label), "%.47s", old->super.label);
	if (shaped->uuid && strcasecmp(shaped->uuid, names->uuid))
		return fail(STATUS_USAGE, "A volume of format 1 keeps its UUID: leave out --uuid.");
	shaped->counter = "none";
	if (shaped->master_file || shaped->keyring_name || !volume_follows_keyslots(old))
		shaped->has_keyslots = false;
	shaped->master_file = NULL;
	shaped->keyring_name = NULL;
	return NULL;
}

static struct error *shape(struct conversion *conversion, const char *path)
{
	const struct convert_request *request = conversion->request;
	struct format_request *shaped = &conversion->shaped;
	const struct source *source = &conversion->source;
	struct error *err;

	*shaped = request->format;
	shaped->drive = path;
	conversion->format.request = shaped;
	err = source->kind == SOURCE_FORMAT_1 ? keep_format_1(conversion) : NULL;
	if (err)
		return err;
	/* A filesystem takes its names along, into the volume. */
	if (source->kind != SOURCE_PLAIN) {
		shaped->uuid = shaped->uuid ?: source->outside.uuid;
		shaped->label = shaped->label ?: source->outside.label;
	}
	shaped->master_file = request->new_master_file ?: shaped->master_file;
	if (keyring_is_hidden(request->format.keyring_name))
		return fail(STATUS_USAGE, "Only the kernel can read that key, and a conversion needs it.");
	if (!shaped->has_keyslots && !shaped->master_file && !shaped->keyring_name)
		return fail(STATUS_USAGE,
			    "The new volume will have no key slots. Save 32 random bytes, and name them with\n"
			    "--new-volume-key-file.");
	if (!request->has_sector_size)
		shaped->shape.sector_size = MIN(source->sector_size, shaped->shape.flake_size);
	if (shaped->shape.sector_size > source->sector_size && !shaped->access.force)
		return fail(STATUS_USAGE,
			    "%s has sectors of %u bytes, and what it holds may not work on larger ones.\n"
			    "--force goes ahead.", path, source->sector_size);
	return NULL;
}

static struct error *check_policy(const struct volume *old, const struct sbx_disk_commit *commit)
{
	struct sbx_disk_state state;
	struct error *err = state_read(old, commit, &state);

	if (err)
		return err;
	if (state.policy.side_state[!state.policy.read_side] != SBX_SIDE_ABSENT)
		return fail(STATUS_USAGE, "%s has a mirror. Drop one side first, and wait until it is erased.",
			    old->drive.path);
	if (state.pin[0].sectors)
		warning("the pins of %s are not kept: all of it gets one crypt.", old->drive.path);
	return NULL;
}

/* A conversion must not make an old state, or a copy, current. */
static struct error *take_over_binding(struct conversion *conversion, struct table *table)
{
	struct format *format = &conversion->format;
	const struct volume *old = table->volume;
	struct standing standing;
	struct error *err;
	uint64_t value;

	err = trust_choose_counter(table, NULL, &standing);
	if (err)
		return err;
	if (standing.is_copy)
		return trust_advise_making_live(trust_refuse_copy(table, &standing), table);
	secret_free(format->counter);
	format->counter = NULL;
	err = current_commit(table, &format->counter, &value);
	if (err)
		return err;
	format->counter->access = &conversion->shaped.access;
	if (commit_may_be_hidden(old))
		return fail(STATUS_DAMAGED, "A block of %s cannot be read, and may hold its newest commit.",
			    old->drive.path);
	conversion->marker.version = table->commit.version;
	return check_policy(old, &table->commit) ?: create_heir(&format->volume, format->counter);
}

static struct error *unlock_format_1(struct conversion *conversion, const struct key_source *key)
{
	const struct format_request *request = &conversion->request->format;
	struct table_settings settings = { .has_counter = request->counter, .access = request->access };
	struct secrets *secrets = conversion->source.secrets;
	struct volume *old = &conversion->source.old;
	struct table table;
	struct error *err;

	err = request->counter ? counter_parse(&settings.counter, request->counter) : NULL;
	if (err)
		return err;
	table_init(&table, old, &settings);
	err = unlock_volume(old, key) ?: take_over_binding(conversion, &table);
	if (err)
		return err;
	memcpy(secrets->key, old->keys->master, SBX_KEY_SIZE);
	secrets->super = old->super;
	secrets->commit = table.commit;
	secrets->data = htole64(old->offset);
	return NULL;
}

static struct error *unlock_luks(struct conversion *conversion, const struct key_source *key)
{
	struct secrets *secrets = conversion->source.secrets;
	const struct luks *luks = &conversion->source.luks;

	secrets->data = htole64(luks->data);
	secrets->slots_end = htole64(luks->slots_end);
	secrets->first_iv = htole64(luks->first_iv);
	secrets->key_size = htole64(luks->key_size);
	memcpy(secrets->cipher, luks->cipher, sizeof(secrets->cipher));
	return luks_unlock(drive_of(conversion)->path, key, secrets->key);
}

static struct error *unlock_source(struct conversion *conversion)
{
	const struct convert_request *request = conversion->request;
	struct passphrase *passphrase = conversion->passphrase, other = {};
	struct source *source = &conversion->source;
	struct key_source key = request->key;
	struct error *err = NULL;

	source->secrets = secret_alloc(sizeof(*source->secrets));
	if (!source->secrets)
		return fail_memory();
	source->secrets->sector_size = htole64(source->sector_size);
	key.keep = passphrase;
	if (request->format.old_key.file.path) {
		key.file = request->format.old_key.file;
		key.keep = &other;
	} else if (passphrase->bytes) {
		key.passphrase = passphrase;
	}
	if (source->kind == SOURCE_LUKS)
		err = unlock_luks(conversion, &key);
	else if (source->kind == SOURCE_FORMAT_1)
		err = unlock_format_1(conversion, &key);
	passphrase_free(&other);
	if (passphrase->bytes)
		conversion->shaped.passphrase = passphrase;
	return err ?: source_open(source, &conversion->format.volume);
}

static struct error *check_fit(struct conversion *conversion, struct content *content)
{
	uint64_t room = conversion->format.plan.sectors * SECTOR_SIZE;
	const char *path = drive_of(conversion)->path;
	struct source *source = &conversion->source;
	struct error *err = source_measure(source, content);

	if (err || (source->size <= room && !content->needs_recovery))
		return err;
	if (content->size && source->kind == SOURCE_PLAIN)
		return content_check_fit(content, path, room);
	if (content->size)
		return error_add(content_check_fit(content, "/dev/mapper/old", room),
				 "That is %s, once you have opened it under the name old.", path);
	if (conversion->shaped.access.force)
		return NULL;
	return fail(STATUS_USAGE,
		    "%s holds %s, and how much of its %" PRIu64 " bytes that needs is not known.\n"
		    "There is room for the first %" PRIu64 ". If nothing lies beyond those, add --force.",
		    path, content->marks > 1 ? "several signatures" :
			  content->marks ? content->type : "nothing that is recognised",
		    source->size, room);
}

static struct error *save_block(struct conversion *conversion, uint64_t mark)
{
	struct secrets *secrets = conversion->source.secrets;
	const struct drive *drive = drive_of(conversion);
	uint64_t start = mark / SBX_BLOCK_SIZE * SBX_BLOCK_SIZE, count = le64toh(secrets->marks);

	secrets->mark[count] = htole64(mark);
	secrets->marks = htole64(count + 1);
	return drive_read_twice(drive, start, secrets->saved[count],
				MIN(SBX_BLOCK_SIZE, drive->size - start));
}

/* Sector 0, each other place by which the old volume could be found, and the second marker's. */
static struct error *save_blocks(struct conversion *conversion)
{
	const struct source *source = &conversion->source;
	struct error *err = save_block(conversion, 0);
	unsigned int i;

	for (i = 0; i < source->outside.marks && !err; i++) {
		if (source->outside.mark[i] >= SECTOR_SIZE)
			err = save_block(conversion, source->outside.mark[i]);
	}
	if (!err && source->luks.second_header)
		err = save_block(conversion, source->luks.second_header);
	if (!err && source->kind == SOURCE_FORMAT_1)
		err = save_block(conversion, source->old.offset + SBX_SUPER_SECOND * SBX_BLOCK_SIZE);
	if (!err && source->old.offset)
		err = save_block(conversion, source->old.offset);
	if (!err && volume_follows_keyslots(&source->old))
		err = save_block(conversion, HEADER_SIZE / 2);
	return err ?: save_block(conversion, SECOND_MARKER);
}

/* The spares are not written until the volume is in use. The nodes may lie among them. */
static uint64_t choose_home(const struct cells *cells, struct dossier *dossier)
{
	uint32_t spares = le32toh(dossier->region.spares), before = MIN(cells->layout.split, spares);
	uint32_t first = before >= spares - before ? 0 : before;

	dossier->home = htole64(cells_start(cells, cells->layout.capacity + first));
	return (uint64_t)MAX(before, spares - before) * cells->cell;
}

static void choose_chunks(const struct source *source, struct dossier *dossier)
{
	const struct sbx_disk_super *old = &source->old.super;
	bool is_linear = source->kind != SOURCE_FORMAT_1;

	dossier->chunk_shift = is_linear ? LEAST_LINEAR_SHIFT :
			       MAX(old->flake_shift + old->nugget_shift, SBX_BLOCK_SHIFT);
	while ((2 * work_size(dossier) >> dossier->chunk_shift) + 2 > MAX_STASH ||
	       (is_linear && count_chunks(dossier) > MOST_LINEAR_CHUNKS))
		dossier->chunk_shift++;
}

static struct error *begin_dossier(struct conversion *conversion)
{
	const struct format *format = &conversion->format;
	const struct source *source = &conversion->source;
	uint64_t room = format->plan.sectors * SECTOR_SIZE;
	struct dossier dossier = {
		.super = format->volume.super,
		.region = format->plan.region,
		.sectors = htole64(format->plan.sectors),
		.offset = htole64(format->volume.offset),
		.drive_size = htole64(format->volume.drive.size),
		.copied = htole64(MIN(source->size, room - room % source->sector_size)),
		.crypt = format->plan.crypt,
		.source_kind = source->kind,
		.sector_shift = __builtin_ctz(format->volume.drive.logical_block),
		.counter_has_place = format->counter->spec.has_location,
	};
	struct sbx_counter_spec spec = format->counter->spec;

	if (!spec.has_location && spec.kind == SBX_COUNTER_TPM)
		spec.location = SBX_TPM_FIRST_INDEX;
	choose_chunks(source, &dossier);
	if (choose_home(&conversion->cells, &dossier) < 2 * work_size(&dossier))
		return fail(STATUS_USAGE,
			    "A conversion keeps its records in the spares, and needs --spares %" PRIu64 " for that.",
			    2 * howmany(2 * work_size(&dossier), conversion->cells.cell));
	return counter_print(&spec, dossier.counter) ?: work_alloc(conversion, &dossier);
}

static struct error *make_schedule(struct conversion *conversion)
{
	const char *path = drive_of(conversion)->path;
	struct source *source = &conversion->source;
	struct error *err;
	bool is_whole;

	err = begin_dossier(conversion) ?: save_blocks(conversion) ?:
	      source_survey(source, conversion->work, conversion->cells.nugget, &is_whole) ?:
	      schedule_open(&conversion->schedule, conversion->work, &conversion->cells);
	if (err)
		return err;
	if (!is_whole && !conversion->request->accept_loss)
		return fail(STATUS_DAMAGED,
			    "Some of the metadata on %s cannot be read. To give up what depends on it,\n"
			    "add --accept-loss.", path);
	if (schedule_choose(&conversion->schedule, source->sector_size))
		return NULL;
	return fail(STATUS_USAGE,
		    "%s has too little unused room to be converted in place. Give more --spares\n"
		    "than %u, or a smaller --size.", path, le32toh(conversion->format.plan.region.spares));
}

static struct error *confirm(const struct conversion *conversion, const struct content *content)
{
	const struct source *source = &conversion->source;
	const char *path = drive_of(conversion)->path;
	unsigned int slots = source->old.keyslots ? keyslots_count(source->old.keyslots) :
						    source->luks.slots;
	char size[SIZE_TEXT];

	geometry_warn(&conversion->format.volume);
	if (slots > 1)
		warning("%s has %u key slots, and only this passphrase is kept. Add the others, and any\n"
			"tokens, again afterwards.", path, slots);
	return conversion->shaped.confirm("This rewrites all of %s, and keeps its first %s (%s).\n"
					  "Once it has begun, it can only be finished.", path,
					  print_size(size, le64toh(conversion->work->dossier.copied)),
					  content->marks ? content->type : "unknown content");
}

struct error *conversion_prepare(struct conversion *conversion, const char *path)
{
	const struct content *outside = &conversion->source.outside;
	struct format *format = &conversion->format;
	struct marker *marker = &conversion->marker;
	struct content content;
	struct error *err;

	err = shape(conversion, path) ?: format_prepare(format) ?: unlock_source(conversion) ?:
	      check_fit(conversion, &content) ?:
	      cells_open(&conversion->cells, &format->volume, &format->plan) ?:
	      make_schedule(conversion) ?: confirm(conversion, &content) ?: format_add_keys(format) ?:
	      key_file_flush(conversion->shaped.master_file) ?:
	      key_file_flush(conversion->request->key.file.path);
	if (err)
		return err;
	memcpy(conversion->work->dossier.binding_id, format->counter->id, SBX_ID_SIZE);
	memcpy(marker->uuid, outside->uuid, sizeof(marker->uuid));
	memcpy(marker->label, outside->label, sizeof(marker->label));
	return work_seal(conversion);
}
