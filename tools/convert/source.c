// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "convert/source.h"
#include "core/base/secret.h"
#include "core/system/scratch.h"
#include "crypts/list.h"

/* libblkid looks no further from either end. */
#define PROBED (4 * MIB + 512 * KIB)

struct survey {
	struct work *work;
	uint32_t nugget;	/* the new one for whose sake the drive is being read */
	bool has_failed;
};

static void need(const struct survey *survey, uint64_t offset, uint64_t length, uint32_t nugget)
{
	const struct dossier *dossier = &survey->work->dossier;
	uint64_t end = MIN(offset + length, le64toh(dossier->drive_size)), chunk;
	__le32 *needs = survey->work->needs;

	for (chunk = offset >> dossier->chunk_shift; chunk << dossier->chunk_shift < end; chunk++)
		needs[chunk] = htole32(MIN(le32toh(needs[chunk]), nugget));
}

/* Where the byte at @offset is now. Cuts @length to what follows it there, and is alike. */
static uint64_t follow(const struct source *source, uint64_t offset, size_t *length)
{
	const struct schedule *schedule = source->schedule;
	uint64_t first, last;
	unsigned int shift;

	if (!schedule)
		return offset;
	shift = schedule->work->dossier.chunk_shift;
	first = offset >> shift;
	for (last = first; (last + 1) << shift < offset + *length; last++) {
		if (schedule->where[last + 1] != schedule->where[last] + 1)
			break;
	}
	*length = MIN(*length, ((last + 1) << shift) - offset);
	return ((uint64_t)schedule->where[first] << shift) + offset - (first << shift);
}

/* The saved byte for @offset, or NULL. Cuts @length in the same way. */
static const uint8_t *find_saved(const struct source *source, uint64_t offset, size_t *length)
{
	const struct secrets *secrets = source->secrets;
	uint64_t start, i;

	for (i = 0; source->is_marked && i < le64toh(secrets->marks); i++) {
		start = le64toh(secrets->mark[i]) / SBX_BLOCK_SIZE * SBX_BLOCK_SIZE;
		if (start > offset) {
			*length = MIN(*length, start - offset);
		} else if (offset - start < SBX_BLOCK_SIZE) {
			*length = MIN(*length, start + SBX_BLOCK_SIZE - offset);
			return secrets->saved[i] + (offset - start);
		}
	}
	return NULL;
}

static bool has_lost(const struct source *source, const uint8_t *data, size_t length)
{
	size_t at;

	for (at = 0; at + SECTOR_SIZE <= length; at += SECTOR_SIZE) {
		if (!memcmp(data + at, source->lost, sizeof(source->lost)))
			return true;
	}
	return false;
}

static bool read_view(const struct drive *view, uint64_t offset, void *data, size_t length)
{
	const struct source *source = view->context;
	const uint8_t *saved;
	uint64_t now;
	size_t piece;

	if (source->survey)
		need(source->survey, offset, length, source->survey->nugget);
	for (; length; offset += piece, data += piece, length -= piece) {
		piece = length;
		now = follow(source, offset, &piece);
		saved = find_saved(source, offset, &piece);
		if (saved) {
			memcpy(data, saved, piece);
		} else if (!drive_read(source->drive, now, data, piece) || has_lost(source, data, piece)) {
			if (source->survey)
				source->survey->has_failed = true;
			return false;
		}
	}
	return true;
}

static struct error *find_luks(struct source *source, const struct drive *drive)
{
	struct error *err = luks_describe(drive->path, &source->luks) ?:
			    sectors_check(&source->luks, drive->path);

	if (!err && source->luks.data >= drive->size)
		return fail(STATUS_DEVICE, "%s has a LUKS header, and no data after it.", drive->path);
	source->kind = SOURCE_LUKS;
	source->sector_size = source->luks.sector_size;
	return err;
}

struct error *source_find(struct source *source, const struct drive *drive)
{
	enum keyslots_signature signature = keyslots_signature(drive);
	struct error *err = content_measure(drive->path, &source->outside);
	uint64_t offset;

	if (err)
		return err;
	/* A superblock can outlive its volume, under a filesystem. */
	if (signature == SIGNATURE_STRONGBOX ||
	    (!source->outside.size && signature == SIGNATURE_NONE && volume_search(drive, &offset))) {
		err = volume_find(&source->old, drive->path, 0);
		source->kind = SOURCE_FORMAT_1;
		source->sector_size = 1U << source->old.super.flake_shift;
		return err;
	}
	if (!strcmp(source->outside.type, "crypto_LUKS"))
		return find_luks(source, drive);
	source->kind = SOURCE_PLAIN;
	source->sector_size = drive->logical_block;
	return NULL;
}

static struct error *open_luks(struct source *source)
{
	const struct secrets *secrets = source->secrets;
	struct luks luks = {
		.key_size = le64toh(secrets->key_size),
		.sector_size = le64toh(secrets->sector_size),
		.first_iv = le64toh(secrets->first_iv),
	};

	memcpy(luks.cipher, secrets->cipher, sizeof(luks.cipher));
	return sectors_open(&source->sectors, &luks, secrets->key);
}

static struct error *start_walk(struct source *source)
{
	walk_end(source->walk);
	return walk_start(&source->walk, &source->viewed, &source->secrets->commit);
}

static struct error *open_format_1(struct source *source)
{
	struct volume *viewed = &source->viewed;

	*viewed = (struct volume){
		.drive = source->view,
		.offset = le64toh(source->secrets->data),
		.super = source->secrets->super,
		.keys = secret_alloc(sizeof(*viewed->keys)),
	};
	if (!viewed->keys)
		return fail_memory();
	memcpy(viewed->keys->master, source->secrets->key, SBX_KEY_SIZE);
	memcpy(viewed->keys->salt, viewed->super.salt, SBX_SALT_SIZE);
	source->size = le64toh(source->secrets->commit.sectors) * SECTOR_SIZE;
	return start_walk(source);
}

struct error *source_open(struct source *source, const struct volume *volume)
{
	derive_key(volume->keys, LABEL_LOST, NULL, 0, source->lost);
	source->drive = &volume->drive;
	source->view = volume->drive;
	source->view.detour = read_view;
	source->view.context = source;
	if (source->schedule)
		source->view.size = le64toh(source->schedule->work->dossier.drive_size);
	source->sector_size = le64toh(source->secrets->sector_size);
	if (source->kind == SOURCE_FORMAT_1)
		return open_format_1(source);
	source->size = (source->view.size - le64toh(source->secrets->data)) / source->sector_size *
		       source->sector_size;
	return source->kind == SOURCE_LUKS ? open_luks(source) : NULL;
}

void source_close(struct source *source)
{
	walk_end(source->walk);
	sectors_close(source->sectors);
	secret_free(source->viewed.keys);
	secret_free(source->secrets);
	volume_close(&source->old);
	*source = (struct source){};
}

static void set_kinds(enum extent_kind *kinds, size_t from, size_t length, enum extent_kind kind)
{
	size_t i;

	for (i = from / SECTOR_SIZE; i < (from + length) / SECTOR_SIZE; i++)
		kinds[i] = kind;
}

static struct error *read_format_1(struct source *source, uint64_t offset, size_t length,
				   uint8_t *data, enum extent_kind *kinds)
{
	struct extent extent;
	uint64_t from, to;
	struct error *err;

	walk_seek(source->walk, offset);
	do {
		err = walk_next(source->walk, &extent);
		if (err)
			return err;
		from = MAX(extent.offset, offset);
		to = MIN(extent.offset + extent.length, offset + length);
		if (from >= to)
			continue;
		set_kinds(kinds, from - offset, to - from, extent.kind);
		if (extent.kind == EXTENT_DATA)
			memcpy(data + (from - offset), extent.data + (from - extent.offset), to - from);
		else
			memset(data + (from - offset), 0, to - from);
	} while (extent.length && to < offset + length);
	return NULL;
}

struct error *source_read(struct source *source, uint64_t offset, size_t length, uint8_t *data,
			  enum extent_kind *kinds)
{
	uint64_t start = le64toh(source->secrets->data) + offset;
	struct error *err = NULL;
	size_t at, piece;

	if (source->kind == SOURCE_FORMAT_1)
		return read_format_1(source, offset, length, data, kinds);
	if (drive_read(&source->view, start, data, length)) {
		set_kinds(kinds, 0, length, EXTENT_DATA);
		return source->sectors ? sectors_decrypt(source->sectors, offset, data, length) : NULL;
	}
	if (length <= source->sector_size) {
		set_kinds(kinds, 0, length, EXTENT_LOST);
		memset(data, 0, length);
		return NULL;
	}
	/* In halves, so that a bad sector loses no other. */
	for (at = 0; at < length && !err; at += piece) {
		piece = MIN(roundup(length / 2, source->sector_size), length - at);
		err = source_read(source, offset + at, piece, data + at, kinds + at / SECTOR_SIZE);
	}
	return err;
}

static struct error *copy_for_probe(struct source *source, uint64_t offset, int fd, uint8_t *data)
{
	size_t length = MIN(PROBED, source->size);
	enum extent_kind kinds[PROBED / SECTOR_SIZE];
	struct error *err = source_read(source, offset, length, data, kinds);

	if (!err && pwrite(fd, data, length, offset) != (ssize_t)length)
		return fail_errno(errno, "Cannot make a file in memory");
	return err;
}

struct error *source_measure(struct source *source, struct content *content)
{
	struct scratch scratch;
	struct error *err;
	uint8_t *data;

	if (source->kind == SOURCE_PLAIN) {
		*content = source->outside;
		return NULL;
	}
	err = scratch_create(&scratch, SCRATCH_SECRET);
	if (err)
		return err;
	data = secret_alloc(PROBED);
	err = !data ? fail_memory() :
	      copy_for_probe(source, 0, scratch.fd, data) ?:
	      copy_for_probe(source, source->size - MIN(PROBED, source->size), scratch.fd, data) ?:
	      content_measure(scratch.path, content);
	secret_free(data);
	scratch_destroy(&scratch);
	return err;
}

/* If the conversion is called off before it has begun, the volume must still have all of these. */
static struct error *survey_metadata(struct source *source)
{
	const struct volume *volume = &source->viewed;
	struct sbx_region_layout layout;
	struct sbx_disk_state state;
	struct error *err = state_read(volume, &source->secrets->commit, &state);
	struct sbx_head_layout head;
	unsigned int i;

	sbx_lay_out_head(&head, &volume->super);
	need(source->survey, 0, volume->offset + head.end * SBX_BLOCK_SIZE, NEED_UNTIL_BEGUN);
	for (i = 0; i < SBX_MAX_REGIONS && !err; i++) {
		if (!state_uses_region(&state, i))
			continue;
		sbx_lay_out_entry(&volume->super, &state.region[i], &layout);
		need(source->survey, volume->offset + layout.start * SBX_BLOCK_SIZE,
		     (layout.body - layout.start) * SBX_BLOCK_SIZE, NEED_UNTIL_BEGUN);
		need(source->survey, volume->offset + (layout.start + layout.nodes.apart) * SBX_BLOCK_SIZE,
		     2 * layout.nodes.step * SBX_BLOCK_SIZE, NEED_UNTIL_BEGUN);
	}
	return err;
}

/* What a fresh walk reads on its way to a nugget is needed for as long as that nugget is. */
static struct error *survey_format_1(struct source *source, uint64_t copied, size_t new_nugget)
{
	const struct sbx_disk_super *super = &source->viewed.super;
	struct error *err = survey_metadata(source) ?: start_walk(source);
	struct survey *survey = source->survey;
	const struct nugget *nugget;
	uint64_t offset = 0;
	unsigned int id, i;

	while (!err && offset < copied) {
		survey->nugget = offset / new_nugget;
		err = walk_skim(source->walk, &nugget, &offset);
		if (err)
			break;
		survey->has_failed |= nugget->state == NUGGET_UNKNOWN;
		for (i = 0; nugget->state == NUGGET_WRITTEN && i < 1U << super->nugget_shift; i++) {
			if (!nugget->written[i])
				continue;
			id = le16toh(nugget->flakes[i].record.info) & SBX_RECORD_CRYPT;
			if (id && !sbx_facts_by_id(id))
				return fail(STATUS_TOO_NEW, "Crypt %u is too new for this tool.", id);
			survey->has_failed |= !id;
			need(survey, nugget->flakes[i].offset, 1U << super->flake_shift, survey->nugget);
		}
	}
	return err;
}

struct error *source_survey(struct source *source, struct work *work, size_t nugget, bool *is_whole)
{
	uint64_t copied = le64toh(work->dossier.copied), data = le64toh(source->secrets->data), i;
	struct survey survey = { .work = work };
	struct error *err = NULL;

	memset(work->needs, 0xff, count_chunks(&work->dossier) * sizeof(*work->needs));
	for (i = 0; i < le64toh(source->secrets->marks); i++)
		need(&survey, le64toh(source->secrets->mark[i]), 1, NEED_UNTIL_BEGUN);
	source->survey = &survey;
	if (source->kind == SOURCE_FORMAT_1) {
		err = survey_format_1(source, copied, nugget);
	} else {
		need(&survey, 0, le64toh(source->secrets->slots_end), NEED_UNTIL_BEGUN);
		for (i = 0; i < copied; i += nugget)
			need(&survey, data + i, MIN(nugget, copied - i), i / nugget);
	}
	source->survey = NULL;
	*is_whole = !survey.has_failed;
	return err;
}
